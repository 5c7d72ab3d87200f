import base64
import io
import shutil
import tarfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from ml.nn.pretrained import untrained_encoder
from ml.recipes.flow.captions import TextEncoder
from ml.recipes.flow.dataset import load_domain
from ml.recipes.flow.dit import DiT
from ml.recipes.flow.samplers import SAMPLERS
from ml.recipes.flow.settings import Domain, TrainSettings
from tests.pretend_gpu import pretend_gpu
from tests.support import build, planned, state, texts, write_project
from trainwright import InputError, load_model

COLOURS = {"red": (220, 30, 30), "a blue one": (30, 30, 220)}


def project(folder, **steps):
    settings = {"sources": {"images": {"path": "data"}}, "options": {"condition": "text"}}
    return write_project(folder / "p.yaml", recipe="flow", preset="smoke", steps=steps, **settings)


def files(numbers):
    found = {}
    for number in numbers:
        caption, colour = list(COLOURS.items())[number % 2]
        pixels = colour + np.random.default_rng(number).integers(-20, 20, (4, 4, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(image := io.BytesIO(), "PNG")
        found |= {f"{number}.png": image.getvalue(), f"{number}.txt": caption.encode()}
    return found


def write_shard(name, members):
    Path("data").mkdir(exist_ok=True)
    with tarfile.open(f"data/{name}", "w:gz" if name.endswith("gz") else "w") as shard:
        for member, data in members.items():
            (header := tarfile.TarInfo(f"./{member}")).size = len(data)
            shard.addfile(header, io.BytesIO(data))


@pytest.mark.slow
def test_it_draws_what_the_captions_of_shards_and_files_say(cli, tmp_path, monkeypatch):
    write_shard("train-000.tar", files(range(30)))
    write_shard("test-000.tar.gz", files(range(30, 42)) | {"._41.png": b"", "41.json": b"{}"})
    for name, data in files(range(42, 52)).items():
        Path("data", name).write_bytes(data)
    Path("data/42.txt").write_text(" red\r\n", "utf-16")
    Path("data/43.txt").unlink()
    train = {"width": 32, "train": {"max_steps": 200, "batch_size": 16, "lr": 0.01}}
    file = project(tmp_path, dataset={"size": 4}, train=train, model={"steps": 8})
    found = cli("check", file, "--json").json
    assert (found["statistics"]["test"], found["statistics"]["captions"]) == (12, 2)
    assert [Path(item["file"]).name for item in found["rejected"]] == ["43.png"]

    encode, encoded = TextEncoder.encode, []
    monkeypatch.setattr(TextEncoder, "encode", lambda s, c: encoded.extend(c) or encode(s, c))
    metrics = cli("run", file, "--json").json["steps"]["evaluate"]["metrics"]
    assert encoded == sorted(COLOURS)
    assert all(metrics[f"{sampler}/caption_match"] == 1 for sampler in SAMPLERS)
    pd.DataFrame({"caption": list(COLOURS)}).to_csv("wanted.csv", index=False)
    assert cli("predict", file, "wanted.csv").status == 0
    drawn = [f"predictions/{name}" for name in pd.read_csv("predictions/wanted.csv")["image"]]
    served = mlflow.pyfunc.load_model(state().tracker.client.get_model_version("p", "1").source)
    drawn += [io.BytesIO(base64.b64decode(r["image"])) for r in served.predict(list(COLOURS))]
    assert [np.mean(Image.open(each), axis=(0, 1)).argmax() for each in drawn] == [0, 2, 0, 2]
    with pytest.raises(InputError, match="'caption' is empty"):
        load_model(file).predict([" "])

    later = ["options.init_from=models:/p/1", "steps.train.train.max_steps=0"]
    later.append("steps.captions.max_tokens=5")
    build(file, "train", *later, events=(events := []))
    assert "starting from the weights" in texts(events) and "only their start" in texts(events)


@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
def test_it_trains_scores_and_draws_by_cudas_rules(tmp_path):
    options = {"condition": "text"}
    file = write_project(tmp_path / "p.yaml", recipe="flow", preset="smoke", options=options)
    with pretend_gpu() as gpu:
        assert build(file, "evaluate").metrics["real/caption_match"] > 0.9
        assert load_model(build(file, "model").path).to("cuda").predict(["a handwritten two"])
    assert gpu.backward_passes == 6


@pytest.mark.slow
def test_two_ranks_learn_captions_and_score_as_one_would(tmp_path):
    write_shard("a.tar", files(range(40)))
    file = project(tmp_path, dataset={"size": 4}, evaluate={"samples": 70})
    shutil.rmtree((shared := build(file, "evaluate", "runtime.devices=2")).path)
    alone = build(file, "evaluate")
    assert alone.status == "built" and alone.metrics == pytest.approx(shared.metrics, rel=1e-3)


@pytest.mark.parametrize("family", ["t5", "clip"])
def test_the_text_half_of_a_larger_model_encodes_the_captions(family, tmp_path):
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    halves = {"text_config": sizes, "vision_config": sizes | {"hidden_size": 8}}
    config = transformers.AutoConfig.for_model(family, **(halves if family == "clip" else sizes))
    transformers.AutoModel.from_config(config).save_pretrained("encoder")
    untrained_encoder()[1].save_pretrained("encoder")
    write_shard("a.tar", files(range(30)))
    model = build(project(tmp_path), "model", "sources.text_encoder={path: encoder}").path
    assert load_domain(model).caption_shape[1] == 24
    assert load_model(model).predict(["red"])[0]["image"].size == (32, 32)


@pytest.mark.parametrize("kept", [100, 1024 + 512, 2048, 2048 + 200])
def test_a_torn_shard_is_refused(kept, tmp_path):
    write_shard("a.tar", files(range(9)))
    Path("data/a.tar").write_bytes(Path("data/a.tar").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.tar cannot be read as a shard"):
        build(project(tmp_path), "dataset")


def test_text_files_count_only_as_captions(tmp_path):
    Path("data/red").mkdir(parents=True)
    Path("data/red/0.png").write_bytes(files([0])["0.png"])
    file = project(tmp_path)
    with pytest.raises(InputError, match="has no captions"):
        planned(file)
    before = planned(file, "options.condition=class")["images"].key
    Path("data/red/0.txt").write_text("red")
    assert planned(file, "options.condition=class")["images"].key == before


def test_a_captions_padding_changes_nothing():
    domain = Domain(classes=(), shape=(1, 4, 4), is_latent=False, caption_shape=(9, 6))
    model = DiT(TrainSettings(width=8, depth=1), domain)
    for weight in model.parameters():
        weight.data.normal_(std=0.3)
    patches, times, words = torch.randn(1, 4, 4), torch.rand(1, 4), torch.randn(1, 3, 6)
    padded = torch.cat([words, torch.zeros(1, 5, 6)], dim=1)
    torch.testing.assert_close(model(patches, times, padded), model(patches, times, words))

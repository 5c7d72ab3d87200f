"""The import of UniTable's files, against the outputs of its own code on tiny random weights."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

import trainwright
from ml.engine import InputError
from ml.engine.base.errors import ProjectError
from ml.nn.saved import load_network, load_settings
from ml.recipes.table.pretraining.vqvae import load_vqvae
from ml.recipes.table.steps.architectures import inspect_start
from ml.recipes.table.unitable.network import Beit, EncoderDecoder, as_pixels
from ml.recipes.table.unitable.published import import_published
from ml.recipes.table.unitable.settings import PARTS, BeitSettings
from ml.tables.vocabulary import Vocabulary
from tests.support import SHARED, build, needs_real_data, open_project, texts, write_project

pytestmark = needs_real_data
FILES = SHARED / "unitable"


def imported(location, folder):
    folder.mkdir()
    import_published(inspect_start(location), folder, heads=4)
    return folder


def pixels(*size):
    return as_pixels(Image.open(FILES / "input.png"), size)[None]


def assert_matches(output, name):
    expected = load_file(FILES / "expected.safetensors")[name]
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=0)


def project(tmp_path, location, steps=None, **options):
    options = {"architecture": "unitable", "init_from": str(location), "init_heads": 4, **options}
    settings = {"recipe": "table", "preset": "smoke", "options": options, "steps": steps or {}}
    return write_project(tmp_path / "p.yaml", **settings)


@pytest.mark.parametrize("part", PARTS)
def test_the_finished_models_match(tmp_path, part):
    folder, name = imported(FILES, tmp_path / "model") / part, part.replace("cell", "content")
    expected = load_file(FILES / "expected.safetensors")
    settings = load_settings(folder, PARTS[part])
    model = load_network(folder, EncoderDecoder(settings, expected[f"{name}.logits"].shape[1]))
    logits = model(pixels(*settings.image), expected[f"{name}.tokens"][None])
    assert_matches(logits[0], f"{name}.logits")


def test_the_vqvae_matches(tmp_path):
    vqvae = load_vqvae(imported(FILES / "vqvae_tiny.pt", tmp_path / "model") / "vqvae")
    assert_matches(vqvae.encoder(pixels(224, 224))[0], "vqvae.logits")
    assert_matches((codes := vqvae.codes(pixels(224, 224)))[0], "vqvae.codes")
    assert_matches(vqvae.decode(codes)[0], "vqvae.decoded")


def test_beit_matches(tmp_path):
    folder = imported(FILES / "ssp_tiny.pt", tmp_path / "model") / "beit"
    beit = load_network(folder, Beit(load_settings(folder, BeitSettings), 64))
    mask = load_file(FILES / "expected.safetensors")["beit.mask"].view(1, 28, 28)
    assert_matches(beit(pixels(448, 448), mask), "beit.logits")


@pytest.fixture(scope="module")
def vocabularies(tmp_path_factory):
    published = Vocabulary.load(imported(FILES, tmp_path_factory.mktemp("a") / "model") / "cell")
    return published, Vocabulary.build(["Müller"], 10, published.tokens)


@given(text=st.text())
@example(text="1,234.56 Müller 中文表格 龘 ##e ### [cell] <unk> reserved 1")
def test_the_grown_vocabulary_is_lossless_and_keeps_the_old_ids(vocabularies, text):
    published, grown = vocabularies
    assert grown.decode(grown.encode(list(text))) == list(text)
    assert grown.tokens[: len(published)] == published.tokens
    assert [grown.tokens[n] for n in grown.encode(list("ab.c"))] == ["a", "##b", ".", "c"]


def test_with_no_steps_it_is_kept_as_published_and_fine_tuning_mends_its_text(cli, tmp_path):
    file = project(tmp_path, FILES, {part: {"train": {"max_steps": 0}} for part in PARTS})
    data = ["--set", "sources.tables.0.synthetic=3", "--json"]
    run = cli("run", file, *data)
    steps = run.json["steps"]
    assert not {"images", "corpus", "vqvae", "beit"} & set(steps) and "lossy" in run.err
    assert steps["evaluate"]["metrics"]["teds"] == steps["evaluate"]["metrics"]["start/teds"]
    kept = Path(steps["model"]["path"], "cell/tokenizer.json")
    assert kept.read_bytes() == (FILES / "vocab_cell_6k.json").read_bytes()

    events = []
    tuned = build(file, "model", data[1], "steps.cell.train.max_steps=2", events=events)
    assert "3 resized" in texts(events) and "0 left fresh" in texts(events)
    assert trainwright.load_model(tuned.path).warnings == []


@pytest.mark.parametrize(
    ("name", "dropped"),
    [("ssp_tiny.pt", {"corpus", "vqvae", "beit"}), ("vqvae_tiny.pt", {"vqvae"})],
)
def test_a_pretrained_part_replaces_its_steps(tmp_path, name, dropped):
    (tmp_path / "weights").mkdir()
    shutil.copy(FILES / name, tmp_path / "weights")
    file, events = project(tmp_path, "weights"), []
    assert {"corpus", "vqvae", "beit"} - set(open_project(file).steps) == dropped
    settings = json.loads((build(file, "cell", events=events).path / "settings.json").read_text())
    assert "loaded (model.encoder)" in texts(events)
    assert settings["encoder"]["width"] == (32 if "beit" in dropped else 16)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_files_that_cannot_be_used_say_why_and_no_pickled_code_runs(tmp_path):
    with pytest.raises(InputError, match=r"options\.init_heads"):
        build(project(tmp_path, FILES, init_heads=None), "start")
    (folder := tmp_path / "weights").mkdir()
    torch.save({"weight": Payload()}, folder / "ssp_1m_base.pt")
    with pytest.raises(InputError, match="never run"):
        build(project(tmp_path, folder), "start")
    assert not Path("ran").exists()
    shutil.copy(FILES / "unitable_tiny_bbox.pt", folder)
    with pytest.raises(ProjectError, match=r"but no unitable_\*structure\.pt"):
        open_project(project(tmp_path, folder))

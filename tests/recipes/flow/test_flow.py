import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from ml.recipes.flow.evaluation import frechet
from ml.recipes.flow.samplers import SAMPLERS
from ml.recipes.flow.training import draw_times
from tests.support import build, write_project
from trainwright import InputError, load_model

SURE = torch.tensor([True, False])[None, :, None]


def project(folder, **steps):
    sources = {"images": {"path": "data"}}
    return write_project(
        folder / "p.yaml", recipe="flow", preset="smoke", sources=sources, steps=steps
    )


def one_step(sampler, time):
    """In a field whose velocity is the mean time of all patches."""
    asked = []

    def field(patches, times):
        asked.append(times.flatten().tolist())
        return times.mean().expand_as(patches), SURE

    moved = SAMPLERS[sampler](field, torch.zeros(1, 2, 1), torch.full((1, 2, 1), time), 0.2)
    return moved.flatten().tolist(), np.array(asked)


def test_dual_loop_moves_unsure_patches_in_quarters():
    moved, asked = one_step("dual_loop", 0.4)
    assert asked == pytest.approx(np.array([[0.4, 0.4], [0.6, 0.45], [0.6, 0.5], [0.6, 0.55]]))
    assert moved == pytest.approx([0.08, 0.05 * asked.mean(axis=1).sum()])


def test_look_ahead_informs_only_the_unsure_patches():
    moved, asked = one_step("look_ahead", 0.5)
    assert asked[1] == pytest.approx([0.7, 0.5]) and moved == pytest.approx([0.1, 0.12])
    assert one_step("look_ahead", 0.8)[1][1] == pytest.approx([1, 0.8])
    assert one_step("look_ahead", 0.05)[0] == one_step("euler", 0.05)[0]


def test_patches_lag_behind_their_images_time():
    torch.manual_seed(0)
    times, shared = draw_times(2000, 200, False), draw_times(2000, 200, True)
    assert times.min() >= 0 and times.max() < 1 and (times.std(dim=1) > 0).all()
    assert times.amax(dim=1).median() == pytest.approx(0.668, abs=0.02)
    assert (shared == shared[:, :1]).all()


def test_the_frechet_distance_of_known_gaussians():
    rows = np.random.default_rng(0).normal(size=(50_000, 2))
    assert frechet(rows, rows) == pytest.approx(0, abs=1e-9)
    assert frechet(rows, 2 * rows + [3, 0]) == pytest.approx(9 + 2, abs=0.1)


def test_it_learns_the_classes_of_a_folder_of_images(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in (("red", (220, 30, 30)), ("blue", (30, 30, 220))):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(20):
            pixels = colour + rng.integers(-20, 20, (9, 6 + number, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"data/{name}/{number}.png")
    (tmp_path / "data/red/torn.png").write_bytes(b"\x89PNG")
    train = {"width": 32, "train": {"max_steps": 150, "batch_size": 16, "lr": 0.01}}
    file = project(tmp_path, dataset={"size": 4}, train=train, model={"steps": 8})
    assert "torn.png" in cli("check", file, "--json").json["rejected"][0]["file"]
    metrics = build(file, "evaluate").metrics
    assert all(metrics[f"{sampler}/class_accuracy"] == 1 for sampler in SAMPLERS)
    (tmp_path / "wanted.csv").write_text("class\nred\nblue\n")
    assert cli("predict", build(file, "model").path, "wanted.csv").status == 0
    drawn = pd.read_csv("predictions/wanted.csv")["image"]
    colours = [np.mean(Image.open(f"predictions/{name}"), axis=(0, 1)) for name in drawn]
    assert [colour.argmax() for colour in colours] == [0, 2]


def test_latents_go_in_and_come_out_as_arrays(cli, tmp_path):
    for number, name in enumerate(("a", "b")):
        (tmp_path / "data" / name).mkdir(parents=True)
        np.save(f"data/{name}/stack.npy", np.random.default_rng(number).normal(size=(30, 4, 2, 6)))
    np.save("data/b/wide.npy", np.zeros((4, 2, 8)))
    np.save("data/b/pickled.npy", np.array([{}]))
    file = project(tmp_path)
    assert len(cli("check", file, "--json").json["rejected"]) == 2
    assert build(file, "evaluate").metrics["velocity_error"] > 0
    model = load_model(build(file, "model").path)
    assert model.predict(["a"], sampler="dual_loop")[0]["latent"].shape == (4, 2, 6)
    assert model.predict([{"class": "a", "Seed": 7}])[0]["seed"] == "7"
    with pytest.raises(InputError, match="no class 'c'; it has a, b"):
        model.predict(["c"])


def test_resaved_images_are_not_trained_on_and_tiny_look_alikes_are(cli, tmp_path):
    def save(name, image):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "data" / name)

    blobs = np.random.default_rng(0).integers(256, size=(4, 6, 6, 3), dtype=np.uint8)
    photos = [Image.fromarray(blob).resize((96, 96)) for blob in blobs]
    digit = Image.fromarray(blobs[0]).resize((28, 28))
    for number in range(3):
        save(f"test/cat/{number}.png", photos[number])
    save("test/cat/digit.png", digit)
    save("train/cat/resaved.jpg", photos[0])
    save("train/cat/smaller.png", photos[1].resize((64, 64)))
    save("train/cat/other.png", photos[3])
    save("train/cat/digit.png", digit.point(lambda value: value | 1))
    file = write_project(tmp_path / "p.yaml", recipe="flow", sources={"images": {"path": "data"}})
    assert cli("check", file, "--json").json["copies"] == [
        {"copy": "train/cat/resaved.jpg", "of": "test/cat/0.png"},
        {"copy": "train/cat/smaller.png", "of": "test/cat/1.png"},
    ]

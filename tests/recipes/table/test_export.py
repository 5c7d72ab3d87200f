"""`trainwright export`, and the graphs that `ready` comes with."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from scipy import signal

from ml.recipes.table import synthetic
from ml.recipes.table.grid.text_reader import ctc_losses
from ml.tables.grid.ctc import chances
from ml.tables.grid.peaks import find_peaks
from ml.tables.networks import READY, Graph
from tests.support import ROOT, build, toy_project, write_project
from tests.tables.pdfs import pdf, report
from trainwright import load_model

OLD = ROOT / "tests/release/kept/0.1.0"
HEAVY = ("torch", "lightning", "dagster", "mlflow", "pyarrow", "pandas")


def in_torch(folder):
    """`cpu:0` is the same device, under a name that gets no graphs."""
    return load_model(folder).to("cpu:0")


def assert_same_tables(one, other, numbers):
    for number in numbers:
        image, _ = synthetic.generate(number)
        first, second = one.predict(image), other.predict(image)
        assert first.to_html() == second.to_html()
        confidences = [[cell.confidence for cell in table.cells] for table in (first, second)]
        assert confidences[0] == pytest.approx(confidences[1], abs=2e-3)


def test_the_graphs_of_ready_give_what_its_networks_do():
    ready, plain = load_model("ready"), in_torch(READY)
    assert_same_tables(ready, plain, range(12))
    ink = np.random.default_rng(0).random((384, 512), np.float32) ** 8
    maps = [model.detector.network(ink=ink)["chances"] for model in (ready, plain)]
    assert maps[0] == pytest.approx(maps[1], abs=1e-3)
    assert [isinstance(m.recogniser.reader.network, Graph) for m in (ready, plain)] == [True, False]


def test_a_model_of_the_first_release_is_exported_and_runs_without_torch(cli, tmp_path):
    assert cli("export", OLD / "grid", "--out", "out").status == 0
    assert_same_tables(load_model("out"), in_torch(OLD / "grid"), range(4))
    (tmp_path / "table.png").write_bytes(synthetic.generate(1)[0])
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); import trainwright; "
        "model = trainwright.load_model('out'); model.extract('table.png'); "
        "print(model.predict('table.png').to_html())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == load_model(OLD / "grid").predict("table.png").to_html()


def test_an_export_finds_tables_as_its_model_does(cli):
    assert cli("export", OLD / "grid", "--out", "out").status == 0
    exported, given = (load_model(own).extract(pdf(report())) for own in ("out", OLD / "grid"))
    assert given and exported == given


@pytest.mark.slow
def test_a_trained_model_has_its_graphs_and_runs_without_torch(tmp_path):
    folder = build(write_project(tmp_path / "p.yaml", recipe="table", preset="smoke"), "model").path
    assert_same_tables(load_model(folder), in_torch(folder), range(3))
    (tmp_path / "table.png").write_bytes(synthetic.generate(1)[0])
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); import trainwright; "
        "trainwright.load_model(sys.argv[1]).extract('table.png')"
    )
    subprocess.run([sys.executable, "-c", code, folder], check=True)


def test_graphs_are_not_used_with_other_weights(cli, tmp_path):
    copy = shutil.copytree(READY, tmp_path / "changed")
    weights = load_file(copy / "cell/weights.safetensors")
    save_file(weights, copy / "cell/weights.safetensors", {"note": "which moves every tensor"})
    assert_same_tables(load_model(copy), load_model("ready"), range(2))


def test_what_cannot_be_exported_says_why(cli, tmp_path):
    assert "only a grid model" in cli("export", OLD / "unitable", "--out", "a").err
    assert cli("run", toy_project(tmp_path)).status == 0
    assert "only table, lm and text" in cli("export", "models:/toy/1", "--out", "b").err
    taken = cli("export", "ready", "--out", "data")
    assert taken.status == 2 and "not empty" in taken.err


@given(st.lists(st.integers(0, 5), max_size=30))
def test_peaks_are_those_of_scipy(values):
    expected, shape = signal.find_peaks(np.array(values, float), prominence=0)
    peaks, prominences = find_peaks(np.array(values, np.float32))
    assert peaks.tolist() == expected.tolist()
    assert prominences.tolist() == shape["prominences"].tolist()


def test_the_chance_of_a_path_is_that_of_torchs_ctc():
    torch.manual_seed(0)
    logits, frames = torch.randn(5, 9, 4), [9, 6, 3, 2, 4]
    paths = [[1, 1, 2], [3], [], [1, 2, 3], [2, 2]]
    ids = torch.tensor([token for path in paths for token in path])
    losses = ctc_losses(logits, torch.tensor(frames), ids, torch.tensor(list(map(len, paths))))
    expected = (-losses).exp().tolist()
    expected[3] = 0  # three tokens do not fit in two frames
    shares = [own[:n].softmax(1).numpy() for own, n in zip(logits, frames, strict=True)]
    assert chances(shares, paths) == pytest.approx(expected, rel=1e-4)

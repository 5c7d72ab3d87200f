"""The `unitable` pipeline. Tests named for a fault guard against one in UniTable's own code."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from ml.engine.store.store import Store
from ml.recipes.table.metrics.teds import teds
from ml.recipes.table.synthetic import generate
from ml.recipes.table.unitable.finetuning import NextToken
from ml.tables.cells import Cell
from ml.tables.table import Table
from tests.recipes.table.strategies import write_pairs
from tests.support import SHARED, build, needs_real_data, texts, write_project


def project(tmp_path, pretrain=False, **settings):
    options = {"architecture": "unitable", "pretrain": pretrain}
    return write_project(
        tmp_path / "p.yaml", recipe="table", preset="smoke", options=options, **settings
    )


@needs_real_data
def test_it_runs_on_real_pubtabnet_tables(cli, tmp_path):
    sources = {"tables": {"path": str(SHARED / "formats/pubtabnet")}}
    run = cli("run", project(tmp_path, pretrain=True, sources=sources), "--json")
    assert {"vqvae", "beit", "structure", "bbox", "cell", "register"} <= run.steps("built")
    assert run.json["steps"]["dataset"]["metrics"]["rows"] == 20
    assert run.err.count("loaded (model.encoder)") == 3 and run.json["promoted"]


@pytest.mark.slow
def test_two_ranks_share_their_gradients(tmp_path):
    file = project(tmp_path, steps={"structure": {"dropout": 0.0, "train": {"lr": 0.01}}})
    one = build(file, "structure", store=Store(tmp_path / "one"))
    two = build(file, "structure", "runtime.devices=2")
    name = "model.logits.weight"
    weights = [load_file(outcome.path / "weights.safetensors")[name] for outcome in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    assert two.metrics["val_loss"] == pytest.approx(one.metrics["val_loss"], rel=1e-3)


def test_long_labels_are_counted_and_scored_whole_and_a_cut_is_told(cli, tmp_path):
    sources = {"tables": [{"synthetic": 40, "simple": True}]}
    steps = {"structure": {"max_tokens": 24}, "bbox": {"max_tokens": 50}}
    file, events = project(tmp_path, sources=sources, steps=steps), []
    metrics = build(file, "structure", events=events).metrics
    assert metrics["samples"] + metrics["too_long"] == build(file, "dataset").metrics["train_rows"]
    assert f"{metrics['too_long']} labels are longer than steps.structure.max_tokens" in texts(
        events
    )
    for line in (build(file, "evaluate").path / "results.jsonl").read_text().splitlines():
        result = json.loads(line)
        label = generate(int(result["id"].removeprefix("synthetic-")), simple=True)[1]
        assert result["s_teds"] == teds(result["html"], label.to_html())["s_teds"]

    model = build(file, "model").path
    weights = load_file(model / "structure/weights.safetensors")
    weights["model.logits.bias"][11] = 99  # it never stops writing cells
    (endless := tmp_path / "endless").mkdir()
    for source in (source for source in model.rglob("*") if source.is_file()):
        (target := endless / source.relative_to(model)).parent.mkdir(exist_ok=True)
        target.write_bytes(source.read_bytes())
    save_file(weights, endless / "structure/weights.safetensors")
    Path("a.png").write_bytes(generate(0, simple=True)[0])
    cut = "cut off at the limit of 24 tokens"
    for kind, name in {"html": "a.html", "json": "a.json", "csv": "a.csv.warnings.txt"}.items():
        assert cut in cli("predict", endless, "a.png", "--format", kind).err
        assert cut in Path("predictions", name).read_text()


def test_any_span_trains_with_a_finite_loss(tmp_path):
    write_pairs(tmp_path / "data/train", range(2))
    write_pairs(tmp_path / "data/val", [2])
    write_pairs(tmp_path / "data/test", [3])
    wide = Table(
        2, 23, (Cell(0, 0, colspan=23, text="a"), *(Cell(1, n, text="1") for n in range(23)))
    )
    (tmp_path / "data/train/0.html").write_text(wide.to_html())
    outcome = build(project(tmp_path, sources={"tables": {"path": "data"}}), "structure")
    assert outcome.metrics["samples"] == 2 and outcome.metrics["val_loss"] < 10
    assert ' colspan="23"' in json.loads((outcome.path / "tokens.json").read_text())


def test_dropout_is_on_after_validating_and_the_length_follows_the_data(tmp_path, monkeypatch):
    modes, step = [], NextToken.training_step

    def watched(self, batch):
        modes.append(self.model.dropout.training)
        return step(self, batch)

    monkeypatch.setattr(NextToken, "training_step", watched)
    train = {"max_steps": None, "epochs": 2, "validate_every": 1}
    metrics = build(project(tmp_path, steps={"structure": {"train": train}}), "structure").metrics
    assert modes == [True] * metrics["samples"]

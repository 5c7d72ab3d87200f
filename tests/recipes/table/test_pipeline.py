"""The table recipe from end to end, with the smoke preset."""

import base64
import json
import shutil
from datetime import date
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from PIL import Image

import trainwright
from ml.reading.inputs import output_names
from ml.recipes.table.data.shards import read_shard_index
from ml.recipes.table.synthetic import generate
from tests.recipes.table.strategies import write_pubtabnet
from tests.support import (
    ROOT,
    SHARED,
    build,
    needs_real_data,
    state,
    write_project,
)

SMOKE = ROOT / "configs/smoke.yaml"


@pytest.mark.slow
def test_from_a_project_file_to_a_model_in_use(cli, tmp_path, home, monkeypatch):
    first = cli("run", SMOKE, "--json")
    steps = first.json["steps"]
    assert first.steps("built") == set(steps) and first.json["promoted"]
    assert {"teds", "s_teds", "exact_structure", "exact_cells", "ap50"} <= set(
        steps["evaluate"]["metrics"]
    )
    assert "loaded (model.encoder)" in first.err
    assert not [f for f in home.rglob("*") if f.suffix in (".pkl", ".pt", ".ckpt", ".partial")]
    for step, name in (
        ("vocab", "tokenizer.json"),
        ("vqvae", "reconstructions.png"),
        ("evaluate", "results.jsonl"),
        ("evaluate", "report.html"),
    ):
        run_id = json.loads(Path(steps[step]["path"], "step.json").read_text())["run_id"]
        assert name in [artifact.path for artifact in state().tracker.client.list_artifacts(run_id)]

    again = cli("run", SMOKE)
    assert "building" not in again.err
    assert all(
        part in again.out for part in ("s_teds", "as the model read it", "predict models:/smoke/1")
    )
    change = ["--set", "steps.structure.train.lr=0.01", "--json"]
    planned, rerun = cli("plan", SMOKE, *change), {"structure", "model", "evaluate", "register"}
    assert planned.steps("missing") == cli("run", SMOKE, *change).steps("built") == rerun
    assert "steps.structure.train.lr" in planned.json["steps"]["structure"]["reason"]

    image = generate(10_000)[0]
    (tmp_path / "in/deep").mkdir(parents=True)
    for name in ("a.png", "deep/b.PNG", "deep/b.jpg"):
        (tmp_path / "in" / name).write_bytes(image)
    (tmp_path / "in/torn.png").write_bytes(image[:99])
    result = cli("predict", SMOKE, "in", "--out", "out")
    assert result.status == 1 and "torn.png: the image cannot be read" in result.err
    written = {str(file.relative_to("out")) for file in Path("out").rglob("*.html")}
    assert written == {"a.html", "deep/b.PNG.html", "deep/b.jpg.html"}
    assert cli("predict", SMOKE, "in", "--format", "doc").status == 2

    table = trainwright.load_model(SMOKE).predict("in/a.png")
    assert (
        isinstance(table, trainwright.Table) and table.to_html() in Path("out/a.html").read_text()
    )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", state().tracker.uri)
    pyfunc = mlflow.pyfunc.load_model("models:/smoke@champion")
    frame = pd.DataFrame({"image": [base64.b64encode(image).decode()]})
    assert pyfunc.predict([image]) == pyfunc.predict(frame) == [table.to_html()]

    elsewhere = shutil.copytree(steps["model"]["path"], tmp_path / "elsewhere")
    shutil.rmtree(home)
    model = trainwright.load_model(elsewhere)
    assert model.predict(image) == table
    assert model.predict(Image.new("RGB", (300, 1), "white")).cells == ()
    manifest = elsewhere / "model.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 9'))
    assert "format 9" in cli("predict", elsewhere, "in/a.png").err


def test_no_two_inputs_share_an_output():
    images = {
        Path(name): Path(Path(name).name) for name in ("x/a.png", "y/a.png", "x/A.jpg", "x/b.png")
    }
    assert list(output_names(images).values()) == ["a.png-1", "a.png-2", "A.jpg", "b"]


def digests(outcome, *splits):
    return {entry.digest for entry in read_shard_index(outcome.path, *splits)}


def test_pretraining_is_pinned_until_a_refresh_and_leaves_test_images_out(tmp_path):
    write_pubtabnet(tmp_path / "data/2026-02-01", range(5))
    (tmp_path / "data/stray_words.json").write_text("{}")
    sources = {"tables": {"path": "data"}, "images": {"refresh": ["2026-03-10"]}}
    file = write_project(tmp_path / "p.yaml", recipe="table", preset="smoke", sources=sources)
    corpus = build(file, "corpus")
    assert digests(corpus, "train", "val") == digests(build(file, "dataset"), "train")

    write_pubtabnet(tmp_path / "data/2026-02-01", [5])
    write_pubtabnet(tmp_path / "data/2026-02-08", [6, 7])
    assert build(file, "corpus", day=date(2026, 3, 9)).key == corpus.key
    assert build(file, "corpus", day=date(2026, 3, 10)).metrics["rows"] > corpus.metrics["rows"]


def test_unlabelled_images_pretrain_less_the_known_test_images(tmp_path):
    write_pubtabnet(tmp_path / "data/2026-01-20", range(4))
    write_pubtabnet(tmp_path / "data/2026-01-20", [4], split="test")
    (tmp_path / "scans").mkdir()
    for number in (4, 20, 21):
        (tmp_path / f"scans/{number}.png").write_bytes(generate(number)[0])
    sources = {"tables": {"path": "data"}, "images": {"path": "scans"}}
    file = write_project(tmp_path / "p.yaml", recipe="table", preset="smoke", sources=sources)
    assert build(file, "corpus").metrics == {"rows": 2, "left_out": 1}

    write_pubtabnet(tmp_path / "data/2026-02-01", [20], split="test")
    assert build(file, "evaluate").record.checks["test_set_unseen"]["passed"]
    assert len((build(file, "beit").path / "pretrained_on.txt").read_text().split()) == 1


@needs_real_data
@pytest.mark.slow
def test_ten_dates_over_two_drops_of_real_tables(cli, tmp_path):
    real = SHARED / "formats/pubtabnet"
    lines = (real / "PubTabNet_Examples.jsonl").read_text().splitlines()
    for day, part in (("2026-02-01", lines[:10]), ("2026-02-08", lines[10:])):
        (tmp_path / "data" / day / "train").mkdir(parents=True)
        (tmp_path / "data" / day / "labels.jsonl").write_text("\n".join(part))
        for line in part:
            shutil.copyfile(
                real / "train" / (name := json.loads(line)["filename"]),
                tmp_path / "data" / day / "train" / name,
            )
    file = write_project(
        tmp_path / "p.yaml", recipe="table", preset="smoke", sources={"tables": {"path": "data"}}
    )

    def backfill(first, last, *flags):
        return cli(
            "backfill",
            file,
            "--from",
            f"2026-02-{first:02}",
            "--to",
            f"2026-02-{last:02}",
            "--json",
            *flags,
        ).json

    def dates(results, step, status):
        return [int(day["date"][-2:]) for day in results if day["steps"][step]["status"] == status]

    results = backfill(9, 10)
    cli("promote", file)
    results += backfill(1, 8)
    assert dates(results, "vqvae", "built") == dates(results, "beit", "built") == [9]
    assert dates(results, "structure", "built") == dates(results, "cell", "built") == [9, 1]
    assert [day["steps"]["dataset"]["metrics"]["rows"] for day in results] == [20] * 2 + [
        10
    ] * 7 + [20]
    assert state().tracker.client.get_registered_model("p").aliases == {"champion": 1}

    record = json.loads(lines[0])
    record["html"]["cells"][0]["tokens"] = ["!"]
    (tmp_path / "data/2026-02-08/corrections.jsonl").write_text(json.dumps(record))
    rehearsal = backfill(1, 10, "--dry-run")
    assert (dates(rehearsal, "structure", "missing"), dates(rehearsal, "beit", "missing")) == (
        [8],
        [],
    )
    assert (
        rehearsal[6]["steps"]["evaluate"]["metrics"]
        and not rehearsal[9]["steps"]["evaluate"]["metrics"]
    )

"""`options.init_from` with one of our own models."""

import json
import shutil
from pathlib import Path

import pytest

import trainwright
from ml.engine.base.errors import ProjectError
from ml.recipes.table.synthetic import generate
from ml.tables.vocabulary import Vocabulary
from tests.recipes.table.strategies import write_pubtabnet
from tests.support import build, open_project, texts, write_project


def project(file, **options):
    return write_project(file, recipe="table", preset="smoke", options=options)


@pytest.mark.parametrize("architecture", ["grid", "unitable"])
@pytest.mark.slow
def test_a_finished_model_is_fine_tuned_or_just_evaluated(cli, tmp_path, architecture):
    first = project(tmp_path / "first.yaml", architecture=architecture, pretrain=False)
    earlier = build(first, "register").path
    file = project(tmp_path / "next.yaml", architecture=architecture, init_from="models:/first/1")
    parts = [name for name in open_project(file).steps if name in ("structure", "bbox", "cell")]

    untouched = cli("run", file, *(f"--set=steps.{p}.train.max_steps=0" for p in parts), "--json")
    steps, image = untouched.json["steps"], generate(99, simple=True)[0]
    assert not {"images", "corpus", "vqvae", "beit"} & set(steps) and steps["register"]["metrics"]
    models = [trainwright.load_model(folder) for folder in (earlier, steps["model"]["path"])]
    assert models[0].predict(image) == models[1].predict(image)
    shutil.copytree(earlier, tmp_path / "copy")
    assert build(file, "start", "options.init_from=copy").key == steps["start"]["key"]

    write_pubtabnet(tmp_path / "data", range(100, 106))
    labels = tmp_path / "data/labels.jsonl"
    labels.write_text(labels.read_text().replace('"e"', json.dumps("字")))
    events, data = [], "sources.tables=[{path: data}]"
    evaluation = build(file, "evaluate", data, events=events)
    assert {"teds", "start/teds"} <= set(evaluation.metrics)
    assert texts(events).count("0 left fresh") == len(parts)
    tuned = build(file, "model", data).path
    before, after = (Vocabulary.load(folder / "cell").tokens for folder in (earlier, tuned))
    assert after[: len(before)] == before and "字" in after[len(before) :]
    seen = [set(Path(folder, "trained_on.txt").read_text().split()) for folder in (earlier, tuned)]
    assert seen[0] < seen[1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("absent", "does not exist"),
        ("empty", "holds no model"),
        ("models:/first@champion", "numbered version"),
        ("models:/first/latest", "numbered version"),
        ("models:/first/3", "no registered model"),
        ("other", "set architecture: unitable"),
    ],
)
def test_a_wrong_starting_point_is_an_error_before_any_work(tmp_path, given, message):
    for name in ("empty", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "other/ssp_2m_large.pt").touch()
    with pytest.raises(ProjectError, match=message):
        open_project(project(tmp_path / "p.yaml", init_from=given))

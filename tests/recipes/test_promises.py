"""What the engine promises, for every recipe."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import jsonschema
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file

from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.references import BUILT_IN, load_recipe
from ml.engine.store.store import Store
from ml.engine.training.batches import derive
from ml.engine.training.loop import Loop
from ml.recipes.table.synthetic import generate
from tests.recipes.cases import METRICS, PROJECTS, RECORDS, results
from tests.support import ROOT, build, open_project, write_project
from trainwright import load_model


@pytest.mark.parametrize("case", PROJECTS)
@pytest.mark.slow
def test_it_runs_resumes_is_cached_and_predicts_the_same_elsewhere(
    case, cli, tmp_path, home, monkeypatch
):
    file = write_project(tmp_path / "p.yaml", preset="smoke", **PROJECTS[case])
    unbroken = build(file, "model", store=Store(tmp_path / "other store")).path

    def stop_in_the_second_step(loop, *arguments):
        if loop.state.step == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        start_batch(loop, *arguments)

    start_batch = Loop.begin_batch
    trainings = [name for name, step in open_project(file).steps.items() if step.trains]
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "begin_batch", stop_in_the_second_step)
        runs = [cli("run", file, "--json") for _ in set(trainings) - {"align"}]
    assert {run.status for run in runs} == {130}
    last = cli("run", file, "--json")
    assert last.json["promoted"] and "resuming from step 2" in last.err
    model = Path(last.json["steps"]["model"]["path"])
    weights = [file.relative_to(model) for file in model.rglob("*.safetensors")]
    assert weights and all((model / w).read_bytes() == (unbroken / w).read_bytes() for w in weights)
    assert not cli("run", file, "--json").steps("built")
    reported = {name.rpartition("/")[2] for name in last.json["steps"]["evaluate"]["metrics"]}
    assert reported >= set(METRICS[case].split())
    evaluation = last.json["steps"]["evaluate"]
    by_sample = json.loads(Path(evaluation["path"], "sample_scores.json").read_text())
    for name in open_project(file).recipe.metrics.keys() & evaluation["metrics"].keys():
        assert fmean(by_sample[name].values()) == pytest.approx(evaluation["metrics"][name], 1e-4)

    (image := tmp_path / "table.png").write_bytes(generate(7, simple=True)[0])
    expected = results(case, load_model(file), image)
    if case in RECORDS:
        pd.DataFrame(RECORDS[case]).to_csv("input.csv", index=False)
        [written] = cli("predict", file, "input.csv", "--json").json["written"].values()
        table = pd.read_csv(written)
        assert len(table) == 2 and set(expected[0]) <= set(table)
    shutil.copytree(model, tmp_path / "elsewhere")
    shutil.rmtree(home)
    code = (
        "import json, trainwright; from tests.recipes.cases import results;"
        f"print(json.dumps(results({case!r}, trainwright.load_model('elsewhere'), 'table.png')))"
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))
        == expected
    )


@pytest.mark.parametrize("case", ["ranking", "text", "semantic", "flow"])
@pytest.mark.slow
def test_two_ranks_train_and_score_as_one_would(case, tmp_path, monkeypatch):
    file = write_project(tmp_path / "p.yaml", preset="smoke", **PROJECTS[case])
    [(name, size)] = [
        (name, config.train.batch_size)
        for name, config in open_project(file).configs.items()
        if hasattr(config, "train")
    ]
    once = f"steps.{name}.train.validate_every=100"
    shared = build(file, "evaluate", once, "runtime.devices=2")
    shutil.rmtree(shared.path)
    alone = build(file, "evaluate", once)
    assert alone.status == "built" and alone.metrics == pytest.approx(shared.metrics, rel=1e-3)

    # Dropout and noise are drawn for each piece of a batch. So one process takes the same halves,
    # each with the seed of the rank that had it.
    def as_on_two_ranks(seed, purpose, place):
        step, half, _ = place
        return derive(seed, purpose, (step, 0, half))

    monkeypatch.setattr("ml.engine.training.loop.derive", as_on_two_ranks)
    halves = f"steps.{name}.train.micro_batch_size={size // 2}"
    one = build(file, name, once, halves, store=Store(tmp_path / "other store"))
    two = build(file, name, once)
    assert one.status == "built" and one.key == two.key
    weights = [load_file(outcome.path / "weights.safetensors") for outcome in (one, two)]
    # BatchNorm's statistics are those of rank 0's halves alone.
    learnt = [{n: v for n, v in each.items() if ".spread." not in n} for each in weights]
    torch.testing.assert_close(*learnt, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_init_writes_a_project_that_is_valid_with_and_without_its_comments(recipe, cli, tmp_path):
    assert cli("init", recipe, "my project").status == 0
    file = tmp_path / "my project/configs" / f"{recipe}.yaml"
    assert set(cli("plan", file, "--json").steps("missing")) >= {"model", "evaluate", "register"}
    for name in ("workspace.yaml", "dagster.yaml"):
        assert (tmp_path / "my project" / name).read_text() == (ROOT / name).read_text()
    file.write_text(edited := re.sub(r"(?m)^# (?!yaml-)", "", file.read_text()))
    assert open_project(file).schedule.cron
    schema = json.loads(file.with_suffix(".schema.json").read_text())
    jsonschema.validate(yaml.safe_load(edited), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"recipe": recipe, "steps": {"model": {"colour": 1}}}, schema)
    assert cli("init", recipe, "my project").status == 2 and file.read_text() == edited


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_preset_is_valid(name, tmp_path):
    recipe = load_recipe(name)
    assert {"smoke", "demo", "base"} <= set(recipe.presets)
    for preset in recipe.presets:
        assert open_project(write_project(tmp_path / "p.yaml", recipe=name, preset=preset)).steps


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda f: f.name)
def test_shipped_configs_fit_their_schema(file):
    jsonschema.validate(yaml.safe_load(file.read_text()), json_schema(open_project(file).recipe))

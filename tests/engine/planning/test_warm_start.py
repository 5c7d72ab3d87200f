"""`init_from: champion`."""

import json
from datetime import date
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from ml.engine.base.errors import ProjectError
from ml.engine.recipe.model_folder import seen_by
from ml.recipes.lm.vocabulary import Vocabulary
from pipelines.orchestration.definitions import for_projects
from pipelines.orchestration.instance import open_instance
from tests.support import build, open_project, state, toy_project, write_project, write_rows
from trainwright import load_model

OWN = """
from dataclasses import replace
from pathlib import Path

from tests.toy_recipe import recipe as toy
from trainwright import Config, Step

class Options(Config):
    init_from: str | None = None

def generation(config, context):
    start = context.options["init_from"]
    (context.output / "n").write_text(Path(start, "n").read_text() + "x")

def package(config, context):
    context.run_replaced(config)
    before = context.inputs.get("generation")
    (context.output / "n").write_text((before / "n").read_text() if before else "x")

recipe = toy.extend(
    "warm",
    options=Options,
    add=[Step("generation", generation, options=["init_from"], when=lambda own: own.init_from)],
    replace=[Step("model", package, inputs=["generation"])],
)
"""


def test_a_plan_says_in_words_that_the_starting_model_has_changed(cli, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    (start := tmp_path / "start").mkdir()
    (start / "n").write_text("x")
    file = toy_project(tmp_path, recipe="own.py:recipe", options={"init_from": "start"})
    assert cli("run", file, "--select", "generation").status == 0
    (start / "n").write_text("xx")
    assert "options.init_from gives another model than before" in cli("plan", file).out


@pytest.mark.slow
def test_the_start_follows_the_champion_and_never_sees_the_future(cli, tmp_path):
    def run(day, *more):
        return cli("run", file, "--date", f"2026-02-0{day}", "--json", *more)

    def generations(result):
        return len(Path(result["steps"]["model"]["path"], "n").read_text())

    def planned(day):
        return cli("plan", file, "--date", f"2026-02-0{day}").out

    for day in (1, 2, 4, 5, 6):
        write_rows(Path(f"data/2026-02-0{day}/rows.csv"), range(50 * day, 50 * day + 50))
    Path("own.py").write_text(OWN)
    settings = {"recipe": "own.py:recipe", "options": {"init_from": "champion"}}
    file = toy_project(tmp_path, steps={"model": {"offset": 3.0}}, **settings)
    assert "starts afresh, as there is no champion" in planned(2)
    assert generations(run(2).json) == 1 and not run(2).steps("built")

    toy_project(tmp_path, **settings)
    assert "train     cached" in planned(2)
    assert "on 2026-02-05 starts from version 1" in planned(5)
    second = run(5).json
    assert (
        generations(second) == 2 and "starts from version 1" in second["steps"]["train"]["reason"]
    )
    assert second["promoted"] and "would run" not in planned(5)
    assert "starts from version 1, as version 2 has seen later data" in planned(4)
    assert "starts afresh, as the champion, version 2, has seen later data" in planned(1)

    # In Dagster's own run each step makes its plan, and one of them exists only with a start.
    with open_instance(state().home) as instance:
        job = for_projects(file).resolve_job_def("toy_train")
        assert job.execute_in_process(instance=instance, partition_key="2026-02-06").success
    assert (state().tracker.client.get_model_version("toy", "3").tags)[
        "trainwright.started_from"
    ] == "2"
    assert "would run" not in planned(6)
    cli("promote", file, "--version", 1)
    assert "would run" not in planned(6)
    assert generations(run(6, "--force", "train").json) == 2 and "would run" not in planned(6)


def test_setting_it_retrains_nothing_by_itself(cli, tmp_path):
    Path("own.py").write_text(OWN)
    cli("run", toy_project(tmp_path, recipe="own.py:recipe"))
    file = toy_project(tmp_path, recipe="own.py:recipe", options={"init_from": "champion"})
    assert not cli("plan", file, "--json").steps("missing")


def write_data(recipe, day, names):
    """Each name is a category, a class or a word."""
    folder = Path(f"data/2026-02-0{day}")
    folder.mkdir(parents=True)
    rng = np.random.default_rng(day)
    if recipe == "flow":
        for number, name in enumerate(names * 10):
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(rng.integers(256, size=(8, 8), dtype="u1")).save(
                folder / name / f"{number}.png"
            )
        return
    rows = pd.DataFrame({"label": rng.choice(names, 80), "price": rng.random(80)})
    rows["text"] = rows["label"] + " " + rows["label"] + rows.index.map(lambda n: "!" * n)
    rows.assign(sold=rows["price"] > 0.5).to_csv(folder / "rows.csv", index=False)


CASES = {
    "ranking": (
        "rows",
        "train",
        {"labels": ["sold"], "continuous": ["price"], "categorical": ["label"]},
    ),
    "text": ("texts", "finetune", {}),
    "lm": ("texts", "pretrain", {}),
    "flow": ("images", "train", {"size": 4}),
}


def two_models(cli, recipe):
    """A champion, and one that starts from it with more names and takes no step."""
    source, step, dataset = CASES[recipe]
    steps = {"tokenizer": {"tokens": 400}} if recipe == "lm" else {"dataset": dataset}
    settings = {"sources": {source: {"path": "data"}}, "options": {"init_from": "champion"}}
    file = write_project(Path("p.yaml"), recipe=recipe, preset="smoke", steps=steps, **settings)
    write_data(recipe, 1, ["melon", "pear"])
    old = Path(cli("run", file, "--json").json["steps"]["model"]["path"])
    write_data(recipe, 2, ["apple", "apple", "apple", "apple", "pear"])
    return old, build(file, "model", f"steps.{step}.train.max_steps=0").path


@pytest.mark.slow
def test_a_ranker_goes_on_as_it_was_and_takes_in_new_categories(cli):
    old, new = two_models(cli, "ranking")
    assert "apple" in json.loads((new / "features.json").read_text())["categories"]["label"]
    rows = [{"label": name, "price": 0.3} for name in ("melon", "pear", "apple", "fig")]
    assert load_model(new).predict(rows) == load_model(old).predict(rows)
    smaller = cli("plan", "p.yaml", "--set", "steps.train.hidden=4").out
    assert "starts afresh, as version 1 does not fit: its `hidden` is 8, not 4" in smaller
    with pytest.raises(ProjectError, match="init_from: its `hidden` is 8"):
        open_project(Path("p.yaml"), "options.init_from=models:/p/1", "steps.train.hidden=4")

    # A short run takes every new row, and no more of the known ones than that.
    pd.read_csv("data/2026-02-02/rows.csv")[:10].to_csv("data/2026-02-02/rows.csv", index=False)
    known = build(Path("p.yaml"), "train", "options.init_from=null", day=date(2026, 2, 1))
    lengths = (f"steps.train.train.max_steps={steps}" for steps in (1, 4))
    short, long = (build(Path("p.yaml"), "train", length) for length in lengths)
    new_rows = long.metrics["samples"] - known.metrics["samples"]
    assert 0 < new_rows <= 10 and short.metrics["samples"] == max(2 * new_rows, int(32 / 1.5))
    [rate] = state().tracker.client.get_metric_history(short.run[1], "lr")
    assert rate.value == pytest.approx(0.3 * 1e-3)

    # What only its start was trained on stays out of its test.
    write_data("ranking", 3, ["pear"])
    Path("data/2026-02-01/rows.csv").rename("data/2026-02-03/test.csv")
    [tested] = old.parents[1].glob("evaluate/*/tested_on.txt")
    unseen = len(tested.read_text().split())
    assert build(Path("p.yaml"), "evaluate").metrics["rows"] == unseen < 40


def test_a_classifier_keeps_the_odds_between_the_classes_that_it_knew(cli):
    old, new = two_models(cli, "text")
    before, after = (load_model(own).predict(["a pear"])[0]["probabilities"] for own in (old, new))
    assert after["melon"] / after["pear"] == pytest.approx(before["melon"] / before["pear"])
    assert "apple" in after and seen_by(old) <= seen_by(new)


def test_a_generator_draws_the_classes_that_it_knew_as_before(cli):
    old, new = two_models(cli, "flow")
    before, after = (load_model(own).predict([{"class": "pear", "seed": 1}]) for own in (old, new))
    assert before == after and "apple" in load_model(new).classes


def test_a_language_model_keeps_its_tokens_and_learns_new_ones(cli):
    old, new = two_models(cli, "lm")
    before, after = Vocabulary(old), Vocabulary(new)
    assert before.prompt("melon").tolist() == after.prompt("melon").tolist()
    pieces, [whole] = before.prompt("apple")[1:, 0], after.prompt("apple")[1:, 0]
    assert after.decode([whole]) == "apple"
    tokens = [load_file(own / "weights.safetensors")["model.tokens.weight"] for own in (old, new)]
    assert torch.equal(tokens[1][: len(tokens[0])], tokens[0])
    torch.testing.assert_close(tokens[1][whole], tokens[0][pieces].mean(dim=0))


def test_a_table_project_has_the_assets_of_both_starts(tmp_path):
    settings = {"recipe": "table", "preset": "smoke", "options": {"init_from": "champion"}}
    definitions = for_projects(write_project(tmp_path / "p.yaml", **settings))
    dg.Definitions.validate_loadable(definitions)
    assert {"start", "beit"} <= {spec.key.path[1] for spec in definitions.resolve_all_asset_specs()}


@pytest.mark.slow
def test_a_table_model_starts_from_its_champion_and_pretrains_no_more(cli, tmp_path):
    settings = {"recipe": "table", "preset": "smoke", "options": {"init_from": "champion"}}
    assert "beit" in cli("run", write_project(tmp_path / "p.yaml", **settings), "--json").steps(
        "built"
    )
    second = cli("run", write_project(tmp_path / "p.yaml", seed=1, **settings), "--json")
    assert "start" in second.steps("built") and "beit" not in second.json["steps"]
    assert "for version 1" in second.err
    cli("promote", "p.yaml", "--version", 2)
    assert not cli("plan", "p.yaml", "--json").steps("missing")

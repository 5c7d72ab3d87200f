"""Extending a recipe through public names."""

import dataclasses
import json
from pathlib import Path

import pytest

import trainwright
from ml.engine.base.errors import InputError, ProjectError
from ml.engine.project.editor_schema import json_schema
from tests.support import build, open_project, planned, texts, write_project
from trainwright import Step, recipes

HEAD = """\
from trainwright import Config, InputError, Step, recipes

def same(config, context):
    return context.run_replaced(config)

def nothing(config, context):
    pass
"""
CHANGED = """
class Note(Config):
    text: str = "plain"

class Bar(Config):
    least: int = 0

def note(config, context):
    (context.output / "note.txt").write_text(config.text)

def model(config, context):
    note = (context.inputs["note"] / "note.txt").read_text()
    (context.output / "note.txt").write_text(f"{note} {config.text} {config.steps}")
    return context.run_replaced(config)

def audit(config, context):
    if config.least > 1:
        raise InputError("the audit failed")
    return {"audited": 1}

recipe = recipes.flow.extend(
    "changed",
    replace=[Step("model", model, Note, inputs=["note"])],
    add=[Step("audit", audit, Bar, inputs=["evaluate"]), Step("note", note, Note)],
)
"""


def project(name, code, **settings):
    Path(f"{name}.py").write_text(HEAD + code)
    file = Path(f"{name}.yaml").resolve()
    return write_project(file, recipe=f"{name}.py:recipe", preset="smoke", **settings)


def keys(file):
    return {name: outcome.key for name, outcome in planned(file).items()}


def differing(one, other):
    return {name for name, key in keys(one).items() if keys(other).get(name) != key}


@pytest.fixture
def plain(tmp_path):
    return write_project(tmp_path / "plain.yaml", recipe="flow", preset="smoke", name="icons")


@pytest.mark.slow
def test_steps_are_replaced_and_added_and_a_last_one_guards_the_registry(cli, plain):
    assert cli("run", plain).status == 0
    steps = {"note": {"text": "a"}, "model": {"text": "b", "steps": 3}, "audit": {"least": 2}}
    file = project("changed", CHANGED, steps=steps)
    file.write_text(file.read_text() + "name: icons\n")
    names = ["images", "dataset", "train", "note", "model", "evaluate", "audit", "register"]
    assert open_project(file).names() == names

    failed = cli("run", file, "--json")
    outcomes = json.loads(failed.out)["steps"]
    assert failed.status == 1 and "the audit failed" in failed.err
    assert [outcomes[name]["status"] for name in names[2:]] == [
        "cached",
        *["built"] * 3,
        "failed",
        "missing",
    ]
    assert Path(outcomes["model"]["path"], "note.txt").read_text() == "a b 3"

    file.write_text(file.read_text().replace("least: 2", "least: 1"))
    run = cli("run", file)
    assert run.status == 0 and "evaluate" in run.out and "audited" not in run.out
    assert "for version 1" in run.out, "the built-in recipe's champion is its rival"
    assert trainwright.load_model("models:/icons/2").predict(["1"])[0]["image"]


def test_a_replaced_step_is_never_taken_for_another(plain):
    replacing = "recipe = recipes.flow.extend({!r}, replace=[Step('train', same)])"
    one, other = (project(name, replacing.format(name)) for name in ("one", "other"))
    assert differing(one, plain) == differing(one, other) == {"train", "model", "evaluate"}
    assert differing(project("untouched", "recipe = recipes.flow"), plain) == set()


def test_an_extension_of_an_extension_runs_each_replaced_step_in_turn():
    code = """
def saying(word):
    def run(config, context):
        context.log(word)
        return context.run_replaced(config) | {word: 1}
    return run

inner = recipes.flow.extend("inner", replace=[Step("dataset", saying("inner"))])
recipe = inner.extend("outer", replace=[Step("dataset", saying("outer"))])
"""
    events = []
    metrics = build(project("nested", code), "dataset", events=events).metrics
    assert {"inner", "outer", "train_rows"} <= set(metrics) and "outer\ninner" in texts(events)


def test_a_model_with_its_own_loader_is_the_extensions(plain):
    code = """
class Counting:
    def __init__(self, folder):
        pass

    def predict(self, records):
        return [len(records)]

recipe = recipes.flow.extend("counting", load=Counting)
"""
    file = project("counting", code)
    assert differing(file, plain) == {"model", "evaluate"}
    assert trainwright.load_model(build(file, "model").path).predict([{}, {}]) == [2]


@pytest.mark.parametrize("name", recipes.__all__)
def test_every_built_in_recipe_can_be_extended(name):
    code = f"recipe = recipes.{name}.extend('x', add=[Step('card', nothing, inputs=['evaluate'])])"
    opened = open_project(project("extended", code))
    assert opened.names()[-3:] == ["evaluate", "card", "register"]
    assert "card" in json_schema(opened.recipe)["$defs"]["Steps"]["properties"]


@pytest.mark.parametrize("base", ["flow", "table"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replace=[Step('evalute', same)]", "no step 'evalute' to replace; there are .*dataset"),
        ("add=[Step('model', same)]", "give yours under `replace`"),
        ("add=[Step('a', same), Step('a', same)]", "'a' is given twice"),
        ("add=Step('a', same)", "take a list of Steps"),
        ("add=[Step('a', same, inputs=['register'])]", "no source or earlier step"),
        ("replace=[Step('dataset', same, inputs=['model'])]", "dataset reads model reads"),
        (
            "add=[Step('a', same, inputs=['model'])], "
            "replace=[Step('evaluate', same, inputs=['a'])]",
            "'evaluate' cannot read 'a'",
        ),
    ],
)
def test_a_mistake_is_named_before_any_work(base, arguments, message):
    with pytest.raises(ProjectError, match=message):
        open_project(project("wrong", f"recipe = recipes.{base}.extend('x', {arguments})"))


def test_only_a_replacement_can_run_a_replaced_step():
    file = project("added", "recipe = recipes.flow.extend('x', add=[Step('a', same)])")
    with pytest.raises(InputError, match="under `replace`"):
        build(file, "a")


def test_changed_steps_cannot_pass_for_the_built_in_ones():
    steps = [*recipes.flow.steps[:-1], Step("evaluate", print, inputs=["model"])]
    with pytest.raises(ValueError, match="use `extend`"):
        dataclasses.replace(recipes.flow, steps=steps)
    assert dataclasses.replace(recipes.flow, steps=steps, name="mine").name == "mine"

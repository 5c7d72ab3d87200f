"""A registered version never changes, whatever becomes of the files that it was made from."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ml.engine.running.promotion import apply_gate
from tests.engine.own_code.team import edit, git, restart, team_project
from tests.support import build, open_project, program, state
from trainwright import InputError, load_model

RECORD = [{"x": 4}]
BOTH_IN_ONE_PROCESS = """
import json, sys, mlflow.pyfunc, trainwright
models = [trainwright.load_model(f"models:/prices/{number}") for number in (1, 2)]
models += [mlflow.pyfunc.load_model(folder) for folder in sys.argv[1:]]
print(json.dumps([model.predict([{"x": 4}])[0]["price"] for model in models]))
assert "features" not in sys.modules and "layers" not in sys.modules
"""


def trainwright(*arguments):
    done = subprocess.run([program("trainwright"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def predicted(model):
    trainwright("predict", model, "listings.csv")
    return Path("predictions/listings.csv").read_text("utf-8-sig").split()


@pytest.mark.slow
def test_versions_outlive_edits_and_deletion_and_a_rollback_works(tmp_path, home):
    team_project(tmp_path)
    Path("listings.csv").write_text("x\n4\n")
    git("init", "-q")
    git("add", "src")
    git("commit", "-qm", "Start")
    assert "first champion" in trainwright("run", "prices.yaml")
    first = predicted("prices.yaml")
    assert first == ["x,price", "4,11.0"]

    edit("features.py", "x / 2", "x / 100")
    edit("layers/line.py", "slope", "gradient")
    edit("layers/digits.py", "3", "1")
    edit("offset.json", "3", "1.54")
    assert predicted("prices.yaml") == first
    said = trainwright("run", "prices.yaml")
    assert "Version 2 is the new champion: error 0.5000 against 2.0000" in said
    assert predicted("prices.yaml") == ["x,price", "4,9.5"]

    shutil.rmtree("src")
    assert "version 1 is made champion" in trainwright("promote", "prices.yaml", "--version", "1")
    assert predicted("prices.yaml") == first

    # As on another machine, which has only the registry.
    shutil.rmtree(home / "store")
    shutil.rmtree(home / "models")
    versions = [state().tracker.client.get_model_version("prices", n) for n in "12"]
    command = [sys.executable, "-c", BOTH_IN_ONE_PROCESS, *(v.source for v in versions)]
    assert json.loads(subprocess.check_output(command)) == [11.0, 9.5, 11.0, 9.5]
    head = git("rev-parse", "HEAD").strip()
    commits = [
        (v.tags["trainwright.git.commit"], v.tags["trainwright.git.dirty"]) for v in versions
    ]
    assert commits == [(head, "false"), (head, "true")]


def gate(file, events=None):
    build(file, "register")
    return apply_gate(open_project(file), (events if events is not None else []).append)


@pytest.fixture
def file(tmp_path):
    """A project whose champion is off by 2, and whose next model will be off by 1."""
    file = team_project(tmp_path)
    assert gate(file).scores == {"candidate": 2}
    edit("offset.json", "3", "2")
    return file


def test_the_gate_measures_both_as_today_and_never_takes_a_stored_score_for_that(file):
    edit("prices.py", "sum(errors) / len(errors)", "sum(errors)")
    edit("prices.py", "version=1", "version=2")
    edit("features.py", "x / 2", "x / 100")
    edit("prices.py", "Model", "Predictor")
    assert gate(file).scores == {"candidate": 10, "champion": 20}
    assert load_model("models:/prices/1").predict(RECORD) == [{"price": 11}]


@pytest.mark.parametrize(
    ("version", "measure"), [(1, "sum(errors) / len(errors)"), (2, "max(errors)")]
)
def test_a_step_in_a_process_of_its_own_also_runs_the_models_code(file, version, measure):
    edit("features.py", "x / 2", "x / 100")
    edit("prices.py", "sum(errors) / len(errors)", measure)
    edit("prices.py", "version=1", f"version={version}, distributed=True")
    assert gate(file).scores == {"candidate": 1, "champion": 2}


def test_a_changed_measure_is_noticed_without_a_new_step_version(tmp_path):
    file = team_project(tmp_path)
    gate(file)
    edit("prices.py", "sum(errors) / len(errors)", "sum(errors)")
    edit("prices.py", "(y - 1) / scale(x)", "(y - 1.1) / scale(x)")
    assert gate(file).scores == pytest.approx({"candidate": 15.5, "champion": 20})


def test_a_harmless_edit_to_evaluate_stops_nothing(file):
    edit("prices.py", '{"error": sum', '{"worst": max(errors), "error": sum')
    edit("features.py", "x / 2", "x / 100")
    assert gate(file).scores == {"candidate": 1, "champion": 2}


def test_the_gate_does_not_guess_when_model_and_measure_have_both_changed(file):
    edit("prices.py", "sum(errors) / len(errors)", "sum(errors)")
    decision = gate(file)
    assert decision.verdict == "refused"
    assert "20.0000 by today's `evaluate`, and 2.0000 by its own" in decision.reason
    edit("prices.py", "version=1", "version=2")
    assert gate(file).scores == {"candidate": 10, "champion": 20}


def test_a_champion_without_code_is_scored_again_as_it_predicts_now(tmp_path, monkeypatch):
    file = team_project(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("ml.engine.project.recipe_code.RecipeCode.on_disk", lambda _: None)
        assert gate(file).scores == {"candidate": 2}
    edit("features.py", "x / 2", "x * 0.0 + 0.5")
    assert load_model(file).predict(RECORD) == [{"price": 5}]
    assert gate(file).scores["champion"] == pytest.approx(6.2)


def test_an_edit_during_a_run_reaches_neither_the_model_nor_its_score(tmp_path):
    file = team_project(tmp_path)
    model = build(file, "model").path
    Path("src/features.py").write_text("def scale(x):\n    return x / 100\n")
    Path("src/offset.json").write_text("50")
    assert build(file, "evaluate").metrics == {"error": 2}
    assert load_model(model).predict(RECORD) == [{"price": 11}]


def test_the_same_key_built_by_other_code_does_not_pass_for_the_version(
    tmp_path, home, monkeypatch
):
    file = team_project(tmp_path)
    with monkeypatch.context() as patch:  # as in a store of release 0.2.0
        patch.setattr("ml.engine.project.recipe_code.RecipeCode.key_parts", lambda *_: {})
        gate(file)
        shutil.rmtree(home / "store")
        edit("offset.json", "3", "9")
        build(file, "register")
    assert gate(file).scores == {"candidate": 8, "champion": 2}


def test_a_loaded_model_keeps_apart_from_the_live_modules_and_from_its_folder(tmp_path):
    folder = shutil.copytree(build(team_project(tmp_path), "model").path, tmp_path / "model")
    edit("layers/digits.py", "3", "-1")
    import layers.digits

    model = load_model(folder)
    shutil.rmtree(folder)
    assert model.predict(RECORD) == [{"price": 11}]
    assert sys.modules["layers.digits"] is layers.digits and layers.digits.DIGITS == -1


def test_changed_code_in_a_model_is_refused(tmp_path):
    folder = build(team_project(tmp_path), "model").path
    restart()
    (folder / "trainwright_code/offset.json").write_text("4")
    with pytest.raises(InputError, match=r"offset\.json has been changed since the model was made"):
        load_model(folder)

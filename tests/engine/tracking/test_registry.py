"""Registered models outlive damage to any one place that holds them."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ml.engine.tracking.registry import EVALUATE_KEY
from tests.support import build, state, toy_project
from trainwright import InputError, load_model


def registered(folder, offset=1.0):
    return build(toy_project(folder, steps={"model": {"offset": offset}}), "register")


def without_code(model):
    """Its manifest as release 0.1.0 wrote it."""
    manifest = json.loads((model / "model.json").read_text())
    del manifest["code"]
    return manifest | {"format": 1}


def test_a_torn_copy_is_fetched_again(tmp_path, home):
    shutil.rmtree(registered(tmp_path).path)
    expected = load_model("models:/toy/1").predict(0.5)
    [weights] = home.glob("models/*/weights.safetensors")
    os.truncate(weights, 20)
    assert load_model("models:/toy/1").predict(0.5) == expected


@pytest.mark.slow
def test_a_champion_is_found_without_mlflow_until_its_database_changes(tmp_path, home, monkeypatch):
    monkeypatch.setattr("ml.engine.tracking.client._SETTLED_NS", 0)
    registered(tmp_path, 1.0), registered(tmp_path, 2.0)
    name, client = "models:/toy@champion", state().tracker.client
    client.set_registered_model_alias("toy", "champion", "1")
    assert load_model(name).offset == 1
    program = f"import sys, trainwright as t; print(t.load_model('{name}').offset, *sys.modules)"
    offset, *modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert float(offset) == 1 and "mlflow" not in modules
    shutil.rmtree(home / "models")
    assert load_model(name).offset == 1
    client.set_registered_model_alias("toy", "champion", "2")
    assert load_model(name).offset == 2


def test_a_version_loads_without_its_run_and_then_without_its_files(tmp_path, home):
    outcome = registered(tmp_path)
    with closing(sqlite3.connect(home / "mlflow.db")) as database, database:
        database.execute("DELETE FROM runs WHERE run_uuid = ?", [outcome.run[1]])
    assert registered(tmp_path).status == "cached"
    assert load_model("models:/toy/1").offset == 1
    shutil.rmtree(home / "artifacts")
    shutil.rmtree(home / "models")
    assert load_model("models:/toy/1").offset == 1
    shutil.rmtree(outcome.path)
    with pytest.raises(InputError, match="version 1 of toy is not in this store, and MLflow"):
        load_model("models:/toy/1")


def test_gc_frees_downloaded_copies_but_never_a_models_last(cli, tmp_path, home):
    _, last = registered(tmp_path, 1.0), registered(tmp_path, 2.0)
    for number in (1, 2):
        load_model(f"models:/toy/{number}")
    shutil.rmtree(last.path)
    shutil.rmtree(home / "artifacts/toy" / last.run[1])
    assert cli("gc", "--delete").status == 0
    assert [folder.name for folder in home.glob("models/*/")] == [last.key]
    assert load_model("models:/toy/2").offset == 2


def test_gc_keeps_the_champions_copy_which_a_program_may_have_open(cli, tmp_path, home):
    champion = registered(tmp_path)
    state().tracker.client.set_registered_model_alias("toy", "champion", "1")
    load_model("models:/toy@champion")
    assert cli("gc", "--delete").status == 0
    assert [folder.name for folder in home.glob("models/*/")] == [champion.key]


def test_gc_leaves_a_persons_own_folders_in_the_home(cli, home):
    own = [home / "models/mine/weights", home / "sources/mine/rows.csv"]
    for file in own:
        file.parent.mkdir(parents=True)
        file.touch()
        os.utime(file.parent, (0, 0))
    assert cli("gc", "--delete").status == 0 and all(file.exists() for file in own)


def test_gc_offers_no_model_once_the_registry_is_lost(cli, tmp_path, home, empty_database):
    old, _ = registered(tmp_path, 1.0), registered(tmp_path, 2.0)
    state().tracker.client.delete_model_version("toy", "1")
    assert old.key in [item["key"] for item in cli("gc", "--json").json["items"]]
    moved = home.rename(tmp_path / "restored")
    os.environ["TRAINWRIGHT_HOME"] = str(moved)
    for lose in (lambda file: file.unlink(), lambda file: shutil.copy(empty_database, file)):
        lose(moved / "mlflow.db")
        result = cli("gc", "--json")
        assert result.json["items"] == [] and "no record of" in result.err


@pytest.mark.parametrize("damage", ["{}", "[]", "", '{"format": 1, "files": 3, "identity": 1}'])
def test_a_damaged_record_or_note_only_costs_its_work(cli, tmp_path, home, damage):
    file = toy_project(tmp_path)
    outcome = build(file, "rows")
    for note in (outcome.path / "step.json", *home.glob("store/_projects/**/*.json")):
        note.write_text(damage)
    assert cli("gc").status == 0
    assert build(file, "rows").status == "built"


@pytest.mark.parametrize(
    "reference", ["{model}/inside.py:recipe", "stray.py:recipe", "{here}/stray.py:run", "this:s"]
)
def test_a_model_without_code_cannot_have_just_any_code_run(tmp_path, reference, capsys):
    model = shutil.copytree(build(toy_project(tmp_path), "model").path, tmp_path / "shared/model")
    (model / "inside.py").write_text("import trainwright; print('it ran')")
    (tmp_path / "stray.py").write_text("print('it ran')")
    manifest = without_code(model)
    manifest["recipe"] = reference.format(model=model, here=tmp_path)
    (model / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"it is not run|is not here"):
        load_model(model)
    assert capsys.readouterr().out == ""


def test_an_own_recipe_is_found_by_its_name_on_another_machine(tmp_path, monkeypatch):
    model = shutil.copytree(build(toy_project(tmp_path), "model").path, tmp_path / "model")
    manifest = without_code(model)
    shutil.copy(manifest["recipe"].partition(":")[0], tmp_path / "moved_toy.py")
    (model / "model.json").write_text(
        json.dumps(manifest | {"recipe": "/gone/moved_toy.py:recipe"})
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_model(model).offset == 0


def test_a_recipe_that_a_library_builds_loads(tmp_path, monkeypatch):
    model = shutil.copytree(build(toy_project(tmp_path), "model").path, tmp_path / "a/model")
    manifest = without_code(model)
    shutil.copy(manifest["recipe"].partition(":")[0], tmp_path / "team_library.py")
    (tmp_path / "a/thin.py").write_text("from team_library import recipe")
    (model / "model.json").write_text(
        json.dumps(manifest | {"recipe": f"{tmp_path}/a/thin.py:recipe"})
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_model(model).offset == 0


def test_damaged_weights_are_named(cli, tmp_path):
    model = shutil.copytree(build(toy_project(tmp_path), "model").path, tmp_path / "model")
    os.truncate(model / "weights.safetensors", 20)
    with pytest.raises(InputError, match=r"weights in .*model are damaged"):
        load_model(model)
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n")
    result = cli("predict", model, "rows.csv")
    assert "are damaged" in result.err and "Traceback" not in result.err


def test_gc_keeps_each_evaluation_of_a_model_that_two_projects_share(cli, tmp_path):
    file = toy_project(tmp_path)
    build(file, "register", "seed=1")
    own, other = (build(file, "evaluate", seed) for seed in ("seed=1", "seed=2"))
    client = state().tracker.client
    first = client.get_model_version("toy", "1")
    client.create_registered_model("other")
    client.create_model_version("other", first.source, tags=first.tags | {EVALUATE_KEY: other.key})
    assert cli("gc", "--delete").status == 0
    assert own.path.exists() and other.path.exists()

"""The name `ready`, with a tiny model in the place of the package's."""

import json
import shutil
from pathlib import Path

import pytest

from ml.recipes.table.recipe import recipe
from tests.release.keeping import KEPT
from tests.support import open_project, write_project
from trainwright import InputError, load_model

GRID = KEPT / "0.1.0/grid"
IMAGE = KEPT / "0.1.0/table.png"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def copy_to(place):
        folder = shutil.copytree(GRID, tmp_path / place / "ready")
        (folder / "step.json").unlink()
        for path in (*folder.iterdir(), folder):
            path.chmod(0o555)
        monkeypatch.setitem(recipe._shipped, "ready", folder)
        return folder

    return copy_to


def project(folder):
    options = {"init_from": "ready"}
    return write_project(folder / "p.yaml", recipe="table", preset="smoke", options=options)


def test_ready_is_a_model_unless_something_here_has_that_name(install, cli):
    install("package")
    expected = load_model(GRID).predict(IMAGE).to_json()
    assert load_model("ready").predict(IMAGE).to_json() == expected
    report = cli("predict", "ready", IMAGE, "--json").json
    assert report["model"] == "ready" and Path(report["written"][str(IMAGE)]).is_file()
    Path("ready").mkdir()
    with pytest.raises(InputError, match=r"^ready is not a model folder"):
        load_model("ready")


def test_as_a_start_it_is_keyed_by_its_content(install, tmp_path):
    file = project(tmp_path / "configs")
    install("one")
    key = open_project(file).keyed_options["init_from"]
    folder = install("two")
    assert open_project(file).keyed_options["init_from"] == key
    folder.chmod(0o755)
    (folder / "notes.txt").write_text("retrained")
    assert open_project(file).keyed_options["init_from"] != key
    own = shutil.copytree(GRID, file.with_name("ready"))
    assert open_project(file).options.init_from == str(own)


@pytest.mark.slow
def test_a_run_starts_from_it_and_writes_nothing_there(install, cli, tmp_path, home):
    folder = install("package")
    before = {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}
    result = cli("run", project(tmp_path), "--json")
    assert "start" in result.steps("built") and "version 1" in result.err
    manifest = Path(result.json["steps"]["model"]["path"], "model.json")
    assert json.loads(manifest.read_text())["format"] == 1  # it needs no code of its own
    assert {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))} == before
    assert all(path.stat().st_mode & 0o200 for path in (home / "store").rglob("*"))


@pytest.mark.slow
def test_it_stands_in_until_a_version_of_the_project_is_promoted(install, cli, tmp_path):
    install("package")
    file = project(tmp_path)
    file.write_text(f"{file.read_text()}promote: {{min: 2}}\n")
    unrun = cli("predict", file, IMAGE).err
    assert "no registered model" in unrun and "TRAINWRIGHT_HOME" in unrun
    assert cli("run", file).status == 0
    result = cli("predict", file, IMAGE, "--format", "json")
    assert result.status == 0 and "p has no champion yet" in result.err
    assert (
        Path("predictions/table.json").read_text().strip()
        == load_model(GRID).predict(IMAGE).to_json()
    )
    assert cli("promote", file, "--version", 1).status == 0
    assert "no champion" not in cli("predict", file, IMAGE).err

"""A store and a registry that an earlier release really made, in the hands of today's code."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from ml.recipes.table.synthetic import generate
from tests.support import ROOT, open_project, toy_project, write_project
from trainwright import load_model

RELEASES = {"0.1.0": "9da92ed"}
# Several commands in one process, which pays for the imports once.
DRIVER = """
import json, pathlib, trainwright, pipelines.cli
assert pathlib.Path(pipelines.cli.__file__).is_relative_to(pathlib.Path("release").resolve())
for name in ("toy", "tables"):
    assert not pipelines.cli.app(["run", f"{name}.yaml"], standalone_mode=False)
tables, toy = (trainwright.load_model(f"{name}.yaml") for name in ("tables", "toy"))
results = [tables.predict("table.png").to_json(), toy.predict(0.5)]
pathlib.Path("results.json").write_text(json.dumps(results))
"""


@pytest.fixture(params=RELEASES.values(), ids=RELEASES)
def release(request, tmp_path):
    """The environment of a process that runs that release."""
    command = ["git", "-C", ROOT, "archive", request.param, "ml", "pipelines", "trainwright"]
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("it needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    return {**os.environ, "PYTHONPATH": str(tmp_path / "release")}


@pytest.mark.slow
def test_its_work_is_reused_and_its_champions_load(release, cli, tmp_path, home):
    (home / "mlflow.db").unlink()
    toy = toy_project(tmp_path, steps={"model": {"offset": 2.0}})
    tables = write_project(tmp_path / "tables.yaml", recipe="table", preset="smoke")
    (tmp_path / "table.png").write_bytes(generate(7, simple=True)[0])
    subprocess.run([sys.executable, "-c", DRIVER], env=release, check=True)

    found = [load_model(tables).predict("table.png").to_json(), load_model(toy).predict(0.5)]
    assert found == json.loads((tmp_path / "results.json").read_text())
    made = [json.loads(file.read_text())["identity"] for file in home.glob("store/*/*/step.json")]
    versions = {(i["recipe"], i["step"]): i["version"] for i in made if "step" in i}
    for file in (toy, tables):
        project = open_project(file)
        # Only a step whose version has risen is built again, with all that follows it.
        risen = {
            n for n, s in project.steps.items() if s.version > versions[project.recipe.name, n]
        }
        reused = {name for name in project.steps if not risen & set(project.names(name))}
        again = cli("run", file, "--json")
        assert again.steps("cached") - {"register"} == {*project.sources, *reused}
        assert "version 1" in again.err and "code has changed" not in again.err
    better = cli("run", toy_project(tmp_path, steps={"model": {"offset": 1.0}}), "--json")
    assert better.steps("built") == {"model", "evaluate", "register"} and better.json["promoted"]

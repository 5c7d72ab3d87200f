"""A user's project may have an `ml` or a `pipelines` of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import program, toy_project, write_project


@pytest.fixture(autouse=True)
def own_packages(tmp_path):
    for name in ("ml", "pipelines"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "features.py").write_text("SIZE = 3")
        (tmp_path / name / "__init__.py").touch()


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ml", "import trainwright, ml.features"),
        ("ml", "import trainwright; from ml import features"),
        ("ml", "import ml.features; from trainwright import Recipe"),
        ("pipelines", "import trainwright, pipelines.features"),
        ("pipelines", "import pipelines.features, trainwright.definitions"),
    ],
)
def test_a_clash_is_named_with_the_way_out(tmp_path, name, code):
    said = python(code).stderr.splitlines()[-1]
    assert f"your package '{name}' ({tmp_path / name}" in said and "Rename yours" in said


def test_an_own_pipelines_can_be_used_beside_a_model():
    assert python("import pipelines.features; from trainwright import load_model").returncode == 0


def test_a_recipe_that_imports_its_own_ml_is_told_so(tmp_path):
    (tmp_path / "own.py").write_text("from ml.features import SIZE")
    file = write_project(tmp_path / "p.yaml", recipe="own.py:recipe")
    done = subprocess.run([program("trainwright"), "plan", file], capture_output=True, text=True)
    assert done.returncode == 2 and "your package 'ml'" in done.stderr


@pytest.mark.slow
def test_training_runs_with_such_packages_first_on_the_path(tmp_path):
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [
        program("trainwright"),
        "run",
        toy_project(tmp_path, runtime={}),
        "--select",
        "train",
    ]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=True)

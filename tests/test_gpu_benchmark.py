"""`benchmarks/gpu.py` gets a GPU only rarely, so it has to work the first time."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from runpy import run_path

import pytest

from tests.support import ROOT, open_project, write_project

SCRIPT = ROOT / "benchmarks/gpu.py"
USUAL_IMAGE = """
filelock fsspec jinja2 lightning lxml matplotlib numpy pandas pillow psutil pyarrow rich
safetensors scikit-learn scipy threadpoolctl tokenizers torch torchmetrics typer
"""
WITHOUT = """
import runpy, sys
_, script, *absent = sys.argv
sys.modules.update(dict.fromkeys(absent))
sys.argv = [script, "--smoke"]
runpy.run_path(script, run_name="__main__")
"""


def names(requirements):
    return {re.sub(r"[._]", "-", re.match(r"[\w.-]*", line)[0].lower()) for line in requirements}


def absent_modules():
    """Of our dependencies, all that are neither in such an image nor brought along."""
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    brought = SCRIPT.with_name("gpu_packages.txt").read_text().splitlines()
    absent = names(ours) - names(brought) - names(USUAL_IMAGE.split())
    return [module for module, owners in packages_distributions().items() if names(owners) & absent]


@pytest.mark.slow
def test_it_trains_every_network_and_resumes_without_dagster_or_mlflow():
    absent = absent_modules()
    assert {"dagster", "mlflow"} < set(absent)
    command = [sys.executable, "-c", WITHOUT, SCRIPT, *absent]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"gap .* samples/s", done.stdout)) == 16
    assert "resuming from step 2 of 4; the weights differ by 0\n" in done.stdout


def test_its_projects_are_valid_at_the_full_size(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # as the script does, but only for this test
    monkeypatch.syspath_prepend(ROOT)
    for timed, settings in run_path(str(SCRIPT))["projects"](smoke=False).values():
        file = write_project(tmp_path / "p.yaml", **settings)
        assert open_project(file, "preset=demo").steps
        assert not timed or open_project(file, f"preset={timed}").runtime.precision == "bf16"

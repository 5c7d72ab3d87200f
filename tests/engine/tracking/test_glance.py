"""A run with nothing to do reads the embedded registry without MLflow."""

import json
import subprocess
import sys

import pytest

from tests.support import state, toy_project

WITHOUT_MLFLOW = "import sys; sys.modules['mlflow'] = None; from pipelines.cli import main; main()"


@pytest.mark.slow
def test_an_unchanged_run_imports_no_mlflow_and_sees_a_change_made_there(tmp_path, cli):
    file = toy_project(tmp_path)
    assert cli("run", file, "--json").json["promoted"]
    command = [sys.executable, "-c", WITHOUT_MLFLOW, "run", file, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "version 1 is the champion already" in done.stderr
    assert json.loads(done.stdout)["steps"]["register"]["metrics"] == {"version": 1}

    state().tracker.client.delete_model_version("toy", "1")
    again = cli("run", file, "--json")
    assert again.steps("built") == {"register"} and again.json["promoted"]

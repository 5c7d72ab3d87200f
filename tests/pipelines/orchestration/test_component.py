"""`trainwright.ProjectComponent` in a project that Dagster's own `dg` reads."""

import json
import os
import subprocess

import dagster as dg
import pytest

from ml.engine.base.errors import ProjectError
from tests.pipelines.serving.served import obedient_project
from tests.support import ROOT, program, write_project
from tests.test_docs import blocks
from trainwright import ProjectComponent

PYPROJECT = """\
[project]
name = "team"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "team"
"""
INVOICES = """\
recipe: table
schedule: {cron: "0 2 * * 0", quiet_minutes: 5}
predict: {input: ../inbox}
"""
DEFINITIONS = """\
from pathlib import Path

from dagster import definitions, load_from_defs_folder


@definitions
def defs():
    return load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
OWN_ASSET = """\
import dagster as dg


@dg.asset(deps=[dg.AssetKey(["invoices", "champion"])])
def announcement(): ...
"""


@pytest.mark.slow
def test_dg_checks_and_lists_the_documented_component(tmp_path):
    [documented] = [b for b in blocks(ROOT / "docs/serving.md", "yaml") if "ProjectComponent" in b]
    files = {
        "pyproject.toml": PYPROJECT,
        "configs/invoices.yaml": INVOICES,
        "src/team/__init__.py": "",
        "src/team/definitions.py": DEFINITIONS,
        "src/team/defs/__init__.py": "",
        "src/team/defs/own.py": OWN_ASSET,
        "src/team/defs/models/defs.yaml": documented,
        "src/team/defs/more/defs.yaml": "type: trainwright.ProjectComponent\n"
        "attributes: {projects: .}",
        "user/config.toml": "[cli.telemetry]\nenabled = false",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    obedient_project(tmp_path / "src/team/defs/more")
    variables = os.environ | {
        "PYTHONPATH": str(tmp_path / "src"),
        "DG_CLI_CONFIG": str(tmp_path / "user/config.toml"),
    }

    def run(*arguments):
        command = [program("dg"), *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    checked = run("check", "defs", "--check-yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    listed = json.loads(run("list", "defs", "--json").stdout)
    keys = {asset["asset_key"] for asset in listed["assets"]}
    assert {"announcement", "invoices/register", "invoices/champion", "times/model"} <= keys
    assert not any("error" in key for key in keys)
    assert {"invoices_train", "times_promote"} <= {job["name"] for job in listed["jobs"]}
    assert [schedule["name"] for schedule in listed["schedules"]] == ["invoices_schedule"]
    assert "invoices_promotion" in {sensor["name"] for sensor in listed["sensors"]}

    (tmp_path / "src/team/defs/models/defs.yaml").write_text(
        documented.replace("projects", "files")
    )
    refused = run("check", "yaml")
    assert refused.returncode == 1 and "'projects' is a required property" in refused.stdout


def test_a_path_without_a_project_is_named(tmp_path):
    write_project(tmp_path / "p.yaml", recipe="table")
    component = ProjectComponent(projects=[str(tmp_path / "p.yaml"), "missing"])
    with pytest.raises(ProjectError, match="missing is no project file"):
        component.build_defs(dg.ComponentTree.for_test().load_context)

import pytest

from ml.engine.planning.plan import Plan, force
from tests.support import DAY, build, open_project, planned, state, toy_project


def keys(outcomes):
    return {name: outcome.key for name, outcome in outcomes.items()}


def forced(file, *steps):
    project = open_project(file)
    plan = Plan(project, DAY, project.names())
    force(plan, steps)
    return keys(plan.outcomes())


def test_force_rebuilds_a_step_and_what_follows_as_a_new_version(cli, tmp_path):
    file = toy_project(tmp_path)
    first = cli("run", file, "--json").json["steps"]
    again = cli("run", file, "--force", "train", "--json")
    assert again.steps("built") == {"train", "model", "evaluate", "register"}
    assert again.json["steps"]["model"]["reason"] == "train was run with --force"
    assert again.json["steps"]["register"]["metrics"] == {"version": 2}
    assert cli("gc", "--delete").status == 0
    assert state().store.find("model", first["model"]["key"])
    later = cli("run", file, "--json")
    assert not later.steps("built") and later.json["steps"]["register"]["metrics"] == {"version": 2}


def test_the_same_command_carries_on_until_the_rebuild_is_done(tmp_path):
    file = toy_project(tmp_path)
    before = keys(planned(file))
    first = forced(file, "model", "rows")
    assert {name for name in before if before[name] == first[name]} == {"data"}
    build(file, "train")
    assert forced(file, "model", "rows") == first == keys(planned(file))
    build(file, "evaluate")
    assert forced(file, "model")["model"] != first["model"]


def test_another_project_keeps_the_work_that_it_shared(tmp_path):
    before = keys(planned(toy_project(tmp_path, name="other")))
    assert forced(toy_project(tmp_path), "rows") != before
    assert keys(planned(toy_project(tmp_path, name="other"))) == before


def test_a_debug_run_forces_nothing_for_good(cli, tmp_path):
    file = toy_project(tmp_path)
    forced(file, "rows")
    build(file, "rows")
    debug = ("run", file, "--select", "rows", "--set", "runtime.debug=true", "--json")
    assert cli(*debug, "--force", "rows").steps("built") == {"rows"}
    assert "rows" in cli(*debug).steps("cached") and planned(file)["rows"].status == "cached"


@pytest.mark.parametrize("step", ["data", "register", "model", "trian"])
def test_only_a_step_of_the_run_can_be_forced(cli, tmp_path, step):
    result = cli("run", toy_project(tmp_path), "--select", "train", "--force", step)
    assert result.status == 2 and f"--force takes one of rows, train, not '{step}'" in result.err

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import dagster as dg
import pytest

from ml.engine.store.leases import lease
from pipelines.orchestration.instance import POOL, open_instance
from tests.support import (
    DAY,
    ROOT,
    TOY,
    build,
    program,
    start,
    state,
    toy_project,
    wait_for,
    write_project,
    write_rows,
)
from trainwright import load_model

STEPS = {"data", "rows", "train", "model", "evaluate", "register"}


def test_help_imports_no_heavy_library():
    code = "import sys, trainwright, pipelines.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dagster", "torch", "mlflow", "pydantic", "numpy"} & set(loaded)


def test_help_cuts_no_commands_line_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = cli("--help").out.partition("Commands:")[2]
    assert "  extract " in commands and "..." not in commands


def test_a_runs_lines_align_and_give_a_reason_only_for_a_change(cli, tmp_path):
    recipe = Path(TOY.rpartition(":")[0]).read_text().replace('"rows"', '"a_long_name_of_rows"')
    (tmp_path / "long.py").write_text(recipe)
    file = toy_project(tmp_path, recipe="long.py:recipe")
    first = cli("run", file, "--select", "a_long_name_of_rows").err.splitlines()
    assert {"data                built", "a_long_name_of_rows building"} <= set(first)
    write_rows(tmp_path / "data/more.csv", range(70, 80))
    assert "building, because data has" in cli("run", file, "--select", "a_long_name_of_rows").err


def test_it_names_its_release(cli):
    shown = cli("--version")
    assert (shown.status, shown.out) == (0, f"Trainwright {version('trainwright')}\n")


def test_definitions_and_plans_import_no_torch_and_ignore_a_users_ml(tmp_path):
    (tmp_path / "ml").mkdir()
    (tmp_path / "ml/__init__.py").write_text("raise SystemExit('the wrong ml')")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    code = "from trainwright.definitions import defs; import sys, pipelines.cli.commands.plan"
    code += "; assert len(defs.jobs) > 10; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "lightning", "mlflow"} & set(loaded)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stpes": {}}, "did you mean 'steps'"),
        ({"seed": "x"}, "should be a valid integer"),
        ({"sources": {"tables": {"path": "absent"}}}, "absent does not exist"),
        ({"sources": {"tables": {"path": "empty"}}}, "empty is empty"),
        ({"sources": {"tables": {"path": "scans"}}}, "has no labels"),
        ({"sources": {"images": {"path": "empty"}}}, "sources.images"),
    ],
)
def test_a_wrong_project_is_one_message_and_status_2(cli, tmp_path, home, settings, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a.png").touch()
    result = cli(
        "run", write_project(tmp_path / "p.yaml", recipe="table", preset="smoke", **settings)
    )
    assert (result.status, result.out) == (2, "")
    assert message in result.err and "p.yaml" in result.err and result.err.count("\n") == 1
    assert not (home / "store").exists()


def test_wrong_usage_is_status_2(cli, tmp_path):
    file = toy_project(tmp_path)
    for arguments in (
        ["run", "absent.yaml"],
        ["run", file, "--select", "nothing"],
        ["plan", file, "--date", "2999-01-01"],
        ["plan", file, "--set", "seed"],
        ["backfill", file, "--from", "2026-02-02", "--to", "2026-02-01"],
        ["predict", "absent", file],
        ["promote", file, "--version", "7"],
    ):
        assert cli(*arguments).status == 2, arguments


def test_a_run_builds_promotes_and_shows_in_dagster(cli, tmp_path):
    file = toy_project(tmp_path)
    assert cli("run", file, "--select", "rows", "--json").steps("built") == {"data", "rows"}
    first = cli("run", file, "--json")
    assert first.steps("built") == STEPS - {"data", "rows"} and first.json["promoted"]
    again = cli("run", file, "--date", DAY, "--json")
    assert again.steps("cached") == STEPS and not again.json["promoted"]
    with open_instance(state().home) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["toy", "evaluate"]))
        jobs = [run.job_name for run in instance.get_runs()]
    assert jobs == ["toy_promote", "toy_train"] * 2 + ["toy_train"]  # the newest first
    shown = event.asset_materialization
    assert shown.tags["dagster/data_version"] == first.json["steps"]["evaluate"]["key"]
    assert shown.metadata["error"].value == first.json["steps"]["evaluate"]["metrics"]["error"]
    assert shown.metadata["status"].value == "cached" and "/runs/" in shown.metadata["mlflow"].value


@pytest.mark.slow
def test_a_repeated_run_needs_neither_dagster_nor_mlflow_until_something_changes(
    cli, tmp_path, home
):
    def runs():
        return len(list(home.glob("dagster/history/runs/*-*.db")))

    file = toy_project(tmp_path, schedule="@weekly")
    first = cli("run", file, "--json").json["steps"]
    command = [sys.executable, "-X", "importtime", program("trainwright"), "run", file, "--json"]
    repeat = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(dagster|mlflow)$", repeat.stderr, re.MULTILINE) and runs() == 2
    assert "version 1 is the champion already" in repeat.stderr
    for name, step in json.loads(repeat.stdout)["steps"].items():
        assert step | {"reason": ""} == first[name] | {"reason": "", "status": "cached"}

    state().tracker.client.delete_registered_model_alias("toy", "champion")
    assert cli("run", file, "--json").json["promoted"] and runs() == 4
    shutil.rmtree(first["evaluate"]["path"])
    assert cli("run", file, "--json").steps("built") == {"evaluate"} and runs() == 6
    shutil.rmtree(home / "dagster")
    assert cli("run", file).status == 0 and runs() == 2


def test_a_worse_model_is_told_so_and_can_be_promoted_by_hand(cli, tmp_path):
    cli("run", toy_project(tmp_path))
    file = toy_project(tmp_path, steps={"model": {"offset": 3.0}})
    result = cli("run", file)
    assert result.status == 0 and "Version 2 is not promoted: error" in result.out
    assert not cli("promote", file, "--json").json["promoted"]
    assert "by hand, in place of version 1" in cli("promote", file, "--version", 2).out
    experiment = cli("run", file, "--set", "steps.model.offset=0.5")
    assert "Version 3 is an experiment" in experiment.out
    assert load_model(file).offset == 3


def test_a_users_mistake_fails_once_and_leaves_nothing_finished(cli, tmp_path, home):
    file = toy_project(tmp_path)
    (tmp_path / "data/torn.csv").write_text("a,1")
    result = cli("run", file, "--json")
    steps = json.loads(result.out)["steps"]
    assert (result.status, steps["rows"]["status"], steps["train"]["status"]) == (
        1,
        "failed",
        "missing",
    )
    assert result.err.count("torn.csv: 'a,1' is not id,x,y") == 1
    assert "Traceback" not in result.err and "Trying again" not in result.err
    assert not list(home.glob("store/rows/*/step.json"))


def test_debug_mode_stores_nothing(cli, tmp_path, home):
    result = cli(
        "run", toy_project(tmp_path), "--set", "runtime={debug: true, devices: 2}", "--json"
    )
    assert result.json["steps"]["train"]["metrics"]["steps"] == 3
    assert (
        not (home / "store").exists()
        and state().tracker.client.get_experiment_by_name("toy") is None
    )


def test_losing_dagsters_database_or_moving_the_home_retrains_nothing(
    cli, tmp_path, home, monkeypatch
):
    file = toy_project(tmp_path)
    cli("run", file)
    shutil.rmtree(home / "dagster")
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(home.rename(tmp_path / "moved")))
    assert cli("run", file, "--json").steps("cached") == STEPS
    assert load_model(file).predict(0.5) == pytest.approx(1, abs=0.2)


def test_a_backfill_carries_on_where_it_stopped_and_never_promotes(cli, tmp_path, faults):
    write_rows(tmp_path / "data/2026-02-02/rows.csv", range(40))
    write_rows(tmp_path / "data/2026-02-04/rows.csv", range(40, 60))
    arguments = ["backfill", toy_project(tmp_path), "--from", "2026-02-02", "--to", "2026-02-04"]
    rehearsal = cli(*arguments, "--dry-run", "--json").json
    assert [day["steps"]["train"]["status"] for day in rehearsal] == [
        "missing",
        "cached",
        "missing",
    ]

    faults.order("stop", 10)
    stopped = cli(*arguments)
    assert stopped.status == 130 and "2026-02-03  not reached" in stopped.out
    done = cli(*arguments, "--json")
    assert "resuming from step 11" in done.err
    assert [day["steps"]["train"]["status"] for day in done.json] == ["built", "cached", "built"]
    assert [day["steps"]["rows"]["metrics"]["rows"] for day in done.json] == [40, 40, 60]
    assert not state().tracker.client.get_registered_model("toy").aliases


def test_a_date_that_fails_shows_in_the_status_and_the_rest_go_on(cli, tmp_path):
    write_rows(tmp_path / "data/2026-02-02/rows.csv", range(40))
    result = cli(
        "backfill",
        toy_project(tmp_path),
        "--from",
        "2026-02-01",
        "--to",
        "2026-02-02",
        "--set",
        "seed=4",
    )
    first, second = result.out.splitlines()
    assert result.status == 1 and "failed in data" in first and "version 1" in second


def test_gc_frees_only_what_nothing_needs_and_only_when_told(cli, tmp_path, faults):
    file = toy_project(tmp_path)
    registered = build(file, "train", "seed=1")
    build(file, "register", "seed=1")
    newest, waste, in_use = (
        build(file, "train"),
        build(file, "train", "seed=2"),
        build(file, "train", "seed=3"),
    )
    faults.order("pause", 5)
    with ThreadPoolExecutor() as pool, lease(state().store) as protect:
        protect([("train", in_use.key)])
        running = pool.submit(build, file, "train", "seed=4")
        faults.paused_at(5)
        listed = cli("gc", "--json").json
        existed = waste.path.exists()
        freed = cli("gc", "--delete", "--json").json
        faults.release(5)
    assert existed and [item["key"] for item in listed["items"]] == [waste.key]
    assert freed["bytes"] == listed["bytes"] > 0 and not waste.path.exists()
    assert all(
        state().store.find("train", o.key) for o in (registered, newest, in_use, running.result())
    )
    assert cli("plan", file, "--set", "seed=1", "--json").steps("cached") == STEPS


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_that_is_erased_again(tmp_path):
    screen, device = pty.openpty()
    command = [program("trainwright"), "run", toy_project(tmp_path), "--select", "train"]
    subprocess.Popen(command, stdout=device, stderr=device, env={**os.environ, "TERM": "xterm"})
    os.close(device)
    shown = b""
    with suppress(OSError):  # how a terminal says that its program has ended
        while more := os.read(screen, 4096):
            shown += more
    assert b"\x1b[2K" in shown.rpartition(b"left")[2] and b"30/30" in shown


@pytest.mark.parametrize("moment", ["importing", "waiting for the devices"])
def test_ctrl_c_in_a_terminal_ends_a_command_quietly(tmp_path, moment):
    (tmp_path / "own.py").write_text(
        "import pathlib, time\n"
        "try:\n    pathlib.Path('importing').touch(); time.sleep(200)\n"
        "except KeyboardInterrupt:\n    raise ImportError('as a C extension does') from None"
    )
    log = tmp_path / "log"
    if moment == "importing":
        file = write_project(tmp_path / "p.yaml", recipe="own.py:recipe")
        command = start("run", file, log=log, start_new_session=True)
        wait_for((tmp_path / "importing").exists, "the import")
    else:
        with open_instance(state().home) as instance:
            instance.event_log_storage.claim_concurrency_slot(POOL, "another run", "train")
        file = write_project(tmp_path / "p.yaml", recipe="ranking", preset="smoke")
        command = start("promote", file, log=log, start_new_session=True)
        wait_for(lambda: "taking turns" in log.read_text(), "the wait")
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(60) == 130
    assert "Traceback" not in log.read_text() and "error" not in log.read_text()


def test_running_out_of_memory_is_one_message_in_any_command(cli, tmp_path):
    (tmp_path / "greedy.py").write_text(
        "from dataclasses import replace\nfrom tests.toy_recipe import recipe as toy\n"
        "def check(*_): bytearray(2**60)\nrecipe = replace(toy, check=check)"
    )
    result = cli("check", toy_project(tmp_path, recipe="greedy.py:recipe"))
    assert (result.status, result.err.count("\n")) == (1, 1) and "out of memory" in result.err


def test_on_windows_what_cannot_work_names_wsl_and_the_rest_works(cli, tmp_path, monkeypatch):
    model = build(toy_project(tmp_path), "model").path
    (tmp_path / "new.csv").write_text("x\n0.5\n")
    monkeypatch.setattr("platform.system", lambda: "Windows")
    for command in ("run", "backfill", "sweep", "promote", "compare", "ui"):
        result = cli(command, "absent.yaml")
        assert result.status == 2 and "WSL" in result.err
    assert cli("run", "--help").status == cli("predict", model, "new.csv").status == 0

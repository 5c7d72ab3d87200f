import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from pipelines.orchestration.assets import dates_of
from pipelines.orchestration.definitions import load_definitions
from pipelines.orchestration.instance import POOL, open_instance
from pipelines.orchestration.run import run_config
from tests.support import ROOT, build, open_project, state, toy_project, write_project, write_rows


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(tmp_path))


@pytest.fixture
def instance():
    with open_instance(state().home) as opened:
        yield opened


def materialize(definitions, instance, day="2026-03-01", **options):
    job = definitions.resolve_job_def("toy_train")
    return job.execute_in_process(
        instance=instance, partition_key=day, raise_on_error=False, **options
    )


def test_assets_are_grouped_described_and_pooled(tmp_path):
    write_project(tmp_path / "my-tables.yaml", recipe="table", schedule="0 2 * * 0")
    definitions = load_definitions()
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.path[1]: spec for spec in definitions.resolve_all_asset_specs()}
    assert {
        name: sorted(dep.asset_key.path[1] for dep in spec.deps) for name, spec in specs.items()
    } == {
        "tables": [],
        "images": [],
        "dataset": ["tables"],
        "vocab": ["dataset"],
        "corpus": ["images"],
        "vqvae": ["corpus"],
        "beit": ["corpus", "vqvae"],
        "align": ["dataset"],
        "structure": ["align", "beit", "dataset"],
        "cell": ["align", "dataset", "vocab"],
        "model": ["align", "cell", "corpus", "dataset", "structure"],
        "evaluate": ["dataset", "model"],
        "register": ["evaluate", "model"],
        "champion": ["register"],
    }
    assert all(spec.description and spec.group_name == "my_tables" for spec in specs.values())
    pooled = {asset.key.path[1] for asset in definitions.assets if asset.op.pool == POOL}
    assert pooled == {"vqvae", "beit", "align", "structure", "cell", "evaluate", "champion"}
    selected = dg.AssetSelection.from_string('+key:"my-tables/vocab"').resolve(definitions.assets)
    assert {key.path[1] for key in selected} == {"tables", "dataset", "vocab"}


def test_a_broken_file_shows_its_error_and_the_others_load(tmp_path):
    toy_project(tmp_path)
    (tmp_path / "bad one.yaml").write_text("recipe: table\nsede: 1")
    specs = {s.key.to_user_string(): s for s in load_definitions().resolve_all_asset_specs()}
    assert "toy/train" in specs
    assert (
        "bad one.yaml, line 2: sede: unknown key" in specs["bad_one/project_file_error"].description
    )


def test_the_launchpad_overrides_and_the_checks_report(tmp_path, instance):
    toy_project(tmp_path, promote={"max": 1.0})
    result = materialize(
        load_definitions(), instance, run_config=run_config(["steps.model.offset=5.0"])
    )
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert result.success and checks["has_rows"].passed and not checks["quality"].passed
    assert "above promote.max" in checks["quality"].description
    [register] = result.asset_materializations_for_node("toy__register")
    assert "experiment" in register.metadata["next"].value
    assert "`trainwright promote toy.yaml --version 1`" in register.metadata["next"].value
    messages = [entry.user_message for entry in instance.all_logs(result.run_id)]
    assert any(message.startswith("step 30: val_loss") for message in messages)


def test_a_missing_upstream_names_the_asset_to_run(tmp_path, instance):
    toy_project(tmp_path)
    result = materialize(
        load_definitions(), instance, asset_selection=[dg.AssetKey(["toy", "rows"])]
    )
    [failure] = result.get_step_failure_events()
    assert "toy/data is not in the store" in failure.step_failure_data.error.message


def test_the_schedule_asks_for_its_local_date_and_skips_when_nothing_changed(
    tmp_path, instance, cli
):
    file = toy_project(tmp_path, schedule={"cron": "0 2 * * 0", "timezone": "Asia/Tokyo"})
    definitions = load_definitions()
    schedule = definitions.resolve_schedule_def("toy_schedule")
    moment = datetime(2026, 3, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo"))

    def tick():
        repository = definitions.get_repository_def()
        with dg.build_schedule_context(instance, moment, repository_def=repository) as context:
            return schedule.evaluate_tick(context)

    assert schedule.execution_timezone == "Asia/Tokyo"
    assert [request.partition_key for request in tick().run_requests] == ["2026-03-01"]
    materialize(definitions, instance)
    assert tick().run_requests, "a model that the gate has not seen still needs its run"
    cli("promote", file)
    assert tick().skip_message.startswith("Nothing has changed")
    write_rows(tmp_path / "data/2026-03-02/rows.csv", [100])
    assert not tick().run_requests
    write_rows(tmp_path / "data/2026-03-01/rows.csv", [101])
    assert tick().run_requests


def test_the_sensor_waits_until_files_have_stopped_arriving(tmp_path, instance, cli):
    file = toy_project(tmp_path, schedule={"quiet_minutes": 10})
    definitions, cursor = load_definitions(), None

    def tick(minutes_later):
        nonlocal cursor
        if cursor:
            seen = json.loads(cursor)
            assert seen["since"] <= time.time()
            cursor = json.dumps(seen | {"since": seen["since"] - 60 * minutes_later})
        with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
            result = definitions.resolve_sensor_def("toy_new_files").evaluate_tick(context)
        cursor = result.cursor
        return "run" if result.run_requests else result.skip_message

    assert "still be arriving" in tick(0)
    write_rows(tmp_path / "data/more.csv", [100])
    assert "still be arriving" in tick(11)
    assert "still be arriving" in tick(5)
    assert tick(6) == "run"
    assert tick(1) == "No file has changed."
    cli("run", file)
    (tmp_path / "data/more.csv").touch()
    tick(0)
    assert tick(11).startswith("Nothing has changed")


@pytest.mark.slow
def test_a_run_keeps_its_snapshot_when_another_run_takes_a_newer_one(tmp_path, instance, faults):
    file = toy_project(tmp_path)
    faults.order("pause", 5)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(materialize, load_definitions(), instance)
        faults.paused_at(5)
        write_rows(tmp_path / "data/late.csv", range(100, 130))
        assert build(file, "rows").metrics["rows"] == 91
        faults.release(5)
    assert first.result().success
    [model] = first.result().asset_materializations_for_node("toy__model")
    assert "row-100" not in Path(model.metadata["path"].value, "trained_on.txt").read_text()
    alone = materialize(
        load_definitions(), instance, asset_selection=[dg.AssetKey(["toy", "rows"])]
    )
    assert alone.asset_materializations_for_node("toy__rows")[0].metadata["rows"].value == 91


@pytest.mark.parametrize("cron", ["@weekly", "0 2 * * SAT-SUN", "0 2 * * 5L", "every sunday"])
def test_a_schedule_is_accepted_just_where_dagster_runs_it(tmp_path, cli, cron):
    toy_project(tmp_path)
    file = toy_project(tmp_path / "other", name="other", schedule=cron).rename(tmp_path / "o.yaml")
    definitions = load_definitions()
    dg.Definitions.validate_loadable(definitions)
    is_valid = cron.startswith("@") or "SAT" in cron
    assert definitions.resolve_job_def("toy_train") and bool(definitions.schedules) == is_valid
    checked = cli("check", file)
    assert (checked.status, "no cron string" in checked.err) == (
        (0, False) if is_valid else (2, True)
    )


def test_a_dangling_link_in_a_starting_model_breaks_only_its_own_project(tmp_path):
    toy_project(tmp_path)
    start = shutil.copytree(ROOT / "tests/release/kept/0.1.0/grid", tmp_path / "start")
    (start / "notes.txt").symlink_to("gone")
    write_project(tmp_path / "p.yaml", recipe="table", options={"init_from": "start"})
    specs = {s.key.to_user_string(): s for s in load_definitions().resolve_all_asset_specs()}
    assert "toy/train" in specs and "notes.txt" in specs["p/project_file_error"].description


def test_assets_link_to_curves_and_the_version_and_say_how_to_promote(tmp_path, instance):
    toy_project(tmp_path)
    result = materialize(load_definitions(), instance)
    train, evaluate, register = (
        result.asset_materializations_for_node(f"toy__{name}")[0].metadata
        for name in ("train", "evaluate", "register")
    )
    assert evaluate["curves of train"].value.startswith(train["mlflow"].value.partition("?")[0])
    assert "/models/toy/versions/1?workflowType=machine" in register["registered version"].value
    assert "toy_promote" in register["next"].value


def test_files_from_before_a_projects_start_are_still_waiting_when_it_starts(tmp_path, instance):
    schedule = {"quiet_minutes": 1}
    toy_project(tmp_path, schedule=schedule, start="2999-01-01")

    def tick(cursor):
        with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
            return definitions.resolve_sensor_def("toy_new_files").evaluate_tick(context)

    definitions = load_definitions()
    early = tick(json.dumps(json.loads(tick(None).cursor) | {"since": 0}))
    assert "starts on 2999-01-01" in early.skip_message
    toy_project(tmp_path, schedule=schedule)
    outdated = tick(early.cursor)
    assert "Reload the definitions" in outdated.skip_message
    definitions = load_definitions()
    assert tick(outdated.cursor).run_requests


def test_a_run_without_a_date_is_for_today_and_a_typo_fails_no_date(tmp_path, instance):
    today = str(open_project(toy_project(tmp_path)).today())
    rows = [dg.AssetKey(["toy", name]) for name in ("data", "rows")]
    done = materialize(load_definitions(), instance, None, asset_selection=rows)
    assert instance.get_run_by_id(done.run_id).tags["dagster/partition"] == today
    for mistake in ("steps.trian.dropout=0.1", "sources.data.path=dta"):
        typo = materialize(load_definitions(), instance, today, run_config=run_config([mistake]))
        assert instance.get_run_by_id(typo.run_id).status == dg.DagsterRunStatus.CANCELED
    assert "dta does not exist" in typo.get_step_failure_events()[0].step_failure_data.error.message
    dates = dates_of(open_project(tmp_path / "toy.yaml"))
    statuses = [instance.get_status_by_partition(key, [today], dates)[today] for key in rows]
    assert [status.value for status in statuses] == ["MATERIALIZED"] * 2

"""Projects inside a team's own Dagster deployment."""

import json
import os
import subprocess
from pathlib import Path

import dagster as dg
import pytest

from ml.engine.base.errors import ProjectError
from pipelines.orchestration.instance import POOL, clear_dead_runs, dagster_home, open_instance
from tests.support import (
    TOY,
    living,
    open_project,
    planned,
    program,
    state,
    toy_project,
    wait_for,
    write_project,
    write_rows,
)
from trainwright.definitions import for_projects

DEPLOYMENT = Path(__file__).with_name("deployment.py")
FED = {"data": {"path": "data", "deps": ["warehouse/export"]}}


@pytest.fixture
def instance():
    with open_instance(state().home) as opened:
        yield opened


def launch(selection):
    command = [program("dagster"), "asset", "materialize", "-f", DEPLOYMENT, "-d", "."]
    command += ["--select", selection, "--partition", "2026-03-01"]
    environment = {**os.environ, "DAGSTER_HOME": str(dagster_home(state().home))}
    with Path("dagster.log").open("w") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


@pytest.mark.slow
def test_their_assets_feed_a_project_and_use_its_model_in_their_processes(
    tmp_path, instance, faults, cli
):
    file = write_project(tmp_path / "toy.yaml", recipe=TOY, sources=FED, runtime={"isolate": False})
    faults.order("pause", 5)
    dagster = launch("+key:forecast")
    faults.paused_at(5)
    assert clear_dead_runs(instance, state().home) == []
    # A file lands and another run takes it in, which this run's later steps must not notice.
    write_rows(tmp_path / "data/late.csv", range(100, 130))
    assert cli("run", file, "--select", "rows", "--date", "2026-03-01").status == 0
    faults.release(5)
    assert dagster.wait(400) == 0, Path("dagster.log").read_text()

    shelf = {file.name: json.loads(file.read_text()) for file in Path("shelf").iterdir()}
    assert set(shelf) == {"warehouse__readings", "warehouse__export", "forecast"}
    assert shelf["forecast"]["version"] == 1
    assert shelf["forecast"]["at 0.5"] == pytest.approx(1, abs=0.3)
    [model] = state().store.root.glob("model/*/trained_on.txt")
    assert "row-1\n" in model.read_text() or "row-2\n" in model.read_text()
    assert "row-100" not in model.read_text() and "row-101" not in model.read_text()
    run = instance.get_runs()[-1]
    started = instance.all_logs(run.run_id, dg.DagsterEventType.STEP_WORKER_STARTED)
    processes = {e.dagster_event.event_specific_data.metadata["pid"].value for e in started}
    assert len(processes) == 9 and str(shelf["forecast"]["process"]) in processes
    assert clear_dead_runs(instance, state().home) == []
    assert not list(state().home.glob("runs/*"))


@pytest.mark.slow
def test_a_killed_run_of_several_processes_loses_its_slot(tmp_path, instance, faults, cli):
    file = toy_project(tmp_path)
    assert cli("run", file, "--select", "rows", "--date", "2026-03-01").status == 0
    faults.order("pause", 5)
    dagster = launch('key:"toy/train"')
    step = faults.paused_at(5)
    assert instance.event_log_storage.get_concurrency_info(POOL).active_slot_count == 1
    step.suspend()  # or it would clear its own run
    dagster.kill()
    step.kill()
    dagster.wait()
    wait_for(lambda: not living([step]), "the step to end")
    [cleared] = clear_dead_runs(instance, state().home)
    assert instance.get_run_by_id(cleared).is_failure
    assert instance.event_log_storage.get_concurrency_info(POOL).active_slot_count == 0


def test_nothing_is_set_for_their_assets(tmp_path, monkeypatch, instance):
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES")
    file = toy_project(tmp_path, schedule="@weekly")
    toy_project(tmp_path / "more", name="other")

    @dg.asset(deps=[dg.AssetKey(["toy", "register"])])
    def retries() -> str:
        return os.environ.get("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "as they were")

    ours = dg.Definitions.merge(for_projects(file), for_projects([tmp_path / "more"]))
    assert ours.executor is None and set(ours.resources) == {"trainwright"}
    job = dg.define_asset_job("all", "+key:retries")
    merged = dg.Definitions.merge(ours, dg.Definitions([retries], jobs=[job]))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("other_train")
    result = merged.resolve_job_def("all").execute_in_process(
        instance=instance, partition_key="2026-03-01"
    )
    assert result.success
    assert merged.load_asset_value("retries", instance=instance) == "as they were"


def test_a_source_follows_an_asset_with_other_partitions(tmp_path, instance):
    before = planned(toy_project(tmp_path))["model"].key
    file = toy_project(tmp_path, sources=FED, schedule={"timezone": "Asia/Tokyo"})
    assert planned(file)["model"].key == before

    @dg.asset(
        key=["warehouse", "export"],
        partitions_def=dg.HourlyPartitionsDefinition("2026-02-27-00:00"),
    )
    def export() -> None:
        pass

    merged = dg.Definitions.merge(for_projects([file]), dg.Definitions([export]))
    job = merged.resolve_job_def("toy_train")
    assert job.execute_in_process(instance=instance, partition_key="2026-03-01").success


def test_a_pinned_source_also_waits_for_the_source_beside_it(tmp_path):
    sources = {
        "tables": {"path": "t", "deps": ["labels"]},
        "images": {"path": "i", "deps": ["a/b"]},
    }
    file = write_project(tmp_path / "p.yaml", recipe="table", sources=sources)
    specs = {spec.key.path[-1]: spec for spec in for_projects([file]).resolve_all_asset_specs()}
    deps = {name: [dep.asset_key.path for dep in specs[name].deps] for name in sources}
    assert deps == {"tables": [["labels"]], "images": [["a", "b"], ["labels"]]}


@pytest.mark.parametrize(
    ("deps", "message"),
    [
        (["toy/model"], "cannot depend on toy/model"),
        (["warehouse/"], "'warehouse/' is no asset key"),
        ("warehouse/export", "deps: should be a list"),
    ],
)
def test_wrong_deps_are_named(tmp_path, deps, message):
    with pytest.raises(ProjectError, match=message):
        open_project(toy_project(tmp_path, sources={"data": {"path": "data", "deps": deps}}))


def test_tags_go_on_steps_and_runs_and_change_no_key(tmp_path):
    plain = planned(toy_project(tmp_path))["model"].key
    gpu = {"container_config": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}
    tags = {"train": {"dagster-k8s/config": gpu}, "run": {"team": "documents"}}
    file = toy_project(tmp_path, runtime={"tags": tags})
    theirs = dg.Definitions(executor=dg.multiprocess_executor)
    job = dg.Definitions.merge(for_projects(file), theirs).resolve_job_def("toy_train")
    [tagged] = [op for op in job.all_node_defs if "dagster-k8s/config" in op.tags]
    assert "train" in tagged.name and json.loads(tagged.tags["dagster-k8s/config"]) == gpu
    assert job.run_tags["team"] == "documents" and job.executor_def.name == "multiprocess"
    assert planned(file)["model"].key == plain
    with pytest.raises(ProjectError, match="should be one of run, data"):
        open_project(file, "runtime.tags.trian={gpus: 1}")

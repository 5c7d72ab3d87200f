import base64
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pytest

import trainwright
from ml.engine.base.errors import Failure
from ml.recipes.table.synthetic import generate
from pipelines.orchestration.definitions import load_definitions
from pipelines.orchestration.instance import open_instance
from tests.support import (
    ROOT,
    answers,
    build,
    free_port,
    program,
    state,
    texts,
    toy_project,
    wait_for,
)


def test_training_outlives_the_server_and_its_metrics_arrive_later(
    tmp_path, home, faults, mlflow_server, empty_database
):
    server = mlflow_server(f"sqlite:///{shutil.copy(empty_database, tmp_path / 'served.db')}")
    file, events = toy_project(tmp_path), []
    faults.order("pause", 10)
    with ThreadPoolExecutor() as pool:
        work = pool.submit(build, file, "evaluate", events=events)
        faults.paused_at(10)
        server.kill()
        faults.release(10)
    assert work.result().status == "built"
    assert "cannot log to MLflow" in texts(events) and str(home / "outbox") in texts(events)
    with pytest.raises(Failure, match="its server does not answer"):
        build(file, "register")

    server.start()
    experiment, _ = build(file, "register").run
    runs = {run.info.run_name: run for run in state().tracker.client.search_runs([experiment])}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    curve = state().tracker.client.get_metric_history(runs["train"].info.run_id, "train_loss")
    assert sorted(point.step for point in curve) == list(range(2, 31, 2))
    assert runs["evaluate"].data.metrics["error"] == work.result().metrics["error"]
    assert not list((home / "outbox").iterdir())


def test_mlflow_serves_the_champion(cli):
    project, image, port = ROOT / "configs/smoke.yaml", generate(10_000)[0], free_port()
    cli("run", project)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["models", "serve", "-m", "models:/smoke@champion", "--env-manager", "local"]
    subprocess.Popen(
        [program("mlflow"), *command, "--host", "127.0.0.1", "--port", str(port)],
        env={**os.environ, "MLFLOW_TRACKING_URI": state().tracker.uri, "PATH": path},
    )
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"), "the model server")
    encoded, expected = (
        base64.b64encode(image).decode(),
        trainwright.load_model(project).predict(image),
    )
    for body in ({"inputs": [encoded]}, {"dataframe_records": [{"image": encoded}]}):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as response:
            assert json.load(response) == {"predictions": [expected.to_html()]}


def test_a_tick_while_mlflow_is_away_trains_and_registers_once_it_is_back(
    tmp_path, home, monkeypatch, mlflow_server, empty_database
):
    server = mlflow_server(f"sqlite:///{shutil.copy(empty_database, tmp_path / 'served.db')}")
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(toy_project(tmp_path, schedule="0 2 * * 0")))
    server.kill()
    definitions = load_definitions()
    moment = datetime(2026, 3, 1, 2, tzinfo=UTC)
    with open_instance(home) as instance, ThreadPoolExecutor() as pool:
        repository = definitions.get_repository_def()
        with dg.build_schedule_context(instance, moment, repository_def=repository) as context:
            tick = definitions.resolve_schedule_def("toy_schedule").evaluate_tick(context)
        [request] = tick.run_requests
        job = definitions.resolve_job_def("toy_train")
        options = {"partition_key": request.partition_key, "tags": request.tags}
        run = pool.submit(job.execute_in_process, instance=instance, **options)

        def is_waiting():
            retry = dg.DagsterEventType.STEP_UP_FOR_RETRY
            return run.done() or any(
                instance.all_logs(r.run_id, retry) for r in instance.get_runs()
            )

        wait_for(is_waiting, "register to wait")
        server.start()
        assert run.result().success
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("//", "//me:hunter2@"))
    assert "hunter2" not in state().tracker.page()
    assert trainwright.load_model("models:/toy/1").offset == 0
    server.kill()
    assert trainwright.load_model("models:/toy/1").offset == 0, "as `init_from` needs at a tick"

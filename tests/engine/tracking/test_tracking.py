import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from mlflow import MlflowClient

from ml.engine.base.errors import Failure, Unavailable
from ml.engine.tracking.client import Tracker
from tests.support import build, free_port, state, texts, toy_project, write_project
from trainwright import load_model


def test_each_step_has_a_run_under_its_date_with_config_curves_and_lineage(tmp_path):
    file = toy_project(tmp_path)
    rows, train = build(file, "rows"), build(file, "train")
    client = state().tracker.client
    run = client.get_run(train.run[1])
    assert client.get_experiment(run.info.experiment_id).name == "toy"
    assert client.get_parent_run(train.run[1]).info.run_name == "2026-03-01"
    assert (run.info.run_name, run.info.status) == ("train", "FINISHED")
    assert (run.data.params["train.lr"], run.data.params["seed"]) == ("0.03", "0")
    assert run.data.tags["trainwright.input.rows"] == rows.key
    assert run.data.tags["trainwright.input_run.rows"] == rows.run[1]
    assert run.data.metrics["best/val_loss"] == train.metrics["val_loss"]
    assert [p.step for p in client.get_metric_history(train.run[1], "val_loss")] == [
        6,
        12,
        18,
        24,
        30,
    ]
    config = client.download_artifacts(train.run[1], "config.json", str(tmp_path))
    assert json.loads((tmp_path / config).read_text()) == train.record.identity


def test_a_failed_step_shows_as_failed_until_its_retry_finishes_the_same_run(tmp_path, faults):
    file = toy_project(tmp_path)
    experiment = build(file, "rows").run[0]
    faults.order("raise", 3)
    with pytest.raises(Failure):
        build(file, "train")
    [failed] = state().tracker.client.search_runs([experiment], "attributes.status = 'FAILED'")
    assert build(file, "train").run[1] == failed.info.run_id
    assert state().tracker.client.get_run(failed.info.run_id).info.status == "FINISHED"


def test_one_model_is_registered_once_and_without_an_alias(tmp_path):
    file = toy_project(tmp_path)
    first, again = build(file, "register"), build(file, "register", day=date(2026, 4, 1))
    assert (first.status, again.status) == ("built", "cached")
    assert len(state().tracker.client.search_model_versions("name = 'toy'")) == 1
    assert not state().tracker.client.get_registered_model("toy").aliases


@pytest.mark.slow
def test_first_starts_that_overlap_do_not_crash(home):
    (home / "mlflow.db").unlink()
    code = (
        "from ml.engine.project.state import State;"
        "State.from_environment().tracker.start_run('a', '2026-01-01', 's', {})"
    )
    starts = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait() for process in starts] == [0, 0]
    runs = state().tracker.client.search_runs(
        [state().tracker.client.get_experiment_by_name("a").experiment_id]
    )
    assert sorted(run.info.run_name for run in runs) == ["2026-01-01", "s", "s"]


KILLED_IN_A_MIGRATION = """
import os, sqlalchemy
from ml.engine.project.state import State

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if "ADD COLUMN" in statement:
        cursor.connection.commit()
        os.kill(os.getpid(), 9)

State.from_environment().tracker.client
"""


def test_a_kill_in_the_first_start_leaves_no_half_made_database(home):
    (home / "mlflow.db").unlink()
    assert subprocess.run([sys.executable, "-c", KILLED_IN_A_MIGRATION]).returncode == -9
    tracker = state().tracker
    assert tracker.has_run(tracker.start_run("a", "2026-01-01", "s", {})[1])


def test_a_run_whose_files_mlflow_refuses_keeps_its_metrics_and_holds_up_no_other(tmp_path, home):
    (tmp_path / "a file").touch()
    client = state().tracker.client
    client.create_experiment("blocked", (tmp_path / "a file/artifacts").as_uri())
    events = []
    blocked = build(toy_project(tmp_path), "train", "name=blocked")
    run = client.get_run(blocked.run[1])
    assert run.info.status == "FINISHED" and "train_loss" in run.data.metrics
    assert build(toy_project(tmp_path), "register", events=events).status == "built"
    assert "still does not take" in texts(events)
    (tmp_path / "a file").unlink()
    build(toy_project(tmp_path), "register")
    assert not list((home / "outbox").iterdir())
    assert len(client.get_metric_history(blocked.run[1], "best/val_loss")) == 1


OWN = """
from trainwright import Recipe, Step, TrainConfig, fit
from tests.toy_recipe import Line, Rows


def model(config, context):
    for value in (3, 1, 2):
        context.log_metrics({"plain": value})
        context.log_metrics({"again": value}, 7)
    fit(Line(), Rows([("a", 0.1, 0.2)]), None, TrainConfig(max_steps=2), context)


def score(predicted, true, warn):
    return {"same": float(predicted.read_text() == true.read_text())}


steps = [Step("model", model, trains=True), Step("evaluate", lambda *_: {"x": 1}, inputs=["model"])]
recipe = Recipe("own", steps, load=lambda folder: folder, metric="x", score=score)
"""


@pytest.fixture
def own_project(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return write_project(tmp_path / "own.yaml", recipe="own.py:recipe", runtime={"isolate": False})


def test_every_logged_point_arrives(own_project):
    run = build(own_project, "model").run[1]
    history = state().tracker.client.get_metric_history
    assert sorted((p.step, p.value) for p in history(run, "plain")) == [(0, 3), (1, 1), (2, 2)]
    assert sorted(point.value for point in history(run, "again")) == [1, 2, 3]


def test_a_model_step_may_train(own_project):
    build(own_project, "register")
    assert (load_model("models:/own/1") / "weights.safetensors").exists()


def test_a_recipes_own_score_is_called(own_project, cli, monkeypatch):
    files = (own_project, own_project, "--json")
    assert cli("score", *files, "--project", own_project).json == {"same": 1}
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(own_project))
    assert cli("score", *files).json == {"same": 1}


def test_a_registry_can_be_apart_from_the_runs(tmp_path, monkeypatch, empty_database):
    apart = f"sqlite:///{shutil.copy(empty_database, tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", apart)
    build(toy_project(tmp_path), "register")
    assert load_model("models:/toy/1").offset == 0
    assert MlflowClient(apart, apart).get_model_version("toy", "1")


@pytest.mark.parametrize("uri", ["databricks", "databricks://team", "azureml://a.example/b"])
def test_a_hosted_service_is_not_taken_for_this_machine(home, uri):
    assert Tracker(home, uri).is_remote and Tracker(home, uri).page() is None


def test_unity_catalog_is_refused_by_name(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"uc:http://127.0.0.1:{free_port()}")
    result = cli("run", toy_project(tmp_path))
    assert result.status and "Unity Catalog refuses their names" in result.err
    assert "Traceback" not in result.err


def test_loading_a_version_leaves_the_callers_environment_alone(tmp_path, monkeypatch):
    build(toy_project(tmp_path), "register")
    for name in [name for name in os.environ if name.startswith("MLFLOW") or "TELEMETRY" in name]:
        monkeypatch.delenv(name)
    before = dict(os.environ)
    with ThreadPoolExecutor() as pool:
        assert [model.offset for model in pool.map(load_model, ["models:/toy/1"] * 3)] == [0] * 3
    assert dict(os.environ) == before


def test_a_password_is_in_no_message_link_or_log(cli, tmp_path, home, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter%402@127.0.0.1:{port}")
    result = cli("run", toy_project(tmp_path))
    assert "does not answer" in result.err and "hunter" not in result.err + result.out
    assert state().tracker.page("models").startswith(f"http://127.0.0.1:{port}/#/models")
    assert [f for f in home.rglob("*") if f.is_file() and b"hunter" in f.read_bytes()] == []


@pytest.mark.parametrize(("given", "used"), [(None, "3600"), ("7", "7")])
def test_a_model_has_longer_to_upload_than_other_requests(tmp_path, monkeypatch, given, used):
    name, upload, seen = "MLFLOW_HTTP_REQUEST_TIMEOUT", MlflowClient.log_artifacts, []
    monkeypatch.setenv(name, given or os.environ[name])
    before = os.environ[name]
    monkeypatch.setattr(
        MlflowClient,
        "log_artifacts",
        lambda *given: seen.append(os.environ[name]) or upload(*given),
    )
    build(toy_project(tmp_path), "register")
    assert (seen, os.environ[name]) == ([used], before)


def test_a_steps_own_model_json_is_kept(tmp_path):
    (tmp_path / "trees.py").write_text(
        "from trainwright import Recipe, Step\n"
        "def model(config, context): (context.output / 'model.json').write_text('[1]')\n"
        "steps = [Step('model', model), Step('evaluate', print, inputs=['model'])]\n"
        "recipe = Recipe(name='trees', sources={}, steps=steps, load=str, metric='m', "
        "metrics={'m': 'lower'})\n"
    )
    events = []
    file = write_project(tmp_path / "p.yaml", recipe="trees.py:recipe")
    folder = build(file, "model", events=events).path
    assert (folder / "own_model.json").read_text() == "[1]" and "own_model.json" in texts(events)


def test_a_proxys_error_page_counts_as_an_outage(home, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(502)

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        tracker = Tracker(home, f"http://127.0.0.1:{proxy.server_port}")
        with pytest.raises(Unavailable), tracker.connected():
            pass
        proxy.shutdown()


def test_a_version_is_linked_where_its_registry_is(home):
    tracker = Tracker(home, None, "http://127.0.0.1:7")
    assert tracker.page("models/toy").startswith("http://127.0.0.1:7/")
    assert tracker.page("experiments/1").startswith("http://127.0.0.1:5000/")

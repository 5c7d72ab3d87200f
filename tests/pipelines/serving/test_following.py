"""One server that follows a project through promotions, bad versions and overload."""

import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ml.engine.serving.following import Version, find_version
from ml.tables.networks import READY
from pipelines.serving.guards import MAX_WAITING, TOKEN_VARIABLE, is_loopback
from tests.pipelines.serving.served import Client, Served, obedient_project, said
from tests.release.keeping import KEPT
from tests.support import family, living, state, wait_for, write_project

OWN = KEPT / "0.2.0/own"


def register(cli, folder, **model):
    file = obedient_project(folder, **model)
    assert cli("run", file).status == 0
    return file


@pytest.mark.slow
def test_it_follows_the_champion_and_no_request_fails(cli, tmp_path):
    file = register(cli, tmp_path, factor=1)
    register(cli, tmp_path, factor=0, fault="crashes")
    register(cli, tmp_path, factor=-1, fault="fails")
    registry, done = state().tracker.client, threading.Event()

    def keep_asking():
        seen = []
        while not done.wait(0.05):
            answer = served.predict({"x": 10}).json()
            assert answer["predictions"] == [{"y": 10 * answer["version"]}]
            seen += [] if seen[-1:] == [answer["version"]] else [answer["version"]]
        return seen

    def health_with(words):
        return wait_for(lambda: words in str(health := served.health()) and health, words, 90)

    with Served(file, tmp_path) as served, ThreadPoolExecutor() as threads:
        clients = [threads.submit(keep_asking) for _ in range(2)]
        try:
            for number, cause in ((2, "crashed"), (3, "its weights do not fit")):
                registry.set_registered_model_alias("times", "champion", str(number))
                health = health_with(f"version {number} does not load")
                assert health["version"] == 1 and cause in health["problem"]
                assert served.metric("problem") == 1
            register(cli, tmp_path, factor=4)
            assert cli("promote", file, "--version", 4).status == 0
            assert health_with("'version': 4}") == {"model": str(file), "version": 4}
            assert served.metric("model_version") == 4
            registry.delete_registered_model_alias("times", "champion")
            assert health_with("times has no champion any more")["version"] == 4
            assert cli("promote", file, "--version", 1).status == 0
            health_with("'version': 1}")
            answered = served.metric("requests_total", route="/predict", status="200")
            wait_for(
                lambda: (
                    served.metric("requests_total", route="/predict", status="200") > answered + 20
                ),
                "both clients to see it",
            )
        finally:
            done.set()
        assert [client.result() for client in clients] == [[1, 4, 1]] * 2
    for name, number, follows in (("/3", 3, False), ("/latest", 4, True), ("@champion", 1, True)):
        version, alias = find_version(f"models:/times{name}", state())
        assert (version.number, bool(alias)) == (number, follows)


@pytest.mark.slow
def test_it_holds_up(cli, tmp_path, monkeypatch):
    steps = cli("run", obedient_project(tmp_path, factor=2), "--json").json["steps"]
    model = shutil.copytree(steps["model"]["path"], tmp_path / "model")
    monkeypatch.setenv(TOKEN_VARIABLE, "open sesame\n")
    with Served(model, tmp_path, "open sesame") as served:
        for stranger in (Client(served.port), Client(served.port, "guess")):
            routes = ("GET /health", "GET /metrics", "POST /predict", "POST /extract")
            assert {stranger.ask(*route.split()).status_code for route in routes} == {401}
            assert stranger.ask("GET", "/docs").status_code == 200
        assert served.ask("GET", "/health", {"Host": "models.example"}).status_code == 200

        assert said(served.predict({"bug": 1})) == (500, "RuntimeError: a bug of its own")
        assert served.predict({"x": 1e308}).json()["predictions"] == [{"y": None}]
        status, cause = said(served.predict({"crash": 1}))
        assert status == 422 and "crashed" in cause
        size = int(served.metric("workers"))
        wait_for(lambda: served.metric("workers_ready") == size, "a new worker")

        # Workers that die idle cost no request, and those that cannot load say so.
        def lose_the_workers():
            workers = served.workers()
            for worker in workers:
                worker.kill()
            wait_for(lambda: not living(workers), "their end")

        lose_the_workers()
        assert served.predict({"x": 1}).json() == {"predictions": [{"y": 2}], "version": None}
        wait_for(lambda: served.metric("workers_ready") == size, "new workers")
        model.rename("away")
        lose_the_workers()
        assert served.predict({"x": 1}).status_code == 503
        health = served.ask("GET", "/health")
        assert health.status_code == 503 and "cannot load" in health.json()["problem"]
        Path("away").rename(model)
        wait_for(lambda: served.metric("workers_ready") == size, "the workers to recover")

        def wait_until_in_progress(count):
            wait_for(lambda: served.metric("requests_in_progress") == count, f"{count} requests")

        most = size + MAX_WAITING
        with ThreadPoolExecutor(most) as threads:
            held = [threads.submit(served.predict, {"x": n, "wait": 1}) for n in range(most - 1)]
            try:
                wait_until_in_progress(most - 1)
                body = b'{"inputs": [{"x": 1, "note": 1}]}'
                with served.begin("/predict", f"Content-Length: {len(body)}") as impatient:
                    impatient.sendall(body)
                    wait_until_in_progress(most)
                full = served.predict({"x": 1})
                assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
                assert "problem" not in served.health()
                processes = family(served.process.pid)
                served.process.send_signal(signal.SIGTERM)
            finally:
                Path("go on").touch()
            answers = [each.result().json()["predictions"] for each in held]
        assert answers == [[{"y": 2 * n}] for n in range(most - 1)]
        assert served.process.wait(90) == 0 and not Path("noted").exists()
        wait_for(lambda: not living(processes), "the workers to end")


@pytest.mark.slow
def test_gc_leaves_the_version_that_serves(cli, tmp_path):
    for factor in (2, 3):
        register(cli, tmp_path, factor=factor)
    with Served("models:/times/1", tmp_path) as served:
        wait_for(lambda: served.metric("workers_ready") == served.metric("workers"), "all workers")
        assert cli("gc", "--delete").status == 0
        for worker in (workers := served.workers()):
            worker.kill()
        wait_for(lambda: not living(workers), "their end")
        assert served.predict({"x": 1}).json() == {"predictions": [{"y": 2}], "version": 1}


def test_the_workers_end_with_a_server_that_is_killed(tmp_path):
    with Served(OWN, tmp_path) as served:
        processes = family(served.process.pid)
        served.process.kill()
        served.process.wait()
        wait_for(lambda: not living(processes), "the workers to end")


def test_other_addresses_need_a_token(cli, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, " ")
    # Without the rule, the missing model would still keep it from listening there.
    refused = cli("serve", "no such model", "--host", "0.0.0.0")
    assert refused.status == 2 and f"set {TOKEN_VARIABLE}" in refused.err
    assert all(map(is_loopback, ["localhost", "127.0.0.2", "::1"]))
    assert not any(map(is_loopback, ["", "::", "192.0.2.1", "localhost.example"]))


def test_what_keeps_it_from_starting_is_named(cli, tmp_path):
    assert "no registered model" in cli("serve", obedient_project(tmp_path)).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", OWN, "--port", taken.getsockname()[1])
    assert result.status == 2 and "address already in use" in result.err


def test_the_starting_model_stands_in_until_there_is_a_champion(tmp_path):
    file = write_project(tmp_path / "p.yaml", recipe="table", options={"init_from": "ready"})
    version, alias = find_version(str(file), state())
    assert version == Version(READY) and (alias.project, alias.name) == ("p", "champion")

"""Tests against real servers and compilers. They are slow, so `make test-services` runs them."""

import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.services.s3 import S3Server
from tests.support import answers, family, free_port, program, wait_for


class MlflowServer:
    def __init__(self, folder, database):
        self.port, self._folder, self._database, self._process = free_port(), folder, database, None
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [program("mlflow"), "server", "--host", "127.0.0.1", "--port", str(self.port)]
        command += ["--workers", "1", "--backend-store-uri", self._database]
        command += ["--artifacts-destination", str(self._folder / "served")]
        with (self._folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: answers(f"{self.url}/health"), "the MLflow server")

    def kill(self):
        for process in family(self._process.pid):
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()


@pytest.fixture
def mlflow_server(tmp_path, monkeypatch):
    """Starts a server on a database, and points the product at it. `home` ends it."""

    def serve(database):
        monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        server = MlflowServer(tmp_path, database)
        server.start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        return server

    return serve


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The store is in its bucket, and MLflow's database outside every home. `home` ends it."""
    server = S3Server(tmp_path / "minio", monkeypatch)
    server.start()
    shutil.copy(tmp_path / "state of work" / "mlflow.db", tmp_path / "shared.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'shared.db'}")
    monkeypatch.setenv("TRAINWRIGHT_STORE", "s3://team/store")
    return server

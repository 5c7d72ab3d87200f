"""A real S3 server on loopback: MinIO, which `.ci/run` installs."""

import os
import shutil
import subprocess

import pytest
from mlflow.store.artifact.s3_artifact_repo import _cached_get_s3_client

from ml.engine.store.bucket import Bucket
from tests.support import answers, free_port, wait_for

KEY, SECRET = "test-key-id", "test-secret-value"
needs_minio = pytest.mark.skipif(not shutil.which("minio"), reason="MinIO is not installed")


class S3Server:
    def __init__(self, folder, monkeypatch):
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        self.endpoint = f"http://{self._address}"
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(name, value)
        _cached_get_s3_client.cache_clear()  # MLflow's would go on asking an earlier test's server
        (folder / "data" / "team").mkdir(parents=True)  # which makes a bucket
        self.bucket = Bucket.at("s3://team")

    def start(self):
        settings = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
        }
        settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        command = [shutil.which("minio"), "server", "--quiet", "--address", self._address]
        command += ["--certs-dir", self._folder / "certs", self._folder / "data"]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=settings)
        wait_for(self._is_up, "the S3 server")

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        return answers(f"{self.endpoint}/minio/health/cluster")

    def kill(self):
        self._process.kill()
        self._process.wait()

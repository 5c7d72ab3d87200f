"""A real S3 server on loopback: MinIO, which `.ci/run` installs."""

import os
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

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


class Gateway(ThreadingHTTPServer):
    """In front of the server. It notes each request, and refuses one for each of `refusals`."""

    def __init__(self, server, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.behind, self.paths, self.refusals = server.endpoint.removeprefix("http://"), [], []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{self.server_port}")
        Thread(target=self.serve_forever, daemon=True).start()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        if self.server.refusals and self.command != "HEAD":
            status, code = self.server.refusals.pop()
            data = f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()
            headers = [("Content-Length", len(data))]
        else:
            with closing(HTTPConnection(self.server.behind)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                status, headers, data = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_DELETE = relay

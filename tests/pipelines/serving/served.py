"""The real command in a process of its own, and a client for it."""

import signal
import socket
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support import family, free_port, listening, living, start, wait_for, write_project

OBEDIENT = f"{Path(__file__).with_name('obedient_recipe.py')}:recipe"


def obedient_project(folder, **model):
    settings = {"recipe": OBEDIENT, "runtime": {"isolate": False}, "steps": {"model": model}}
    return write_project(folder / "times.yaml", **settings)


class Client:
    def __init__(self, port, token=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def ask(self, method, route, headers=(), **parts):
        with requests.Session() as session:
            session.trust_env = False
            headers = self.headers | dict(headers)
            return session.request(method, self.url + route, headers=headers, timeout=200, **parts)

    def health(self):
        return self.ask("GET", "/health").json()

    def predict(self, *inputs):
        return self.ask("POST", "/predict", json={"inputs": inputs})

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("GET", "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if (s.name, s.labels) == (f"trainwright_{name}", labels)
        )

    def begin(self, route, header):
        """A request whose body is still to come."""
        connection = socket.create_connection(("127.0.0.1", self.port), 200)
        own = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        head = f"POST {route} HTTP/1.1\r\nHost: 127.0.0.1\r\n{own}{header}\r\n\r\n"
        connection.sendall(head.encode())
        return connection


class Served(Client):
    def __init__(self, model, folder, token=None, **options):
        super().__init__(free_port(), token)
        self.log = folder / "serve.log"
        self.process = start("serve", model, "--port", self.port, log=self.log, **options)

    def __enter__(self):
        wait_for(
            lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None, "serve"
        )
        assert self.process.poll() is None, self.log.read_text()
        assert listening(family(self.process.pid)) == {"127.0.0.1"}
        return self

    def __exit__(self, *_):
        """A stop signal must end all of it."""
        if self.process.poll() is None:
            processes = family(self.process.pid)
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(90) == 0
            wait_for(lambda: not living(processes), "the workers to end", seconds=30)

    def workers(self):
        return [p for p in living(family(self.process.pid)) if "spawn_main" in str(p.cmdline())]


def said(response):
    return response.status_code, response.json()["detail"]

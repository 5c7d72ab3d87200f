"""Ways for tests to use the product as a person would."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import psutil
import pytest
import yaml

from ml.engine.base.journal import Info, Warn
from ml.engine.planning.plan import Plan
from ml.engine.project.project import load_project
from ml.engine.project.state import State
from ml.engine.running.build import Builder

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
TOY = f"{Path(__file__).with_name('toy_recipe.py')}:recipe"
DAY = date(2026, 3, 1)

needs_real_data = pytest.mark.skipif(not SHARED.exists(), reason="the real data sets are not here")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def steps(self, status):
        return {name for name, step in self.json["steps"].items() if step["status"] == status}


def write_project(file, **settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(settings))
    return file


def write_rows(file, numbers, prefix="row"):
    file.parent.mkdir(parents=True, exist_ok=True)
    xs = {number: (number * 37 % 100) / 100 for number in numbers}
    file.write_text("".join(f"{prefix}-{number},{x},{2 * x}\n" for number, x in xs.items()))


def toy_project(folder, **settings):
    if not (folder / "data").exists():
        write_rows(folder / "data" / "rows.csv", range(61))
    defaults = {"recipe": TOY, "sources": {"data": {"path": "data"}}, "runtime": {"isolate": False}}
    return write_project(folder / "toy.yaml", **(defaults | settings))


def state():
    return State.from_environment()


def open_project(file, *overrides):
    return load_project(file, state(), overrides)


def planned(file, *overrides, day=DAY):
    project = open_project(file, *overrides)
    return Plan(project, day, project.names()).outcomes()


def build(file, last, *overrides, day=DAY, events=None, store=None):
    """Builds up to a step with the engine alone, and returns that step's outcome."""
    project = load_project(file, replace(state(), store=store or state().store), overrides)
    listener = (lambda _: None) if events is None else events.append
    builder = Builder(Plan(project, day, project.names(last)), listener, lambda _: None)
    return [builder.build(name) for name in project.names(last)][-1]


def texts(events):
    return "\n".join(event.text for event in events if isinstance(event, Info | Warn))


def program(name):
    return str(Path(sys.executable).with_name(name))


def start(*arguments, log, **options):
    with log.open("w") as file:
        command = [program("trainwright"), *map(str, arguments)]
        return subprocess.Popen(command, stdout=file, stderr=file, **options)


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def family(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def living(processes):
    alive = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def listening(processes):
    """The addresses that these processes accept connections on."""
    sockets = [c for process in living(processes) for c in process.net_connections("tcp")]
    return {c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.status == psutil.CONN_LISTEN}


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Faults:
    """Orders for the toy recipe's training step."""

    def __init__(self, folder):
        self.folder = folder

    def order(self, fault, step, rank=0):
        (self.folder / f"{step}-{rank}").write_text(fault)

    def paused_at(self, step, rank=0):
        file = self.folder / f"{step}-{rank}.paused"
        wait_for(file.exists, f"rank {rank} to reach step {step}")
        return psutil.Process(int(file.read_text()))

    def release(self, step, rank=0):
        (self.folder / f"{step}-{rank}.paused").unlink()

"""`trainwright ui`: Dagster's webserver and daemon, and the MLflow UI, on loopback."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ml.engine.base.errors import Failure, ProjectError, without_credentials
from ml.engine.base.files import write_json
from ml.engine.project.project import load_project
from ml.engine.project.state import PROJECTS_VARIABLE, State, project_files
from ml.engine.running.notices import Notifier
from pipelines.cli.console.terminal import Terminal
from pipelines.orchestration.cron import require_valid_schedule
from pipelines.orchestration.failures import remember_ui_port
from pipelines.orchestration.instance import dagster_home, open_instance

_HOST = "127.0.0.1"
_OWNER = "TRAINWRIGHT_UI"
"""This variable marks all that we start, even a process whose parent has ended."""
_IDENTITY = uuid.uuid4().hex
_SECONDS_TO_START = 300
_SECONDS_TO_STOP = 60


@dataclass
class _Service:
    name: str
    process: subprocess.Popen[bytes]
    health_url: str
    log_file: Path

    @classmethod
    def start(cls, name: str, arguments: list[str], health_url: str, state: State) -> _Service:
        home = state.home
        environment = {
            # A first tick may have to hash a whole source.
            "DAGSTER_GRPC_TIMEOUT_SECONDS": "600",
            # Otherwise the server takes 16 processes and 2.4 GB.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            **os.environ,
            "PYTHONSAFEPATH": "1",
            # Dagster takes the path's first entry for its script's folder, and loads without it.
            "PYTHONPATH": os.pathsep.join(filter(None, [os.devnull, os.environ.get("PYTHONPATH")])),
            "TRAINWRIGHT_HOME": str(home),
            "DAGSTER_HOME": str(dagster_home(home)),
            # Not an argument, which would show its password to anyone who lists processes.
            "MLFLOW_BACKEND_STORE_URI": state.tracker.uri,
            "MLFLOW_REGISTRY_STORE_URI": state.tracker.database_of_registry,
            _OWNER: _IDENTITY,
        }
        log_file = home / "logs" / f"{name}.log"
        log_file.parent.mkdir(exist_ok=True)
        with log_file.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", name, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        return cls(name, process, health_url, log_file)

    def require_running(self) -> None:
        if self.process.poll() is not None:
            end = "\n".join(self.log_file.read_text(errors="replace").splitlines()[-10:])
            end = without_credentials(end)
            raise Failure(f"{self.name} has stopped; the end of {self.log_file} says:\n{end}")

    def wait_until_ready(self) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _SECONDS_TO_START
        while time.monotonic() < deadline:
            self.require_running()
            with suppress(OSError), direct.open(self.health_url, timeout=5):
                return
            time.sleep(0.5)
        raise Failure(f"{self.name} does not answer; see {self.log_file}")


def serve(port: int, mlflow_port: int) -> int:
    state = State.from_environment()
    home = state.home
    tracker = state.tracker
    _check_projects(state)
    ports = {"--port": port}
    if not tracker.is_remote:
        ports["--mlflow-port"] = mlflow_port
    _require_free(ports)
    dagster_url = f"http://{_HOST}:{port}"
    mlflow_url = f"http://{_HOST}:{mlflow_port}"
    # A shell's `&` leaves SIGINT ignored, and Dagster would then ignore our request to stop too.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    services = []
    try:
        Terminal().say("ui", f"starting; the logs are in {home / 'logs'}", "dim")
        open_instance(home).dispose()
        remember_ui_port(state, port)
        workspace = home / "workspace.yaml"
        location = {"module_name": "trainwright._ui", "location_name": "trainwright"}
        write_json(workspace, {"load_from": [{"python_module": location}]})
        arguments = ["dev", "-w", str(workspace), "--host", _HOST, "--port", str(port)]
        services.append(_Service.start("dagster", arguments, f"{dagster_url}/server_info", state))
        if not tracker.is_remote:
            with tracker.connected():  # creates the database under our lock
                tracker.remember_ui_port(mlflow_port)
            arguments = ["server", "--host", _HOST, "--port", str(mlflow_port), "--workers", "1"]
            arguments += ["--no-serve-artifacts"]
            arguments += ["--default-artifact-root", tracker.artifact_root.as_uri()]
            services.append(_Service.start("mlflow", arguments, f"{mlflow_url}/health", state))
        for service in services:
            service.wait_until_ready()
        page = tracker.page("models") or without_credentials(tracker.uri)
        print(f"Dagster  {dagster_url}\nMLflow   {page}\nCtrl-C stops them.", flush=True)
        while True:
            for service in services:
                service.require_running()
            time.sleep(0.5)
    except KeyboardInterrupt:
        return 0
    finally:
        _stop(services, home)


def _check_projects(state: State) -> None:
    if not (files := project_files()):
        raise ProjectError(
            f"no project files: put them in configs/, or name them in {PROJECTS_VARIABLE}"
        )
    for file in files:
        try:
            project = load_project(file, state)
            require_valid_schedule(project)
            for variable in Notifier.of(project).unset():
                Terminal().warn("ui", f"{file}: {variable} is not set, so nobody will be told")
        except ProjectError as error:
            Terminal().warn("ui", str(error))


def _require_free(ports: dict[str, int]) -> None:
    if len(set(ports.values())) < len(ports):
        raise ProjectError("--port and --mlflow-port must differ")
    for flag, port in ports.items():
        try:
            socket.create_server((_HOST, port)).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise ProjectError(f"port {port}: {cause}; choose another with {flag}") from None


def _stop(services: list[_Service], home: Path) -> None:
    """Runs in progress are told to stop, so that they checkpoint. A second Ctrl-C does not wait."""
    told: set[psutil.Process] = set()
    deadline = time.monotonic() + _SECONDS_TO_STOP
    try:
        Terminal().say("ui", "stopping", "dim")
        for service in services:
            service.process.terminate()
        # Looked for again and again, since a run that is still starting is not yet known as one.
        while (family := _family()) and time.monotonic() < deadline:
            for process in set(family) - told:
                with suppress(psutil.Error):
                    if _is_run(process, home):
                        told.add(process)
                        process.terminate()
            time.sleep(0.2)
    finally:
        for process in _family():
            with suppress(psutil.Error):
                process.kill()


def _family() -> list[psutil.Process]:
    """A process that has ended has no environment."""
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if (each.info["environ"] or {}).get(_OWNER) == _IDENTITY]


def _is_run(process: psutil.Process, home: Path) -> bool:
    return any(Path(file.path).parent == home / "runs" for file in process.open_files())

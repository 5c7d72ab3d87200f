import os
import shutil
import signal
import sys
from contextlib import suppress

import psutil
import pytest
from hypothesis import settings

from ml.engine.base.process import quicken_imports, set_library_defaults
from ml.tables.networks import READY
from pipelines.cli import main
from tests.support import Faults, Result, state
from tests.webhook import Webhook
from trainwright import load_model

set_library_defaults()
quicken_imports()
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
for name in ("MLFLOW_TRACKING_URI", "DAGSTER_HOME", "TRAINWRIGHT_PROJECTS", "RAY_ADDRESS"):
    os.environ.pop(name, None)
os.environ.pop("TRAINWRIGHT_STORE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow's migrations take seconds, so each test gets a copy of their result."""
    folder = tmp_path_factory.mktemp("template")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAINWRIGHT_HOME", str(folder))
        assert state().tracker.client
    return folder / "mlflow.db"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, empty_database):
    folder = tmp_path / "state of work"
    folder.mkdir()
    shutil.copy(empty_database, folder)
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    before = set(psutil.Process().children(recursive=True))
    yield folder
    for process in set(psutil.Process().children(recursive=True)) - before:
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def cli(monkeypatch, capfd):
    """The command, in this process: a new one would spend most of its time on imports."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["trainwright", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        return Result(ended.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def faults(tmp_path, monkeypatch):
    (tmp_path / "faults").mkdir()
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path / "faults"))
    return Faults(tmp_path / "faults")


@pytest.fixture
def webhook(monkeypatch):
    """`notify: {url_from: TEAM_URL}` reaches it."""
    with Webhook() as server:
        monkeypatch.setenv("TEAM_URL", server.url)
        yield server


@pytest.fixture(scope="session")
def ready():
    return load_model(READY)

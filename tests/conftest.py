import os
import shutil
import signal
import sys
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import alembic.util
import psutil
import pytest
from hypothesis import settings

from ml.cores import free_memory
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
MEMORY = Path("/dev/shm")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """On a disk, the tests mostly wait for SQLite's and the store's files to reach it."""
    if config.option.basetemp or not os.access(MEMORY, os.W_OK):
        return
    room = min(shutil.disk_usage(MEMORY).free, free_memory() // 2)
    if room > 6e9 and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
        config.option.basetemp = mkdtemp(prefix="pytest-", dir=MEMORY)
        config.add_cleanup(partial(shutil.rmtree, config.option.basetemp, ignore_errors=True))


@pytest.fixture(scope="session", autouse=True)
def migrations_read_once():
    """Each new home, and each of Dagster's runs, would import all of them again."""
    load = alembic.util.load_python_file
    once = cache(load)

    def load_script(folder, name):
        return (load if name == "env.py" else once)(folder, name)

    with patch.object(alembic.util, "load_python_file", load_script):
        yield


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

"""The connection to MLflow: embedded SQLite under the home folder, unless a URI is set."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine.base.errors import Failure
from ml.engine.base.files import read_json, write_json
from ml.engine.base.home import home
from ml.engine.base.process import set_library_defaults

if TYPE_CHECKING:
    from mlflow import MlflowClient

_clients: dict[str, MlflowClient] = {}
_PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def is_server() -> bool:
    return tracking_uri().startswith(("http://", "https://"))


def is_unused() -> bool:
    """True while the embedded database does not exist, so that a mere question need not make it."""
    return not os.environ.get("MLFLOW_TRACKING_URI") and not (home() / "mlflow.db").exists()


def artifact_root() -> Path:
    return home() / "artifacts"


def run_url(experiment_id: str, run_id: str) -> str:
    local = f"http://127.0.0.1:{read_json(home() / 'ui.json', {}).get('mlflow_port', 5000)}"
    base = tracking_uri().rstrip("/") if is_server() else local
    return f"{base}/#/experiments/{experiment_id}/runs/{run_id}"


def connect() -> MlflowClient:
    uri = tracking_uri()
    if uri not in _clients:
        set_library_defaults()
        from mlflow import MlflowClient

        with _lock():  # first starts that overlap crash in MLflow's migration
            _follow_moved_home()
            client = MlflowClient(uri, uri)
            client.search_registered_models(max_results=1)
        _clients[uri] = client
    return _clients[uri]


@contextmanager
def connected() -> Iterator[MlflowClient]:
    """For work that cannot wait for MLflow to come back."""
    set_library_defaults()
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield connect()
    except (MlflowException, SQLAlchemyError) as error:
        raise Failure(f"MLflow could not do its part: {brief(error)}") from None


def brief(error: Exception) -> str:
    text = str(error).strip() or repr(error)
    if "Max retries exceeded" in text or "Connection aborted" in text:
        return "its server does not answer; see MLFLOW_TRACKING_URI"
    return text.splitlines()[0][:300]


def start_run(project: str, day: str, name: str, tags: dict[str, str]) -> tuple[str, str]:
    """A run in the project's experiment, nested under its date. Returns the ids of both."""
    client = connect()
    with _lock():
        experiment = client.get_experiment_by_name(project)
        if experiment is None:
            location = None if is_server() else (artifact_root() / project).as_uri()
            # Without it, MLflow's UI opens on its pages for language models.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            experiment = client.get_experiment(client.create_experiment(project, location, kind))
        experiment_id = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment_id)
        groups = client.search_runs([experiment_id], f"tags.`trainwright.group` = '{day}'")
        if groups:
            group = groups[0].info.run_id
        else:
            group_tags = {"trainwright.group": day}
            group = client.create_run(experiment_id, tags=group_tags, run_name=day).info.run_id
            client.set_terminated(group)
    tags = {**tags, "mlflow.parentRunId": group, "trainwright.date": day, "trainwright.step": name}
    return experiment_id, client.create_run(experiment_id, tags=tags, run_name=name).info.run_id


def _lock() -> FileLock:
    home().mkdir(parents=True, exist_ok=True)
    return FileLock(home() / "mlflow.lock")


def _follow_moved_home() -> None:
    """MLflow stores the absolute place of every artifact, so a moved home has to be told to it."""
    marker, database, here = (
        home() / "artifacts.json",
        home() / "mlflow.db",
        artifact_root().as_uri(),
    )
    earlier = read_json(marker)
    if earlier == here:
        return
    if earlier and database.exists():
        with closing(sqlite3.connect(database)) as connection, connection:
            for table, columns in _PATH_COLUMNS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (earlier, here)
                    )
    write_json(marker, here)


def accepted_name(name: str) -> str:
    """MLflow takes names for paths, and one that it refuses would hold up all the rest."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:250].split("/")
    return "/".join(part if part.strip(".") and part[:2] != ".." else "_" for part in parts)

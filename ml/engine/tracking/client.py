"""The connection to MLflow: embedded SQLite under the home folder, unless a URI is given."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine.base.errors import Failure
from ml.engine.base.files import read_json, write_json
from ml.engine.base.process import set_library_defaults

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Tracker:
    def __init__(self, home: Path, uri: str | None = None) -> None:
        self.home = home
        self._database = home / "mlflow.db"
        self._is_embedded = not uri
        self.uri = uri or f"sqlite:///{self._database}"
        self.is_server = self.uri.startswith(("http://", "https://"))
        self.artifact_root = home / "artifacts"

    @property
    def is_unused(self) -> bool:
        """The embedded database does not exist, and a mere question need not make it."""
        return self._is_embedded and not self._database.exists()

    @cached_property
    def client(self) -> MlflowClient:
        set_library_defaults()
        from mlflow import MlflowClient

        with self._lock():  # first starts that overlap crash in MLflow's migration
            self._follow_moved_home()
            client = MlflowClient(self.uri, self.uri)
            client.search_registered_models(max_results=1)
        return client

    @contextmanager
    def connected(self) -> Iterator[MlflowClient]:
        """For work that cannot wait for MLflow to come back."""
        set_library_defaults()
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield self.client
        except (MlflowException, SQLAlchemyError) as error:
            raise Failure(f"MLflow could not do its part: {brief(error)}") from None

    def remember_ui_port(self, port: int) -> None:
        write_json(self.home / "ui.json", {"mlflow_port": port})

    def run_url(self, experiment_id: str, run_id: str) -> str:
        port = read_json(self.home / "ui.json", {}).get("mlflow_port", 5000)
        base = self.uri.rstrip("/") if self.is_server else f"http://127.0.0.1:{port}"
        return f"{base}/#/experiments/{experiment_id}/runs/{run_id}"

    def start_run(self, project: str, day: str, step: str, tags: dict[str, str]) -> tuple[str, str]:
        """A run in the project's experiment, nested under its date. Returns the ids of both."""
        client = self.client
        with self._lock():
            experiment_id = self._experiment(project)
            parent = self._run_of_date(experiment_id, day)
        own = {"mlflow.parentRunId": parent, "trainwright.date": day, "trainwright.step": step}
        run = client.create_run(experiment_id, tags=tags | own, run_name=step)
        return experiment_id, run.info.run_id

    def _experiment(self, project: str) -> str:
        experiment = self.client.get_experiment_by_name(project)
        if experiment is None:
            location = None if self.is_server else (self.artifact_root / project).as_uri()
            # Without it, MLflow's UI opens on its pages for language models.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(project, location, kind)
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _run_of_date(self, experiment_id: str, day: str) -> str:
        if runs := self.client.search_runs([experiment_id], f"tags.`trainwright.group` = '{day}'"):
            return runs[0].info.run_id
        run = self.client.create_run(experiment_id, tags={"trainwright.group": day}, run_name=day)
        self.client.set_terminated(run.info.run_id)
        return run.info.run_id

    def _lock(self) -> FileLock:
        self.home.mkdir(parents=True, exist_ok=True)
        return FileLock(self.home / "mlflow.lock")

    def _follow_moved_home(self) -> None:
        """MLflow stores the absolute place of every artifact, so it has to be told of a move."""
        marker = self.home / "artifacts.json"
        earlier, here = read_json(marker), self.artifact_root.as_uri()
        if earlier == here:
            return
        if earlier and self._database.exists():
            with closing(sqlite3.connect(self._database)) as connection, connection:
                for table, column in _PATH_COLUMNS:
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.execute(update, (earlier, here))
        write_json(marker, here)


def brief(error: Exception) -> str:
    text = str(error).strip() or repr(error)
    if "Max retries exceeded" in text or "Connection aborted" in text:
        return "its server does not answer; see MLFLOW_TRACKING_URI"
    return text.splitlines()[0][:300]


def accepted_name(name: str) -> str:
    """MLflow takes names for paths, and one that it refuses would hold up all the rest."""
    parts = re.sub(r"[^\w\-. /]", "_", name)[:250].split("/")
    return "/".join(part if part.strip(".") and part[:2] != ".." else "_" for part in parts)

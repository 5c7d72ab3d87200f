"""The connection to MLflow: embedded SQLite under the home folder, unless a URI is given."""

from __future__ import annotations

import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from filelock import FileLock

from ml.engine.base.config import digest
from ml.engine.base.errors import Failure, ProjectError, Unavailable, without_credentials
from ml.engine.base.files import database_stamp, read_note, write_json
from ml.engine.base.process import set_library_defaults

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Param

Answer = TypeVar("Answer")

LONGEST_TAG = 4000  # characters; MLflow refuses a long value
_LONGEST_PARAM = 500
_SETTLED_NS = 2 * 10**9  # a file system may give one time to all writes within this
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_UNFIT_REGISTRIES = ("databricks", "uc:")
_SILENCES = ("Max retries exceeded", "Connection aborted", "timed out", "Connection refused")
# A proxy's answer for a server that is down, and a database that is starting, gone or busy.
_OUTAGE = re.compile(r"error code (429|5\d\d)|TEMPORARILY_UNAVAILABLE|OperationalError")
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Tracker:
    def __init__(
        self,
        home: Path,
        uri: str | None = None,
        registry_uri: str | None = None,
        artifacts: str | None = None,
    ) -> None:
        """`artifacts` is an address for the files of new experiments, in place of the home."""
        self.home = home
        self.database = home / "mlflow.db"
        self.is_embedded = not (uri or registry_uri)
        self._uses_database = not uri
        self.uri = uri or f"sqlite:///{self.database}"
        self.registry_uri = registry_uri or self.uri
        self.is_remote = not self.uri.startswith(_DATABASES)
        """A server or a hosted service, which has its own UI and its own place for artifacts."""
        self.artifact_root = home / "artifacts"
        self._artifacts = artifacts or self.artifact_root.as_uri()

    @property
    def is_unused(self) -> bool:
        """The embedded database does not exist, and a mere question need not make it."""
        return self.is_embedded and not self.database.exists()

    @property
    def database_of_registry(self) -> str:
        """For the UI that we start. A registry on a server has a UI of its own."""
        return self.registry_uri if self.registry_uri.startswith(_DATABASES) else self.uri

    @cached_property
    def client(self) -> MlflowClient:
        if self.registry_uri.startswith(_UNFIT_REGISTRIES):
            raise ProjectError(
                f"the registry {without_credentials(self.registry_uri)} cannot hold Trainwright's "
                "models: Unity Catalog refuses their names, and Databricks' older registry has no "
                "aliases. Set MLFLOW_REGISTRY_URI to an MLflow server or a database"
            )
        set_library_defaults()
        from mlflow import MlflowClient

        with self._lock():  # first starts that overlap crash in MLflow's migration
            self._follow_moved_home()
            if self._uses_database and not self.database.exists():
                self._create_database()
            client = MlflowClient(self.uri, self.registry_uri)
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
            may_pass = _is_silence(error) or _OUTAGE.search(str(error))
            kind = Unavailable if may_pass else Failure
            raise kind(f"MLflow could not do its part: {brief(error)}") from None

    def remembered(
        self,
        question: str,
        ask: Callable[[], Answer],
        still_holds: Callable[[Answer], object] = lambda _: True,
    ) -> Answer:
        """An answer stands until the embedded database changes: MLflow takes seconds to import."""
        now, stamp = time.time_ns(), database_stamp(self.database)
        if not (self.is_embedded and stamp):
            return ask()
        file, occasion = self.home / "answers.json", digest([str(self.home), stamp])
        answers = read_note(file, {}).get(occasion, {})
        if question in answers and still_holds(answers[question]):
            return answers[question]
        answer = ask()
        if all(changed < now - _SETTLED_NS for _, changed in stamp):
            with suppress(OSError):  # the home may be read-only
                write_json(file, {occasion: answers | {question: answer}})
        return answer

    def remember_ui_port(self, port: int) -> None:
        write_json(self.home / "ui.json", {"mlflow_port": port})

    def page(self, path: str = "") -> str | None:
        """Its address in MLflow's UI. A hosted service has addresses of its own."""
        uri = self.registry_uri if path.startswith("models") else self.uri
        if uri.startswith(("http://", "https://")):
            base = without_credentials(uri).rstrip("/")
        elif self.is_remote or not uri.startswith(_DATABASES):
            return None
        else:
            port = read_note(self.home / "ui.json", {}).get("mlflow_port", 5000)
            base = f"http://127.0.0.1:{port}"
        # Otherwise the UI opens on its pages for language models, which have no registry.
        return f"{base}/#/{quote(path)}?workflowType=machine_learning"

    def has_run(self, run_id: str) -> bool:
        from mlflow.exceptions import MlflowException

        try:
            return self.client.get_run(run_id) is not None
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return False
            raise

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
            location = None if self.is_remote else f"{self._artifacts}/{project}"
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

    def _create_database(self) -> None:
        """Apart, since MLflow can never open one whose migrations were cut off."""
        from mlflow import MlflowClient

        with TemporaryDirectory(dir=self.home, prefix=".") as folder:
            migrated, whole = Path(folder, "migrated.db"), Path(folder, "whole.db")
            uri = f"sqlite:///{migrated}"
            MlflowClient(uri, uri).search_registered_models(max_results=1)
            # A copy, as MLflow keeps the first file open.
            with closing(sqlite3.connect(migrated)) as connection:
                connection.execute("VACUUM INTO ?", (str(whole),))
            whole.rename(self.database)

    def _follow_moved_home(self) -> None:
        """MLflow stores the absolute place of every artifact, so it has to be told of a move."""
        marker = self.home / "artifacts.json"
        earlier, here = read_note(marker, ""), self.artifact_root.as_uri()
        if earlier == here:
            return
        if earlier and self.database.exists():
            with closing(sqlite3.connect(self.database)) as connection, connection:
                for table, column in _PATH_COLUMNS:
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    connection.execute(update, (earlier, here))
        write_json(marker, here)


def brief(error: Exception) -> str:
    if _is_silence(error):
        return "its server does not answer; see MLFLOW_TRACKING_URI"
    return without_credentials(str(error).strip() or repr(error)).splitlines()[0][:300]


def _is_silence(error: Exception) -> bool:
    return any(sign in str(error) for sign in _SILENCES)


def as_params(values: Mapping[str, Any]) -> list[Param]:
    """Settings as a run's params, under names and with values that MLflow accepts."""
    from mlflow.entities import Param

    names = accepted_names(values)
    return [Param(names[key], str(value)[:_LONGEST_PARAM]) for key, value in values.items()]


def accepted_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, one that MLflow accepts: it takes only what is safe as a relative path.

    Where two would become the same, each that was changed also gets a digest of the original.
    """

    def accepted(name: str) -> str:
        parts = re.sub(r"[^\w\-. /]", "_", name)[:240].split("/")
        return "/".join(part if part.strip(".") and part[:2] != ".." else "_" for part in parts)

    plain = {name: accepted(name) for name in names}
    uses = Counter(plain.values())
    return {
        name: own if own == name or uses[own] == 1 else f"{own}-{digest(name)[:6]}"
        for name, own in plain.items()
    }

"""Registered versions. MLflow alone knows which exist, and which is the champion."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine.base.errors import InputError, NoChampion, ProjectError, Unavailable
from ml.engine.base.files import read_note, write_json
from ml.engine.base.process import transferring_a_model
from ml.engine.store.store import Store, remove, whole_record
from ml.engine.tracking.client import Tracker, brief

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

MODEL_KEY = "trainwright.model"
EVALUATE_KEY = "trainwright.evaluate"
NEWEST_DATA = "trainwright.newest_data"
UNDATED = "undated"
"""Stands for the date of files that have none."""
DATA_UNTIL = "trainwright.data_until"
"""No data that it has seen is newer, be that through a query or the model that it started from."""
STARTED_FROM = "trainwright.started_from"
PASSING_DATA = "trainwright.passing_data"
"""Its data came through a window or a query, so the store need not keep that for it."""
EXPERIMENT = "trainwright.experiment"
TEST_SET = "trainwright.test_set"
DECISION = "trainwright.decision"
REASON = f"{DECISION}.reason"
JUDGED = "trainwright.judged"
"""A digest of the rules under which the decision stands."""
DISPUTED = "trainwright.disputed_since"
"""An earlier version's number. The test samples that came after it disagree with its own."""
HOLD = "trainwright.hold"
"""The one tag here that is on the registered model, and not on a version."""
CODE = "trainwright.code"
COMMIT = "trainwright.git.commit"
DIRTY = "trainwright.git.dirty"
CHAMPION, CHALLENGER = "champion", "challenger"
COPIES = "models"
"""The folder in the home that holds downloaded versions."""

MODEL_URI = re.compile(r"models:/(?P<name>[\w-]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")


def all_versions(client: MlflowClient, name: str | None = None) -> Iterator[ModelVersion]:
    """Those that Trainwright registered, for one project or for all."""
    token = None
    while True:
        page = client.search_model_versions(name and f"name = '{name}'", 1000, page_token=token)
        yield from (version for version in page if MODEL_KEY in version.tags)
        if not (token := page.token):
            return


def versions(client: MlflowClient, name: str) -> dict[int, ModelVersion]:
    """A project's, by number, oldest first."""
    found = {int(version.version): version for version in all_versions(client, name)}
    return dict(sorted(found.items()))


def registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    exists = client.search_registered_models(f"name = '{name}'")
    return client.get_registered_model(name) if exists else None


def aliases(client: MlflowClient, name: str) -> dict[str, int]:
    model = registered_model(client, name)
    return {alias: int(number) for alias, number in model.aliases.items()} if model else {}


def newest_data(version: ModelVersion) -> str:
    """Its date, or "" if no file has one."""
    return str(version.tags[NEWEST_DATA]).removeprefix(UNDATED)


def no_versions(name: str) -> InputError:
    return InputError(
        f"{name} has no registered model yet; `trainwright run` makes one. If it has run, work "
        "from the same folder as then, or set TRAINWRIGHT_HOME"
    )


def fetch(uri: str, tracker: Tracker, store: Store) -> Path:
    """The model folder behind a `models:/` URI. A numbered version loads while MLflow is away."""
    folder = tracker.remembered(
        uri, lambda: str(_look_up(uri, tracker, store)), lambda known: whole_record(Path(known))
    )
    return Path(folder)


def _look_up(uri: str, tracker: Tracker, store: Store) -> Path:
    parts = MODEL_URI.fullmatch(uri)
    if parts is None:
        raise ProjectError(f"{uri} should be models:/NAME@ALIAS or models:/NAME/VERSION")
    name = parts["name"]
    try:
        with nullcontext() if tracker.is_unused else tracker.connected() as client:
            version = _named(client, name, parts["alias"], parts["number"])
    except Unavailable:
        key = read_note(_key_note(tracker, name, parts["number"]), "")
        if key and (folder := _at_hand(tracker, store, key)):
            return folder
        raise
    folder = download(tracker, store, version)
    note = _key_note(tracker, name, version.version)
    if read_note(note, "") != version.tags[MODEL_KEY]:
        write_json(note, version.tags[MODEL_KEY])
    return folder


def copies_folder(tracker: Tracker) -> Path:
    return tracker.home / COPIES


def download(tracker: Tracker, store: Store, version: ModelVersion) -> Path:
    """A whole copy of the version. The store's serves only where MLflow has lost its own."""
    from mlflow.artifacts import download_artifacts

    key = version.tags[MODEL_KEY]
    folder = copies_folder(tracker) / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    problem = "its files are not whole"
    with FileLock(f"{folder}.lock"):
        if not whole_record(folder):
            remove(folder)
            try:
                with TemporaryDirectory(dir=folder.parent) as temporary, transferring_a_model():
                    place = {"dst_path": temporary, "tracking_uri": tracker.uri}
                    Path(download_artifacts(_files_of(version), **place)).rename(folder)
            except Exception as error:  # each kind of artifact store has its own
                problem = brief(error)
    if found := _at_hand(tracker, store, key):
        return found
    raise InputError(
        f"version {version.version} of {version.name} is not in this store, and MLflow cannot "
        f"supply it: {problem}"
    )


def has_files(tracker: Tracker, version: ModelVersion) -> bool:
    from mlflow.artifacts import list_artifacts

    return bool(list_artifacts(_files_of(version), tracking_uri=tracker.uri))


def _files_of(version: ModelVersion) -> str:
    return f"{version.source}/artifacts/model"


def _at_hand(tracker: Tracker, store: Store, key: str) -> Path | None:
    if whole_record(copy := copies_folder(tracker) / key):
        return copy
    return store.folder("model", key) if store.find("model", key) else None


def _key_note(tracker: Tracker, name: str, number: object) -> Path:
    return copies_folder(tracker) / f"{name}-{number}.json"


def _named(client: MlflowClient | None, name: str, alias: str | None, number: str) -> ModelVersion:
    if not (client and (known := versions(client, name))):
        raise no_versions(name)
    if alias:
        wanted = aliases(client, name).get(alias)
    else:
        wanted = max(known) if number == "latest" else int(number)
    if wanted not in known:
        raise (NoChampion if alias == CHAMPION else InputError)(
            f"{name} has no {alias or f'version {wanted}'}; its newest version is "
            f"models:/{name}/{max(known)}, and `trainwright promote` sets the champion"
        )
    return known[wanted]

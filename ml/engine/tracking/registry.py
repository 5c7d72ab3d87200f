"""Registered versions. MLflow alone knows which exist, and which is the champion."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.tracking.client import Tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

MODEL_KEY = "trainwright.model"
EVALUATE_KEY = "trainwright.evaluate"
NEWEST_DATA = "trainwright.newest_data"
EXPERIMENT = "trainwright.experiment"
CHAMPION, CHALLENGER = "champion", "challenger"

_URI = re.compile(r"models:/(?P<name>[\w-]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")
_MODEL_FOLDER = "model/artifacts/model"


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


def aliases(client: MlflowClient, name: str) -> dict[str, int]:
    if not client.search_registered_models(f"name = '{name}'"):
        return {}
    return {alias: int(v) for alias, v in client.get_registered_model(name).aliases.items()}


def fetch(uri: str, tracker: Tracker) -> Path:
    """The model folder behind a `models:/` URI."""
    parts = _URI.fullmatch(uri)
    if parts is None:
        raise ProjectError(f"{uri} should be models:/NAME@ALIAS or models:/NAME/VERSION")
    name, alias = parts["name"], parts["alias"]
    absent = InputError(f"{name} has no registered model yet; `trainwright run` makes one")
    if tracker.is_unused:
        raise absent
    with tracker.connected() as client:
        known = versions(client, name)
        if not known:
            raise absent
        if alias:
            number = aliases(client, name).get(alias)
        else:
            number = max(known) if parts["number"] == "latest" else int(parts["number"])
        if number not in known:
            raise InputError(
                f"{name} has no {alias or f'version {number}'}; its newest version is "
                f"models:/{name}/{max(known)}, and `trainwright promote` sets the champion"
            )
        return download(tracker, known[number])


def download(tracker: Tracker, version: ModelVersion) -> Path:
    folder = tracker.home / "models" / version.tags[MODEL_KEY]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"), TemporaryDirectory(dir=folder.parent) as temporary:
        if not folder.exists():
            copy = tracker.client.download_artifacts(str(version.run_id), _MODEL_FOLDER, temporary)
            Path(copy).rename(folder)
    return folder

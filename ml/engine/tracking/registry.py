"""Registered versions. MLflow alone knows which exist, and which is the champion."""

from __future__ import annotations

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.home import home
from ml.engine.tracking.client import connected, is_unused

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

MODEL_KEY, EVALUATE_KEY = "trainwright.model", "trainwright.evaluate"
NEWEST_DATA, EXPERIMENT = "trainwright.newest_data", "trainwright.experiment"
CHAMPION, CHALLENGER = "champion", "challenger"

_URI = re.compile(r"models:/(?P<name>[\w-]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")
_INNER_FOLDER = "artifacts/model"


def versions(client: MlflowClient, name: str | None = None) -> list[ModelVersion]:
    """Of one project or of all, oldest first."""
    found, token = [], None
    while True:
        page = client.search_model_versions(name and f"name = '{name}'", 1000, page_token=token)
        found += [version for version in page if MODEL_KEY in version.tags]
        if not (token := page.token):
            return sorted(found, key=lambda version: int(version.version))


def aliases(client: MlflowClient, name: str) -> dict[str, int]:
    if not client.search_registered_models(f"name = '{name}'"):
        return {}
    return {alias: int(v) for alias, v in client.get_registered_model(name).aliases.items()}


def fetch(uri: str) -> Path:
    """The model folder behind a `models:/` URI."""
    parts = _URI.fullmatch(uri)
    if parts is None:
        raise ProjectError(f"{uri} should be models:/NAME@ALIAS or models:/NAME/VERSION")
    name, alias = parts["name"], parts["alias"]
    absent = InputError(f"{name} has no registered model yet; `trainwright run` makes one")
    if is_unused():
        raise absent
    with connected() as client:
        known = {int(version.version): version for version in versions(client, name)}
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
        return download(client, known[number])


def download(client: MlflowClient, version: ModelVersion) -> Path:
    folder = home() / "models" / version.tags[MODEL_KEY]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with TemporaryDirectory(dir=folder.parent) as temporary:
                inner = f"model/{_INNER_FOLDER}"
                Path(client.download_artifacts(str(version.run_id), inner, temporary)).rename(
                    folder
                )
    return folder

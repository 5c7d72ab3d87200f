"""The champion, read straight from the embedded database.

Importing MLflow takes much of a run that has nothing to do, and such a run asks it only this.
"""

import sqlite3
from contextlib import closing, suppress
from typing import NamedTuple

from ml.engine.tracking.client import Tracker
from ml.engine.tracking.registry import CHAMPION

_VERSION = """
SELECT version, run_id, experiment_id
FROM registered_model_aliases JOIN model_versions USING (name, version)
JOIN runs ON run_uuid = run_id
WHERE registered_model_aliases.name = ? AND alias = ?
"""
_TAGS = "SELECT key, value FROM model_version_tags WHERE name = ? AND version = ?"


class Glance(NamedTuple):
    version: int
    tags: dict[str, str]
    run_id: str
    experiment_id: str


def glance_at_champion(tracker: Tracker, name: str) -> Glance | None:
    """None says only that MLflow itself has to be asked."""
    if not tracker.is_embedded or not tracker.is_where_it_was:
        return None
    address = f"{tracker.database.as_uri()}?mode=ro"
    with suppress(sqlite3.Error, ValueError), closing(sqlite3.connect(address, uri=True)) as data:
        [(version, run_id, experiment_id)] = data.execute(_VERSION, (name, CHAMPION))
        tags: dict[str, str] = dict(data.execute(_TAGS, (name, version)))
        return Glance(version, tags, run_id, str(experiment_id))
    return None

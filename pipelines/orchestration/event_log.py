"""Spares Dagster's SQLite event log most of its waits for the disk.

Dagster connects anew for each event. SQLite syncs at each commit, and again as the last connection
closes, which is half the time of a run that builds nothing. With these settings a power cut may
lose a run's last events. It cannot damage the log, and a killed process loses none.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy import Engine, event

_BUSY_SECONDS = 60


@contextmanager
def quick_event_log(instance: dg.DagsterInstance) -> Iterator[None]:
    storage = instance.event_log_storage
    if not hasattr(storage, "path_for_shard"):  # it is not SQLite
        yield
        return
    folder = Path(storage.path_for_shard("index")).resolve().parent
    kept_open: dict[str, sqlite3.Connection] = {}

    def on_connect(connection: Any, _: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        file = connection.execute("PRAGMA database_list").fetchone()[2]
        if Path(file).parent != folder:
            return
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            return
        connection.execute("PRAGMA synchronous = NORMAL")
        if file not in kept_open:
            kept_open[file] = sqlite3.connect(file, _BUSY_SECONDS, check_same_thread=False)
            kept_open[file].execute("PRAGMA schema_version").fetchall()

    event.listen(Engine, "connect", on_connect)
    try:
        yield
    finally:
        event.remove(Engine, "connect", on_connect)
        for connection in kept_open.values():
            connection.close()

"""Results for single records, which any later step may reuse. Losing them costs only time."""

import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

_BUSY_SECONDS = 20


class Memo:
    def __init__(self, file: Path) -> None:
        self._file = file

    def recall(self, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}

        def read(database: sqlite3.Connection) -> None:
            for key in keys:
                found.update(database.execute("SELECT * FROM results WHERE key = ?", [key]))

        self._try(read)
        return found

    def keep(self, results: Mapping[str, bytes]) -> None:
        insert = "INSERT OR REPLACE INTO results VALUES (?, ?)"
        self._try(lambda database: database.executemany(insert, results.items()))

    def _try(self, use: Callable[[sqlite3.Connection], object]) -> None:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, _BUSY_SECONDS)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value)")
                use(database)
            os.utime(self._file)  # for `gc`
        except (OSError, sqlite3.OperationalError):  # busy, or the disk is full
            pass
        except sqlite3.DatabaseError:  # damaged
            self._file.unlink(missing_ok=True)

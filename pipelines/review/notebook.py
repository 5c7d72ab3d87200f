"""Work that is no label: each page's draft, whether it was skipped, and its earlier versions.

.review/<page>.json          its `Entry`
.review/<page>/<time>.json   a `Version`, which is never changed or removed
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from ml.engine.base.files import write_atomically
from pipelines.review.drafts import Sheet

Kind = Literal["accepted", "draft", "conflict"]


class Entry(BaseModel):
    draft: Sheet | None = None
    is_skipped: bool = False
    writer: str = ""
    """The tab that last changed the page."""
    sequence: int = 0
    """The number of that change among the tab's own."""


class Version(BaseModel):
    kind: Kind
    time: float
    sheet: Sheet


class Note(NamedTuple):
    """What a list needs of an entry."""

    stamp: tuple[int, int]
    is_skipped: bool
    name: str | None
    """Of its file, if it has a draft."""
    tables: int


class Notebook:
    def __init__(self, folder: Path, note: Callable[[str, str], None]) -> None:
        self._folder, self._note = folder, note
        self.notes: dict[str, Note] = {}
        self.lock = FileLock(folder / "lock")
        """Against other threads, and against another `review` on the same source."""

    def refresh(self) -> None:
        notes = {}
        for file in self._folder.glob("[!.]*.json"):
            status = file.stat()
            stamp = status.st_ino, status.st_mtime_ns
            if (note := self.notes.get(file.stem)) is None or note.stamp != stamp:
                entry = self.entry(file.stem)
                name, count = (
                    (entry.draft.name, len(entry.draft.kept)) if entry.draft else (None, 0)
                )
                note = Note(stamp, entry.is_skipped, name, count)
            notes[file.stem] = note
        self.notes = notes

    def entry(self, page_id: str) -> Entry:
        file = self._folder / f"{page_id}.json"
        try:
            return Entry.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return Entry()
        except ValidationError:
            aside = file.with_suffix(f".{time.time_ns()}.damaged")
            write_atomically(aside, file.read_bytes())
            self.write(page_id, Entry())
            self._note(str(file), f"a draft is damaged, and is set aside as {aside}")
            return Entry()

    def write(self, page_id: str, entry: Entry) -> None:
        data = entry.model_dump_json(exclude_defaults=True).encode()
        write_atomically(self._folder / f"{page_id}.json", data)

    def keep(self, page_id: str, kind: Kind, sheet: Sheet) -> None:
        version = Version(kind=kind, time=time.time(), sheet=sheet)
        data = version.model_dump_json(exclude_defaults=True).encode()
        write_atomically(self._folder / page_id / f"{time.time_ns()}.json", data)

    def versions(self, page_id: str) -> list[Version]:
        """The newest first."""
        files = sorted((self._folder / page_id).glob("[!.]*.json"), reverse=True)
        return [Version.model_validate_json(file.read_bytes()) for file in files]

"""The inputs, read page by page behind a person's back, so that the first table shows at once.

Pages are read in a process of their own, within the limits of `extract`. What cannot be read is
named, and costs nothing else.
"""

import hashlib
import heapq
import os
import random
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from ml.reading.parsing import BadRecord, printable
from ml.tables.choices import PASSWORD_VARIABLE
from ml.tables.files.workers import OnPage, Workers
from ml.tables.model import TableModel
from ml.tables.pages.pdf import WrongPassword
from pipelines.review.documents import Document, Gone, place_of
from pipelines.review.reading import Reading, read_whole

_AHEAD = 2_000  # pages that are read and wait


class _Closed(Exception):
    pass


class Pile:
    def __init__(
        self, model: TableModel, files: Sequence[Path], in_a_row: int, warn: Callable[[str], None]
    ) -> None:
        """The documents take turns in a random order, each with `in_a_row` random pages."""
        self.documents: dict[str, Document] = {}
        self.readings: dict[str, Reading] = {}
        self.turns: dict[str, tuple[int, int, int]] = {}
        """For each page, its place in that order."""
        self.problems: dict[str, str] = {}
        """By the id of a page or a document, or else by a file's name."""
        self._model, self._in_a_row, self._warn = model, in_a_row, warn
        self._files = sorted(files, key=lambda f: hashlib.sha256(os.fsencode(f.name)).digest())
        self._unread: list[tuple[tuple[int, int, int], str]] = []
        self._asked: list[str] = []
        self._is_listed = self._is_idle = self._is_closed = False
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []

    def start(self, is_wanted: Callable[[str], bool]) -> None:
        """Other pages are read only when they are asked for."""
        for work in (self._list, partial(self._read_on, is_wanted)):
            self._threads.append(threading.Thread(target=work, daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    @property
    def is_reading(self) -> bool:
        return not (self._is_listed and self._is_idle)

    def wait(self, seconds: float) -> None:
        """For anything to change."""
        with self._changed:
            self._changed.wait(seconds)

    def document(self, page_id: str) -> Document:
        """Raises `Gone`. A file that is put back is taken up again."""
        name, number = place_of(page_id)
        with self._changed:
            self._changed.wait_for(lambda: name in self.documents or self._is_listed)
        document = self.documents.get(name)
        if not (document and 1 <= number <= document.pages):
            raise Gone("its file is not among those that `review` was given")
        try:
            document.require_unchanged()
        except Gone as error:
            self.note(name, str(error))
            raise
        self.problems.pop(name, None)
        return document

    def reading(self, page_id: str) -> Reading:
        """It goes before all others. Raises `BadRecord`."""
        if page_id not in self.readings:
            self.document(page_id)
        with self._changed:
            while page_id not in self.readings:
                if problem := self.problem_of(page_id):
                    raise BadRecord(problem)
                if page_id not in self._asked:
                    self._asked.append(page_id)
                    self._changed.notify_all()
                self._changed.wait()
        return self.readings[page_id]

    def problem_of(self, page_id: str) -> str | None:
        return self.problems.get(page_id) or self.problems.get(place_of(page_id)[0])

    def note(self, key: str, problem: str) -> None:
        with self._changed:
            if key not in self.problems:
                self.problems[key] = printable(problem)
                self._warn(problem)

    def _list(self) -> None:
        password = os.environ.get(PASSWORD_VARIABLE) or None
        for file in self._files:
            if self._is_closed:
                return
            try:
                self._add(Document.at(file, password))
            except Exception as error:
                self.note(str(file), f"{file}: {_cause(error)}")
        with self._changed:
            self._is_listed = True
            self._changed.notify_all()

    def _add(self, document: Document) -> None:
        numbers = random.Random(document.id).sample(range(1, document.pages + 1), document.pages)
        with self._changed:
            if self.documents.setdefault(document.id, document) is not document:
                return
            for place, page_id in enumerate(map(document.page_id, numbers)):
                self.turns[page_id] = place // self._in_a_row, len(self.documents), place
                heapq.heappush(self._unread, (self.turns[page_id], page_id))
            self._is_idle = False
            self._changed.notify_all()

    def _read_on(self, is_wanted: Callable[[str], bool]) -> None:
        workers = Workers[tuple[Document, int]](partial(_read, self._model), ())
        with suppress(_Closed), closing(workers):
            while True:
                page_id = self._choose(is_wanted)
                name, number = place_of(page_id)
                document = self.documents[name]
                try:
                    self.readings[page_id] = workers.result((document, number), self._require_open)
                except _Closed:
                    raise
                except Gone as error:
                    self.note(name, str(error))
                except Exception as error:
                    self.note(page_id, f"{document.file}, page {number}: {_cause(error)}")

    def _choose(self, is_wanted: Callable[[str], bool]) -> str:
        with self._changed:
            self._changed.notify_all()
            while True:
                self._require_open()
                is_asked = bool(self._asked)
                if is_asked or (self._unread and not self._is_far_ahead(is_wanted)):
                    page_id = self._asked.pop() if is_asked else heapq.heappop(self._unread)[1]
                    is_new = page_id not in self.readings and not self.problem_of(page_id)
                    if is_new and (is_asked or is_wanted(page_id)):
                        self._is_idle = False
                        return page_id
                else:
                    self._is_idle = True
                    self._changed.wait(1)

    def _is_far_ahead(self, is_wanted: Callable[[str], bool]) -> bool:
        return len(self.readings) >= _AHEAD and sum(map(is_wanted, self.readings)) >= _AHEAD

    def _require_open(self, *_: int) -> None:
        if self._is_closed:
            raise _Closed


def _read(model: TableModel, task: tuple[Document, int], _: OnPage) -> Reading:
    return read_whole(model, *task)


def _cause(error: Exception) -> str:
    if isinstance(error, WrongPassword):
        return f"{error}. Give it in {PASSWORD_VARIABLE}"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__

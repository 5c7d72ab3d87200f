"""Serves `trainwright review`: puts its parts together, and shows the page."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from flask import Flask
from werkzeug.serving import BaseWSGIServer, make_server

from ml.engine import InputError, Recipe, Source
from ml.reading.inputs import IMAGE_SUFFIXES, find_inputs
from ml.recipes.table.formats.reviewed import Use
from ml.recipes.table.formats.sources import TableSource
from ml.tables.model import TableModel
from pipelines.review.app import make_app
from pipelines.review.documents import AT_WORK
from pipelines.review.labels import OWN, Labels
from pipelines.review.notebook import Notebook
from pipelines.review.pile import Pile
from pipelines.review.queue import Queue
from pipelines.review.workbench import Workbench

_IN_A_ROW = {"train": 1, "test": 10}
"""Pages of one document. A test page keeps its whole document from training, so few are opened."""


def can_review(recipe: Recipe) -> bool:
    return TableSource in recipe.sources.values()


def serve(
    model: TableModel,
    inputs: Sequence[Path],
    entries: Mapping[Path, Source],
    about: dict[str, Any],
    *,
    today: Callable[[], date],
    port: int,
    use: Use,
    say: Callable[[str], None],
    warn: Callable[[str], None],
) -> None:
    """Until it is interrupted. `entries` are the project's, by their locations."""
    folders = label_folders(entries)
    with workbench(model, inputs, folders, use, today, warn) as (bench, queue):
        server = listen(port, make_app(model, bench, queue, about))
        bench.pile.start(queue.is_wanted)
        say(f"open http://127.0.0.1:{port}. Ctrl-C stops it")
        server.serve_forever()
        train, test = (own["tables"] for own in queue.progress()["labels"].values())
    AT_WORK.acquire()  # for good: Python would crash on its way out with a request in PDFium
    say(f"{folders[0]} has these tables: {train:,} for training, {test:,} for testing")


@contextmanager
def workbench(
    model: TableModel,
    inputs: Sequence[Path],
    folders: Sequence[Path],
    use: Use,
    today: Callable[[], date],
    warn: Callable[[str], None],
) -> Iterator[tuple[Workbench, Queue]]:
    """Its pile is still to be started."""
    try:
        found = find_inputs(inputs, (".pdf", *IMAGE_SUFFIXES), "documents", folders[0], ["json"])
    except ValueError as error:
        raise InputError(str(error)) from None
    files = [file for file in found.outputs if not _is_a_label(file, folders)]
    if files and not any(file.exists() for file in files):
        raise InputError(f"{files[0]} does not exist")
    model.detector  # noqa: B018  (loaded once, before its process starts)
    with closing(Pile(model, files, _IN_A_ROW[use], warn)) as pile:
        for file, reason in found.refused.items():
            pile.note(str(file), reason)
        labels, notebook = Labels(folders, today, pile.note), Notebook(folders[0] / OWN, pile.note)
        bench = Workbench(pile, labels, notebook, use)
        try:
            with notebook.lock:
                bench.refresh()
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        yield bench, Queue(bench)


def label_folders(entries: Mapping[Path, Source]) -> list[Path]:
    """The first is written to: one that was before, or else one with date folders or none."""
    folders = [
        folder
        for folder, entry in entries.items()
        if isinstance(entry, TableSource)
        and entry.format in (None, "pairs")
        and not (entry.limit or folder.is_file())
    ]
    if not folders:
        raise InputError(
            "the project has no folder for your tables. Under sources.tables, add an entry such "
            "as {path: data/tables}, on this machine and without a `format` or a `limit`"
        )

    def fitness(folder: Path) -> tuple[bool, bool]:
        is_dated = not any(folder.glob("*")) or any(folder.glob("????-??-??/"))
        return (folder / OWN).exists(), is_dated

    return sorted(folders, key=fitness, reverse=True)


def _is_a_label(file: Path, folders: Sequence[Path]) -> bool:
    """As where a source lies in an input."""
    is_inside = any(map(file.resolve().is_relative_to, folders))
    return is_inside and file.with_suffix(".json").exists()


def listen(port: int, app: Flask) -> BaseWSGIServer:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}. Choose another --port") from None
    with listener:
        server = make_server("127.0.0.1", port, app, threaded=True, fd=listener.fileno())
    if hasattr(os, "register_at_fork"):  # or the reading process would hold the port after a crash
        os.register_at_fork(after_in_child=server.socket.close)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    return server

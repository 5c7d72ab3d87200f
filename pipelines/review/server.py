"""Serves `trainwright review`: reads the inputs, puts their tables in order, and shows the page."""

import logging
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path

from werkzeug.serving import make_server

from ml.engine import InputError, Recipe, Source
from ml.reading.inputs import IMAGE_SUFFIXES, find_inputs
from ml.reading.parsing import BadRecord
from ml.recipes.table.formats.sources import TableSource
from ml.tables.cells import InvalidTable
from ml.tables.choices import PASSWORD_VARIABLE
from ml.tables.model import TableModel
from ml.tables.pages.pdf import WrongPassword
from pipelines.review.app import make_app
from pipelines.review.labels import Labels
from pipelines.review.queue import Item, by_worth, gather

_ABOUT = {
    "train": "Least sure and most unlike first. Accepted tables are trained on.",
    "test": "Documents in random order. Accepted tables are the test set: skip only non-tables.",
}


def can_review(recipe: Recipe) -> bool:
    return TableSource in recipe.sources.values()


def serve(
    model: TableModel,
    inputs: Sequence[Path],
    entries: Mapping[Path, Source],
    *,
    today: Callable[[], date],
    port: int,
    for_testing: bool,
    say: Callable[[str], None],
    warn: Callable[[str], None],
    show: Callable[[int, int], None],
) -> None:
    """Until it is interrupted. `entries` are the project's, by their locations."""
    use = "test" if for_testing else "train"
    source = _source_to_write(entries)
    labels = Labels(source, today, use)
    password = os.environ.get(PASSWORD_VARIABLE) or None
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}. Choose another --port") from None
    with listener:
        files = _files(inputs, source, warn)
        items = _read(model, files, labels.earlier_ids(), password, warn, show)
        if not items:
            raise InputError(
                "these files have no table that is still to be reviewed. A document's tables are "
                "all for training or all for the test set"
            )
        if for_testing:
            items.sort(key=lambda item: (item.document, item.id))
        else:
            items = [items[number] for number in by_worth([item.table for item in items])]
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        app = make_app(model, items, labels, _ABOUT[use], password)
        server = make_server("127.0.0.1", port, app, threaded=True, fd=listener.fileno())
        say(f"open http://127.0.0.1:{port} for {_counted(len(items))}. Ctrl-C stops it")
        server.serve_forever()
    say(f"saved {_counted(len(labels.saved))} in {labels.folder}")


def _counted(tables: int) -> str:
    return "1 table" if tables == 1 else f"{tables:,} tables"


def _source_to_write(entries: Mapping[Path, Source]) -> Path:
    """Prefers a source that already has date folders, or that is still empty."""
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
    return max(folders, key=lambda f: not any(f.glob("*")) or any(f.glob("????-??-??/")))


def _files(inputs: Sequence[Path], source: Path, warn: Callable[[str], None]) -> list[Path]:
    """Without the images that `review` itself has saved, where the source lies in an input."""
    try:
        found = find_inputs(inputs, (".pdf", *IMAGE_SUFFIXES), "documents", source, ["json"])
    except ValueError as error:
        raise InputError(str(error)) from None
    for reason in found.refused.values():
        warn(reason)
    return [
        file
        for file in found.outputs
        if not (file.resolve().is_relative_to(source) and file.with_suffix(".json").exists())
    ]


def _read(
    model: TableModel,
    files: Sequence[Path],
    done: set[str],
    password: str | None,
    warn: Callable[[str], None],
    show: Callable[[int, int], None],
) -> list[Item]:
    items: dict[str, Item] = {}
    for number, file in enumerate(files):
        show(number, len(files))
        try:
            for item in gather(model, file, done | set(items), password, warn):
                items[item.id] = item
        except WrongPassword as error:
            warn(f"{file}: {error}. Give it in {PASSWORD_VARIABLE}")
        except (BadRecord, InvalidTable) as error:
            warn(f"{file}: {error}")
        except InputError as error:
            warn(str(error))
        except OSError as error:
            warn(f"{file}: {error.strerror}")
    show(len(files), len(files))
    return list(items.values())

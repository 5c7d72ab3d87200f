"""Serves `trainwright extract`: the files for each document."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ml.errors import InputError
from ml.reading.inputs import IMAGE_SUFFIXES, find_inputs
from ml.reading.parsing import BadRecord
from ml.reading.receipts import Receipts
from ml.tables.cells import mean_confidence
from ml.tables.choices import PASSWORD_VARIABLE, Choices
from ml.tables.exports.parquet import require_parquet
from ml.tables.extract import extract
from ml.tables.files.combined import ROWS, share_of
from ml.tables.files.document_formats import NUMBERED, WRITERS, Extraction, title_of
from ml.tables.files.images import ResultFiles
from ml.tables.files.workers import OnPage, Stopped, Workers
from ml.tables.interpret.meaning import interpret
from ml.tables.model import TableModel
from ml.tables.pages.document import Images, open_document
from ml.tables.pages.pdf import WrongPassword
from ml.tables.schema import Schema
from ml.tables.warnings import TableWarning

Files = dict[Path, bytes | None]
"""None removes what an earlier run wrote."""
NUMBERING = rf"({'|'.join(dict.fromkeys(NUMBERED.values()))})\d+$"
"""How the stems of a document's several results end."""
_TRIES = 3  # at a password


class _Result(NamedTuple):
    files: dict[str, bytes]
    warnings: list[str]
    confidences: list[float]


def is_document(model: TableModel, file: Path) -> bool:
    """As against one table's image. So is a file that cannot be opened: `extract` says why."""
    try:
        with open_document(file) as document:
            if not isinstance(document, Images) or len(document) > 1:
                return True
        grid = model.predict(file, words=[])  # which leaves its cells unread
        return any(warning.kind == "like_a_page" for warning in grid.warnings)
    except (BadRecord, InputError, OSError):
        return True


def known_formats(kinds: Sequence[str]) -> list[str]:
    kinds = [kind.lower().replace("markdown", "md") for kind in kinds]
    if unknown := [kind for kind in kinds if kind not in WRITERS]:
        raise InputError(f"--format should be one of {', '.join(WRITERS)}, not '{unknown[0]}'")
    if "parquet" in kinds:
        require_parquet()
    return kinds


@contextmanager
def extract_files(
    model: TableModel,
    inputs: Sequence[Path],
    out: Path,
    kinds: Sequence[str],
    warn: Callable[[str], None],
    show: Callable[[int, int], None],
    *,
    name: str,
    ask: Callable[[str], str | None],
    schema: Schema | None = None,
    **chosen: Any,
) -> Iterator[dict[Path, Callable[[], Files]]]:
    """For each document, what waits for its files. `ask` gets a password from the user, if any.

    With a schema, its one file is its share of the table that `combine` makes.
    """
    kinds = known_formats(kinds or ["xlsx"])
    kinds = [ROWS] if schema else kinds
    try:
        choices = Choices(**chosen)
        # No name of a numbered file is an input's own, and `_files` checks the rest.
        checked = [f"{kind}-" if kind in NUMBERED else kind for kind in kinds]
        found = find_inputs(inputs, (".pdf", *IMAGE_SUFFIXES), "documents", out, checked)
    except ValueError as error:
        raise InputError(str(error)) from None
    model.detector  # noqa: B018  (loaded once, before the workers start)
    tasks = [(file, choices.password) for file in found.outputs]
    device = model.recogniser.best_device()
    work = partial(read_document, model, device, name, schema or kinds, choices)
    workers = Workers(work, tasks, device != "cpu")

    def files_of(file: Path) -> Files:
        if file in found.refused:
            raise InputError(found.refused[file])
        result = _unlocked(workers, file, choices.password, ask, show)
        for warning in result.warnings:
            warn(f"{file}: {warning}")
        files = _files(found.outputs[file][0].with_suffix(""), kinds, result.files)
        if lost := [path for path in files if path.exists() and path.resolve() in taken]:
            raise InputError(f"the input {lost[0]} would be overwritten; choose another --out")
        return ResultFiles(files, result.confidences)

    taken = {file.resolve() for file in found.places}
    with closing(workers):
        yield {file: partial(files_of, file) for file in (*found.places, *found.refused)}


def _unlocked(
    workers: Workers[tuple[Path, str | None]],
    file: Path,
    password: str | None,
    ask: Callable[[str], str | None],
    show: Callable[[int, int], None],
    tries: int = _TRIES,
) -> _Result:
    try:
        return workers.result((file, password), show)
    except WrongPassword as error:
        if tries and (typed := ask(f"{file}: {error}. Password")):
            return _unlocked(workers, file, typed, ask, show, tries - 1)
        raise InputError(f"{file}: {error}. Give it in {PASSWORD_VARIABLE}") from None
    except (BadRecord, Stopped, ValueError) as error:
        raise InputError(f"{file}: {error}") from None


def read_document(
    model: TableModel,
    device: str,
    name: str,
    wanted: Sequence[str] | Schema,
    choices: Choices,
    task: tuple[Path | bytes, str | None],
    on_page: OnPage,
) -> _Result:
    """A worker's part, here and in `serve`. The task is a document and its password."""
    file, password = task
    model.to(device)
    warnings: list[TableWarning] = list(model.warnings if choices.text == "model" else ())
    choices = replace(choices, password=password)
    tables = extract(file, model.detector, model.recogniser, choices, warnings.append, on_page)
    confidences = list(map(mean_confidence, tables))  # as `evaluate` has it
    if isinstance(wanted, Schema):  # each row has its own doubts
        if titles := [warning for warning in warnings if warning.kind == "no_such_title"]:
            raise BadRecord(titles[0])
        return _Result({f".{ROWS}": share_of(wanted, tables)}, list(warnings), confidences)
    if not (tables or any(warning.kind == "no_such_title" for warning in warnings)):
        warnings.append(TableWarning.of("no_table"))
    said = list(map(str, warnings))
    for number, table in enumerate(tables, 1):
        own = *table.warnings, *interpret(table).warnings
        said += [f"{title_of(table, number)}: {warning}" for warning in own]
    found = Extraction(tables, name, file, password, partial(on_page, 0, 0, 0))
    files: dict[str, bytes] = {}
    for kind in wanted:
        found.still_working()
        if tables or kind == "json":
            files |= WRITERS[kind](found)
    return _Result(files, said, confidences)


def _files(stem: Path, kinds: Sequence[str], contents: dict[str, bytes]) -> Files:
    """An earlier run may have found more tables, and its files would pass for this one's."""
    files: Files = {Path(f"{stem}{ending}"): data for ending, data in contents.items()}
    endings = [
        rf"{NUMBERED[kind]}\d+\.{kind}" if kind in NUMBERED else rf"\.{kind}" for kind in kinds
    ]
    ours = re.compile("|".join(endings))
    receipts = Receipts()
    for earlier in stem.parent.glob(f"{glob.escape(stem.name)}*"):
        if ours.fullmatch(earlier.name, len(stem.name)) and receipts.digests(earlier):
            files.setdefault(earlier, None)
    return files

"""Serves `trainwright predict`: one output file for each image."""

from __future__ import annotations

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from ml.errors import InputError
from ml.reading.inputs import IMAGE_SUFFIXES, files_in, find_inputs, output_names
from ml.reading.parsing import BadRecord
from ml.reading.spreadsheets import as_csv_file
from ml.tables.cells import InvalidTable, with_boxes_moved
from ml.tables.exports.pictures import as_png, open_image, overlay
from ml.tables.exports.text import to_page
from ml.tables.exports.typed import typed_fields
from ml.tables.interpret.meaning import interpret
from ml.tables.model import TableModel
from ml.tables.pages.crop import Crop
from ml.tables.table import Table
from ml.tables.text.cell_text import read_by_ocr
from ml.tables.text.ocr import require_ocr

_SHOWN_WORDS = 50


class ResultFiles(dict[Path, bytes | None]):
    """Each file's bytes, or None to remove it. An inbox follows the tables' `confidences`."""

    def __init__(self, files: Mapping[Path, bytes | None], confidences: Iterable[float]) -> None:
        super().__init__(files)
        self.confidences = list(confidences)


def _picture(table: Table, image: Path, typed: bool = False) -> bytes:
    doubted = interpret(table).doubts if typed else ()
    return as_png(overlay(open_image(image), table, doubted))


_WRITERS: dict[str, Callable[[Table, Path], bytes]] = {
    "html": lambda table, _: to_page(table).encode(),
    "csv": lambda table, _: as_csv_file(table.to_csv()),
    "xlsx": lambda table, _: table.to_xlsx(),
    "md": lambda table, _: table.to_markdown().encode(),
    "json": lambda table, _: f"{table.to_json()}\n".encode(),
    "png": _picture,
}
_TYPED_WRITERS: dict[str, Callable[[Table, Path], bytes]] = {
    **_WRITERS,
    "csv": lambda table, _: as_csv_file(table.to_csv(typed=True)),
    "xlsx": lambda table, _: table.to_xlsx(typed=True),
    "json": lambda table, _: f"{json.dumps(typed_fields(table), ensure_ascii=False)}\n".encode(),
    "png": partial(_picture, typed=True),
}


def predict_files(
    model: TableModel,
    inputs: Sequence[Path],
    out: Path,
    kind: str | None,
    words: Path | None,
    warn: Callable[[str], None],
    typed: bool = False,
    text: str = "model",
) -> dict[Path, Callable[[], dict[Path, bytes | None]]]:
    """For each image, the work that reads its table and returns the files to write."""
    kind = (kind or "html").lower().replace("markdown", "md")
    if kind not in _WRITERS:
        raise InputError(f"--format should be one of {', '.join(_WRITERS)}, not '{kind}'")
    if text not in ("auto", "model", "ocr"):
        raise InputError(f"--text should be model or ocr, not '{text}'")
    if words and text == "ocr":
        raise InputError("--words and --text ocr each give the text; choose one")
    if pdfs := _pdfs_among(inputs):
        warn(f"PDFs, such as {pdfs[0]}, are not read; `trainwright extract` finds their tables")
    try:
        if text == "ocr":
            require_ocr()
        found = find_inputs(inputs, IMAGE_SUFFIXES, "images", out, [kind])
    except ValueError as error:
        raise InputError(str(error)) from None
    model.to(model.recogniser.best_device())
    names = output_names(found.places)
    stems = Counter(image.stem for image in found.places)
    order = list(found.places)
    numbers = {image: number for number, image in enumerate(order)}

    def words_of(image: Path) -> Path | None:
        if words is None:
            return None
        choices = [names[image], found.places[image].with_suffix("")]
        # Where a stem is not one image's alone, a flat folder cannot say whose words they are.
        if stems[image.stem] == 1:
            choices.append(image.stem)
        places = [
            words / f"{choice}_words.{end}" for choice in choices for end in ("json", "JSON", "tsv")
        ]
        return next(filter(os.path.exists, places), places[0])

    def files_of(image: Path) -> dict[Path, bytes | None]:
        if image in found.refused:
            raise InputError(found.refused[image])
        output = found.outputs[image][0]
        if text == "ocr":
            return _files(_read_by_ocr(model, image), image, output, warn, typed)
        place = numbers[image] % model.recogniser.batch_size
        first = numbers[image] - place
        batch = tuple(order[first : first + model.recogniser.batch_size])
        tables, notes = _read_batch(model, batch, tuple(map(words_of, batch)))
        for note in notes:
            if note.startswith(f"{words_of(image)}: "):
                warn(note)
        table = tables[place]
        if isinstance(table, InputError):
            raise table
        return _files(table, image, output, warn, typed)

    if words is None and text != "ocr":
        for warning in model.warnings:
            warn(warning)
    return {image: partial(files_of, image) for image in (*order, *found.refused)}


def _pdfs_among(inputs: Sequence[Path]) -> list[Path]:
    named = [given for given in inputs if given.suffix.lower() == ".pdf"]
    folders = filter(Path.is_dir, inputs)
    return named + [file for folder in folders for file in files_in(folder, (".pdf",))]


@lru_cache(1)
def _read_batch(
    model: TableModel, images: tuple[Path, ...], words: tuple[Path | None, ...]
) -> tuple[list[Table | InputError], list[str]]:
    """The tables, and notes on the words' files. All formats of all its images share one call."""
    with warnings.catch_warnings(record=True, action="always", category=UnicodeWarning) as heard:
        tables = model.predict_batch(images, words, progress=False)
    return tables, [str(warning.message) for warning in heard]


@lru_cache(1)
def _read_by_ocr(model: TableModel, image: Path) -> Table:
    grey = open_image(image).convert("L")
    try:
        table, crop = read_by_ocr(model.recogniser, Crop(grey, [], (0, 0, *grey.size)))
    except (BadRecord, InvalidTable) as error:
        raise InputError(f"{image}: {error}") from None
    return with_boxes_moved(table, crop.on_page)


def _files(
    table: Table, image: Path, file: Path, warn: Callable[[str], None], typed: bool
) -> dict[Path, bytes | None]:
    flags = interpret(table).warnings if typed else []
    for warning in (*table.warnings, *flags):
        warn(f"{image}: {warning}")
    if table.unplaced:
        shown = ", ".join(repr(word.text) for word in table.unplaced[:_SHOWN_WORDS])
        more = "; --format json lists them all" if len(table.unplaced) > _SHOWN_WORDS else ""
        warn(f"{image}: {len(table.unplaced):,} words are unplaced, in no cell: {shown}{more}")
    try:
        data = (_TYPED_WRITERS if typed else _WRITERS)[file.suffix[1:]](table, image)
    except ValueError as error:
        raise InputError(f"{image}: {error}") from None
    lines = None
    # The other formats have no place for a warning that would not pass for data.
    if table.warnings and file.suffix not in (".html", ".json"):
        lines = "".join(f"{warning}\n" for warning in table.warnings).encode()
    files = {file: data, file.with_name(f"{file.name}.warnings.txt"): lines}
    return ResultFiles(files, [table.confidence])

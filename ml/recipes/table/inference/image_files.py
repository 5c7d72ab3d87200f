"""Serves `trainwright predict`: one output file for each image."""

from __future__ import annotations

import io
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from ml.engine import InputError
from ml.reading.inputs import IMAGE_SUFFIXES, find_inputs, output_files, output_names
from ml.reading.spreadsheets import as_csv_file
from ml.recipes.table.core.exports.text import to_page
from ml.recipes.table.core.table import Table
from ml.recipes.table.inference.model import TableModel

_SHOWN_WORDS = 50


def _picture(table: Table, image: Path) -> bytes:
    table.draw(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


_WRITERS: dict[str, Callable[[Table, Path], bytes]] = {
    "html": lambda table, _: to_page(table).encode(),
    "csv": lambda table, _: as_csv_file(table.to_csv()),
    "xlsx": lambda table, _: table.to_xlsx(),
    "md": lambda table, _: table.to_markdown().encode(),
    "json": lambda table, _: f"{table.to_json()}\n".encode(),
    "png": _picture,
}


def predict_files(
    model: TableModel,
    inputs: Sequence[Path],
    out: Path,
    kind: str | None,
    words: Path | None,
    warn: Callable[[str], None],
) -> dict[Path, Callable[[], Path]]:
    """For each image, the work that writes its table and returns the file."""
    kind = (kind or "html").lower().replace("markdown", "md")
    if kind not in _WRITERS:
        raise InputError(f"--format should be one of {', '.join(_WRITERS)}, not '{kind}'")
    try:
        images = find_inputs(inputs, IMAGE_SUFFIXES, "images")
        files = output_files(images, out, kind)
    except ValueError as error:
        raise InputError(str(error)) from None
    names, stems = output_names(images), Counter(image.stem for image in images)

    def words_of(image: Path) -> Path | None:
        if words is None:
            return None
        # Where a stem is not one image's alone, a flat folder cannot say whose words they are.
        choices = [names[image], images[image].with_suffix("")] + [image.stem] * (
            stems[image.stem] == 1
        )
        places = [words / f"{choice}_words.{end}" for choice in choices for end in ("json", "JSON")]
        return next(filter(Path.exists, places), places[0])

    @lru_cache(1)
    def read_batch(first: int) -> list[Table | InputError]:
        batch = order[first : first + model.batch_size]
        with warnings.catch_warnings(
            record=True, action="always", category=UnicodeWarning
        ) as heard:
            tables = model.predict_batch(batch, map(words_of, batch), progress=False)
        for warning in heard:
            warn(str(warning.message))
        return tables

    def write(number: int) -> Path:
        image, place = order[number], number % model.batch_size
        if isinstance(table := read_batch(number - place)[place], InputError):
            raise table
        _write(table, image, files[image], warn)
        return files[image]

    for warning in model.warnings if words is None else ():
        warn(warning)
    order = list(images)
    return {image: partial(write, number) for number, image in enumerate(order)}


def _write(table: Table, image: Path, file: Path, warn: Callable[[str], None]) -> None:
    for warning in table.warnings:
        warn(f"{image}: {warning}")
    if table.unplaced:
        shown = ", ".join(repr(word.text) for word in table.unplaced[:_SHOWN_WORDS])
        more = "; --format json lists them all" * (len(table.unplaced) > _SHOWN_WORDS)
        warn(f"{image}: {len(table.unplaced):,} words are unplaced, in no cell: {shown}{more}")
    try:
        data = _WRITERS[file.suffix[1:]](table, image)
    except ValueError as error:
        raise InputError(f"{image}: {error}") from None
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    # The other formats have no place for a warning that would not pass for data.
    beside = file.with_name(f"{file.name}.warnings.txt")
    beside.unlink(missing_ok=True)
    if table.warnings and file.suffix not in (".html", ".json"):
        beside.write_text("".join(f"{warning}\n" for warning in table.warnings), "utf-8")

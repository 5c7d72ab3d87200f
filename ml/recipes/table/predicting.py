"""Serves `trainwright predict`: one output file for each image."""

from __future__ import annotations

import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from ml.engine import InputError
from ml.recipes.table.exports.text import to_page
from ml.recipes.table.model import TableModel
from ml.recipes.table.settings import IMAGE_SUFFIXES
from ml.recipes.table.table import Table

_SHOWN_WORDS = 50


def _csv(table: Table, _: Path) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark, which plain ASCII can do without."""
    text = table.to_csv()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _picture(table: Table, image: Path) -> bytes:
    table.draw(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


_WRITERS: dict[str, Callable[[Table, Path], bytes]] = {
    "html": lambda table, _: to_page(table).encode(),
    "csv": _csv,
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
    images = dict(_images(inputs))
    names, stems = output_names(images), Counter(image.stem for image in images)
    files = {image: out / f"{name}.{kind}" for image, name in names.items()}
    if lost := {file.resolve() for file in files.values()} & {image.resolve() for image in images}:
        raise InputError(f"the input {min(lost)} would be overwritten; choose another --out")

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


def output_names(images: dict[Path, Path]) -> dict[Path, str]:
    """Each image's stem, or if two share one its whole name, or else that and a number."""

    def clashing(names: dict[Path, str]) -> list[Path]:
        counts = Counter(name.casefold() for name in names.values())
        return [image for image, name in names.items() if counts[name.casefold()] > 1]

    names = {image: str(relative.with_suffix("")) for image, relative in images.items()}
    names |= {image: str(images[image]) for image in clashing(names)}
    while same := clashing(names):
        names |= {image: f"{names[image]}-{number}" for number, image in enumerate(same, 1)}
    return names


def _images(inputs: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each image, with its place below the input that named it."""
    for given in inputs:
        if not given.is_dir():
            yield given, Path(given.name)
            continue
        found = [
            (file, file.relative_to(given))
            for file in sorted(given.rglob("*"))
            if file.suffix.lower() in IMAGE_SUFFIXES and not file.is_dir()
        ]
        visible = [pair for pair in found if not any(part[0] == "." for part in pair[1].parts)]
        if not visible:
            raise InputError(f"{given} has no images ({', '.join(IMAGE_SUFFIXES)})")
        yield from visible

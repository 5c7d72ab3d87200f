"""Serves `trainwright predict`: one output file for each image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ml.engine import InputError
from ml.recipes.table.model import TableModel
from ml.recipes.table.settings import IMAGE_SUFFIXES
from ml.recipes.table.table import InvalidTable, Table

_PAGE = '<html><head><meta charset="utf-8"></head><body>{}</body></html>\n'
_WRITERS: dict[str, Callable[[Table], str]] = {
    "html": lambda table: _PAGE.format(table.to_html()),
    "json": lambda table: table.to_json() + "\n",
}


def predict_files(
    model: TableModel, inputs: Sequence[Path], out: Path, kind: str | None
) -> dict[Path, Callable[[], Path]]:
    """For each image, the work that writes its table and returns the file."""
    kind = kind or "html"
    if kind not in _WRITERS:
        raise InputError(f"--format should be {' or '.join(_WRITERS)}, not '{kind}'")

    def work(image: Path, file: Path) -> Callable[[], Path]:
        def write() -> Path:
            try:
                text = _WRITERS[kind](model.predict(image))
            except InvalidTable as error:
                raise InputError(f"{image}: {error}") from None
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
            return file

        return write

    names = output_names(dict(_images(inputs)))
    return {image: work(image, out / f"{name}.{kind}") for image, name in names.items()}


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

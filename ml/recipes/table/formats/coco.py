"""Whole pages, with the boxes of their tables in COCO's format."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from pydantic import BaseModel, FiniteFloat

from ml.datasets.settings import split_named
from ml.engine import SourceFiles
from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json, quoted
from ml.recipes.table.formats.folder import Folder, missing
from ml.recipes.table.formats.sources import PageSource
from ml.recipes.table.synthetic.pages import generate_page
from ml.tables.boxes import Box
from ml.tables.words.fields import read_limited, validated

_MAX_BYTES = 500_000_000
_TABLE = re.compile(r"((borderless|bordered|rotated)[ _-]?)?tables?([ _-]rotated)?", re.IGNORECASE)
_NUMBERED_PAGE = re.compile(r"(.+?)[-_ .]+p(?:age)?[-_ .]?\d+", re.IGNORECASE)


@dataclass(frozen=True)
class LabelledPage:
    id: str
    image: bytes
    boxes: list[Box]
    size: tuple[int, int] | None = None
    """Of the image that the boxes were drawn on, if the label says."""
    split: str | None = None
    document: str = ""


@dataclass(frozen=True)
class UnreadPage:
    load: Callable[[], LabelledPage]
    file: str = ""
    """The label file, or nothing for a synthetic page."""
    entry: int = 0


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    doc_name: str | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Category(BaseModel):
    id: int | str
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def list_pages(
    entries: Sequence[SourceFiles], note: Callable[[str, str], None]
) -> Iterator[UnreadPage]:
    """`note` is given what had to be assumed, and the file."""
    generated = 0
    for number, files in enumerate(entries):
        assert isinstance(files.settings, PageSource)
        for _ in range(files.settings.synthetic or 0):
            yield UnreadPage(partial(_synthetic, generated), entry=number)
            generated += 1
        folder = Folder(files)
        for name in files.hashes:
            if name.lower().endswith(".json"):
                notes = Notes()
                yield from (UnreadPage(load, name, number) for load in _pages(folder, name, notes))
                for each in sorted(notes):
                    note(each, str(files.root / name))


def _synthetic(number: int) -> LabelledPage:
    return LabelledPage(f"synthetic-page-{number:06}", *generate_page(number))


def _pages(folder: Folder, name: str, notes: Notes) -> list[Callable[[], LabelledPage]]:
    try:
        with folder.files.open(name) as file:
            data = read_limited(file, _MAX_BYTES)
        coco = validated(_Coco, parse_json(decode_text(data, notes)))
        boxes = _table_boxes(coco, notes)
    except BadRecord as error:
        return [partial(_fail, error)]
    return [partial(_load, folder, name, image, boxes[str(image.id)]) for image in coco.images]


def _fail(error: BadRecord) -> LabelledPage:
    raise error


def _table_boxes(coco: _Coco, notes: Notes) -> dict[str, list[Box]]:
    """By the id of the image."""
    names = {str(category.id): category.name.strip() for category in coco.categories}
    wanted = {key for key, name in names.items() if _TABLE.fullmatch(name)}
    if not wanted:
        raise BadRecord(f"none of its categories is called table: {quoted([*names.values()])}")
    ids = {str(image.id) for image in coco.images}
    if len(ids) < len(coco.images):
        raise BadRecord("two of its images have the same id")
    boxes = defaultdict(list)
    others = set()
    for annotation in coco.annotations:
        image, category = str(annotation.image_id), str(annotation.category_id)
        if image not in ids or category not in names:
            raise BadRecord(
                f"a box has the image_id {image:.40} and the category_id {category:.40}, "
                "and the file does not list both"
            )
        x, y, width, height = annotation.bbox
        if category in wanted:
            boxes[image].append((x, y, x + width, y + height))
        else:
            others.add(names[category])
    if others:
        notes.add(f"the boxes of other categories are not used: {quoted(sorted(others))}")
    return boxes


def _load(folder: Folder, label: str, image: _Image, boxes: list[Box]) -> LabelledPage:
    place = folder.place(label)
    given = PurePosixPath(image.file_name.replace("\\", "/"))
    split = _split_of(place)
    homes = [place.parent, place.parent / "images", place.parent.parent / "images"]
    homes += [place.parent / place.stem, place.parent.parent / _set_name(place)]
    places = [home / name for name in (given, given.name) for home in [*homes, place.parent.parent]]
    if not (found := folder.find(label, places)):
        raise missing("image", given)
    numbered = _NUMBERED_PAGE.fullmatch(given.stem)
    document = image.doc_name or (str(given.parent / numbered[1]) if numbered else "")
    size = (image.width, image.height) if image.width and image.height else None
    return LabelledPage(given.name, folder.files.read(found[0]), boxes, size, split, document)


def _set_name(label: PurePosixPath) -> str:
    """`train2017`, for `annotations/instances_train2017.json`."""
    return label.stem.rpartition("_")[2]


def _split_of(label: PurePosixPath) -> str | None:
    return split_named(_set_name(label).rstrip("0123456789"), *reversed(label.parent.parts))

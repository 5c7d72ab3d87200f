"""The tables in the files that `review` is given, as the model reads them."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ml.reading.parsing import BadRecord, printable
from ml.recipes.table.core.boxes import grown
from ml.recipes.table.core.table import Box, InvalidTable, Table
from ml.recipes.table.documents.cutting import cut_out
from ml.recipes.table.documents.finding import find_tables
from ml.recipes.table.documents.joining import quarters_of
from ml.recipes.table.documents.opening import choose_pages, open_document
from ml.recipes.table.documents.page import Page
from ml.recipes.table.imaging.images import window_of
from ml.recipes.table.inference.model import TableModel
from ml.recipes.table.inference.sorting import is_document
from ml.recipes.table.review.scenes import Scene, read_table, turned_to, whole_page

ID_LENGTH = 12
_MARGIN = 2  # pixels


@dataclass(frozen=True)
class Item:
    id: str
    """By its file's content and its place there, so that it outlasts a restart or a renaming."""
    title: str
    scene: Scene
    size: tuple[int, int]
    box: Box
    table: Table


def gather(
    model: TableModel,
    file: Path,
    done: Collection[str],
    password: str | None,
    warn: Callable[[str], None],
) -> Iterator[Item]:
    """All but those whose ids are `done`. A page that cannot be read costs no other."""
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    if _id(digest, 0, 0) in done:
        return
    if is_document(model, file):
        with open_document(file, password) as document:
            for number in choose_pages(None, len(document))[0]:
                try:
                    yield from _of_page(model, file, document.page(number), digest, done)
                except (BadRecord, InvalidTable) as error:
                    warn(f"{file}, page {number}: {error}")
        return
    scene = Scene(file, None, quarters_of(model.predict(file)))
    picture = scene.open(password)
    table = read_table(model, picture, picture.box)
    yield Item(
        _id(digest, 0, 0), printable(file.name), scene, picture.image.size, picture.box, table
    )


def _of_page(
    model: TableModel, file: Path, given: Page, digest: str, done: Collection[str]
) -> Iterator[Item]:
    number = given.number
    page, boxes = find_tables(given, model._detector)
    wanted = {n: box for n, box in enumerate(boxes, 1) if _id(digest, number, n) not in done}
    if not wanted:
        return
    whole = whole_page(page)
    for count, box in wanted.items():
        crop = cut_out(page, box, for_reading=False)
        quarters = crop.quarters if crop.words else quarters_of(model._read_one(crop.image))
        picture = turned_to(whole, quarters)
        inner = window_of(grown(picture.in_image(crop.box), _MARGIN), picture.image)
        yield Item(
            _id(digest, number, count),
            f"{printable(file.name)}, page {number}, table {count}",
            Scene(file, number, quarters),
            picture.image.size,
            inner,
            read_table(model, picture, inner),
        )


def _id(digest: str, page: int, count: int) -> str:
    return hashlib.sha256(f"{digest} {page} {count}".encode()).hexdigest()[:ID_LENGTH]

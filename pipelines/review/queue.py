"""The tables in the files that `review` is given, and the order in which they teach the most."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from ml.reading.parsing import BadRecord, printable
from ml.tables.boxes import Box, grown
from ml.tables.cells import InvalidTable, quarters_of
from ml.tables.files.documents import is_document
from ml.tables.model import TableModel
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import choose_pages, open_document
from ml.tables.pages.page import Page
from ml.tables.pixels.images import window_of
from ml.tables.regions.detector import find_tables
from ml.tables.table import Table
from pipelines.review.scenes import Scene, read_table, turned_to, whole_page

ID_LENGTH = 12
_MARGIN = 2  # pixels


@dataclass(frozen=True)
class Item:
    id: str
    """By its file's content and its place there, so that it outlasts a restart or a renaming."""
    document: str
    """The start of its file's SHA-256. All tables of one document share a split."""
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
    """All but the tables and documents that are `done`. A bad page costs no other."""
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    if _id(digest, 0, 0) in done or digest[:32] in done:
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
        _id(digest, 0, 0),
        digest[:32],
        printable(file.name),
        scene,
        picture.image.size,
        picture.box,
        table,
    )


def _of_page(
    model: TableModel, file: Path, given: Page, digest: str, done: Collection[str]
) -> Iterator[Item]:
    number = given.number
    page, boxes = find_tables(given, model.detector)
    wanted = {n: box for n, box in enumerate(boxes, 1) if _id(digest, number, n) not in done}
    if not wanted:
        return
    whole = whole_page(page)
    for count, box in wanted.items():
        crop = cut_out(page, box, for_reading=False)
        quarters = crop.quarters if crop.words else quarters_of(model.recogniser.read(crop.image))
        picture = turned_to(whole, quarters)
        inner = window_of(grown(picture.in_image(crop.box), _MARGIN), picture.image)
        yield Item(
            _id(digest, number, count),
            digest[:32],
            f"{printable(file.name)}, page {number}, table {count}",
            Scene(file, number, quarters),
            picture.image.size,
            inner,
            read_table(model, picture, inner),
        )


def _id(digest: str, page: int, count: int) -> str:
    return hashlib.sha256(f"{digest} {page} {count}".encode()).hexdigest()[:ID_LENGTH]


def by_worth(tables: Sequence[Table]) -> list[int]:
    """The tables' numbers, in the order of review.

    Each turn takes the table with the highest product of its doubt and its distance from the
    nearest table that was already taken.
    """
    if not tables:
        return []
    doubts = rankdata([_doubt(table) for table in tables]) / len(tables)
    traits = np.array([_traits(table) for table in tables])
    traits = traits / (traits.std(axis=0) + 1e-6)
    distances = np.full(len(tables), 1e6)
    order: list[int] = []
    waiting = np.ones(len(tables), bool)
    while waiting.any():
        # Tables that are all alike still go by their doubt.
        worth = np.where(waiting, doubts * (distances + 0.1), -1)
        chosen = int(worth.argmax())
        order.append(chosen)
        waiting[chosen] = False
        distances = np.minimum(distances, np.linalg.norm(traits - traits[chosen], axis=1))
    return order


def _doubt(table: Table) -> float:
    """Between the share of the cells that may be wrong and their number: each costs a look."""
    chances = [0 if cell.confidence is None else 1 - cell.confidence for cell in table.cells]
    return sum(chances) / np.sqrt(len(chances)) if chances else 1.0


def _traits(table: Table) -> list[float]:
    count = max(1, len(table.cells))
    text = "".join(cell.text for cell in table.cells)
    boxes = np.array([cell.box for cell in table.cells if cell.box] or [(0, 0, 1, 1)])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).clip(1).T
    return [
        np.log1p(table.rows),
        np.log1p(table.columns),
        min(table.header_rows, 4),
        np.sqrt(sum(cell.colspan > 1 for cell in table.cells) / count),
        np.sqrt(sum(cell.rowspan > 1 for cell in table.cells) / count),
        sum(not cell.text for cell in table.cells) / count,
        sum(map(str.isdigit, text)) / max(1, len(text)),
        np.log1p(len(text) / count),
        np.log(np.median(widths) / np.median(heights)),
        np.log(heights).std(),
    ]

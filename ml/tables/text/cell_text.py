"""Reads the table in a box of a page, with text from the PDF, our reader or OCR."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, holds_middle
from ml.tables.cells import Cell, quarters_of, with_boxes_moved
from ml.tables.pages.crop import Crop, cut_out
from ml.tables.pages.page import Page
from ml.tables.pages.word_breaks import settle, with_turned_lines_joined, without_leaders
from ml.tables.pages.words import RAISE, PageWord, with_superscripts
from ml.tables.recogniser import Recogniser
from ml.tables.table import Table
from ml.tables.text.known_grid import KnownGrid
from ml.tables.text.ocr import read_with_ocr
from ml.tables.text.proofreading import proofread, read_boxes
from ml.tables.tokens import UNREADABLE

Text = Literal["auto", "pdf", "model", "ocr"]

_INK = 50  # the least contrast with a cell's paper
_COVERED = 0.3  # the least share of the cells with ink that a text layer must fill


def read_table(
    page: Page, box: Box, recogniser: Recogniser, text: Text, grid: Table | None = None
) -> tuple[Table, Crop]:
    """Also the crop that its boxes are in. A `grid` on the page counts where its words do."""

    def by_its_grid(crop: Crop) -> Recogniser:
        return KnownGrid(with_boxes_moved(grid, crop.in_image), recogniser) if grid else recogniser

    if text in ("auto", "pdf"):
        crop = cut_out(page, box, for_reading=False)
        if text == "pdf" and not crop.words:
            raise BadRecord("its table has no words of the PDF's own. Read it with --text auto")
        if not crop.words:
            return by_its_grid(crop).read(crop.image), crop
        if table := read_by_words(by_its_grid(crop), crop, text, page.agreed):
            return table, crop
    crop = cut_out(page, box, for_reading=True)
    own = recogniser if page.words else by_its_grid(crop)
    return read_by_ocr(own, crop) if text == "ocr" else (own.read(crop.image), crop)


def read_by_words(
    recogniser: Recogniser, crop: Crop, text: Text, agreed: Counter[object] | None = None
) -> Table | None:
    """None if, with `auto`, the crop's words are too few or are not what it shows."""
    words = with_turned_lines_joined(without_leaders(crop.words))
    if text == "pdf":
        return _filled(recogniser, crop.image, words)
    if not (checked := proofread(words, crop.image, agreed)):
        return None
    return _with_wordless_cells(_filled(recogniser, crop.image, checked), checked, crop.image)


def read_by_ocr(recogniser: Recogniser, crop: Crop) -> tuple[Table, Crop]:
    """Also the crop that its boxes are in."""
    crop = crop.turned(quarters_of(recogniser.read(crop.image)))
    return _filled(recogniser, crop.image, without_leaders(read_with_ocr(crop.image))), crop


def _filled(recogniser: Recogniser, image: Image.Image, words: list[PageWord]) -> Table:
    table = recogniser.read(image, [word.plain for word in words], is_upright=True)
    settled = settle(words, table, image)
    if settled != words:
        table = recogniser.read(image, [word.plain for word in settled], is_upright=True)
    doubted = [word for word in settled if word.certainty < 1]
    cells = [_finished(cell, doubted) for cell in table.cells]
    return replace(table, cells=tuple(_with_bold_marked(cells, words)))


def _with_bold_marked(cells: list[Cell], words: Sequence[PageWord]) -> Iterator[Cell]:
    """A cell is bold if most of its words are."""
    boxes = np.array([word.box for word in words if word.is_bold]).reshape(-1, 4)
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    for cell in cells:
        if len(boxes) and (box := cell.text_box):
            is_within = ((middles > box[:2]) & (middles < box[2:])).all(axis=1)
            if is_within.sum() >= len(cell.text.split()) / 2:
                cell = replace(cell, is_bold=True)
        yield cell


def _finished(cell: Cell, doubted: Sequence[PageWord]) -> Cell:
    if RAISE in cell.text:
        text, marks = with_superscripts(cell.text)
        cell = replace(cell, text=text, marks=marks)
    own = [word.certainty for word in doubted if cell.box and holds_middle(cell.box, word.box)]
    if own and cell.confidence:
        return replace(cell, confidence=round(cell.confidence * min(own), 4))
    return cell


def _with_wordless_cells(table: Table, words: list[PageWord], image: Image.Image) -> Table | None:
    """Reads what the page shows as a picture or as outlines. None if that is most of the table."""
    boxes = np.array([word.box for word in words])
    pixels = np.asarray(image.convert("L"))
    wordless = {
        index: cell.box
        for index, cell in enumerate(table.cells)
        if cell.box
        and not cell.text
        and not ((boxes[:, :2] < cell.box[2:]) & (boxes[:, 2:] > cell.box[:2])).all(axis=1).any()
        and _has_loose_ink(pixels, cell.box)
    }
    seen = zip(wordless, read_boxes(image, [*wordless.values()]), strict=True)
    inked = {index: own for index, own in seen if own and _is_text(own.text)}
    filled = sum(bool(cell.text) for cell in table.cells)
    if filled < _COVERED * (filled + len(inked)):
        return None
    cells = list(table.cells)
    for index, own in inked.items():
        confidence = round((cells[index].confidence or 0) * (own.confidence or 0), 4)
        cells[index] = replace(
            cells[index], text=own.text, text_box=own.text_box, confidence=confidence
        )
    return replace(table, cells=tuple(cells))


def _has_loose_ink(pixels: np.ndarray, box: Box) -> bool:
    """Whether it holds a mark that stays clear of its edges, as no part of a rule does."""
    x0, y0, x1, y1 = (max(0, round(edge)) for edge in box)
    own = pixels[y0:y1, x0:x1]
    if not (inner := own[2:-2, 2:-2]).size or inner.max() - inner.min() <= _INK:
        return False
    marks, count = ndimage.label(np.abs(own - np.median(own)) > _INK, np.ones((3, 3)))
    at_edge = np.concatenate([marks[0], marks[-1], marks[:, 0], marks[:, -1]])
    return bool(count > np.count_nonzero(np.unique(at_edge)))


def _is_text(text: str) -> bool:
    if text in ("I", "l", "i"):  # a lone stroke may be no letter at all
        return False
    return UNREADABLE in text or any(map(str.isalnum, text))

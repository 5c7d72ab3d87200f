"""What a page's accessibility tags claim: its tables, their cells, and the words in each."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from pypdfium2 import raw

from ml.tables.boxes import Box, enclose
from ml.tables.limits import MAX_SPAN
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.words import PageWord

_NAME_BYTES = 64
_DEEPEST = 60  # tags within tags
_SLACK = 1.0  # points around a text object


@dataclass(eq=False)
class TaggedCell:
    is_header: bool = False
    rowspan: int = 1
    colspan: int = 1
    words: list[PageWord] = field(default_factory=list)
    pictures: list[Box] = field(default_factory=list)

    @property
    def is_bold(self) -> bool:
        return all(word.is_bold for word in self.words)

    @cached_property
    def box(self) -> Box:
        """Of its words."""
        return enclose(word.box for word in self.words)


@dataclass(eq=False)
class TaggedTable:
    rows: list[list[TaggedCell]] = field(default_factory=list)
    is_nested: bool = False
    """It holds a table, or lies in one."""

    @property
    def filled(self) -> list[TaggedCell]:
        return [cell for row in self.rows for cell in row if cell.words]


@dataclass
class TaggedPage:
    words: Sequence[PageWord] = ()
    tables: list[TaggedTable] = field(default_factory=list)
    prose: list[PageWord] = field(default_factory=list)
    """The words that are tagged as something else."""
    contents: list[PageWord] = field(default_factory=list)
    """Those that are tagged as a table of contents."""
    untagged: list[PageWord] = field(default_factory=list)
    """Such as page numbers, and a table's header where a later page repeats it."""
    pictures: list[Box] = field(default_factory=list)


class Tags:
    """The tags of one page. It is cheap until the words are asked for."""

    def __init__(self, page: PdfPage) -> None:
        self._page = page
        self._found = TaggedPage()
        self._owners: dict[int, TaggedCell | list[PageWord]] = {}
        """By the id that marks a piece of the page's content."""
        if tree := raw.FPDF_StructTree_GetForPage(page.pdfium):
            try:
                for number in range(raw.FPDF_StructTree_CountChildren(tree)):
                    if root := raw.FPDF_StructTree_GetChildAtIndex(tree, number):
                        self._visit(root, self._found.prose, None, False, 0)
            finally:
                raw.FPDF_StructTree_Close(tree)

    def __bool__(self) -> bool:
        return bool(self._owners)

    @property
    def has_tables(self) -> bool:
        return bool(self._found.tables)

    def with_words(self) -> TaggedPage:
        """Each glyph belongs to the owner of the text object that it lies in."""
        found = self._found
        words = found.words = self._page.words
        texts, boxes = [], []
        for thing, kind, box in self._objects():
            owner = self._owners.get(raw.FPDFPageObj_GetMarkedContentID(thing), found.untagged)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                texts.append(owner)
                boxes.append(box)
            else:
                (owner if isinstance(owner, TaggedCell) else found).pictures.append(box)
        lists = {}
        for run, number in _objects_of(words, np.reshape(boxes, (-1, 4))).items():
            owner = texts[number] if number >= 0 else found.untagged
            lists[run] = owner.words if isinstance(owner, TaggedCell) else owner
        for word in words:
            if (own := lists[word.glyphs[0].run]) is lists[word.glyphs[-1].run]:
                own.append(word)
                continue
            for _, part in groupby(word.glyphs, lambda glyph: id(lists[glyph.run])):
                glyphs = tuple(part)
                lists[glyphs[0].run].append(replace(word, glyphs=glyphs))
        found.tables = [table for table in found.tables if table.filled]
        return found

    def _visit(
        self,
        element: Any,
        owner: TaggedCell | list[PageWord],
        table: TaggedTable | None,
        is_head: bool,
        depth: int,
    ) -> None:
        kind = _text(raw.FPDF_StructElement_GetType, element)
        if kind == "Table":
            outer, table, is_head = table, TaggedTable(), False
            self._found.tables.append(table)
            if outer:
                outer.is_nested = table.is_nested = True
        elif kind == "TR" and table:
            table.rows.append([])
        elif kind in ("TD", "TH") and table and table.rows:
            owner = TaggedCell(is_head or kind == "TH", *_spans(element))
            table.rows[-1].append(owner)
        elif kind in ("TOC", "TOCI") and not table:
            owner = self._found.contents
        for number in range(raw.FPDF_StructElement_CountChildren(element)):
            if child := raw.FPDF_StructElement_GetChildAtIndex(element, number):
                if depth < _DEEPEST:
                    self._visit(child, owner, table, is_head or kind == "THead", depth + 1)
            elif (mark := raw.FPDF_StructElement_GetChildMarkedContentID(element, number)) >= 0:
                self._owners[mark] = owner
            elif kind == "TR" and table:  # PDFium leaves out a cell with nothing on this page
                table.rows[-1].append(TaggedCell())

    def _objects(self) -> Iterator[tuple[Any, int, Box]]:
        """The texts and the pictures, each with its kind."""
        page = self._page.pdfium
        left, bottom, right, top = (ctypes.c_float() for _ in range(4))
        (a, b, c), (d, e, f) = self._page.to_display.tolist()
        for number in range(raw.FPDFPage_CountObjects(page)):
            thing = raw.FPDFPage_GetObject(page, number)
            kind = raw.FPDFPageObj_GetType(thing)
            if kind != raw.FPDF_PAGEOBJ_PATH and raw.FPDFPageObj_GetBounds(
                thing, left, bottom, right, top
            ):
                x0, x1 = (a * u.value + b * v.value + c for u, v in ((left, top), (right, bottom)))
                y0, y1 = (d * u.value + e * v.value + f for u, v in ((left, top), (right, bottom)))
                box = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
                yield thing, kind, box


def _objects_of(words: Sequence[PageWord], boxes: np.ndarray) -> dict[int, int]:
    """For each run of glyphs, the number of the object that lies where it does, or -1."""
    firsts: dict[int, Box] = {}
    lasts = {}
    for word in words:
        for glyph in word.glyphs:
            firsts.setdefault(glyph.run, glyph.box)
            lasts[glyph.run] = glyph.box
    if not len(boxes) or not firsts:
        return dict.fromkeys(firsts, -1)
    runs = np.array([enclose([box, lasts[run]]) for run, box in firsts.items()], np.float32)
    boxes = boxes.astype(np.float32)
    numbers: list[int] = []
    for own in np.array_split(runs, len(runs) // 256 + 1):
        distances = sum(np.abs(own[:, None, edge] - boxes[:, edge]) for edge in (0, 1, 3))
        nearest = np.argmin(distances, axis=1)
        meets = (own[:, :2] - _SLACK <= boxes[nearest, 2:]) & (
            own[:, 2:] + _SLACK >= boxes[nearest, :2]
        )
        numbers += np.where(meets.all(axis=1), nearest, -1).tolist()
    return dict(zip(firsts, numbers, strict=True))


def _text(getter: Callable[..., int], element: Any) -> str:
    buffer = ctypes.create_string_buffer(_NAME_BYTES)
    length = getter(element, buffer, _NAME_BYTES)
    return buffer.raw[: max(0, length - 2)].decode("utf-16-le", "replace")


def _spans(element: Any) -> tuple[int, int]:
    spans = {b"RowSpan": 1, b"ColSpan": 1}
    number = ctypes.c_float()
    for index in range(raw.FPDF_StructElement_GetAttributeCount(element)):
        attributes = raw.FPDF_StructElement_GetAttributeAtIndex(element, index)
        for name in spans:
            value = attributes and raw.FPDF_StructElement_Attr_GetValue(attributes, name)
            if value and raw.FPDF_StructElement_Attr_GetNumberValue(value, number):
                spans[name] = int(np.clip(number.value, 1, MAX_SPAN))
    return spans[b"RowSpan"], spans[b"ColSpan"]

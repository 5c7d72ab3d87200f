"""Lays a draft out and draws it. The label that comes with the picture has every box."""

import math
import re
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ml.recipes.table.synthetic.fonts import face
from ml.recipes.table.synthetic.styles import BULLET, Draft, Page, Rule, Style
from ml.tables.boxes import Box, enclose, moved, scaled, turned
from ml.tables.cells import Cell
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.table import Table

_Rectangle = tuple[int, int, int, int]
_OVERHANGING = re.compile(r"(?<=\d)\)? ?%?$")


class Setting(NamedTuple):
    image: Image.Image
    table: Table
    words: list[PageWord]
    """Cell by cell."""


def render(draft: Draft, margin: int) -> tuple[Image.Image, Table]:
    return typeset(draft, margin, is_lettered=True)[:2]


def typeset(draft: Draft, margin: int, is_lettered: bool) -> Setting:
    """Unless it `is_lettered`, the picture has only its rules and fills."""
    page, table = draft.page, draft.table()
    blocks = [_Block(cell, style, page, is_lettered) for cell, style in draft.cells]
    xs, ys = _lines(blocks, margin)
    boxes = [
        (xs[c.column], ys[c.row], xs[c.column + c.colspan], ys[c.row + c.rowspan])
        for c, _ in draft.cells
    ]

    image = Image.new("RGB", (xs[-1] + margin, ys[-1] + margin), page.paper)
    pen = ImageDraw.Draw(image)
    coverage = np.zeros((image.height, image.width), np.uint8)
    cells = []
    for block, box in zip(blocks, boxes, strict=True):
        if block.style.fill:
            pen.rectangle(_grown(box, -page.spacing), block.style.fill)
        written = block.write(coverage, box)
        text_box = written and _shrink(written, page.scale)
        text = " ".join(block.cell.text.split())
        cells.append(
            replace(block.cell, text=text, box=_shrink(box, page.scale), text_box=text_box)
        )
    for block, box in zip(blocks, boxes, strict=True):
        _draw_borders(pen, _grown(box, -page.spacing), block.style)
    frame = Style(above=page.frame, below=page.frame, left=page.frame, right=page.frame)
    _draw_borders(pen, _grown((xs[0], ys[0], xs[-1], ys[-1]), page.spacing), frame)

    image = image.reduce(page.scale)
    if is_lettered:
        letters = Image.fromarray(coverage).reduce(page.scale)
        for block, box in zip(blocks, boxes, strict=True):
            x0, y0, x1, y1 = (edge // page.scale for edge in box)
            image.paste(block.style.ink, (x0, y0, x1, y1), letters.crop((x0, y0, x1, y1)))
    blocks.sort(key=lambda block: (block.cell.row, block.cell.column))
    words = [word for block in blocks for word in block.words]
    if page.scale > 1:
        words = placed_words(words, 1 / page.scale)
    return Setting(image, replace(table, cells=tuple(cells)), words)


def measure(draft: Draft) -> tuple[list[int], list[int]]:
    """Its grid lines across and down, in drawn pixels."""
    return _lines([_Block(cell, style, draft.page, False) for cell, style in draft.cells], 0)


def placed_words(words: list[PageWord], scale: float, x: float = 0, y: float = 0) -> list[PageWord]:
    return [
        PageWord(
            (Glyph(word.text, moved(scaled(word.box, scale), x, y)),),
            word.quarters,
            size=word.size * scale,
            is_bold=word.is_bold,
        )
        for word in words
    ]


class _Block:
    """A cell's text, broken into lines, and the room that it needs."""

    def __init__(self, cell: Cell, style: Style, page: Page, is_lettered: bool) -> None:
        self.words: list[PageWord] = []
        self._is_lettered = is_lettered
        self.cell = cell
        self.style = style
        self._page = page
        self._face = face(page.family, page.size, style.bold, style.italic)
        self.lines = self._face.wrap(cell.text, style.wrap_at)
        self._length = max((self._room(n, line) for n, line in enumerate(self.lines)), default=0)
        self._depth = max(len(self.lines), 1) * page.leading
        width, height = self._length, self._depth
        if style.quarter_turns:
            width, height = height, width
        self.width = max(width, style.least_width) + 2 * page.pad_x
        self.height = height + 2 * page.pad_y + style.space_above + style.space_below

    def write(self, coverage: np.ndarray, box: _Rectangle) -> Box | None:
        """Writes the text into the cell at `box`, and gives the box that hugs it."""
        if not self.lines:
            return None
        left = box[0] + self._page.pad_x
        right = box[2] - self._page.pad_x
        top = box[1] + self._page.pad_y + self.style.space_above
        spare = box[3] - box[1] - self.height
        top = round(top + self.style.down * spare)
        if self.style.quarter_turns:
            return self._write_turned(coverage, (left + right - self._depth) // 2, top)
        return self._write_lines(coverage, left, right, top)

    def _indent(self, number: int) -> int:
        if BULLET in self.cell.text:
            is_listed = any(line.startswith(BULLET) for line in self.lines[:number])
            return self._page.size * (is_listed and not self.lines[number].startswith(BULLET))
        return self.style.indent + (self.style.wrapped_indent if number else 0)

    def _room(self, number: int, line: str) -> int:
        room = self._indent(number) + self._face.width(line)
        room += self._page.size // 2 * line.startswith(BULLET)
        if self.style.overhang and (end := _OVERHANGING.search(line)):
            return room + max(0, self.style.overhang - self._face.width(end[0]))
        return room + self.style.overhang

    def _write_lines(self, coverage: np.ndarray, left: int, right: int, top: int) -> Box:
        page, style = self._page, self.style
        boxes = []
        for number, line in enumerate(self.lines):
            spare = right - left - self._room(number, line)
            start = round(left + self._indent(number) + style.across * spare)
            end = start + self._face.width(line)
            baseline = top + number * page.leading + round(page.leading / 2 + 0.3 * page.size)
            if line.startswith(f"{BULLET} "):
                self._put(coverage, BULLET, start, baseline)
                self._put(coverage, line[2:], start + page.size, baseline)
            elif style.sign_apart:
                sign, line = line.split(" ", 1)
                self._put(coverage, sign, left, baseline)
                self._put(coverage, line, end - self._face.width(line), baseline)
                start = left
            else:
                self._put(coverage, line, start, baseline)
            if style.underlined:
                coverage[baseline + page.scale : baseline + 2 * page.scale, start:end] = 255
            boxes.append((start, baseline - 0.8 * page.size, end, baseline + page.size / 5))
        if style.leader and self._is_lettered:
            # Counted from the right, so that the dots of all rows line up.
            step = self._face.width(style.leader)
            count = max(0, (right - end - page.size // 4) // step)
            self._face.write(coverage, style.leader * count, right - count * step, baseline)
        return enclose(boxes)

    def _put(self, coverage: np.ndarray, line: str, x: int, baseline: int) -> None:
        self.words += self._face.words(line, x, baseline)
        if self._is_lettered:
            self._face.write(coverage, line, x, baseline)

    def _write_turned(self, coverage: np.ndarray, left: int, top: int) -> Box:
        border = self._page.size // 2
        sheet = np.zeros((self._depth + 2 * border, self._length + 2 * border), np.uint8)
        self._write_lines(sheet, border, border + self._length, border)
        quarters, size = self.style.quarter_turns, (sheet.shape[1], sheet.shape[0])
        sheet = np.rot90(sheet, quarters)
        target = coverage[top - border :, left - border :][: sheet.shape[0], : sheet.shape[1]]
        np.maximum(target, sheet, out=target)
        words = [w.moved(lambda box: turned(box, size, quarters), quarters) for w in self.words]
        self.words = placed_words(words, 1, left - border, top - border)
        slack = (self._page.leading - self._page.size) / 2
        return left + slack, top, left + self._depth - slack, top + self._length


def _lines(blocks: list[_Block], margin: int) -> tuple[list[int], list[int]]:
    across = [(b.cell.column, b.cell.colspan, b.width) for b in blocks]
    down = [(b.cell.row, b.cell.rowspan, b.height) for b in blocks]
    return _edges(across, margin), _edges(down, margin)


def _edges(needs: list[tuple[int, int, int]], margin: int) -> list[int]:
    """Grid lines along one axis. A spanning cell shares out the room that it still lacks."""
    sizes = [0] * max(start + span for start, span, _ in needs)
    for start, span, need in sorted(needs, key=lambda entry: entry[1]):
        lacking = max(0, need - sum(sizes[start : start + span]))
        for index in range(start, start + span):
            sizes[index] += math.ceil(lacking / span)
    return list(accumulate(sizes, initial=margin))


def _draw_borders(pen: ImageDraw.ImageDraw, box: _Rectangle, style: Style) -> None:
    x0, y0, x1, y1 = box
    for rule, y in ((style.above, y0), (style.below, y1)):
        if rule:
            _draw_rule(pen, (x0 + rule.inset, y, x1 - rule.inset, y), rule)
        if rule and rule.double:
            second = y - 2 * rule.width - 1
            _draw_rule(pen, (x0 + rule.inset, second, x1 - rule.inset, second), rule)
    for rule, x in ((style.left, x0), (style.right, x1)):
        if rule:
            _draw_rule(pen, (x, y0, x, y1), rule)


def _draw_rule(pen: ImageDraw.ImageDraw, line: Box, rule: Rule) -> None:
    if not rule.dash:
        pen.line(line, rule.colour, rule.width)
        return
    x0, y0, x1, y1 = map(round, line)
    for x in range(x0, x1 + 1, 2 * rule.dash):
        for y in range(y0, y1 + 1, 2 * rule.dash):
            end = min(x + rule.dash - 1, x1), min(y + rule.dash - 1, y1)
            pen.line(((x, y), end), rule.colour, rule.width)


def _grown(box: _Rectangle, by: int) -> _Rectangle:
    return box[0] - by, box[1] - by, box[2] + by, box[3] + by


def _shrink(box: Box, scale: int) -> Box:
    x0, y0, x1, y1 = (round(value / scale, 1) for value in box)
    return x0, y0, x1, y1

"""Lays a draft out and draws it. The label that comes with the picture has every box."""

import math
import re
from dataclasses import replace
from itertools import accumulate

import numpy as np
from PIL import Image, ImageDraw

from ml.recipes.table.synthetic.fonts import Face, face
from ml.recipes.table.synthetic.styles import Draft, Page, Rule, Style
from ml.tables.boxes import Box, enclose
from ml.tables.cells import Cell
from ml.tables.table import Table

_Rectangle = tuple[int, int, int, int]
_OVERHANGING = re.compile(r"(?<=\d)\)? ?%?$")


def render(draft: Draft, margin: int) -> tuple[Image.Image, Table]:
    page, table = draft.page, draft.table()
    blocks = [_Block(cell, style, page) for cell, style in draft.cells]
    across = [(b.cell.column, b.cell.colspan, b.width) for b in blocks]
    down = [(b.cell.row, b.cell.rowspan, b.height) for b in blocks]
    xs, ys = _edges(across, table.columns, margin), _edges(down, table.rows, margin)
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
    letters = Image.fromarray(coverage).reduce(page.scale)
    for block, box in zip(blocks, boxes, strict=True):
        x0, y0, x1, y1 = (edge // page.scale for edge in box)
        image.paste(block.style.ink, (x0, y0, x1, y1), letters.crop((x0, y0, x1, y1)))
    return image, replace(table, cells=tuple(cells))


class _Block:
    """A cell's text, broken into lines, and the room that it needs."""

    def __init__(self, cell: Cell, style: Style, page: Page) -> None:
        self.cell = cell
        self.style = style
        self._page = page
        self._face = face(page.family, page.size, style.bold, style.italic)
        self.lines = _wrap(cell.text, self._face, style.wrap_at)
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
        return self.style.indent + (self.style.wrapped_indent if number else 0)

    def _room(self, number: int, line: str) -> int:
        room = self._indent(number) + self._face.width(line)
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
            if style.sign_apart:
                sign, line = line.split(" ", 1)
                self._face.write(coverage, sign, left, baseline)
                self._face.write(coverage, line, end - self._face.width(line), baseline)
                start = left
            else:
                self._face.write(coverage, line, start, baseline)
            if style.underlined:
                coverage[baseline + page.scale : baseline + 2 * page.scale, start:end] = 255
            boxes.append((start, baseline - 0.8 * page.size, end, baseline + page.size / 5))
        if style.leader:
            # Counted from the right, so that the dots of all rows line up.
            step = self._face.width(style.leader)
            count = max(0, (right - end - page.size // 4) // step)
            self._face.write(coverage, style.leader * count, right - count * step, baseline)
        return enclose(boxes)

    def _write_turned(self, coverage: np.ndarray, left: int, top: int) -> Box:
        border = self._page.size // 2
        sheet = np.zeros((self._depth + 2 * border, self._length + 2 * border), np.uint8)
        self._write_lines(sheet, border, border + self._length, border)
        turned = np.rot90(sheet, self.style.quarter_turns)
        target = coverage[top - border :, left - border :][: turned.shape[0], : turned.shape[1]]
        np.maximum(target, turned, out=target)
        slack = (self._page.leading - self._page.size) / 2
        return left + slack, top, left + self._depth - slack, top + self._length


def _wrap(text: str, cell_face: Face, limit: float) -> list[str]:
    lines: list[str] = []
    for paragraph in text.splitlines():
        for number, word in enumerate(paragraph.split()):
            if number and cell_face.width(f"{lines[-1]} {word}") <= limit:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
    return lines


def _edges(needs: list[tuple[int, int, int]], count: int, margin: int) -> list[int]:
    """Grid lines along one axis. A spanning cell shares out the room that it still lacks."""
    sizes = [0] * count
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

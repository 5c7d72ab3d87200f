"""Lays a table out, draws it, and encodes it: as a clean export, or as a scanner would.

It is drawn at twice its final size, so that text falls between pixels.
"""

import io
from dataclasses import dataclass, replace
from itertools import accumulate
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ml.recipes.table.core.table import Box, Cell, Table, enclose
from ml.recipes.table.synthetic.fonts import FAMILIES, Face, face

_OVERSAMPLING = 2
_Colour = tuple[int, int, int]
_TINTS = [(235, 235, 235), (218, 218, 218), (219, 230, 244), (226, 239, 218), (252, 240, 214)]
_DARKS = [(31, 56, 100), (60, 60, 60), (20, 90, 80), (110, 30, 40)]


@dataclass(frozen=True)
class _Look:
    family: int
    size: int
    leading: int
    pad_x: int
    pad_y: int
    wrap_at: int
    ruling: str
    rule_width: int
    rule_colour: _Colour
    header_fill: _Colour | None
    stripe: _Colour | None
    bold_header: bool
    centred_vertically: bool
    alignments: list[float]  # for each column: 0 is left, 0.5 centre, 1 right


def draw_table(table: Table, rng: Random, plain: bool = False) -> tuple[Image.Image, Table]:
    """The picture, and the table with its boxes."""
    look = _choose_look(table, rng)
    if plain:
        look = replace(look, family=0, header_fill=None, stripe=None)
        look = replace(look, ruling="grid", rule_width=2, rule_colour=(0, 0, 0))
    faces = [face(look.family, look.size, _is_bold(cell, table, look)) for cell in table.cells]
    lines = [_wrap(cell, f, table, look) for cell, f in zip(table.cells, faces, strict=True)]
    widths = [
        max(map(f.width, text), default=0) + 2 * look.pad_x
        for f, text in zip(faces, lines, strict=True)
    ]
    heights = [max(len(text), 1) * look.leading + 2 * look.pad_y for text in lines]
    margin = rng.randint(look.size // 3, look.size * 3 // 2)
    xs = _edges([(c.column, c.colspan) for c in table.cells], widths, table.columns, margin)
    ys = _edges([(c.row, c.rowspan) for c in table.cells], heights, table.rows, margin)

    image = Image.new("RGB", (xs[-1] + margin, ys[-1] + margin), "white")
    pen = ImageDraw.Draw(image)
    coverage = np.zeros((image.height, image.width), np.uint8)
    boxes = [
        (xs[c.column], ys[c.row], xs[c.column + c.colspan], ys[c.row + c.rowspan])
        for c in table.cells
    ]
    cells = []
    for cell, box, cell_face, text in zip(table.cells, boxes, faces, lines, strict=True):
        if fill := _fill(cell, table, look):
            pen.rectangle(box, fill)
        text_box = _write(coverage, text, cell_face, box, _alignment(cell, table, look), look)
        cells.append(replace(cell, box=_shrink(box), text_box=text_box and _shrink(text_box)))
    for cell, box in zip(table.cells, boxes, strict=True):
        for rule in _rules(cell, box, table, look):
            pen.line(rule, look.rule_colour, look.rule_width)

    image = image.reduce(_OVERSAMPLING)
    letters = Image.fromarray(coverage).reduce(_OVERSAMPLING)
    ink = Image.new("RGB", image.size, (rng.randint(0, 50),) * 3)
    if look.header_fill in _DARKS:
        ink.paste("white", (0, 0, image.width, ys[table.header_rows] // _OVERSAMPLING))
    image.paste(ink, mask=letters)
    return image, replace(table, cells=tuple(cells))


def export(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def scan(image: Image.Image, rng: Random) -> bytes:
    soft = image.convert("L").filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.6)))
    noise = np.random.default_rng(rng.getrandbits(32))
    black, paper = rng.uniform(0, 40), rng.uniform(220, 255)
    pixels = black + np.asarray(soft, np.float32) * ((paper - black) / 255)
    pixels += np.linspace(0, -rng.uniform(0, 15), image.width, dtype=np.float32)
    pixels += noise.standard_normal(pixels.shape, np.float32) * rng.uniform(1, 6)
    pixels.flat[noise.integers(pixels.size, size=rng.randint(0, 8))] = 120  # dust
    scanned = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    encoded = io.BytesIO()
    scanned.save(encoded, "JPEG", quality=rng.randint(55, 90))
    return encoded.getvalue()


def _choose_look(table: Table, rng: Random) -> _Look:
    size = rng.randint(12 * _OVERSAMPLING, 18 * _OVERSAMPLING)
    ruling = rng.choices(["grid", "rows", "journal", "header", "none"], [6, 4, 6, 2, 2])[0]
    values = rng.choice([0, 0.5, 1, None])
    return _Look(
        family=rng.randrange(len(FAMILIES)),
        size=size,
        leading=round(size * rng.uniform(1.15, 1.3)),
        pad_x=round(size * rng.uniform(0.4 if ruling == "grid" else 0.6, 1.5)),
        pad_y=round(size * rng.uniform(0.15, 0.5)),
        wrap_at=round(size * rng.uniform(10, 20)),
        ruling=ruling,
        rule_width=rng.choice([1, 2, 2, 3]),
        rule_colour=rng.choice([(0, 0, 0), (0, 0, 0), (110, 110, 110), (175, 175, 175)]),
        header_fill=rng.choices([None, rng.choice(_TINTS), rng.choice(_DARKS)], [6, 3, 1])[0],
        stripe=rng.choice(_TINTS) if rng.random() < 0.15 else None,
        bold_header=rng.random() < 0.7,
        centred_vertically=rng.random() < 0.5,
        alignments=[
            0 if column == 0 else rng.choice([0, 0.5, 1]) if values is None else values
            for column in range(table.columns)
        ],
    )


def _is_bold(cell: Cell, table: Table, look: _Look) -> bool:
    return look.bold_header and (cell.row < table.header_rows or cell.colspan == table.columns)


def _wrap(cell: Cell, cell_face: Face, table: Table, look: _Look) -> list[str]:
    limit = look.wrap_at * cell.colspan * (0.6 if cell.row < table.header_rows else 1)
    lines: list[str] = []
    for word in cell.text.split():
        if lines and cell_face.width(f"{lines[-1]} {word}") <= limit:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _edges(extents: list[tuple[int, int]], needs: list[int], count: int, margin: int) -> list[int]:
    """Grid lines along one axis. A spanning cell shares out the room that it still lacks."""
    sizes = [0] * count
    for (start, span), need in sorted(zip(extents, needs, strict=True), key=lambda e: e[0][1]):
        lacking = max(0, need - sum(sizes[start : start + span]))
        for index in range(start, start + span):
            sizes[index] += -(-lacking // span)
    return list(accumulate(sizes, initial=margin))


def _fill(cell: Cell, table: Table, look: _Look) -> _Colour | None:
    if cell.row < table.header_rows:
        return look.header_fill
    return look.stripe if (cell.row - table.header_rows) % 2 and cell.rowspan == 1 else None


def _alignment(cell: Cell, table: Table, look: _Look) -> float:
    return 0.5 if 1 < cell.colspan < table.columns else look.alignments[cell.column]


def _write(
    coverage: np.ndarray, lines: list[str], cell_face: Face, box: Box, alignment: float, look: _Look
) -> Box | None:
    spare = box[3] - box[1] - 2 * look.pad_y - len(lines) * look.leading
    top = round(box[1] + look.pad_y + (spare / 2 if look.centred_vertically else 0))
    line_boxes = []
    for line in lines:
        width = cell_face.width(line)
        left = round(box[0] + look.pad_x + alignment * (box[2] - box[0] - 2 * look.pad_x - width))
        baseline = top + round(look.leading / 2 + 0.3 * look.size)
        cell_face.write(coverage, line, left, baseline)
        line_boxes.append(
            (left, baseline - 0.8 * look.size, left + width, baseline + look.size / 5)
        )
        top += look.leading
    return enclose(line_boxes) if line_boxes else None


def _rules(cell: Cell, box: Box, table: Table, look: _Look) -> list[Box]:
    x0, y0, x1, y1 = box
    above, below = (x0, y0, x1, y0), (x0, y1, x1, y1)
    end = cell.row + cell.rowspan
    if look.ruling == "grid":
        return [above, below, (x0, y0, x0, y1), (x1, y0, x1, y1)]
    if look.ruling == "rows":
        return [above, below]
    if look.ruling == "none":
        return []
    rules = [below] if end == table.header_rows else []
    if end < table.header_rows:
        rules.append((x0 + look.pad_x / 2, y1, x1 - look.pad_x / 2, y1))
    if look.ruling == "journal" and cell.row == 0:
        rules.append(above)
    if look.ruling == "journal" and end == table.rows:
        rules.append(below)
    return rules


def _shrink(box: Box) -> Box:
    x0, y0, x1, y1 = (round(value / _OVERSAMPLING, 1) for value in box)
    return x0, y0, x1, y1

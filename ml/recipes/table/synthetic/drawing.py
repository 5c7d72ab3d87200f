"""Draws any table as a journal might print it. Crops a picture, and exports or scans it."""

import io
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from ml.recipes.table.synthetic.content import invent_table, unmerge_empty
from ml.recipes.table.synthetic.fonts import FAMILIES
from ml.recipes.table.synthetic.rendering import render
from ml.recipes.table.synthetic.styles import (
    CENTRE,
    MIDDLE,
    TOP,
    WHITE,
    Colour,
    Draft,
    Page,
    Rule,
    Style,
    choose_size,
)
from ml.tables.boxes import Box, enclose
from ml.tables.cells import Cell
from ml.tables.table import Table

_TINTS = [(235, 235, 235), (218, 218, 218), (219, 230, 244), (226, 239, 218), (252, 240, 214)]
_DARKS = [(31, 56, 100), (60, 60, 60), (20, 90, 80), (110, 30, 40)]


@dataclass(frozen=True)
class _Look:
    family: int
    size: int
    scale: int
    leading: int
    pad_x: int
    pad_y: int
    wrap_at: int
    ruling: str
    rule_width: int
    rule_colour: Colour
    header_fill: Colour | None
    stripe: Colour | None
    bold_header: bool
    centred_vertically: bool
    alignments: list[float]  # for each column: 0 is left, 0.5 centre, 1 right


def draw_table(table: Table, rng: Random, plain: bool = False) -> tuple[Image.Image, Table]:
    """The picture, and the table with its boxes."""
    look = _choose_look(table, rng, size=rng.randint(24, 36), scale=2)
    if plain:
        look = replace(look, family=0, header_fill=None, stripe=None)
        look = replace(look, ruling="grid", rule_width=2, rule_colour=(0, 0, 0))
    margin = rng.randint(look.size // 3, look.size * 3 // 2)
    return render(_draft(table, look, rng), margin)


def scientific_table(rng: Random) -> Draft:
    table = invent_table(rng)
    look = _choose_look(table, rng, *choose_size(rng))
    return _draft(table if look.ruling == "grid" else unmerge_empty(table), look, rng)


def crop(image: Image.Image, table: Table, rng: Random) -> tuple[Image.Image, Table]:
    """Cuts a rendered table out as a person or a detector might: tightly, or with room around."""
    paper = image.getpixel((0, 0))
    inked = ImageChops.difference(image, Image.new("RGB", image.size, paper)).getbbox()
    outline = enclose(cell.box for cell in table.cells if cell.box)
    assert inked and isinstance(paper, tuple)
    [kind] = rng.choices(["ink", "inside", "close", "even", "loose"], [15, 8, 22, 37, 18])
    margins = {
        "ink": [0] * 4,
        "inside": [rng.choice([-2, -1, 0]) for _ in range(4)],
        "close": [rng.randint(0, 5) for _ in range(4)],
        "even": [rng.randint(4, 20)] * 4,
        "loose": [rng.randint(4, 50) for _ in range(4)],
    }[kind]
    x0, y0, x1, y1 = map(round, outline if kind == "inside" else inked)
    region = x0 - margins[0], y0 - margins[1], x1 + margins[2], y1 + margins[3]
    texts = [cell.text_box for cell in table.cells if cell.text_box]
    if kind == "inside":
        x0, y0, x1, y1 = map(round, enclose([region, *texts]))
        region = x0, y0, x1, y1
    borders = -region[0], -region[1], region[2] - image.width, region[3] - image.height
    cropped = ImageOps.expand(image, borders, paper)

    def move(box: Box | None) -> Box | None:
        if box is None:
            return None
        moved = np.subtract(box, region[:2] * 2).clip(0, cropped.size * 2).round(1)
        return tuple(moved.tolist())

    cells = tuple(replace(c, box=move(c.box), text_box=move(c.text_box)) for c in table.cells)
    return cropped, replace(table, cells=cells)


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


def _choose_look(table: Table, rng: Random, size: int, scale: int) -> _Look:
    ruling = rng.choices(["grid", "rows", "journal", "header", "none"], [6, 4, 6, 2, 2])[0]
    values = rng.choice([0, 0.5, 1, None])  # with None, each column of values has its own

    def alignment(column: int) -> float:
        if column == 0:
            return 0
        return rng.choice([0, 0.5, 1]) if values is None else values

    return _Look(
        family=rng.randrange(len(FAMILIES)),
        size=size,
        scale=scale,
        leading=round(size * rng.uniform(1.15, 1.3)),
        pad_x=round(size * rng.uniform(0.4 if ruling == "grid" else 0.6, 1.5)),
        pad_y=round(size * rng.uniform(0.15, 0.5)),
        wrap_at=round(size * rng.uniform(10, 20)),
        ruling=ruling,
        rule_width=max(1, rng.choice([1, 2, 2, 3]) * scale // 2),
        rule_colour=rng.choice([(0, 0, 0), (0, 0, 0), (110, 110, 110), (175, 175, 175)]),
        header_fill=rng.choices([None, rng.choice(_TINTS), rng.choice(_DARKS)], [6, 3, 1])[0],
        stripe=rng.choice(_TINTS) if rng.random() < 0.15 else None,
        bold_header=rng.random() < 0.7,
        centred_vertically=rng.random() < 0.5,
        alignments=[alignment(column) for column in range(table.columns)],
    )


def _draft(table: Table, look: _Look, rng: Random) -> Draft:
    page = Page(look.family, look.size, look.scale, look.leading, look.pad_x, look.pad_y)
    grey = rng.randint(0, 50)
    draft = Draft(page, table.header_rows)
    for cell in table.cells:
        in_header = cell.row < table.header_rows
        style = Style(
            ink=WHITE if in_header and look.header_fill in _DARKS else (grey, grey, grey),
            fill=_fill(cell, table, look),
            bold=look.bold_header and (in_header or cell.colspan == table.columns),
            across=CENTRE if 1 < cell.colspan < table.columns else look.alignments[cell.column],
            down=MIDDLE if look.centred_vertically else TOP,
            wrap_at=look.wrap_at * cell.colspan * (0.6 if in_header else 1),
        )
        draft.add(cell, _with_rules(style, cell, table, look))
    return draft


def _fill(cell: Cell, table: Table, look: _Look) -> Colour | None:
    if cell.row < table.header_rows:
        return look.header_fill
    return look.stripe if (cell.row - table.header_rows) % 2 and cell.rowspan == 1 else None


def _with_rules(style: Style, cell: Cell, table: Table, look: _Look) -> Style:
    rule = Rule(look.rule_colour, look.rule_width)
    end = cell.row + cell.rowspan
    if look.ruling == "grid":
        return replace(style, above=rule, below=rule, left=rule, right=rule)
    if look.ruling == "rows":
        return replace(style, above=rule, below=rule)
    if look.ruling == "none":
        return style
    if end == table.header_rows or (look.ruling == "journal" and end == table.rows):
        style = replace(style, below=rule)
    if end < table.header_rows and cell.text:
        style = replace(style, below=replace(rule, inset=look.pad_x / 2))
    if look.ruling == "journal" and cell.row == 0:
        style = replace(style, above=rule)
    return style

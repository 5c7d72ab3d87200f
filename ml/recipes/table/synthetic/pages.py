"""Seeded synthetic pages: prose, lists, figures, and tables between their captions and notes."""

from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageChops

from ml.recipes.table.synthetic import choose_kind, text
from ml.recipes.table.synthetic.drawing import export, scan
from ml.recipes.table.synthetic.figures import Sheet, figure
from ml.recipes.table.synthetic.fonts import FAMILIES, face
from ml.recipes.table.synthetic.prose import SIZE, Typesetter
from ml.recipes.table.synthetic.rendering import render
from ml.tables.boxes import Box
from ml.tables.table import Table

_LINE = 18  # pixels
_GUTTER = 28  # pixels
_LEAST_TEXT = 8  # pixels
_STORED_SIDE = 768


def generate_page(number: int) -> tuple[bytes, list[Box]]:
    """An encoded image, and the boxes of its tables, which take in their rules."""
    rng = Random(f"page {number}")
    short, long = (round(side * rng.uniform(0.92, 1.15)) for side in (840, 1130))
    width, height = (long, short) if rng.random() < 0.15 else (short, long)
    page = _Page(rng, width, height)
    page.fill()
    scale = _STORED_SIDE / long
    size = round(page.sheet.width * scale), round(page.sheet.height * scale)
    image = page.sheet.image.resize(size, Image.Resampling.BILINEAR)
    boxes = [tuple(box) for box in (np.reshape(page.tables, (-1, 4)) * scale).round(1).tolist()]
    return (scan(image, rng) if rng.random() < 0.2 else export(image)), boxes


class _Page:
    """Each block is set at the pen's place in the column at hand, and moves the pen down."""

    def __init__(self, rng: Random, width: int, height: int) -> None:
        self.sheet = Sheet(width, height)
        self.tables: list[Box] = []
        self._rng = rng
        self._prose = Typesetter(rng)
        family = rng.randrange(len(FAMILIES))
        self._plain, self._bold = face(family, SIZE, False), face(family, SIZE, True)
        self._small, self._large = face(family, 11, False), face(family, 20, True)
        margin = rng.randint(30, 115)
        self._left, self._width = margin, width - 2 * margin
        self._y, self._bottom = rng.randint(40, 110), height - rng.randint(45, 110)

    def fill(self) -> None:
        rng = self._rng
        self._running_heads()
        if rng.random() < 0.15:
            self._letterhead()
        if rng.random() < 0.25:  # the last page of a chapter
            self._bottom = rng.randint(self._y + 150, self._bottom)
        blocks = [self._table, self._paragraphs, self._figure, self._list, self._heading]
        weights = [rng.choice([0, 2, 4, 12]), rng.choice([0.3, 3, 4]), rng.choice([0, 1, 4]), 1, 1]
        [columns] = rng.choices([1, 2, 3], [15, 5, 1])
        if columns > 1:  # the first block reaches across all of them
            rng.choices(blocks, weights)[0]()
        top = self._y
        pitch = (self._width + _GUTTER) // columns
        self._width = pitch - _GUTTER
        for _ in range(columns):
            self._y = top
            while self._y < self._bottom - 3 * _LINE:
                rng.choices(blocks, weights)[0]()
                self._y += rng.choice([8, 14, 20, 35])
            self._left += pitch

    def _running_heads(self) -> None:
        rng, sheet, right = self._rng, self.sheet, self._left + self._width
        for y, rule in ((self._y - 22, self._y - 15), (self._bottom + 30, self._bottom + 14)):
            if rng.random() < 0.6:
                sheet.write(self._small, text.phrase(rng, 1, 6), self._left, y)
                sheet.write(self._small, str(rng.randrange(300)), right, y, 1)
                if rng.random() < 0.5:
                    sheet.pen.line((self._left, rule, right, rule), 0, rng.randint(1, 2))

    def _letterhead(self) -> None:
        self._heading()
        top, bottom = self._y, self._y
        for across in (0, self._rng.choice([0.5, 1])):
            self._y = top
            for _ in range(self._rng.randint(1, 5)):
                self._line(text.phrase(self._rng, 1, 3), across=across)
            bottom = max(bottom, self._y)
        self._y = bottom + _LINE

    def _heading(self) -> None:
        self._y += 10
        line = text.phrase(self._rng, 1, 2 + self._width // 250)
        self.sheet.write(self._large, line, self._left, self._y + SIZE)
        self._y += _LINE + 6

    def _paragraphs(self) -> None:
        rng = self._rng
        height = min(rng.randint(35, 330), self._bottom - self._y)
        inset = 12 if rng.random() < 0.12 else 0
        frame = self._left, self._y, self._left + self._width, self._y + height
        if inset:
            self.sheet.pen.rectangle(frame, rng.choice([255, 235, 215]), rng.choice([0, 0, None]))
        block = self._prose.block(self._width - 2 * inset, height - 2 * inset)
        self.sheet.image.paste(0, (self._left + inset, self._y + inset), Image.fromarray(block))
        self._y += height

    def _list(self) -> None:
        rng = self._rng
        mark = rng.choice(["•", "–", "{}.", "({})", "[{}]"])
        indent = rng.randint(25, 60)
        for number in range(1, rng.randint(3, 10)):
            if self._y < self._bottom - _LINE:
                self.sheet.write(self._plain, mark.format(number), self._left, self._y + SIZE)
                self._line(text.phrase(rng, 1, self._width // 85), indent=indent)

    def _figure(self) -> None:
        rng = self._rng
        height = min(rng.randint(150, 400), self._bottom - self._y - 4 * _LINE)
        width = max(200, round(self._width * rng.uniform(0.6, 1)))
        if height >= 120:
            self._place(figure(rng, self._small, width, height), "Figure")

    def _table(self) -> None:
        room = self._bottom - self._y - 3 * _LINE
        if picture := _table_picture(self._rng, self._width, room):
            self.tables.append(self._place(picture, "Table"))

    def _place(self, picture: Image.Image, noun: str) -> Box:
        """With its caption and its notes, which may lie very close."""
        rng = self._rng
        across = rng.choice([0, 0.5])
        caption = f"{noun} {rng.randint(1, 30)}{rng.choice(['.', ':', '    ', ' –'])} "
        caption += text.phrase(rng, 1, max(1, self._width // 110))
        [side] = rng.choices(["above", "below", None], [6, 1.5, 2.5])
        if side == "above":
            self._line(caption, rng.random() < 0.7, across)
            if rng.random() < 0.3:
                self._line(text.phrase(rng, 1, self._width // 95), rng.random() < 0.5, across)
            self._y += rng.choice([1, 4, 9, 16])
        left, top = self._left + round(across * (self._width - picture.width)), self._y
        self.sheet.image.paste(picture, (left, top))
        self._y += picture.height + rng.choice([1, 3, 8])
        if side == "below":
            self._line(caption, rng.random() < 0.5, across)
        for _ in range(rng.choice([0, 0, 1, 1, 2, 4])):
            note = rng.choice(["Source: ", "Note: ", "* ", "(1)   ", ""])
            note += text.phrase(rng, 1, max(1, picture.width // 70))
            self.sheet.write(self._small, note, left, self._y + 11)
            self._y += 14
        return left, top, left + picture.width, top + picture.height

    def _line(self, line: str, is_bold: bool = False, across: float = 0, indent: int = 0) -> None:
        x = self._left + indent + across * self._width
        self.sheet.write(self._bold if is_bold else self._plain, line, x, self._y + SIZE, across)
        self._y += _LINE


def _table_picture(rng: Random, width: int, height: int) -> Image.Image | None:
    """Cut to its ink. None if it would not fit in a legible size."""
    draft = choose_kind(rng).invent(rng)
    if min(draft.page.paper) < 240:
        return None
    image, table = render(draft, margin=draft.page.size)
    size = draft.page.size / draft.page.scale
    scale = min(rng.uniform(10, 15) / size, width / image.width)
    if scale * size < _LEAST_TEXT:
        return None
    if rng.random() < 0.55:  # spread over the whole column, as word processors do
        spare = (width / scale - image.width) * draft.page.scale / (2 * table.columns)
        draft.page = replace(draft.page, pad_x=draft.page.pad_x + int(spare))
        image, table = render(draft, margin=draft.page.size)
    grey = image.convert("L")
    paper = Image.new("L", grey.size, grey.getpixel((0, 0)))
    if rng.random() < 0.35:
        grey = _lengthened(grey, table, rng.choice([rng.random(), 1]) * height / scale)
    grey = grey.crop(ImageChops.difference(grey, paper.resize(grey.size)).getbbox())
    if grey.height * scale > height:
        return None
    return grey.resize(np.round(np.multiply(grey.size, scale)).astype(int).tolist())


def _lengthened(grey: Image.Image, table: Table, height: float) -> Image.Image:
    """With its middle rows repeated, as often as they fit in that height."""
    tops = sorted({round(c.box[1]) for c in table.cells if c.box and c.row > table.header_rows})
    if len(tops) < 2:
        return grey
    head, body, foot = np.split(np.asarray(grey), [tops[0], tops[-1]])
    repeats = 1 + max(0, int((height - grey.height) // len(body)))
    return Image.fromarray(np.vstack([head, *[body] * repeats, foot]))

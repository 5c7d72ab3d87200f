"""Seeded synthetic pages: prose, lists, figures, and tables between their captions and notes."""

from collections.abc import Callable
from random import Random

import numpy as np
from PIL import Image, ImageOps

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.drawing import export, scan
from ml.recipes.table.synthetic.figures import figure
from ml.recipes.table.synthetic.page_tables import Room, Tables, invented_table
from ml.recipes.table.synthetic.passages import Passages
from ml.recipes.table.synthetic.sheet import Sheet
from ml.tables.boxes import Box, grown, moved, scaled
from ml.tables.cells import box_of, with_boxes_moved
from ml.tables.table import Table

_GUTTER = 28  # pixels
_STORED_SIDE = 768
_TRIES = 3


def generate_page(number: int) -> tuple[bytes, list[Box]]:
    """An encoded image, and the boxes of its tables, which take in their rules."""
    rng = Random(f"page {number}")
    sheet, tables = compose_page(rng, is_lettered=True)
    scale = _STORED_SIDE / max(sheet.image.size)
    size = round(sheet.width * scale), round(sheet.height * scale)
    image = sheet.image.resize(size, Image.Resampling.BILINEAR)
    outlines = [_ink_of(table, sheet.image) for table in tables]
    boxes = [tuple(box) for box in (np.reshape(outlines, (-1, 4)) * scale).round(1).tolist()]
    return (scan(image, rng) if rng.random() < 0.2 else export(image)), boxes


def _ink_of(table: Table, page: Image.Image) -> Box:
    """Without rules, its cells reach further than anything that shows."""
    outline = grown(box_of(table), 1)
    left, top, right, bottom = map(round, outline)
    inked = ImageOps.invert(page).crop((left, top, right, bottom)).getbbox()
    return moved(inked, left, top) if inked else outline


def compose_page(
    rng: Random, is_lettered: bool, given: Tables | None = None
) -> tuple[Sheet, list[Table]]:
    """With `given`, it starts early with one of those, and has no other table."""
    short, long = (round(side * rng.uniform(0.92, 1.15)) for side in (840, 1130))
    is_lying = rng.random() < 0.2
    sheet = Sheet(*((long, short) if is_lying else (short, long)), is_lettered)
    is_slide = is_lying and rng.random() < 0.4
    page = _Page(rng, sheet, rng.choice([18, 22] if is_slide else [12, 13, 14, 15, 16]))
    page.running_head()
    if given:
        page.around(given)
    else:
        page.fill()
    page.running_foot()
    return sheet, page.tables


class _Page(Passages):
    def __init__(self, rng: Random, sheet: Sheet, size: int) -> None:
        super().__init__(rng, sheet, size)
        self.tables: list[Table] = []
        self._top, self._margins = self.y, (self.left, self.width)
        self._foot = self.bottom
        self._table_size = size * rng.choice([1, 1, rng.uniform(0.7, 1.05)])
        self._pattern = rng.choice([None, None, rng.random()])

    def fill(self) -> None:
        rng = self.rng
        is_letter = rng.random() < 0.25
        in_panels = is_letter and rng.random() < 0.3

        def part(gap: int) -> None:
            self.y += gap
            if in_panels:  # as on a printed form
                panel = self.left - 6, self._top - 6, self.left + self.width + 6, self.y - gap // 2
                self.sheet.pen.rectangle(panel, outline=0)

        if is_letter:
            for _ in range(rng.randint(1, 2 + in_panels)):
                rng.choice([self.heading, self.addresses, self.addresses, self.particulars])()
                part(rng.choice([10, 25, 40]))
        if rng.random() < 0.4:  # the last page of a chapter
            self.bottom = rng.randint(min(self.y + 150, self.bottom), self.bottom)
        weights: dict[Callable[[], None], float] = {
            self.table: 12 if is_letter else rng.choice([0, 2, 5, 12, 30]),
            self.two_tables: 3 if is_letter else 0.15,
            self.paragraphs: rng.choice([0.3, 2, 4]),
            self.chart: rng.choice([0, 0, 1, 6]),
            self.items: rng.choice([0.3, 1, 4]),
            self.heading: 1.5,
            self.contents: rng.choices([0, 20], [14, 1])[0],
            self.addresses: 0.2,
            self.particulars: 0.3,
            self.listing: rng.choice([0, 0, 0.7]),
        }

        def add() -> None:
            rng.choices(list(weights), list(weights.values()))[0]()
            part(rng.choice([6, 10, 14, 20, 35]))

        [columns] = [1] if in_panels else rng.choices([1, 2, 3], [15, 4, 0.6])
        for _ in range(rng.randint(0, 2) if columns > 1 else 0):  # across all columns
            add()
        top, pitch = self.y, (self.width + _GUTTER) // columns
        self.width = pitch - _GUTTER
        for _ in range(columns):
            self.y = top
            while self.y < self.bottom - 4 * self.size:
                add()
            self.left += pitch
        if columns == 1 and rng.random() < 0.05:
            self._margin_text()

    def around(self, given: Tables) -> None:
        blocks = [self.paragraphs, self.paragraphs, self.heading, self.items, lambda: None]
        self.bottom = self.y + 150
        self.rng.choice(blocks)()
        self.y, self.bottom = min(self.y, self.bottom) + self.rng.choice([6, 14, 30]), self._foot
        self.table(given)
        self.y += self.rng.choice([6, 14, 30])
        self.rng.choice(blocks)()

    def running_head(self) -> None:
        self._running(self._top - 22, self._top - 15)

    def running_foot(self) -> None:
        self.left, self.width = self._margins
        if self.rng.random() < 0.12:
            self.y, self.bottom = self._foot + 6, self.sheet.height
            self.addresses(self.small)
        else:
            self._running(self._foot + 30, self._foot + 14)

    def _running(self, y: int, rule: int) -> None:
        rng, right = self.rng, self.left + self.width
        if rng.random() < 0.35:
            return
        number = rng.choice(["{}", "{}", "Page {}", "Page {} of 90", "- {} -"]).format(
            rng.randrange(90)
        )
        parts = [business.label(rng, 1, 3), text.dates(rng)(), number]
        lines = rng.choice([1, 1, 1, 2])
        for across, part in zip(
            rng.sample([0, 0.5, 1], rng.randint(1, 3)), parts[::-1], strict=False
        ):
            for line in range(lines):
                offset = line * (self.small.size + 2) * (1 if y > rule else -1)
                x = self.left + across * self.width
                self.sheet.write(
                    self.small, text.phrase(rng, 1, 2) if line else part, x, y + offset, across
                )
        if rng.random() < 0.4:
            self.sheet.pen.line((self.left, rule, right, rule), 0, rng.randint(1, 2))

    def _margin_text(self) -> None:
        """The numbers of lines, or notes."""
        left, is_numbered = self._margins[0], self.rng.random() < 0.5
        for number, y in enumerate(range(self._top, self.bottom, 26), 1):
            if is_numbered or self.rng.random() < 0.3:
                note = str(number) if is_numbered else text.word(self.rng)[: left // 12]
                self.sheet.write(self.small, note, left - 12, y, 1)

    def chart(self) -> None:
        rng = self.rng
        height = min(rng.randint(150, 400), self.bottom - self.y - 6 * self.size)
        if height >= 120:
            own = self.sheet.blank(max(200, round(self.width * rng.uniform(0.6, 1))), height)
            figure(rng, self.small, own)
            left = self._open("Figure", own.width)
            self.sheet.paste(own.image, own.words, left, self.y)
            self._close("Figure", left, own.height)

    def table(self, source: Tables = invented_table) -> None:
        rng = self.rng
        height = self.bottom - self.y - 4 * self.size
        is_at_top, is_lettered = self.y == self._top, self.sheet.is_lettered
        room = Room(self.width, height, self._table_size, is_lettered, is_at_top, self._pattern)
        if not (found := next(filter(None, (source(rng, room) for _ in range(_TRIES))), None)):
            self.y, self._pattern = self.y + 2 * self.size, None
            return
        (image, table, words), scale = found
        width = round(image.width * scale)
        left = self._open("Table", width) if table.header_rows else self.left
        self.sheet.paste(image.convert("L"), words, left, top := self.y, scale)
        self.tables.append(
            with_boxes_moved(table, lambda box: moved(scaled(box, scale), left, top))
        )
        self._close("Table", left, round(image.height * scale))

    def two_tables(self) -> None:
        """Side by side, as taxes and totals stand under an invoice's items."""
        left, top, width, feet = self.left, self.y, self.width, []
        split = round(width * self.rng.uniform(0.4, 0.6))
        for self.left, self.width in ((left, split - _GUTTER), (left + split, width - split)):
            self.y = top
            self.table()
            feet.append(self.y)
        self.left, self.y, self.width = left, max(feet), width

    def _open(self, noun: str, width: int) -> int:
        """Its caption, which may lie very close. Gives where its left edge is."""
        rng = self.rng
        across = rng.choice([0, 0.5])
        if rng.random() < 0.2:
            self.heading()
            self.y += rng.choice([1, 4, 9])
        elif rng.random() < 0.55:
            self._caption(noun, across)
            if rng.random() < 0.2:
                unit = rng.choice(
                    ["(in millions)", "(Unaudited)", "%", f"({text.phrase(rng, 2, 4)})"]
                )
                self.line(unit, self.small, rng.choice([across, 1]))
            self.y += rng.choice([1, 4, 9, 16])
        return self.left + round(across * (self.width - width))

    def _close(self, noun: str, left: int, height: int) -> None:
        rng = self.rng
        self.y += height + rng.choice([1, 3, 8])
        if self._pattern is not None and rng.random() < 0.7:
            return
        if rng.random() < 0.12:
            self._caption(noun, rng.choice([0, 0.5]))
        font = rng.choice([self.small, self.small, self.plain])
        for number in range(rng.choice([0, 0, 0, 1, 1, 2, 4])):
            mark = rng.choice(["Source: ", "Note: ", "* ", f"({number + 1}) ", ""])
            self.paragraph(mark + text.sentences(rng, rng.randint(2, 16)), font, left - self.left)

    def _caption(self, noun: str, across: float) -> None:
        rng = self.rng
        name = business.label(rng, 1, max(1, self.width // 90))
        font = rng.choice([self.bold, self.bold, self.plain])
        mark = f"{noun} {rng.randint(1, 30)}{rng.choice(['.', ':', '', ' –'])}"
        if not across and rng.random() < 0.2:
            self._marked(mark, name, font, rng.uniform(5, 7))
        else:
            self.paragraph(rng.choice([f"{mark} {name}", f"{mark} {name}", name]), font, 0, across)

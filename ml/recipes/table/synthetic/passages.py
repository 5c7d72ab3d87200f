"""What a page says beside its tables. Much of it stands in columns, and yet is no table."""

from itertools import accumulate
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.fonts import FAMILIES, Face, face
from ml.recipes.table.synthetic.sheet import Sheet

_MONO = 2  # the family


class Passages:
    """Each is set at the pen's place in the column at hand, and moves the pen down."""

    def __init__(self, rng: Random, sheet: Sheet, size: int) -> None:
        self.rng, self.sheet, self.size = rng, sheet, size
        family = rng.choices(range(len(FAMILIES)), [1, 1, 0.2, 2, 2, 2, 1])[0]
        self.plain, self.bold = face(family, size, False), face(family, size, True)
        self.small = face(family, round(size * rng.uniform(0.68, 0.9)), False)
        self.large = face(family, min(34, round(size * rng.uniform(1.1, 1.6))), True)
        self.leading = rng.choice([rng.uniform(1.12, 1.3), rng.uniform(1.15, 1.7)])
        self._is_justified = rng.random() < 0.35
        margin = rng.randint(30, 115)
        self.left, self.width = margin, sheet.width - 2 * margin
        self.y, self.bottom = rng.randint(45, 110), sheet.height - rng.randint(60, 110)

    def line(self, line: str, font: Face, across: float = 0, indent: float = 0) -> None:
        if self.y + font.size < self.bottom:
            x = self.left + indent + across * (self.width - indent)
            self.sheet.write(font, line, x, self.y + font.size, across)
        self.y += round(self.leading * font.size)

    def paragraph(self, words: str, font: Face, indent: float = 0, across: float = 0) -> None:
        lines = font.wrap(words, self.width - indent)
        for line in lines[:-1]:
            parts = line.split()
            if not (self._is_justified and len(parts) > 3 and self.y + font.size < self.bottom):
                self.line(line, font, across, indent)
                continue
            widths = list(map(font.width, parts))
            gap = (self.width - indent - sum(widths)) / (len(parts) - 1)
            xs = accumulate((width + gap for width in widths), initial=self.left + indent)
            for part, x in zip(parts, xs, strict=False):
                self.sheet.write(font, part, x, self.y + font.size)
            self.line("", font)
        self.line(lines[-1], font, across, indent)

    def heading(self) -> None:
        rng, font = (
            self.rng,
            self.rng.choice([self.large, self.large, self.bold, self.bold, self.plain]),
        )
        self.y += self.size // 2
        name = business.label(rng, 1, 2 + self.width // 250)
        name = rng.choice([name, name, name.upper(), name.title()])
        if rng.random() < 0.1:
            box = self.left - 4, self.y - 2, self.left + self.width, self.y + 1.4 * font.size
            self.sheet.pen.rectangle(box, rng.choice([230, 200, 60]))
        if rng.random() < 0.45:
            self._marked(_number(rng, rng.randint(1, 9)), name, font, rng.uniform(2.5, 4.5))
        else:
            self.paragraph(name, font, across=rng.choice([0, 0, 0, 0.5]))
        if rng.random() < 0.15:
            self.sheet.pen.line((self.left, self.y + 2, self.left + self.width, self.y + 2), 0)

    def paragraphs(self) -> None:
        rng, top = self.rng, self.y
        for _ in range(rng.randint(1, 3)):
            self.paragraph(text.sentences(rng, rng.randint(5, 10 + self.width // 10)), self.plain)
            self.y += rng.choice([0, self.size // 2, self.size])
        if rng.random() < 0.1 and top + 20 < self.bottom:
            frame = self.left - 6, top - 3, self.left + self.width + 6, min(self.y, self.bottom) + 3
            self.sheet.pen.rectangle(frame, outline=0)

    def items(self) -> None:
        """A list, the clauses of a contract, footnotes or references."""
        rng = self.rng
        mark = rng.choice(
            ["•", "•", "–", "o", "{n}.", "({n})", "[{n}]", "{a})", "({a})", "3.{n}", "{n}"]
        )
        font = rng.choice([self.plain] * 4 + [self.small])
        longest, apart = rng.choice([3, 8, 20, 45]), rng.choice([0, 0, self.size // 2, self.size])
        hanging, inset = rng.uniform(1.2, 2.5) + len(mark) / 4, rng.choice([0, 0, 20, 35])
        for n in range(1, rng.randint(3, 11)):
            words = text.sentences(rng, rng.randint(1 + longest // 4, longest))
            self._marked(mark.format(n=n, a=chr(96 + n)), words, font, hanging, inset)
            self.y += apart
            for letter in "abc"[: rng.randint(2, 3) * (rng.random() < 0.12)]:
                words = text.sentences(rng, rng.randint(2, longest))
                self._marked(f"({letter})", words, font, 2.5, inset + hanging * font.size)

    def _marked(self, mark: str, words: str, font: Face, ems: float, inset: float = 0) -> None:
        if self.y + font.size < self.bottom:
            self.sheet.write(font, mark, self.left + inset, self.y + font.size)
        self.paragraph(words, font, inset + max(ems * font.size, font.width(f"{mark} ")))

    def contents(self) -> None:
        rng, right = self.rng, self.left + self.width
        self.line(
            rng.choice(["Contents", "Table of Contents", "INDEX", "List of Tables"]), self.large
        )
        if rng.random() < 0.25:
            self.line("Page", self.bold, 1)
        page, form = (
            rng.randint(1, 5),
            rng.choice(["", "{}.", "{}", None, None, "Table {}", "Item {}."]),
        )
        has_dots, apart = rng.random() < 0.6, rng.choice([0, 3, 8])
        hanging = rng.uniform(2, 4) + len(form or "") / 3 if form != "" else 0
        for number in range(1, rng.randint(5, 36)):
            level = rng.choice([0, 1, 1]) if form in ("", None) else 0
            mark = _number(rng, number, level) if form is None else form.format(number)
            font = self.bold if level == 0 and form is None else self.plain
            self.width -= 50
            self._marked(mark, business.label(rng, 1, 6), font, hanging, 18 * level)
            self.width += 50
            baseline = self.y - round(self.leading * font.size) + font.size
            if baseline < self.bottom:
                end = self.sheet.words[-1].box[2]
                dots = "." * int(has_dots * (right - end - 25) / font.width("."))
                self.sheet.write(font, dots, end + 3, baseline)
                self.sheet.write(font, str(page), right, baseline, 1)
            page += rng.choice([0, 0, 1, 1, 2, 5])
            self.y += apart

    def addresses(self, font: Face | None = None) -> None:
        """Blocks side by side, as in a letter's head, its foot or its signatures."""
        rng, font = self.rng, font or self.plain
        count = rng.randint(2, 4 if font is self.small else 3) if self.width > 450 else 1
        top, bottom, pitch = self.y, self.y, self.width / count
        has_heads, is_signed = rng.random() < 0.5, rng.random() < 0.15
        for block in range(count):
            self.y, indent = top + rng.choice([0, 0, 0, 7]), block * pitch
            across = int(block == count - 1 > 0 and rng.random() < 0.3)
            if is_signed and self.y < self.bottom:
                x = self.left + indent
                self.sheet.pen.line((x, self.y, x + 0.8 * pitch, self.y), 0)
            elif has_heads:
                name = business.label(rng, 1, 2) + rng.choice(["", ":"])
                self.line(name, font if font is self.small else self.bold, across, indent)
            if block == count - 1 and rng.random() < 0.5:
                self.particulars(font, indent)
            else:
                for _ in range(rng.randint(2, 5)):
                    self.line(font.wrap(_address_line(rng), pitch - 15)[0], font, across, indent)
            bottom = max(bottom, self.y)
        self.y = bottom

    def particulars(self, font: Face | None = None, indent: float = 0) -> None:
        """Names with their values, as an invoice's number and date. Or with a line to write on."""
        rng, font = self.rng, font or self.plain
        colon = rng.choice([":", ":", ":", ""])
        names = [business.label(rng, 1, 2) + colon for _ in range(rng.randint(2, 6))]
        tab = max(map(font.width, names)) + rng.uniform(0.5, 4) * font.size
        is_blank, is_tabbed = rng.random() < 0.15, rng.random() < 0.7
        across = int(indent > 0 and rng.random() < 0.3)
        own = self.bold if font is self.plain and rng.random() < 0.4 else font
        for name in names:
            value = rng.choice([text.dates(rng), text.codes(rng), lambda: _address_line(rng)])()
            x = indent + (tab if is_tabbed else own.width(f"{name} "))
            if self.y + font.size < self.bottom and x + 60 < self.width:
                self.sheet.write(own, name, self.left + indent, self.y + font.size)
                if is_blank:
                    y = self.y + font.size + 2
                    self.sheet.pen.line((self.left + x, y, self.left + self.width, y), 0)
                self.line("" if is_blank else font.wrap(value, self.width - x)[0], font, across, x)

    def listing(self) -> None:
        """A program's text, or formulas with their numbers."""
        rng = self.rng
        if rng.random() < 0.5:
            mono = face(_MONO, self.small.size, False)
            for _ in range(rng.randint(3, 12)):
                line = f"{text.word(rng)} {rng.choice('=:{(')} {business.places(rng)()}"
                self.line(mono.wrap(line, self.width - 60)[0], mono, indent=rng.choice([0, 25, 50]))
            return
        for number in range(rng.randint(1, 4)):
            x, self.y = self.left + self.width * rng.uniform(0.15, 0.3), self.y + 12
            for _ in range(min(rng.randint(3, 9), self.width // 60) * (self.y + 30 < self.bottom)):
                for rise in rng.choice([[0], [0], [9, -9], [0, -5]]):
                    sign = rng.choice([*"xyzabn=+−12", "log", "(x)"])
                    self.sheet.write(self.plain, sign, x, self.y + self.size - rise)
                x += rng.uniform(14, 34)
            self.line(f"({number + 1})", self.plain, 1)
            self.y += 12


def _number(rng: Random, first: int, level: int | None = None) -> str:
    depth = rng.randrange(3) if level is None else level
    return ".".join(map(str, [first, *(rng.randint(1, 9) for _ in range(depth))]))


def _address_line(rng: Random) -> str:
    name, number = business.label(rng, 1, 3).title(), rng.randint(1, 999)
    forms = [name, name, f"{number} {name}", f"{name} {number}", f"{number:05} {name}"]
    forms += [f"Tel: +{number % 90} {number} {number * 731}", business.places(rng)()]
    return rng.choice([*forms, f"IBAN DE{number % 90} {number:04} {number * 7:04} {number * 3:04}"])

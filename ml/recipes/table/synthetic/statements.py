"""Financial statements as annual reports print them: no grid, and much to mistake for one."""

from dataclasses import dataclass, replace
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.fonts import face
from ml.recipes.table.synthetic.styles import (
    BLACK,
    BOTTOM,
    CENTRE,
    LEFT,
    RIGHT,
    SERIF,
    TOP,
    WHITE,
    Draft,
    Rule,
    Style,
    body_rows,
    choose_page,
)
from ml.tables.cells import Cell

_PERIODS = [
    "Year Ended",
    "Years ended",
    "As of",
    "At",
    "Three Months Ended",
    "Six months ended",
    "",
]
_ENDS = ["December 31,", "December 31,", "June 30,", "September 30,", "March 31", "31 December"]
_UNITS = ["(in millions)", "(In thousands)", "(Dollars in millions)", "(unaudited)", "$ million"]
_STRIPES = [(204, 238, 255), (204, 238, 255), (230, 230, 230), (214, 240, 214), (225, 232, 245)]


@dataclass(frozen=True)
class _Figures:
    """How one column's numbers are written."""

    digits: int
    decimals: int
    per_cent: bool


def statement(rng: Random) -> Draft:
    return _Statement(rng).draft


class _Statement:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        page = choose_page(
            rng, SERIF, (0.25, rng.choice([0.5, 1.1])), (0.02, rng.choice([0.15, 0.4]))
        )
        self.draft = Draft(page)
        self._row = 0
        self._groups, self._members = rng.choices(
            [(1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (1, 6), (2, 2), (2, 3), (3, 2), (2, 4)],
            [2, 6, 7, 3, 3, 1, 3, 2, 1, 0.5],
        )[0]
        self._count = self._groups * self._members
        usual = _Figures(
            rng.randint(2, 7 if self._count < 6 else 5), rng.choice([0, 0, 0, 1, 2]), False
        )
        members = [usual] * self._members
        if self._members > 1 and rng.random() < 0.3:
            members[-1] = _Figures(2, rng.choice([0, 1, 1]), True)
        self._figures = members * self._groups

        self._sign = rng.choices(["$", "€", "£", ""], [16, 1, 1, 3])[0]
        self._signs_apart = rng.random() < 0.8
        self._signs_everywhere = rng.random() < 0.15
        self._per_cent = rng.choice(["%", " %"])
        self._dash = rng.choice(["—", "—", "–", "-"])
        self._negative = rng.choices(["({})", "-{}"], [9, 1])[0]
        self._negative_share = rng.choice([0, 0.1, 0.3])
        self._empty_share = rng.choice([0, 0, 0, 0.2])
        self._bold_first = rng.random() < 0.15
        self._stripe = rng.choice(_STRIPES) if rng.random() < 0.3 else None
        self._indent = page.ems(rng.choice([0, 0.6, 1, 1.5]))

        self._full_rules = rng.random() < 0.3
        width = rng.choice([1, page.scale, page.scale, page.scale + 1])
        self._rule = Rule(BLACK, width, 0 if self._full_rules else page.pad_x * rng.uniform(0.7, 1))
        hairline = Rule(rng.choice([BLACK, (170, 170, 170)]), page.scale)
        self._row_rule = hairline if self._full_rules and rng.random() < 0.4 else None
        self._closing = rng.choice(
            [replace(self._rule, double=True)] * 3
            + [replace(self._rule, width=2 * page.scale), self._rule]
        )

        wrap_at = page.ems(rng.uniform(11, 26 if self._count < 5 else 17))
        self._label = Style(
            down=BOTTOM,
            wrap_at=wrap_at,
            wrapped_indent=page.ems(rng.choice([0, 0.6, 1, 1])),
            least_width=round(wrap_at * rng.uniform(0.5, 1.2)),
            leader=rng.choice([".", ". ", ". "]) if rng.random() < 0.35 else "",
        )
        closer = ")%" if any(figures.per_cent for figures in self._figures) else ")"
        self._value = Style(
            across=RIGHT,
            down=BOTTOM if self._label.leader or rng.random() < 0.85 else TOP,
            least_width=page.ems(
                rng.choice([0, rng.uniform(3, 6), rng.uniform(4, 8 - self._count / 3)])
            ),
            overhang=face(page.family, page.size, False).width(closer) if rng.random() < 0.8 else 0,
        )
        if rng.random() < 0.94:
            self._add_header()
        self.draft.header_rows = self._row
        self._add_body()

    def _add_header(self) -> None:
        rng, page = self._rng, self.draft.page
        style = Style(
            bold=rng.random() < 0.75,
            across=rng.choice([CENTRE, CENTRE, RIGHT]),
            down=BOTTOM,
            wrap_at=page.ems(rng.uniform(4, 8)),
            space_below=page.scale,
            below=self._rule if rng.random() < 0.92 else None,
        )
        if rng.random() < 0.08:
            style = replace(style, fill=rng.choice([(31, 56, 100), (50, 50, 50)]), ink=WHITE)
        spanning = replace(style, across=CENTRE, wrap_at=page.ems(6 * self._members))
        year = rng.randint(1998, 2032)
        years = [str(year - n) for n in range(self._count)]
        period = f"{rng.choice(_PERIODS)} {rng.choice(_ENDS)}".strip()
        names = self._column_names(years)
        lone = (
            self._groups == 1
            and self._members > 2
            and (self._figures[-1].per_cent or rng.random() < 0.1)
        )
        spanned = self._count - 1 if lone else self._count
        if spanned > 1 and rng.random() < (0.5 if self._groups == 1 else 0.25):
            self.draft.add(Cell(0, 1, colspan=spanned, text=period), spanning)
            self._row += 1
        if self._groups > 1:
            dated = not names[0][-4:].isdigit()
            for group in range(self._groups):
                name = years[group] if dated else business.label(rng)
                cell = Cell(self._row, 1 + group * self._members, colspan=self._members, text=name)
                self.draft.add(cell, spanning)
            self._row += 1
        for column, name in enumerate(names * self._groups, 1):
            top = 0 if lone and column == self._count else self._row
            self.draft.add(Cell(top, column, rowspan=self._row + 1 - top, text=name), style)
        self._row += 1

        stub = rng.choices(["", rng.choice(_UNITS), business.label(rng)], [5, 3, 2])[0]
        stub_style = replace(style, across=LEFT, wrap_at=self._label.wrap_at)
        if stub:
            stub_style = replace(stub_style, italic=stub in _UNITS and rng.random() < 0.4)
            self.draft.add(Cell(0, 0, rowspan=self._row, text=stub), stub_style)
        else:
            for row in range(self._row):
                ruled = self._full_rules and row == self._row - 1
                self.draft.add(
                    Cell(row, 0), replace(stub_style, below=style.below if ruled else None)
                )
        if stub not in _UNITS and self._count > 1 and rng.random() < 0.3:
            units = Style(across=CENTRE, bold=style.bold, italic=rng.random() < 0.3)
            self.draft.add(Cell(self._row, 0), Style())
            self.draft.add(Cell(self._row, 1, colspan=self._count, text=rng.choice(_UNITS)), units)
            self._row += 1

    def _column_names(self, years: list[str]) -> list[str]:
        rng = self._rng
        if rng.random() < 0.35:
            return [business.label(rng, 1, 4) for _ in range(self._members)]
        day = f"{rng.choice(text.MONTHS)}. {rng.randint(28, 31)},\n"
        prefix = rng.choices(["", day, "Fiscal ", "FY"], [14, 3, 1, 1])[0]
        names = [prefix + year for year in years[: self._members]]
        if self._figures[-1].per_cent:
            names[-1] = rng.choice(["Change", "% Change", "%", "Percent of total"])
        return names

    def _add_body(self) -> None:
        rng = self._rng
        last = self._row + body_rows(rng)
        sectioned = last - self._row > 3 and rng.random() < 0.55
        gap = self.draft.page.ems(rng.choice([0, 0, 0.4, 0.9]))
        heading = replace(
            self._label, leader="", bold=rng.random() < 0.6, italic=rng.random() < 0.15
        )
        colon = rng.choice([":", ":", ""])
        bold_totals = rng.random() < 0.4
        while self._row < last:
            at_top = self._row == self.draft.header_rows
            if sectioned:
                cell = Cell(
                    self._row, 0, colspan=self._count + 1, text=business.label(rng, 1, 4) + colon
                )
                self._add(cell, replace(heading, space_above=0 if at_top else gap))
                self._row += 1
            run = rng.randint(1, 5) if sectioned or rng.random() < 0.3 else last - self._row
            indent = self._indent if sectioned else 0
            for number in range(run):
                name = business.label(rng, 1, rng.choice([2, 3, 4, 4, 9]))
                name += f" ({rng.choice('123ab')})" if rng.random() < 0.06 else ""
                self._add_row(
                    name, replace(self._label, indent=indent), self._value, at_top and number == 0
                )
            if run > 1 and rng.random() < 0.75:
                self._add_total(indent, bold_totals, closing=self._row + 1 >= last)

    def _add_total(self, indent: int, bold: bool, closing: bool) -> None:
        rng, page = self._rng, self.draft.page
        name = rng.choices(
            ["Total", "Total " + business.label(rng).lower(), "Net " + text.word(rng), ""],
            [4, 5, 2, 1],
        )[0]
        below = self._closing if closing else rng.choice([None, self._rule])
        room = 2 * below.width + 1 if below and below.double else page.scale
        value = replace(self._value, bold=bold, above=self._rule, below=below)
        value = replace(value, space_above=page.scale, space_below=room)
        label = replace(self._label, bold=bold, indent=rng.choice([0, indent + self._indent]))
        label = replace(label, space_below=room)
        if self._full_rules:
            label = replace(label, above=self._rule, below=below)
        self._add_row(name, label, value, signed=closing)

    def _add_row(self, name: str, label: Style, value: Style, signed: bool) -> None:
        rng = self._rng
        self._add(Cell(self._row, 0, text=name), label)
        sign = self._sign if signed or self._signs_everywhere else ""
        ratios = bool(name) and rng.random() < 0.05
        kept = rng.randrange(self._count)
        for index, figures in enumerate(self._figures):
            figures = _Figures(2, 1, True) if ratios else figures
            written = self._number(figures)
            style = replace(value, bold=True) if self._bold_first and index == 0 else value
            if (
                not signed
                and index != kept
                and rng.random() < self._empty_share
                and self._row > self.draft.header_rows
            ):
                written = ""
            elif sign and not figures.per_cent:
                written = f"{sign} {written}" if self._signs_apart else sign + written
                style = replace(style, sign_apart=self._signs_apart)
            self._add(Cell(self._row, index + 1, text=written), style)
        self._row += 1

    def _number(self, figures: _Figures) -> str:
        rng = self._rng
        if rng.random() < 0.07:
            return self._dash
        value = 10 ** rng.uniform(max(0, figures.digits - 3), figures.digits)
        written = f"{value:,.{figures.decimals}f}"
        if rng.random() < self._negative_share:
            written = self._negative.format(written)
        if figures.per_cent:
            written += "%" if written.endswith(")") else self._per_cent
        return written

    def _add(self, cell: Cell, style: Style) -> None:
        striped = (cell.row - self.draft.header_rows) % 2 == 0
        fill = self._stripe if striped else None
        self.draft.add(cell, replace(style, fill=fill, below=style.below or self._row_rule))

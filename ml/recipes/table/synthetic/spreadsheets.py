"""Screenshots of spreadsheets: pale gridlines, tight rows, fills, and cells left empty."""

import string
from dataclasses import replace
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.styles import (
    BLACK,
    BOTTOM,
    CENTRE,
    LEFT,
    RIGHT,
    SANS,
    WHITE,
    Draft,
    Rule,
    Style,
    body_rows,
    choose_page,
)
from ml.recipes.table.synthetic.themes import grey, unmistakable
from ml.tables.cells import Cell

_FILLS = [(255, 255, 0), (255, 242, 204), (198, 239, 206), (255, 199, 206), (221, 235, 247)]
_STRONG_FILLS = [(68, 114, 196), (31, 78, 121), (84, 130, 53), (64, 64, 64), (197, 90, 17)]


def spreadsheet(rng: Random) -> Draft:
    page = choose_page(rng, SANS, (0.15, 0.4), (0.04, 0.25))
    used = rng.randint(2, 7)
    columns = used + rng.choices([0, 1, 2], [8, 1.4, 0.6])[0]
    spare_rows = rng.choices([0, 1, 2, 3], [8, 0.8, 0.6, 0.6])[0]
    line = Rule(grey(rng.randint(195, 226) if rng.random() < 0.85 else 0), page.scale)
    if spare_rows or columns > used:
        line = unmistakable(line, page, contrast=46)
    plain = Style(down=BOTTOM, above=line, below=line, left=line, right=line)
    plain = replace(plain, least_width=page.ems(rng.uniform(3, 7)))
    writers = [business.column(rng) for _ in range(used)]
    writers[0] = (lambda: business.label(rng), LEFT)
    writers[-1] = (business.amounts(rng), RIGHT)
    spacer = rng.randrange(1, used - 1) if used > 3 and rng.random() < 0.12 else None
    draft = Draft(page)

    def add_row(row: int, values: list[tuple[str, Style]], start: int = 0) -> None:
        for column in range(start, columns):
            value, style = values[column] if column < len(values) else ("", plain)
            value = "" if column == spacer else value
            if style.fill and not value:  # Nothing else would show where this cell ends.
                edge = Rule(grey(150), page.scale)
                style = replace(style, above=edge, below=edge, left=edge, right=edge)
            draft.add(Cell(row, column, text=value), style)

    header = _header_style(rng, plain)
    row = 0
    if rng.random() < 0.3:
        title = replace(
            _header_style(rng, plain), bold=True, across=rng.choice([CENTRE, CENTRE, LEFT])
        )
        draft.add(Cell(0, 0, colspan=used, text=business.label(rng, 2, 4)), title)
        add_row(0, [], start=used)
        row += 1
    if row or rng.random() < 0.93:
        names = [business.heading(rng) for _ in range(used)]
        if header != plain and rng.random() < 0.2:
            names[1:] = text.MONTHS[: used - 1]
            writers[1:] = [writers[-1]] * (used - 1)
        across = rng.choice([LEFT, CENTRE, None])
        aligned = [
            replace(header, across=usual if across is None else across) for _, usual in writers
        ]
        add_row(row, list(zip(names, aligned, strict=True)))
        row += 1
    draft.header_rows = row

    empty_share, blank_share = rng.choice([0, 0, 0.1, 0.35]), rng.choice([0, 0, 0.15])
    marked_share = rng.choice([0, 0, 0.08])
    stripe = rng.choice(_FILLS[1:]) if rng.random() < 0.15 else None
    rows = body_rows(rng) + 1
    for number in range(rows):
        values = []
        inner = 0 < number < rows - 1
        for write, across in writers:
            value = "" if inner and rng.random() < empty_share else write()
            fill = stripe if number % 2 else None
            fill = rng.choice(_FILLS) if rng.random() < marked_share else fill
            ink = (192, 0, 0) if value.startswith(("-", "(")) and marked_share else BLACK
            values.append((value, replace(plain, across=across, fill=fill, ink=ink)))
        if inner and rng.random() < blank_share:
            values = values[: rng.choice([0, 0, 1])]
        add_row(row, values)
        row += 1
    if rng.random() < 0.35:
        total = replace(
            plain,
            bold=True,
            above=Rule(BLACK, page.scale),
            fill=rng.choice([None, None, *_FILLS[1:]]),
        )
        sums = [
            (write() if across == RIGHT else "", replace(total, across=across))
            for write, across in writers
        ]
        add_row(row, [("Total", total), *sums[1:]])
        row += 1
    for extra in range(spare_rows):
        add_row(row + extra, [])
    return _with_coordinates(draft, plain) if rng.random() < 0.1 else draft


def _header_style(rng: Random, plain: Style) -> Style:
    bold = replace(plain, bold=True)
    tinted = replace(bold, fill=rng.choice([*_FILLS, grey(217), grey(240)]))
    strong = replace(bold, fill=rng.choice(_STRONG_FILLS), ink=WHITE)
    if rng.random() < 0.4:  # A fill hides the gridlines.
        tinted = replace(tinted, left=None, right=None)
    return rng.choices([plain, bold, tinted, strong], [1, 3, 3, 3])[0]


def _with_coordinates(sheet: Draft, plain: Style) -> Draft:
    """The letters above and the numbers beside the sheet. They are ruled, so they are cells."""
    table = sheet.table()
    style = replace(plain, fill=grey(238), ink=grey(70), across=CENTRE, least_width=sheet.page.size)
    draft = Draft(sheet.page, sheet.header_rows + 1)
    for column, letter in enumerate(["", *string.ascii_uppercase[: table.columns]]):
        draft.add(Cell(0, column, text=letter), style)
    for row in range(1, table.rows + 1):
        draft.add(Cell(row, 0, text=str(row)), style)
    for cell, cell_style in sheet.cells:
        draft.add(replace(cell, row=cell.row + 1, column=cell.column + 1), cell_style)
    return draft

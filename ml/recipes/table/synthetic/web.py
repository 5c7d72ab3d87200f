"""Tables as a browser draws them, in light and dark themes."""

from dataclasses import dataclass, replace
from random import Random

from ml.recipes.table.synthetic import business
from ml.recipes.table.synthetic.content import headings
from ml.recipes.table.synthetic.styles import BOTTOM, CENTRE, LEFT, RIGHT, Draft, Style, body_rows
from ml.recipes.table.synthetic.text import Writer
from ml.recipes.table.synthetic.themes import Theme, choose_theme
from ml.tables.cells import Cell

_RULINGS = {"grid": 8, "separate": 2, "rows": 5, "columns": 0.5, "header": 2.5, "none": 3}


@dataclass(frozen=True)
class _Column:
    write: Writer
    style: Style


def web_table(rng: Random) -> Draft:
    theme = choose_theme(rng, _RULINGS, dark_share=0.2)
    turned = rng.random() < 0.12
    [count] = rng.choices(range(2, 9), [2, 5, 6, 5, 3, 1, 1])
    if turned:
        count += 2
    grouped = count > 2 and rng.random() < 0.22
    columns = _columns(rng, theme, count, grouped, narrow=turned)
    weights = [0 if turned else 1, 14, 5 if count > 2 else 0, 1 if count > 4 else 0]
    draft = Draft(theme.page, header_rows=rng.choices([0, 1, 2, 3], weights)[0])
    if draft.header_rows:
        stubs = 2 if grouped and count > 5 else 1
        _add_header(draft, rng, theme, columns, stubs, turned)
    row = _add_body(draft, rng, theme, columns, grouped)
    if rng.random() < 0.22:
        _add_total(draft, rng, theme, columns, row)
    return theme.dress(draft)


def _columns(rng: Random, theme: Theme, count: int, grouped: bool, narrow: bool) -> list[_Column]:
    page = theme.page
    wrap_at = page.ems(rng.uniform(9, 20))
    longest = rng.choice([1, 2, 2, 3, 6])
    common = rng.choice([None, None, None, LEFT, CENTRE])
    least = 0 if narrow or rng.random() < 0.6 else page.ems(rng.uniform(3, 36 / count))
    shared = None
    if narrow or rng.random() < 0.25:
        kinds = [business.counts] * (3 if narrow else 1) + [business.amounts, business.percentages]
        shared = rng.choice(kinds)(rng), CENTRE if narrow else RIGHT

    def name() -> str:
        return business.label(rng, 1, longest)

    def notes() -> str:
        if rng.random() < 0.3:
            lines = rng.randint(1, 3 if theme.ruled else 2)
            return "\n".join(business.label(rng) for _ in range(lines))
        return business.label(rng, 2, 12)

    named = 2 if grouped else 1
    columns = []
    for number in range(count):
        write, across = shared or business.column(rng)
        style = replace(theme.body if number else theme.first_column, least_width=least)
        style = replace(style, across=across if common is None else common)
        if number < named and rng.random() < 0.85:
            write, style = name, replace(style, across=LEFT, wrap_at=wrap_at)
        elif not shared and count < 6 and number == count - 1 and rng.random() < 0.3:
            write, style = notes, replace(style, across=LEFT, wrap_at=wrap_at)
        if across == LEFT and not style.fill and rng.random() < 0.15:
            style = replace(style, ink=theme.link, underlined=rng.random() < 0.7)
        columns.append(_Column(write, style))
    return columns


def _add_header(
    draft: Draft, rng: Random, theme: Theme, columns: list[_Column], stubs: int, turned: bool
) -> None:
    rows = draft.header_rows
    capitals = rng.random() < 0.15
    centred = rng.random() < 0.35
    turns = rng.choice([1, 1, -1]) if turned else 0
    wrap_at = theme.page.ems(rng.uniform(6, 14))
    cells = [Cell(0, column, rowspan=rows) for column in range(stubs)]
    cells += headings(rng, range(rows), range(stubs, len(columns)), must_span=True)
    unmerged = theme.ruled and rng.random() < 0.15
    for cell in cells:
        name = "" if cell.column == 0 and rng.random() < 0.15 else business.heading(rng)
        name = name.upper() if capitals and name.isascii() else name
        across = CENTRE if centred or cell.colspan > 1 else columns[cell.column].style.across
        style = replace(theme.header, across=across, wrap_at=wrap_at * cell.colspan)
        if turns and cell.column >= stubs and cell.colspan == 1:
            style = replace(
                style, quarter_turns=turns, down=BOTTOM, across=LEFT if turns > 0 else RIGHT
            )
        if cell.rowspan > 1 and (unmerged or not (name or theme.ruled)):
            for row in range(cell.row, rows - 1):
                draft.add(Cell(row, cell.column), style)
            cell = Cell(rows - 1, cell.column)
        draft.add(replace(cell, text=name), style)


def _add_body(
    draft: Draft, rng: Random, theme: Theme, columns: list[_Column], grouped: bool
) -> int:
    """Gives the number of the row after it."""
    row = draft.header_rows
    last = row + max(2, body_rows(rng))
    sectioned = not grouped and rng.random() < 0.12
    empty_share = rng.choice([0, 0, 0, 0.08, 0.3 if theme.ruled else 0.15])
    merged_share = 0.1 if theme.ruled and rng.random() < 0.2 else 0
    first_column = 1 if grouped else 0
    while row < last:
        if sectioned:
            draft.add(Cell(row, 0, colspan=len(columns), text=business.label(rng)), theme.section)
            row += 1
        run = rng.randint(2 if sectioned else 1, 4)
        if grouped:
            draft.add(Cell(row, 0, rowspan=run, text=columns[0].write()), columns[0].style)
        taken: set[tuple[int, int]] = set()
        for line in range(row, row + run):
            kept = {first_column, rng.randrange(1, len(columns))}
            for number in range(first_column, len(columns)):
                if (line, number) in taken:
                    continue
                cell = Cell(line, number, text=columns[number].write())
                style = columns[number].style
                if number not in kept and rng.random() < merged_share:
                    if line + 1 < row + run and rng.random() < 0.5:
                        cell = replace(cell, rowspan=2)
                        taken.add((line + 1, number))
                    elif (
                        number + 1 < len(columns) and (line, number + 1) not in taken and line > row
                    ):
                        cell, style = replace(cell, colspan=2), replace(style, across=CENTRE)
                        taken.add((line, number + 1))
                elif number not in kept and line > row and rng.random() < empty_share:
                    cell = replace(cell, text="")
                draft.add(cell, style)
        row += run
    return row


def _add_total(draft: Draft, rng: Random, theme: Theme, columns: list[_Column], row: int) -> None:
    span = rng.randint(1, len(columns) - 1) if theme.ruled and rng.random() < 0.5 else 1
    name = rng.choice(["Total", "Total", "TOTAL", "Sum", "Average", "All"])
    across = rng.choice([LEFT, RIGHT]) if span > 1 else columns[0].style.across
    draft.add(Cell(row, 0, colspan=span, text=name), replace(theme.total, across=across))
    for number, column in enumerate(columns[span:], span):
        value = column.write()
        summed = number == len(columns) - 1 or not any(map(str.isalpha, value))
        style = replace(theme.total, across=column.style.across, wrap_at=column.style.wrap_at)
        draft.add(Cell(row, number, text=value if summed else ""), style)

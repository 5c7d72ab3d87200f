"""Tables that fill a page's width: prose and lists in cells, ledgers, and sheets of figures."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.content import headings
from ml.recipes.table.synthetic.styles import (
    BOTTOM,
    BULLET,
    CENTRE,
    LEFT,
    MIDDLE,
    RIGHT,
    TOP,
    Draft,
    Style,
)
from ml.recipes.table.synthetic.text import Writer
from ml.recipes.table.synthetic.themes import Theme, choose_theme
from ml.tables.cells import Cell

_Column = tuple[Writer, Style]


def prose_table(rng: Random) -> Draft:
    theme = choose_theme(rng, {"grid": 9, "rows": 5, "columns": 0.5, "header": 2, "none": 1}, 0)
    count = rng.choices(range(2, 7), [5, 4, 3, 2, 1])[0]
    # Without a rule or a band, a cell's paragraphs could not be told from rows.
    is_parted = theme.ruling in ("grid", "rows") or bool(theme.stripe)
    longest = rng.choice([8, 20, 20, 60, 120])
    pad_y = rng.choice(
        [theme.page.pad_y, 0 if is_parted and longest > 20 else theme.page.size // 2]
    )
    theme = replace(theme, page=replace(theme.page, pad_y=pad_y))

    def prose() -> str:
        parts = [text.sentences(rng, rng.randint(2, longest))]
        if rng.random() < lists:
            items = (
                text.sentences(rng, rng.randint(2, 12))
                for _ in range(rng.randint(2, 3 + longest // 12))
            )
            parts[rng.random() < 0.5 :] = [f"{BULLET} {item}" for item in items]
            if len(parts) < 4 and rng.random() < 0.3:
                parts.append(text.sentences(rng, rng.randint(2, longest)))
        elif is_parted and longest > 20 and rng.random() < 0.3:
            parts += [business.label(rng, 1, 6) for _ in range(rng.randint(1, 4))]
        return "\n".join(parts)

    lists = rng.choice([0, 0, 0.3, 0.9])
    body = replace(theme.body, down=rng.choice([TOP, TOP, TOP, MIDDLE]))
    wordy = {rng.randrange(1, count), *(n for n in range(1, count) if rng.random() < 0.3)}
    columns: list[_Column] = []
    for number in range(count):
        if number in wordy:
            width = theme.page.ems(rng.uniform(20, 36) / len(wordy) + (0 if count > 3 else 4))
            columns.append((prose, replace(body, wrap_at=width, least_width=width)))
            continue
        write, across = business.column(rng)
        if rng.random() < (0.3 if number else 0.6):
            write, across = (lambda: business.label(rng, 1, 5)), rng.choice([LEFT, LEFT, CENTRE])
        elif not number and rng.random() < 0.6:
            write, across = _counter(rng), rng.choice([LEFT, CENTRE])
        style = replace(body if number else theme.first_column, across=across, down=body.down)
        columns.append((write, replace(style, wrap_at=theme.page.ems(rng.uniform(5, 12)))))
    header_rows = rng.choices([0, 1, 2], [2, 10, count > 3])[0]
    return _filled(
        rng,
        theme,
        columns,
        header_rows,
        rng.randint(2, 9),
        rng.choice([0, 0, 0.15]),
        longest <= 20 and not lists,
    )


def ledger(rng: Random) -> Draft:
    """A bank's statement, or the like: each row has an amount in one of two columns."""
    theme = choose_theme(rng, {"grid": 2, "rows": 3, "columns": 2, "header": 6, "none": 1}, 0)
    body = replace(theme.body, down=rng.choice([TOP, TOP, TOP, MIDDLE, BOTTOM]))
    lines, amount, dates = rng.choice([1, 2, 4]), business.amounts(rng), text.dates(rng)
    is_debit = [False]

    def details() -> str:
        is_debit[0] = rng.random() < 0.7
        more = [text.codes(rng), lambda: business.label(rng, 1, 5)]
        extra = (rng.choice(more)() for _ in range(rng.randrange(lines)))
        return "\n".join([business.label(rng, 1, 4), *extra])

    figure = replace(body, across=RIGHT, least_width=theme.page.ems(rng.uniform(3, 6)))
    dated = rng.choice([1, 1, 0.5])
    columns: list[_Column] = [(lambda: dates() if rng.random() < dated else "", body)]
    columns += [(rng.choice([dates, text.codes(rng)]), body)] * (rng.random() < 0.4)
    columns.append((details, replace(body, least_width=theme.page.ems(rng.uniform(8, 20)))))
    columns.append((lambda: amount() * is_debit[0], figure))
    columns.append((lambda: amount() * (not is_debit[0]), figure))
    columns += [(amount, figure)] * (rng.random() < 0.8)
    return _filled(rng, theme, columns, 1, rng.randint(3, 16), 0)


def figure_sheet(rng: Random) -> Draft:
    """Statistics: names, and many narrow columns under headings of several lines."""
    theme = choose_theme(rng, {"grid": 7, "rows": 3, "columns": 2, "header": 5, "none": 2}, 0)
    page = replace(theme.page, pad_x=max(2, theme.page.ems(rng.uniform(0.25, 0.7))))
    theme = replace(theme, page=replace(page, pad_y=page.ems(rng.uniform(0, 0.3))))
    across = rng.choice([RIGHT, RIGHT, CENTRE, CENTRE, LEFT])
    down = rng.choice([TOP, MIDDLE, BOTTOM])
    kinds = [business.counts, business.percentages, text.numbers, text.numbers, text.figures]
    shared = [rng.choice(kinds)(rng) for _ in range(rng.choice([1, 2, 5]))]
    words = rng.choice([1, 2, 4, 8])
    names = replace(theme.first_column, wrap_at=page.ems(rng.uniform(7, 18)), down=down)
    names = replace(names, wrapped_indent=rng.choice([0, 0, page.size]))
    columns: list[_Column] = [(_counter(rng), replace(theme.body, down=down))] * (
        rng.random() < 0.3
    )
    columns.append((lambda: business.label(rng, 1, words), names))
    figure = replace(theme.body, across=across, down=down)
    columns += [(shared[n % len(shared)], figure) for n in range(rng.randint(1, 12))]
    header_rows = rng.choices([1, 2, 3], [6, 4 * (len(columns) > 2), len(columns) > 6])[0]
    empty = rng.choice([0, 0, 0, 0.1, 0.5])
    draft = _filled(rng, theme, columns, header_rows, rng.randint(3, 14), empty)
    is_turned, is_outside = rng.random() < 0.12, rng.random() < 0.12 and len(columns) > 2
    for number, (cell, style) in enumerate(draft.cells):
        is_lowest = cell.row + cell.rowspan == draft.header_rows and cell.colspan == 1
        if is_turned and is_lowest and cell.column:
            style = replace(style, quarter_turns=1, down=BOTTOM, across=LEFT, wrap_at=page.ems(14))
        if is_outside and cell.column + cell.colspan == 1:  # the names, outside the frame
            style = replace(style, fill=None, above=None, below=None, left=None)
        draft.cells[number] = cell, style
    return draft


def _counter(rng: Random) -> Writer:
    form = rng.choice(["{}", "{}", "{}.", "1.{}", "({})", "A{}", "4.2.{}"])
    numbers = iter(range(rng.choice([1, 1, rng.randrange(90)]), 999))
    return lambda: form.format(next(numbers))


def _filled(
    rng: Random,
    theme: Theme,
    columns: list[_Column],
    header_rows: int,
    rows: int,
    empty: float,
    may_group: bool = True,
) -> Draft:
    count, page = len(columns), theme.page
    top = int(theme.ruled and rng.random() < 0.06)  # a title in its frame
    draft = Draft(page, header_rows + top)
    if top:
        title = replace(theme.header, across=rng.choice([LEFT, CENTRE]))
        draft.add(Cell(0, 0, colspan=count, text=business.label(rng, 1, 5)), title)
    if header_rows:
        _add_header(draft, rng, theme, columns, range(top, top + header_rows))
    is_grouped = theme.ruling in ("grid", "rows") and may_group and rng.random() < 0.4
    sections = rng.choice([0, 0, 0, 0.2, 0.4 * is_grouped])
    # Only rules show that a name stands for several rows. Without them it is in the first.
    groups = rng.choice([1, 1, 1, 4]) if count > 2 and not is_grouped else 1
    row, stop = draft.header_rows, draft.header_rows + rows
    while row < stop:
        if rng.random() < sections:
            across = rng.choice([LEFT, LEFT, LEFT, CENTRE])
            section = replace(theme.section, across=across)
            draft.add(Cell(row, 0, colspan=count, text=business.label(rng, 1, 4)), section)
            row += 1
        run = rng.randint(1, groups)
        for line in range(row, row + run):
            kept = rng.randrange(1, count)
            for number, (write, style) in enumerate(columns):
                if number or line == row:
                    is_empty = number not in (0, kept) and rng.random() < empty
                    rowspan = run if theme.ruled and not number else 1
                    draft.add(Cell(line, number, rowspan, text="" if is_empty else write()), style)
                elif not theme.ruled:
                    draft.add(Cell(line, 0), style)
        row += run
    return _ruled_by_groups(theme.dress(draft), rng) if is_grouped else theme.dress(draft)


def _ruled_by_groups(draft: Draft, rng: Random) -> Draft:
    """Only some of its rows have a rule below them. Those with a section's name do."""
    last = max(cell.row for cell, _ in draft.cells)
    ruled = {row for row in range(last) if rng.random() < 0.15} | {*range(draft.header_rows), last}
    ruled |= {cell.row - side for cell, _ in draft.cells if cell.colspan > 1 for side in (0, 1)}
    cells = [
        (cell, style if cell.row + cell.rowspan - 1 in ruled else replace(style, below=None))
        for cell, style in draft.cells
    ]
    return replace(draft, cells=cells)


def _add_header(
    draft: Draft, rng: Random, theme: Theme, columns: list[_Column], rows: range
) -> None:
    cells = [Cell(rows.start, 0, len(rows)), *headings(rng, rows, range(1, len(columns)), True)]
    words, centred = rng.choice([1, 2, 3, 6]), rng.random() < 0.45
    years = iter(range(rng.randint(1990, 2020), 2100))
    name: Callable[[], str] = rng.choices(
        [
            lambda: business.label(rng, 1, words),
            lambda: text.heading(rng),
            lambda: str(next(years)),
        ],
        [5, 3, len(columns) > 3],
    )[0]
    down, wrap_at = rng.choice([TOP, MIDDLE, BOTTOM]), theme.page.ems(rng.uniform(3, 9))
    for cell in cells:
        own = columns[cell.column][1]
        across = CENTRE if centred or cell.colspan > 1 else own.across
        room = max(wrap_at * cell.colspan, own.least_width)
        style = replace(theme.header, across=across, down=down, wrap_at=room)
        if cell.column or rng.random() < 0.8:
            cell = replace(cell, text=business.label(rng, 1, 3) if cell.colspan > 1 else name())
        elif not theme.ruled:
            for row in rows[:-1]:
                draft.add(Cell(row, 0), style)
            cell = Cell(rows[-1], 0)
        draft.add(cell, style)

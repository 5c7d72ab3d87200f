"""Forms, timesheets and lists of keys and values. Their empty ruled cells are cells too."""

from dataclasses import replace
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.styles import CENTRE, LEFT, RIGHT, Draft, body_rows
from ml.recipes.table.synthetic.themes import choose_theme
from ml.tables.cells import Cell

_RULED = {"grid": 12.0, "separate": 1.0}


def form(rng: Random) -> Draft:
    return rng.choices([_sheet_to_fill_in, _keys_and_values, _strip], [10, 8, 2])[0](rng)


def _sheet_to_fill_in(rng: Random) -> Draft:
    theme = choose_theme(rng, _RULED, dark_share=0.03)
    headings = [business.heading(rng) for _ in range(rng.randint(2, 7))]
    writers = [business.column(rng) for _ in headings]
    if rng.random() < 0.25:
        headings[1:] = [day[:3] for day in business.DAYS[: rng.choice([5, 7])]] + ["Total"]
        hours = rng.choice([business.times(rng), lambda: f"{rng.randint(1, 18) / 2:g}"])
        writers = [(hours, CENTRE)] * len(headings)
    first = rng.choice(["labels", "labels", "numbers", "days", "values"])
    rows = body_rows(rng) + 1
    filled_rows = rng.choice([0, rng.randint(1, rows), rng.randint(1, rows), rows])
    filled_share = rng.choice([0.3, 0.7, 1, 1])
    blank_columns = {column for column in range(1, len(headings)) if rng.random() < 0.2}
    all_rows_named = first != "values" and rng.random() < 0.5
    has_header = rng.random() < 0.92 or not filled_rows

    draft = Draft(theme.page, header_rows=int(has_header))
    across = rng.choice([LEFT, CENTRE])
    least = theme.page.ems(rng.uniform(1.5, 7))
    if has_header:
        for column, heading in enumerate(headings):
            unnamed = column == 0 and rng.random() < 0.15
            style = replace(theme.header, across=across, wrap_at=theme.page.ems(8))
            draft.add(Cell(0, column, text="" if unnamed else heading), style)
    for number in range(rows):
        filled = number < filled_rows and (number == 0 or rng.random() < 0.9)
        names = {
            "labels": business.label(rng),
            "numbers": str(number + 1),
            "days": business.DAYS[number % 7],
        }
        for column, (write, across) in enumerate(writers):
            style = replace(theme.body, across=across, least_width=least)
            value = ""
            if column == 0 and (filled or all_rows_named):
                value = names.get(first) or write()
                style = theme.first_column if all_rows_named else theme.body
            elif filled and column not in blank_columns and rng.random() < filled_share:
                value = write()
            draft.add(Cell(draft.header_rows + number, column, text=value), style)
    if rng.random() < 0.2:
        row, last = draft.header_rows + rows, len(headings) - 1
        span = rng.choice([1, last])
        draft.add(Cell(row, 0, colspan=span, text="Total"), replace(theme.total, across=RIGHT))
        for column in range(span, last + 1):
            draft.add(Cell(row, column), theme.total)
    return theme.dress(draft)


def _keys_and_values(rng: Random) -> Draft:
    theme = choose_theme(rng, {**_RULED, "rows": 5, "none": 4}, dark_share=0.08)
    page = theme.page
    columns = 4 if rng.random() < 0.25 else 2
    colon = rng.choice(["", "", ":"])
    key = replace(theme.first_column, bold=rng.random() < 0.6)
    key = replace(key, across=rng.choice([LEFT] * 7 + [RIGHT]))
    value = replace(theme.body, least_width=page.ems(rng.uniform(4, 28 / columns + 2)))
    value = replace(value, wrap_at=page.ems(rng.uniform(12, 24)))
    empty_share = rng.choice([0, 0, 0.3, 1]) if theme.ruled else 0
    amounts = business.amounts(rng) if rng.random() < 0.2 else None
    if amounts and key.across == LEFT:
        value = replace(value, across=RIGHT)

    draft = Draft(page)
    if rng.random() < 0.25:
        draft.header_rows = 1
        if theme.ruled and rng.random() < 0.5:
            title = replace(theme.header, across=rng.choice([LEFT, CENTRE]))
            draft.add(Cell(0, 0, colspan=columns, text=business.label(rng)), title)
        else:
            for column in range(columns):
                style = replace(theme.header, across=(value if column % 2 else key).across)
                draft.add(Cell(0, column, text=business.heading(rng)), style)
    for number in range(min(body_rows(rng) + 1, 14)):
        row = draft.header_rows + number
        if theme.ruled and number > 1 and rng.random() < 0.07:
            draft.add(Cell(row, 0, colspan=columns, text=business.label(rng)), theme.section)
            continue
        wide = theme.ruled and number > 0 and rng.random() < 0.3
        for column in range(0, 2 if wide else columns, 2):
            written = (amounts or business.column(rng)[0])()
            if not amounts and rng.random() < 0.15:
                written = business.label(rng, 3, 12)
            written = "" if rng.random() < empty_share else written
            draft.add(Cell(row, column, text=business.label(rng) + colon), key)
            draft.add(
                Cell(row, column + 1, colspan=columns - 1 if wide else 1, text=written), value
            )
    return theme.dress(draft)


def _strip(rng: Random) -> Draft:
    """One row, or one column."""
    if rng.random() < 0.45:
        theme = choose_theme(rng, _RULED, dark_share=0.05)
        draft = Draft(theme.page)
        for column in range(rng.randint(2, 6)):
            value = business.column(rng)[0]() if column else business.label(rng)
            draft.add(Cell(0, column, text=value), theme.body)
        return theme.dress(draft)
    theme = choose_theme(rng, {**_RULED, "rows": 4}, dark_share=0.05)
    draft = Draft(theme.page, header_rows=int(rng.random() < 0.7))
    write, across = business.column(rng)
    if draft.header_rows:
        draft.add(Cell(0, 0, text=text.heading(rng)), replace(theme.header, across=across))
    for row in range(draft.header_rows, rng.randint(3, 9)):
        draft.add(Cell(row, 0, text=write()), replace(theme.body, across=across))
    return theme.dress(draft)

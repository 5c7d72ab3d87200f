"""Invoices and price lists: items with quantities and prices, and the rows that add them up."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from ml.recipes.table.synthetic import business, text
from ml.recipes.table.synthetic.styles import CENTRE, LEFT, RIGHT, TOP, Draft, Style, body_rows
from ml.recipes.table.synthetic.themes import Theme, choose_theme
from ml.tables.cells import Cell

_RULINGS = {"grid": 9, "separate": 0.5, "rows": 4, "columns": 1.5, "header": 4, "none": 1}
# For each column in order: the share of invoices that have it, and its headings.
_COLUMNS = {
    "position": (0.3, ["#", "No.", "Pos.", "Line", "Item"]),
    "code": (0.3, ["SKU", "Code", "Part no.", "Ref.", "Item #"]),
    "date": (0.1, ["Date", "Delivered"]),
    "item": (1, ["Description", "Item", "Product", "Service", "Details", "Désignation", "Artikel"]),
    "quantity": (0.85, ["Qty", "Quantity", "Hours", "Units", "Qté", "Menge"]),
    "unit": (0.15, ["Unit", "UOM", "Per"]),
    "price": (0.9, ["Unit price", "Price", "Rate", "Unit Cost", "Price each", "Preis"]),
    "rate": (0.25, ["VAT", "Tax", "Discount", "Disc. %"]),
    "amount": (1, ["Amount", "Total", "Line total", "Net", "Total price", "Montant"]),
}
_UNITS = ["pcs", "ea", "h", "kg", "box", "m", "day", "set"]


def invoice(rng: Random, is_annotated: bool = False) -> Draft:
    """One that `is_annotated` has lines of details between its items, far apart and unruled."""
    theme = choose_theme(
        rng, {"header": 3, "none": 1} if is_annotated else _RULINGS, dark_share=0.03
    )
    page = theme.page
    kinds = [kind for kind, (share, _) in _COLUMNS.items() if rng.random() < share]
    if "quantity" in kinds and kinds[0] == "item" and rng.random() < 0.2:
        kinds[:2] = ["quantity", "item"]
    form, marks = business.currency(rng)
    apart = form in ("${}", "$ {}", "£{}", "€ {}") and rng.random() < 0.3
    form = f"{form[0]} {{}}" if apart else form

    def money(value: float) -> str:
        return form.format(f"{value:,.2f}".translate(marks))

    wrap_at = page.ems(rng.uniform(11, 22))
    figures = rng.choices([RIGHT, CENTRE, LEFT], [10, 1, 1])[0]
    priced = replace(theme.body, across=RIGHT if apart else figures, sign_apart=apart)
    priced = replace(priced, least_width=page.ems(rng.uniform(2, 7)))
    counted = replace(theme.body, across=rng.choice([figures, CENTRE]))
    item = replace(theme.body, wrap_at=wrap_at, least_width=round(wrap_at * rng.uniform(0.3, 1.1)))
    styles = {"item": item, "price": priced, "amount": priced, "quantity": counted, "rate": counted}

    draft = Draft(page, header_rows=1)
    capitals = rng.random() < 0.25
    heading_across = rng.choice([None, None, None, CENTRE, LEFT])
    for column, kind in enumerate(kinds):
        across = styles.get(kind, theme.body).across if heading_across is None else heading_across
        heading = rng.choice(_COLUMNS[kind][1])
        heading = heading.upper() if capitals else heading
        draft.add(Cell(0, column, text=heading), replace(theme.header, across=across))

    codes, dates = text.codes(rng), text.dates(rng)
    longest = rng.choice([2, 3, 4, 10])
    detailed_share = rng.choice([0, 0, 0, 0.6])
    airy = replace(theme.body, space_above=page.ems(rng.uniform(0.4, 1.3)) if is_annotated else 0)
    row = 1
    subtotal = 0.0
    for position in range(1, max(1, body_rows(rng) * 3 // 4) + 1):
        quantity = rng.choice([1, rng.randint(1, 12), rng.randint(1, 250)])
        price = round(10 ** rng.uniform(0, 3.3), 2)
        name = business.label(rng, 1, longest)
        if rng.random() < detailed_share:
            name += "\n" + business.label(rng, 2, 6)
        values = {
            "position": str(position),
            "code": codes(),
            "date": dates(),
            "item": name,
            "quantity": str(quantity),
            "unit": rng.choice(_UNITS),
            "price": money(price),
            "rate": f"{rng.choice([0, 5, 7, 10, 19, 20])}%",
            "amount": money(quantity * price),
        }
        for column, kind in enumerate(kinds):
            style = styles.get(kind, theme.body)
            style = (
                replace(style, down=TOP, space_above=airy.space_above) if is_annotated else style
            )
            draft.add(Cell(row, column, text=values[kind]), style)
        subtotal += quantity * price
        row += 1
        for _ in range(rng.randint(0, 4) if is_annotated else 0):
            first = kinds.index("item")
            for column in range(first):
                draft.add(Cell(row, column), airy)
            detail = _detail(rng, money(price), codes(), dates())
            draft.add(Cell(row, first, colspan=len(kinds) - first, text=detail), airy)
            row += 1
    if theme.ruled and rng.random() < 0.2:
        for _ in range(rng.randint(1, 4)):
            for column in range(len(kinds)):
                draft.add(Cell(row, column), theme.body)
            row += 1
    if rng.random() < 0.85:
        _add_totals(draft, rng, theme, _totals(rng, subtotal, money), priced)
    return theme.dress(draft)


def _detail(rng: Random, *values: str) -> str:
    """A line under an item, as business software prints its discounts, batches and deliveries."""
    name, value = business.label(rng, 1, 2), rng.choice([*values, business.label(rng, 1, 3)])
    return rng.choice(
        [f"{name}: {value}", f"{name} {value}", f"{name}:", business.label(rng, 2, 7)]
    )


def _totals(rng: Random, subtotal: float, money: Callable[[float], str]) -> list[tuple[str, str]]:
    lines = []
    if rng.random() < 0.75:
        lines.append((rng.choice(["Subtotal", "Subtotal", "Sub-total", "Net amount"]), subtotal))
        if rng.random() < 0.3:
            lines.append((rng.choice(["Shipping", "Delivery", "Handling fee"]), rng.uniform(4, 90)))
        rate = rng.choice([5, 7.5, 8.25, 10, 19, 20, 21])
        form = rng.choice(["Tax ({}%)", "VAT {}%", "Sales tax", "Tax", "VAT @ {}%", "GST ({}%)"])
        lines.append((form.format(rate), subtotal * rate / 100))
    total = sum(value for _, value in lines) or subtotal
    lines.append((rng.choice(["Total", "TOTAL", "Total due", "Grand total", "Balance due"]), total))
    colon = rng.choice(["", "", ":"])
    return [(name + colon, money(value)) for name, value in lines]


def _add_totals(
    draft: Draft, rng: Random, theme: Theme, lines: list[tuple[str, str]], priced: Style
) -> None:
    """Without rules, a label beside its amount spans all that is to its left."""
    table = draft.table()
    last = table.columns - 1
    layouts = {"spanning": 8, "first": 1}
    if theme.ruled:
        layouts = {"spanning": 6, "first": 1, "separate": 3, "after a span": 1}
    if theme.ruling == "columns":
        layouts = {"spanning": 1}
    [layout] = rng.choices(list(layouts), list(layouts.values()))
    across = LEFT if layout == "first" or (theme.ruled and rng.random() < 0.25) else RIGHT
    lesser = replace(theme.body, bold=rng.random() < 0.3)
    for row, (name, amount) in enumerate(lines, table.rows):
        style = theme.total if row == table.rows + len(lines) - 1 else lesser
        if theme.ruling == "columns" or (row == table.rows and theme.ruling == "header"):
            style = replace(style, above=theme.rule)
        if layout == "spanning":
            cells = [Cell(row, 0, colspan=last, text=name)]
        elif layout == "after a span" and last > 1:
            cells = [Cell(row, 0, colspan=last - 1), Cell(row, last - 1, text=name)]
        else:
            place = 0 if layout == "first" else last - 1
            cells = [Cell(row, c, text=name if c == place else "") for c in range(last)]
        for cell in cells:
            draft.add(cell, replace(style, across=across))
        style = replace(style, across=priced.across, sign_apart=priced.sign_apart)
        draft.add(Cell(row, last, text=amount), style)

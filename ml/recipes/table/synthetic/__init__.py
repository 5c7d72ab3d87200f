"""Seeded synthetic tables. Table number n is the same wherever the fonts and Pillow are.

A label says only what its picture shows. Where a table is fully ruled, its rules decide its cells.
Elsewhere the conventions are those of PubTables-1M and FinTabNet.c: a heading alone in its row
spans the row, a lone heading reaches down the header, empty slots are never merged, and no row or
column is wholly empty.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

from ml.recipes.table.synthetic.content import invent_simple_table
from ml.recipes.table.synthetic.drawing import crop, draw_table, export, scan, scientific_table
from ml.recipes.table.synthetic.forms import form
from ml.recipes.table.synthetic.invoices import invoice
from ml.recipes.table.synthetic.rendering import render
from ml.recipes.table.synthetic.spreadsheets import spreadsheet
from ml.recipes.table.synthetic.statements import statement
from ml.recipes.table.synthetic.styles import Draft
from ml.recipes.table.synthetic.web import web_table
from ml.tables.table import Table


class _Kind(NamedTuple):
    invent: Callable[[random.Random], Draft]
    share: float
    scanned_share: float


_KINDS = (
    _Kind(statement, 0.22, 0.3),
    _Kind(invoice, 0.14, 0.25),
    _Kind(form, 0.12, 0.25),
    _Kind(spreadsheet, 0.10, 0),
    _Kind(web_table, 0.24, 0.05),
    _Kind(scientific_table, 0.18, 0.3),
)


def choose_kind(rng: random.Random) -> _Kind:
    return rng.choices(_KINDS, [kind.share for kind in _KINDS])[0]


def generate(number: int, simple: bool = False) -> tuple[bytes, Table]:
    """An encoded image and its label, with boxes."""
    rng = random.Random(f"table {number}")
    if simple:
        image, table = draw_table(invent_simple_table(rng), rng, plain=True)
        return export(image), table
    kind = choose_kind(rng)
    draft = kind.invent(rng)
    image, table = crop(*render(draft, margin=draft.page.size), rng)
    return (scan(image, rng) if rng.random() < kind.scanned_share else export(image)), table

"""Seeded synthetic tables. Table number n is the same wherever the fonts and Pillow are."""

import random

from ml.recipes.table.core.table import Table
from ml.recipes.table.synthetic.content import invent_simple_table, invent_table
from ml.recipes.table.synthetic.drawing import draw_table, export, scan


def generate(number: int, simple: bool = False) -> tuple[bytes, Table]:
    """An encoded image and its label, with boxes."""
    rng = random.Random(f"table {number}")
    if simple:
        image, table = draw_table(invent_simple_table(rng), rng, plain=True)
        return export(image), table
    image, table = draw_table(invent_table(rng), rng)
    return (export(image) if rng.random() < 0.65 else scan(image, rng)), table

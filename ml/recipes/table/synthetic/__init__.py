"""Seeded synthetic tables. Table number n is the same wherever the fonts and Pillow are."""

from __future__ import annotations

import random

from ml.recipes.table.synthetic.content import invent_table
from ml.recipes.table.synthetic.drawing import draw_table
from ml.recipes.table.synthetic.scanning import scan
from ml.recipes.table.table import Table


def generate(number: int) -> tuple[bytes, Table]:
    """An encoded image and its label, with boxes."""
    rng = random.Random(f"table {number}")
    image, table = draw_table(invent_table(rng), rng)
    return scan(image, rng), table

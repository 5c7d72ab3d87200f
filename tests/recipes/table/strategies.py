"""Any valid table, and folders of labelled images."""

import json
import random
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from ml.recipes.table.synthetic import generate
from ml.recipes.table.synthetic.content import invent_table
from ml.recipes.table.synthetic.drawing import draw_table, export, scan
from ml.tables.grid.split_merge import join_slots
from ml.tables.tokens import TAGS, pair_tags, split_tokens


@st.composite
def grids(draw):
    rows, columns = draw(st.integers(1, 7)), draw(st.integers(1, 6))
    votes = np.random.default_rng(draw(st.integers(0, 2**32))).normal(-0.4, 1, (2, rows, columns))
    return join_slots(votes, draw(st.integers(0, rows)))


TRICKY = [
    "007",
    "1.234,50",
    "R&D <1",
    "=1+1",
    "-5",
    "<b>",
    "&amp;",
    " ",
    "\n",
    "\r",
    "_x000A_",
    "#N/A",
]


@st.composite
def tables(draw):
    """With any text, and any styles."""
    grid, cells = draw(grids()), []
    pieces = st.one_of(st.sampled_from(TRICKY).map(list), st.text(max_size=4).map(list))
    pieces |= st.sampled_from(TAGS).map(lambda tag: [tag])
    for cell in grid.cells:
        tokens = [token for piece in draw(st.lists(pieces, max_size=4)) for token in piece]
        text, marks = split_tokens(pair_tags(tokens))
        cells.append(replace(cell, text=text, marks=marks))
    return replace(grid, cells=tuple(cells))


def otsl_row(table):
    slots = [[""] * table.columns for _ in range(table.rows)]
    for cell in table.cells:
        for down, across in np.ndindex(cell.rowspan, cell.colspan):
            names = [["fcel" if cell.text else "ecel", "lcel"], ["ucel", "xcel"]]
            slots[cell.row + down][cell.column + across] = names[down > 0][across > 0]
    html = pubtabnet_html(table)
    otsl = [token for row in slots for token in (*row, "nl")]
    return {"otsl": otsl, "html": html["structure"]["tokens"], "cells": [html["cells"]]}


def journal_table(number):
    """A synthetic table with dark, level text, a margin, and no empty row or column."""
    rng = random.Random(f"table {number}")
    image, table = draw_table(invent_table(rng), rng)
    return (export(image) if rng.random() < 0.65 else scan(image, rng)), table


def write_pairs(folder, numbers, kinds=("html",)):
    """Synthetic tables, each as an image beside a label without boxes."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (image, table), kind = generate(number), kinds[number % len(kinds)]
        label = table.to_xlsx() if kind == "xlsx" else getattr(table, f"to_{kind}")().encode()
        (folder / f"{number}.png").write_bytes(image)
        (folder / f"{number}.{kind}").write_bytes(label)


def pubtabnet_html(table):
    structure = []
    for tag, rows in (
        ("thead", range(table.header_rows)),
        ("tbody", range(table.header_rows, table.rows)),
    ):
        structure.append(f"<{tag}>")
        for row in rows:
            structure.append("<tr>")
            for cell in (cell for cell in table.cells if cell.row == row):
                structure += [
                    "<td",
                    f' rowspan="{cell.rowspan}"',
                    f' colspan="{cell.colspan}"',
                    ">",
                    "</td>",
                ]
            structure.append("</tr>")
        structure.append(f"</{tag}>")
    cells = [
        {"tokens": c.tokens} | ({"bbox": c.text_box} if c.text_box else {}) for c in table.cells
    ]
    return {"structure": {"tokens": structure}, "cells": cells}


def write_pubtabnet(folder, numbers, split="train", name=lambda number: f"{number}.png"):
    """Adds synthetic tables to a folder in PubTabNet's layout."""
    (folder / split).mkdir(parents=True, exist_ok=True)
    with (folder / "labels.jsonl").open("a") as labels:
        for number in numbers:
            image, table = generate(number)
            (folder / split / name(number)).write_bytes(image)
            record = {"filename": name(number), "split": split, "html": pubtabnet_html(table)}
            labels.write(json.dumps(record) + "\n")

"""Any valid table, and folders of labelled images."""

import json

import numpy as np
from hypothesis import strategies as st

from ml.recipes.table.models.grid_decoding import join_slots
from ml.recipes.table.synthetic import generate


@st.composite
def grids(draw):
    rows, columns = draw(st.integers(1, 7)), draw(st.integers(1, 6))
    votes = np.random.default_rng(draw(st.integers(0, 2**32))).normal(-0.4, 1, (2, rows, columns))
    return join_slots(votes, draw(st.integers(0, rows)))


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

import json
from dataclasses import replace

import numpy as np
import pytest

from ml.reading.images import decode_image
from ml.recipes.table.grid.alignment import Unaligned, align
from ml.recipes.table.imaging.grid_labels import cell_boxes, grid_axes
from ml.recipes.table.imaging.images import text_height
from ml.recipes.table.synthetic import generate
from tests.recipes.table.strategies import journal_table, write_pairs
from tests.support import build, texts, write_project

NO_BELIEFS = np.zeros(9), np.zeros(9)


def aligned(image_number, label):
    grey = decode_image(journal_table(image_number)[0]).convert("L")
    bare = replace(label, cells=tuple(replace(c, box=None, text_box=None) for c in label.cells))
    table = align(grey, text_height(grey), bare, NO_BELIEFS)
    return cell_boxes(table, *(axis.lines for axis in grid_axes(table, *grey.size)))


@pytest.mark.parametrize("number", range(20))
def test_even_without_an_aligner_each_text_lands_in_its_own_cell(number):
    label = journal_table(number)[1]
    for cell, (x0, y0, x1, y1) in zip(label.cells, aligned(number, label), strict=True):
        if box := cell.text_box:
            assert x0 - 3 < box[0] and y0 - 4 < box[1] and box[2] < x1 + 3 and box[3] < y1 + 4


@pytest.mark.parametrize("number", range(6))
def test_the_label_of_another_image_is_not_aligned(number):
    with pytest.raises(Unaligned, match="does not fit"):
        aligned(number, journal_table(number + 1)[1])


def test_pairs_alone_train_a_model_and_misfits_are_listed(tmp_path):
    write_pairs(tmp_path / "data/train", range(8), ("html", "xlsx"))
    write_pairs(tmp_path / "data/val", [8])
    write_pairs(tmp_path / "data/test", [9])
    (tmp_path / "data/train/2.html").write_text(generate(30)[1].to_html() + "<p>")
    settings = {"sources": {"tables": {"path": "data"}}, "options": {"pretrain": False}}
    file, events = (
        write_project(tmp_path / "p.yaml", recipe="table", preset="smoke", **settings),
        [],
    )
    outcome = build(file, "align", events=events)
    assert (outcome.metrics["aligned"], outcome.metrics["unaligned"]) == (8, 1)
    assert [item["id"] for item in json.loads((outcome.path / "unaligned.json").read_text())] == [
        "2"
    ]
    assert "1 of 9 labels could not be aligned" in texts(events)
    assert build(file, "structure").metrics["samples"] == 7
    assert build(file, "evaluate").metrics["tables"] == 1

"""The `layout` step, and the pages that it trains on."""

from pathlib import Path

import numpy as np
import pytest

from ml.recipes.table import synthetic
from ml.recipes.table.data.shards import Sample
from ml.recipes.table.layout.examples import example_of
from ml.recipes.table.layout.pages import drawn_page, page_around
from ml.recipes.table.metrics.layouts import IS_HEADER, SLOTS, TABLE, faults_of, tables_of
from ml.tables.networks import READY
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.phrases.lines import as_grid
from tests.support import ROOT, build, open_project, write_project
from tests.tables.pdfs import PRICES, pdf, report, texts
from trainwright import load_model

UNTOUCHED = {name: {"train": {"max_steps": 0}} for name in ("structure", "cell")}


def knowing(cells):
    """Networks that say what the label says."""
    slots = cells[:, SLOTS]
    truths = np.c_[cells[:, TABLE] >= 0, cells[:, IS_HEADER] > 0, slots[:, 2:] - slots[:, :2] > 1]

    def pair(states, places, pairs):
        one, other = slots[pairs]
        meet = (one[:, :2] < other[:, 2:]) & (other[:, :2] < one[:, 2:])
        return {"links": np.where(np.c_[meet, np.equal(*cells[pairs, TABLE])], 6.0, -6.0)}

    return LayoutNetworks(lambda **_: {"odds": np.where(truths, 6.0, -6.0), "states": None}, pair)


def test_right_answers_give_the_tables_of_a_page():
    tables = faults = 0
    for number in range(40):
        label = drawn_page(str(number))
        example = example_of(label)
        found = knowing(example.cells).tables_in(example.graph)
        tables += len(tables_of(example.cells))
        faults += faults_of(found, example.cells)
        for placed in found:
            grid = as_grid(placed, example.graph, label.geometry, [1.0] * len(placed.phrases))
            assert (grid.columns, grid.rows) >= tuple(placed.slots[:, 2:].max(axis=0))
    assert tables > 30 and faults <= 1


def test_any_answers_give_valid_grids():
    rng = np.random.default_rng(0)
    networks = LayoutNetworks(
        lambda features, **_: {"odds": rng.normal(1, 3, (len(features), 4)), "states": None},
        lambda pairs, **_: {"links": rng.normal((-1, -1, 2), 3, (pairs.shape[1], 3))},
    )
    for number in range(25):
        label = drawn_page(str(number))
        graph = example_of(label).graph
        found = networks.tables_in(graph)
        taken = [phrase for placed in found for phrase in placed.phrases.tolist()]
        assert len(taken) == len(set(taken))
        for placed in found:
            assert as_grid(placed, graph, label.geometry, [1.0] * len(placed.phrases)).cells


@pytest.mark.parametrize("number", range(3))
def test_a_labelled_table_keeps_its_cells_on_the_page_that_is_made_for_it(number):
    image, table = synthetic.generate(number, simple=True)
    label = page_around(Sample("table", image, [], 0, table.to_json()))
    words = zip(label.geometry.texts, label.cells.tolist(), strict=True)
    placed = {(text, cell[1], cell[2]) for text, cell in words if cell[TABLE] == 0}
    assert placed == {(c.text, c.column, c.row) for c in table.cells if c.text}


def project(start="ready", **more):
    options = {"init_from": str(start)}
    settings = {"recipe": "table", "preset": "smoke", "options": options, "steps": UNTOUCHED}
    return write_project(Path("p.yaml").resolve(), **settings | more)


def test_only_a_project_with_documents_or_a_start_that_has_one_gets_the_network():
    assert "layout" in open_project(project()).steps
    assert "layout" not in open_project(project(options={})).steps
    older = ROOT / "tests/release/kept/0.2.0/grid"
    assert "layout" not in open_project(project(older)).steps
    assert load_model(older).detector.layout is None
    assert "layout" in open_project(project(older, sources={"documents": {"path": "d"}})).steps


def test_labelled_tables_train_it_and_it_is_scored_on_those_of_the_test_set():
    for number in range(6):
        image, table = synthetic.generate(number, simple=True)
        (folder := Path("data", "test" if number < 2 else "train")).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{number}.png").write_bytes(image)
        (folder / f"{number}.json").write_text(table.to_json())
    file = project(sources={"tables": {"path": "data"}})
    model, metrics = build(file, "model").path, build(file, "evaluate").metrics
    weights = "layout/weights.safetensors"
    assert (model / weights).read_bytes() != (READY / weights).read_bytes()
    assert metrics["layout_right"] > 0.8 and metrics["start/layout_right"] > 0.8
    assert list(map(texts, load_model(model).extract(pdf(report())))) == [PRICES]

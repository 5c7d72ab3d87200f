"""The scores of a set of predictions. TEDS forgives one wrong digit; the exact rates do not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Indel

from ml.datasets.comparing import pseudo_values, ratio_values
from ml.recipes.table.metrics.teds import NO_SCORES, TooLargeToScore, teds
from ml.tables.cells import Cell
from ml.tables.table import Table

# A digit and no letters: 1,234.50, (12%), 3 ± 0.2 and 2024-01-31 all count.
_NUMBER = re.compile(r"[\W_]*\d[\d\W_]*")
_BANDS = 128


@dataclass(frozen=True)
class TableScore:
    teds: float
    s_teds: float
    exact_structure: bool
    has_spans: bool
    cells: list[bool]
    """For each true cell with text: is that text in the same place of the prediction?"""
    numbers: list[bool]
    detections: list[tuple[float, bool]]
    """Each predicted box's confidence, and whether it found a true box."""
    true_boxes: int
    refusal: str = ""
    """Why TEDS was not worked out, and counts as 0."""


def score_table(predicted: Table, true: Table, box_kind: str = "box") -> TableScore:
    """`box_kind` is the box that the model predicts: a cell's region, or its `text_box`."""
    found = {_place(cell): cell.text.split() for cell in predicted.cells}
    filled = [cell for cell in true.cells if cell.text.strip()]
    right = [found.get(_place(cell)) == cell.text.split() for cell in filled]
    detections, true_boxes = _match_boxes(predicted, true, box_kind)
    refusal = ""
    try:
        similarity = teds(predicted.to_html(), true.to_html())
    except TooLargeToScore as error:
        similarity, refusal = NO_SCORES, str(error)
    return TableScore(
        teds=similarity["teds"],
        s_teds=similarity["s_teds"],
        refusal=refusal,
        exact_structure=predicted.header_rows == true.header_rows
        and list(found) == [_place(cell) for cell in true.cells],
        has_spans=true.has_spans,
        cells=right,
        numbers=[ok for ok, c in zip(right, filled, strict=True) if _NUMBER.fullmatch(c.text)],
        detections=detections,
        true_boxes=true_boxes,
    )


def wrong_cells(table: Table, other: Table) -> set[Cell]:
    """The cells that `other` lacks. Across grids they pair in order: a lost row marks no other."""
    if (table.rows, table.columns) == (other.rows, other.columns):
        texts = {_place(cell): cell.text.split() for cell in other.cells}
        return {cell for cell in table.cells if texts.get(_place(cell)) != cell.text.split()}
    own, others = (
        [(cell.rowspan, cell.colspan, *cell.text.split()) for cell in t.cells]
        for t in (table, other)
    )
    blocks = Indel.opcodes(own, others).as_matching_blocks()
    paired = {index for block in blocks for index in range(block.a, block.a + block.size)}
    return {cell for index, cell in enumerate(table.cells) if index not in paired}


def summarise(scores: Sequence[TableScore]) -> dict[str, float]:
    """Every metric over all tables, and again under `simple/` and `spanning/`.

    A metric with nothing to measure, such as numbers in a set that has none, is left out.
    """
    slices = {
        "": scores,
        "simple/": [score for score in scores if not score.has_spans],
        "spanning/": [score for score in scores if score.has_spans],
    }
    metrics: dict[str, float] = {}
    for prefix, part in slices.items():
        values: dict[str, Sequence[float]] = {
            "teds": [score.teds for score in part],
            "s_teds": [score.s_teds for score in part],
            "exact_structure": [score.exact_structure for score in part],
            "exact_cells": [right for score in part for right in score.cells],
            "exact_numbers": [right for score in part for right in score.numbers],
        }
        metrics |= {prefix + name: float(np.mean(v)) for name, v in values.items() if v}
        if true_boxes := sum(score.true_boxes for score in part):
            detections = [detection for score in part for detection in score.detections]
            metrics[prefix + "ap50"] = average_precision(detections, true_boxes)
        metrics[prefix + "tables"] = len(part)
    return metrics


def by_table(scores: Sequence[TableScore]) -> dict[str, np.ndarray]:
    """For the gate: each metric as one value for each table."""
    values = {
        name: np.array([getattr(score, name) for score in scores], float)
        for name in ("teds", "s_teds", "exact_structure")
    }
    for name in ("cells", "numbers"):
        marks = [getattr(score, name) for score in scores]
        if any(marks):
            values[f"exact_{name}"] = ratio_values(list(map(sum, marks)), list(map(len, marks)))
    if any(score.true_boxes for score in scores):
        values["ap50"] = _average_precision_by_table(scores)
    return values


@np.errstate(divide="ignore", invalid="ignore")
def _average_precision_by_table(scores: Sequence[TableScore]) -> np.ndarray:
    """On a curve with a point for each band of confidence, so that a table is cheap to take out."""
    detections = [detection for score in scores for detection in score.detections]
    true_boxes = np.array([score.true_boxes for score in scores])
    edges = np.quantile([-sure for sure, _ in detections] or [0], np.linspace(0, 1, _BANDS)[1:])
    found, hits = np.zeros((2, len(scores), _BANDS))
    for table, score in enumerate(scores):
        for sure, hit in score.detections:
            band = edges.searchsorted(-sure)
            found[table, band] += 1
            hits[table, band] += hit
    other_hits, other_found = hits.sum(0) - hits, found.sum(0) - found
    precision = other_hits.cumsum(1) / other_found.cumsum(1).clip(1)
    best_later = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    without_each = (best_later * other_hits).sum(1) / (true_boxes.sum() - true_boxes)
    return pseudo_values(average_precision(detections, true_boxes.sum()), without_each)


def average_precision(detections: Sequence[tuple[float, bool]], true_boxes: int) -> float:
    """The area under the interpolated precision-recall curve."""
    # Among equal confidences the misses rank first, so that order cannot flatter the score.
    hits = np.array([hit for _, hit in sorted(detections, key=lambda d: (-d[0], d[1]))], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / true_boxes)


def _place(cell: Cell) -> tuple[int, int, int, int]:
    return cell.row, cell.column, cell.rowspan, cell.colspan


def _match_boxes(predicted: Table, true: Table, kind: str) -> tuple[list[tuple[float, bool]], int]:
    """Like is matched with like: text boxes, if the label has no cell regions."""
    kind = kind if any(cell.box for cell in true.cells) else "text_box"
    targets = np.array([box for cell in true.cells if (box := getattr(cell, kind))])
    if not len(targets):
        return [], 0
    areas = (targets[:, 2:] - targets[:, :2]).prod(axis=1)
    free = np.ones(len(targets), bool)
    detections = []
    for cell in sorted(predicted.cells, key=lambda cell: -(cell.confidence or 0)):
        if (box := getattr(cell, kind)) is None:
            continue
        sides = np.minimum(targets[:, 2:], box[2:]) - np.maximum(targets[:, :2], box[:2])
        shared = sides.clip(0).prod(axis=1)
        union = areas + (box[2] - box[0]) * (box[3] - box[1]) - shared
        overlap = free * shared / np.maximum(union, 1e-9)
        hit = bool(overlap.max() >= 0.5)
        if hit:
            free[overlap.argmax()] = False
        detections.append((cell.confidence or 0, hit))
    return detections, len(targets)

"""Labelled pages as the layout network trains on them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ml.recipes.table.data.shards import Samples
from ml.recipes.table.layout.pages import label_in
from ml.recipes.table.metrics.layouts import IS_HEADER, SLOTS, TABLE, LayoutLabel, tables_of
from ml.tables.phrases.geometry import ABOVE, BELOW, Geometry
from ml.tables.phrases.graph import MOST_PHRASES, PhraseGraph, graph_of, phrase_starts
from ml.tables.phrases.grouping import meet
from ml.tables.phrases.scans import line_by_line, size_class

_PAIRS = 10  # for each phrase
_SCANNED = 0.25  # of the pages
_SPECKS = frozenset(".,-*·")
_USUAL = 100  # phrases: a page with more counts more, but not in proportion


class Example:
    """It stays on the CPU. So it is no dataclass, which Lightning would take apart to move it."""

    def __init__(self, graph: PhraseGraph, cells: np.ndarray) -> None:
        self.graph, self.cells = graph, cells

    def __repr__(self) -> str:
        return f"Example({vars(self)})"


def example_of(label: LayoutLabel | None) -> Example | None:
    if label is None or len(firsts := phrase_starts(label.geometry)) > MOST_PHRASES:
        return None
    return Example(graph_of(label.geometry, firsts), label.cells[firsts])


class LayoutExamples:
    def __init__(self, pages: Samples, varied: bool) -> None:
        self._pages, self._varied = pages, varied

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, index: int) -> dict[str, np.ndarray] | Example | None:
        label = label_in(self._pages[index])
        if not self._varied:
            return example_of(label)
        example = example_of(label and _varied(label))
        return example and _with_targets(example)


def collate(pages: list) -> dict[str, Tensor] | list[Example]:
    """Training pages become one graph."""
    pages = [page for page in pages if page]
    if not pages or isinstance(pages[0], Example):
        return pages
    first = 0
    for number, page in enumerate(pages):
        near = np.where(page["neighbours"] < 0, -1, page["neighbours"] + first)
        pages[number] = page | {"neighbours": near, "pairs": page["pairs"] + first}
        first += len(near)
    return {name: torch.from_numpy(np.concatenate([p[name] for p in pages])) for name in pages[0]}


def _varied(label: LayoutLabel) -> LayoutLabel:
    page, chance = label.geometry, np.random.random
    wider, airier = np.exp(np.random.uniform([-0.12, -0.07], [0.12, 0.12]))
    boxes = page.boxes * (wider, 1, wider, 1)
    boxes[:, 1::2] += (airier - 1) * boxes[:, 1::2].mean(axis=1, keepdims=True)
    page = replace(
        page,
        size=page.size * (wider, airier),
        boxes=boxes,
        uprights=page.uprights[: len(page.uprights) * (chance() > 0.08)] * (wider, airier, airier),
        levels=page.levels * (airier, wider, wider),
        is_bold=page.is_bold * (chance() > 0.1),
    )
    if chance() < _SCANNED:
        page = _as_scanned(page)
        order = _line_by_line(page)
        is_speck = np.array([text in _SPECKS for text in page.texts])
        order = order[~is_speck[order] | is_speck.all() | (chance() < 0.5)]
    else:
        order = _another_order(page, label.cells)
    per_word = ("boxes", "sizes", "is_bold", "is_turned", "is_apart", "shades")
    arrays = {name: getattr(page, name)[order] for name in per_word}
    page = replace(page, texts=[page.texts[number] for number in order], **arrays)
    return LayoutLabel(page, label.cells[order])


def _as_scanned(page: Geometry) -> Geometry:
    """What a `Scan` knows of it: rough sizes and weights, and little of its bullets."""
    usual, starts = float(np.median(page.sizes)), phrase_starts(page)
    phrase_of = starts.searchsorted(np.arange(len(page.texts)), side="right") - 1
    slips = np.random.normal(0, (0.05, 0.03, 0.05, 0.05, 1), (len(starts), 5))[phrase_of]
    is_bullet = np.array([len(text) == 1 and ord(text) > 0x2020 for text in page.texts])
    sizes = size_class(page.sizes * np.exp(slips[:, 3]) * np.where(is_bullet, 0.7, 1), usual)
    feet = page.boxes[:, 3] - BELOW * page.sizes + usual * slips[:, 1]
    feet -= is_bullet * usual * np.random.uniform(0, 0.2)
    boxes = (
        page.boxes + usual * slips[:, [0, 1, 2, 1]] * (np.bincount(phrase_of) == 1)[phrase_of, None]
    )
    is_level = page.is_turned == 0
    boxes[is_level, 1::2] = (feet[:, None] + np.outer(sizes, (-ABOVE, BELOW)))[is_level]
    bullet = np.random.choice(list("••••·*o°"))
    return replace(
        page,
        texts=[
            str(bullet) if own else text for own, text in zip(is_bullet, page.texts, strict=True)
        ],
        boxes=boxes,
        sizes=sizes,
        is_bold=np.where(
            is_bullet, np.random.random() < 0.7, slips[:, 4] + 2.6 * (page.is_bold > 0) > 1.7
        ),
        is_apart=page.is_apart * 0,
    )


def _line_by_line(page: Geometry) -> np.ndarray:
    return line_by_line(
        page.boxes[:, 0], page.boxes[:, 3] - BELOW * page.sizes, np.median(page.sizes)
    )


def _another_order(page: Geometry, cells: np.ndarray) -> np.ndarray:
    """Most programs draw a table cell by cell, but some by lines, by columns or in no order."""
    kind, order = np.random.random(), np.arange(len(cells))
    if kind < 0.08:
        return _line_by_line(page)
    if kind < 0.14:
        for own in tables_of(cells):
            columns, rows = cells[own, SLOTS].T[:2]
            keys = columns if kind < 0.12 else np.sin(7 * columns + 31 * rows)
            order[own] = own[keys.argsort(kind="stable")]
    return order


def _with_targets(example: Example) -> dict[str, np.ndarray]:
    graph, cells = example.graph, example.cells
    slots, in_table = cells[:, SLOTS], cells[:, TABLE] >= 0
    spans = slots[:, 2:] - slots[:, :2] > 1
    found = [graph.table_pairs(own, spans[own].any(axis=1)) for own in tables_of(cells)]
    pairs = np.hstack([graph.near_pairs(np.flatnonzero(in_table)), *found])
    one, other = cells[pairs, TABLE]
    # Few pairs lie in two tables, so all of those are kept.
    share = _PAIRS * in_table.sum() / max(1, len(one))
    pairs = pairs[:, (one != other) | (np.random.random(len(one)) < share)]
    is_one_table = np.equal(*cells[pairs, TABLE])
    weight = (len(cells) / _USUAL + 0.2) ** -0.5 / _USUAL
    targets = {
        "truths": np.c_[in_table, cells[:, IS_HEADER] > 0, spans],
        "weights": weight * np.c_[np.ones(len(cells)), np.outer(in_table, (0.3, 1, 1))],
        "links": np.c_[meet(*slots[pairs]), is_one_table],
        "link_weights": weight * np.c_[is_one_table, is_one_table, np.ones(pairs.shape[1]) / 2] / 3,
    }
    inputs = {name: getattr(graph, name) for name in ("features", "tokens", "places", "neighbours")}
    return inputs | {"pairs": pairs.T} | {k: v.astype(np.float32) for k, v in targets.items()}

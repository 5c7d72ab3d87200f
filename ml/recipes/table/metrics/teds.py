"""TEDS (Zhong et al. 2020): one minus the tree edit distance over the larger node count.

The values are those of PubTabNet's reference, but for four of its faults: a bare `<table>` is
scored, the text of `<th>` counts, two empty tables score 1, and no score is below 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import lxml.html
import numpy as np
from lxml import etree
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ml.recipes.table.metrics.tree_distance import tree_distance
from ml.tables.limits import MAX_TEDS_CHARACTERS, MAX_TEDS_DEPTH, MAX_TEDS_ELEMENTS

NO_SCORES = {"teds": 0.0, "s_teds": 0.0}

_PAIRS_AT_ONCE = 1_000_000


class TooLargeToScore(ValueError):
    """The pair of tables is past a limit of TEDS."""


@dataclass
class TableTree:
    """A table's elements in post-order, down to its cells."""

    kinds: list[tuple[str, int, int]] = field(default_factory=list)  # tag, rowspan, colspan
    contents: list[list[str]] = field(default_factory=list)
    leftmost: list[int] = field(default_factory=list)
    size: int = 0  # every element below `table`, inline tags included
    depth: int = 0


def parse_tree(document: str) -> TableTree | None:
    """The first table of the document, or None if it has none."""
    parser = lxml.html.HTMLParser(remove_comments=True, remove_pis=True, encoding="utf-8")
    root = etree.fromstring(document.encode(errors="replace"), parser) if document.strip() else None
    table = None if root is None else next(root.iter("table"), None)
    if table is None:
        return None
    tree = TableTree(size=sum(1 for _ in table.iterdescendants()))
    _add(table, tree)
    return tree


def similarity(predicted: TableTree | None, true: TableTree | None) -> dict[str, float]:
    """`teds`, and `s_teds`, which ignores what the cells hold. Raises `TooLargeToScore`."""
    if predicted is None or true is None:
        return dict(NO_SCORES)
    _require_limits(predicted, true)
    first, second = np.array(predicted.leftmost), np.array(true.leftmost)
    size = max(predicted.size, true.size, 1)
    scores = {"teds": 1.0, "s_teds": 1.0}
    if (predicted.kinds, predicted.leftmost) != (true.kinds, true.leftmost):
        scores["s_teds"] -= tree_distance(first, second, _kind_costs(predicted, true)) / size
    if predicted != true:
        costs = map(np.maximum, _kind_costs(predicted, true), _text_costs(predicted, true))
        scores["teds"] -= tree_distance(first, second, costs) / size
    return {name: max(0.0, score) for name, score in scores.items()}


def teds(predicted: str, true: str) -> dict[str, float]:
    return similarity(parse_tree(predicted), parse_tree(true))


def _require_limits(predicted: TableTree, true: TableTree) -> None:
    elements = [len(tree.kinds) for tree in (predicted, true)]
    characters = [sum(map(len, tree.contents)) for tree in (predicted, true)]
    for (own, other), unit, limit in (
        (elements, "cells and rows", MAX_TEDS_ELEMENTS),
        (characters, "characters", MAX_TEDS_CHARACTERS),
    ):
        if own * other > limit**2:
            raise TooLargeToScore(
                f"{own:,} × {other:,} {unit} are above the limit of {limit:,} × {limit:,} for "
                "TEDS; split the table"
            )
    if max(predicted.depth, true.depth) > MAX_TEDS_DEPTH:
        raise TooLargeToScore(f"its tags nest deeper than the limit of {MAX_TEDS_DEPTH} for TEDS")


def _kind_costs(predicted: TableTree, true: TableTree) -> Iterator[np.ndarray]:
    numbers = {kind: number for number, kind in enumerate(set(true.kinds))}
    true_kinds = np.array([numbers[kind] for kind in true.kinds])
    for kind in predicted.kinds:
        yield (true_kinds != numbers.get(kind, -1)).astype(float)


def _text_costs(predicted: TableTree, true: TableTree) -> Iterator[np.ndarray]:
    step = max(1, _PAIRS_AT_ONCE // len(true.contents))
    for start in range(0, len(predicted.contents), step):
        some = predicted.contents[start : start + step]
        yield from cdist(
            some, true.contents, scorer=Levenshtein.normalized_distance, dtype=np.float64
        )


def _add(element: lxml.html.HtmlElement, tree: TableTree, depth: int = 0) -> None:
    leftmost = len(tree.kinds)
    tree.depth = max(tree.depth, depth)
    if element.tag in ("td", "th"):
        tree.kinds.append((element.tag, _span(element, "rowspan"), _span(element, "colspan")))
        tree.contents.append(_tokens(element))
    else:
        for child in element:
            _add(child, tree, depth + 1)
        tree.kinds.append((element.tag, 1, 1))
        tree.contents.append([])
    tree.leftmost.append(leftmost)


def _span(cell: lxml.html.HtmlElement, name: str) -> int:
    value = cell.get(name, "1")
    try:
        return int(value)
    except ValueError:
        raise ValueError(f'{name}="{value}" is not a whole number') from None


def _tokens(element: lxml.html.HtmlElement) -> list[str]:
    tokens = list(element.text or "")
    for child in element:
        # As the reference does: `<unk>` has no closer, and text after a nested cell is dropped.
        tokens += [f"<{child.tag}>", *_tokens(child)]
        if child.tag != "unk":
            tokens.append(f"</{child.tag}>")
        if child.tag != "td":
            tokens += child.tail or ""
    return tokens

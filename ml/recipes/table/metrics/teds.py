"""TEDS (Zhong et al. 2020): one minus the tree edit distance over the larger node count.

The values are those of PubTabNet's reference, but for three of its faults: a bare `<table>` is
scored, the text of `<th>` counts, and two empty tables score 1.
"""

from dataclasses import dataclass, field

import lxml.html
import numpy as np
from lxml import etree
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ml.recipes.table.metrics.tree_distance import tree_distance


@dataclass
class TableTree:
    """A table's elements in post-order, down to its cells."""

    kinds: list[tuple[str, int, int]] = field(default_factory=list)  # tag, rowspan, colspan
    contents: list[list[str]] = field(default_factory=list)
    leftmost: list[int] = field(default_factory=list)
    size: int = 0  # every element below `table`, inline tags included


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
    """`teds`, and `s_teds`, which ignores what the cells hold."""
    if predicted is None or true is None:
        return {"teds": 0.0, "s_teds": 0.0}
    kinds = {kind: number for number, kind in enumerate({*predicted.kinds, *true.kinds})}
    differs = np.not_equal.outer(*([kinds[k] for k in tree.kinds] for tree in (predicted, true)))
    text = cdist(
        predicted.contents, true.contents, scorer=Levenshtein.normalized_distance, dtype=np.float64
    )
    first, second = np.array(predicted.leftmost), np.array(true.leftmost)
    size = max(predicted.size, true.size, 1)
    costs = {"teds": np.where(differs, 1.0, text), "s_teds": differs.astype(float)}
    return {name: 1 - tree_distance(first, second, cost) / size for name, cost in costs.items()}


def teds(predicted: str, true: str) -> dict[str, float]:
    return similarity(parse_tree(predicted), parse_tree(true))


def _add(element: lxml.html.HtmlElement, tree: TableTree) -> None:
    leftmost = len(tree.kinds)
    if element.tag in ("td", "th"):
        tree.kinds.append((element.tag, _span(element, "rowspan"), _span(element, "colspan")))
        tree.contents.append(_tokens(element))
    else:
        for child in element:
            _add(child, tree)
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

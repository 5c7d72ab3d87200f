"""The test tables of two evaluations, for the page that compares them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ml.engine.base.file_names import SAMPLE_SCORES
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.metrics.report import RESULTS, embedded, marked
from ml.recipes.table.metrics.scores import wrong_cells
from ml.tables.table import Table

_FIGURE = Markup("<figure><figcaption>{}</figcaption>{}</figure>")
_IMAGE = Markup('<img alt="" src="data:image/webp;base64,{}">')
_EMPTY = Table(0, 0, ())


class ComparedTables:
    def __init__(self, dataset: Path, *results: Mapping[str, Mapping[str, Any]]) -> None:
        self.names = {digest: row["id"] for digest, row in results[0].items()}
        self.sources = {digest: row["source"] for digest, row in results[0].items()}
        self._dataset, self._results = dataset, results
        self._index = {placed.digest: placed for placed in read_shard_index(dataset, "test")}

    def panels(self, sample: str, first: str, second: str) -> str:
        stored = Samples(self._dataset, [self._index[sample]])[0]
        figures = [_FIGURE.format("Image", _IMAGE.format(embedded(stored.picture())))]
        label = stored.label()
        for name, results in zip((first, second), self._results, strict=True):
            html = results[sample]["html"]
            table = parse_html(html.encode(), set()) if "<td" in html else _EMPTY
            wrong = wrong_cells(table, label)
            caption = (
                f"{name}: {table.rows} × {table.columns}, with {len(wrong)} wrong cells in red"
            )
            figures.append(_FIGURE.format(caption, marked(table, wrong)))
        figures.append(
            _FIGURE.format(f"Label: {label.rows} × {label.columns}", marked(label, set()))
        )
        return Markup("").join(figures)


def describe(inputs: Mapping[str, Path], *evaluations: Path) -> ComparedTables | None:
    """None where a user's own `evaluate` has not written what ours does."""
    results = []
    for folder in evaluations:
        if not ((folder / RESULTS).exists() and (folder / SAMPLE_SCORES).exists()):
            return None
        digests = json.loads((folder / SAMPLE_SCORES).read_bytes())["teds"]
        rows = map(json.loads, (folder / RESULTS).read_bytes().splitlines())
        results.append(dict(zip(digests, rows, strict=True)))  # both are in the index's order
    return ComparedTables(inputs["dataset"], *results)

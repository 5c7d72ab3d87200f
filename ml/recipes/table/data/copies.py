"""Which stored images are copies of held-out ones.

A table is a copy if it has the same label under the same name, or if its pixels agree. The pixels
are compared with only a few held-out tables: those with its label's text, and the nearest by
fingerprint. So each image costs about the same, however many share its template.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ml.engine import Context
from ml.reading.images import decode_image
from ml.recipes.table.core.table import Table
from ml.recipes.table.data.shards import Sample, Samples, ShardRow
from ml.recipes.table.imaging.fingerprints import Fingerprints, Print, as_print, difference

_CROWD = 64  # among fewer look-alikes the nearest three are compared, and among more only one


class HeldOut:
    """Held-out tables, ready to be searched. Only their fingerprints stay in memory."""

    def __init__(self, folder: Path, index: Sequence[ShardRow], context: Context) -> None:
        self._index = index
        self._samples = Samples(folder, index)
        self._context = context
        self._views_of = lru_cache(32)(lambda number: _views(self._samples[number]))
        self._by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._owners: list[int] = []
        """Which table each fingerprint is of."""
        self._fingerprints = Fingerprints(self._enter_all())

    def copies_among(
        self, folder: Path, index: Sequence[ShardRow]
    ) -> Iterator[tuple[ShardRow, ShardRow]]:
        """Pairs of one of these samples and a held-out table that it is a copy of."""
        samples = Samples(folder, index)
        for number, placed in enumerate(self._context.progress(index, "looking for copies")):
            for original in self._originals(samples[number], placed.digest):
                yield placed, self._index[original]

    def _enter_all(self) -> Iterator[Print]:
        for number in self._context.progress(range(len(self._index)), "reading held-out tables"):
            sample = self._samples[number]
            name, text = _label_keys(sample)
            self._by_name[name].append(number)
            for view in _views(sample):
                if text:
                    self._by_text[text].append(len(self._owners))
                self._owners.append(number)
                yield view

    def _originals(self, sample: Sample, digest: str) -> Iterator[int]:
        name, text = _label_keys(sample)
        found = {n for n in self._by_name.get(name, ())[:2] if self._index[n].digest != digest}
        yield from sorted(found)
        own = as_print(sample.picture())
        same_text = self._by_text.get(text, [])
        for views, has_its_text in zip(
            self._fingerprints.nearest(own, same_text), (True, False), strict=True
        ):
            others = [view for view in views if self._index[self._owners[view]].digest != digest]
            for view in others[: 3 if len(others) < _CROWD else 1]:
                number = self._owners[view]
                if number in found:
                    continue
                is_first = view == 0 or self._owners[view - 1] != number
                between = difference(own, self._views_of(number)[0 if is_first else 1])
                if between.is_slight if has_its_text else between.is_noise:
                    found.add(number)
                    yield number


def text_id(table: Table) -> str:
    """The same for every file and format of one label. Empty for a label without text."""
    texts = [text for cell in table.cells if (text := "".join(cell.text.split()))]
    return "text-" + hashlib.sha256("\n".join(texts).encode()).hexdigest()[:24] if texts else ""


def _views(sample: Sample) -> list[Print]:
    """The table and, if its image shows more, all of that: a copy may be of either."""
    image = decode_image(sample.image)
    left, top, right, bottom = sample.region
    table = image.crop((left, top, right, bottom))
    return [as_print(view) for view in ([table] if table.size == image.size else [table, image])]


def _label_keys(sample: Sample) -> tuple[tuple[str, str], str]:
    """Its name with its label, and its label's text. Both are empty where it has no label."""
    if sample.table is None:
        return ("", ""), ""
    table = sample.label()
    text = text_id(table)
    return (sample.id.casefold(), text or table.to_html()), text

"""Which stored images are copies of held-out ones.

A table is a copy if it has the same label under the same name, or if its pixels agree. The pixels
are compared with only a few held-out tables: those with its label's text, and the nearest by
fingerprint. So each image costs about the same, however many share its template.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ml.engine import Context
from ml.reading.images import decode_image
from ml.recipes.table.data.fingerprints import (
    Fingerprints,
    Print,
    as_print,
    difference,
    fingerprint,
)
from ml.recipes.table.data.shards import Sample, Samples, ShardRow
from ml.recipes.table.data.sharing import memo_name
from ml.tables.table import Table

_CROWD = 64  # among fewer look-alikes the nearest three are compared, and among more only one


class Looks(NamedTuple):
    """All that it takes to find a sample's likely originals."""

    name: str
    """Its name with its label. This and `text` are empty where it has no label."""
    text: str
    region: str
    shows_more: bool
    """Its image has more in it than the table. A copy may be of either."""
    fingerprint: bytes


Recall = Callable[[ShardRow], Looks]
_Pair = tuple[int, str, int, bool]
"""A sample with its region, a view to lay it over, and whether the two have one text."""


class _View(NamedTuple):
    owner: int
    is_whole_image: bool


class HeldOut:
    """Held-out tables, ready to be searched. Only their fingerprints stay in memory."""

    def __init__(
        self, folder: Path, index: Sequence[ShardRow], context: Context, known: Recall | None = None
    ) -> None:
        """`known` spares it reading the samples again."""
        self._index = index
        self._samples = Samples(folder, index)
        self._context = context
        self._spreader = context._spreader(memo_name())
        self._print_of = lru_cache(32)(self._make_print)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._views: list[_View] = []
        self._regions: list[str] = []
        self._fingerprints = Fingerprints(self._enter_all(_recall(self._samples, index, known)))

    def copies_among(
        self, folder: Path, index: Sequence[ShardRow], known: Recall | None = None
    ) -> Iterator[tuple[ShardRow, ShardRow]]:
        """Pairs of one of these samples and a held-out table that it is a copy of."""
        samples = Samples(folder, index)
        looks_at = _recall(samples, index, known)
        own_print = lru_cache(1)(lambda number: as_print(samples[number].picture()))

        def compare(pair: _Pair) -> tuple[bool, bool]:
            number, _, view, _ = pair
            between = difference(own_print(number), self._print_of(self._views[view]))
            return between.is_slight, between.is_noise

        def key(pair: _Pair) -> str:
            number, region, view, _ = pair
            owner, is_whole_image = self._views[view]
            theirs = "whole" if is_whole_image else self._regions[owner]
            return f"{index[number].digest} {region} {self._index[owner].digest} {theirs}"

        found: dict[int, list[int]] = defaultdict(list)
        pairs: list[_Pair] = []
        proposals = self._spreader.map(
            lambda number: self._propose(looks_at(number), index[number].digest), range(len(index))
        )
        progress = self._context.progress
        for number, (region, named, alike) in progress(proposals, "looking for copies", len(index)):
            if named:
                found[number] += named
            pairs += [(number, region, view, has_its_text) for view, has_its_text in alike]
        verdicts = progress(self._spreader.map(compare, pairs, key), "comparing", len(pairs))
        for (number, _, view, has_its_text), (is_slight, is_noise) in verdicts:
            is_copy = is_slight if has_its_text else is_noise
            if is_copy:
                found[number].append(self._views[view].owner)
        for number, originals in sorted(found.items()):
            yield from ((index[number], self._index[n]) for n in dict.fromkeys(originals))

    def _enter_all(self, looks_at: Callable[[int], Looks]) -> Iterator[bytes]:
        numbers = range(len(self._index))
        listed = self._spreader.map(lambda number: tuple(looks_at(number)), numbers)
        looks = [Looks(*own) for _, own in listed]
        wholes = self._spreader.map(
            lambda number: fingerprint(self._make_print(_View(number, True))),
            [number for number in numbers if looks[number].shows_more],
            lambda number: f"{self._index[number].digest} whole",
        )
        of_whole_image = dict(wholes)
        for number, own in enumerate(looks):
            self._regions.append(own.region)
            self._by_name[own.name].append(number)
            for is_whole_image in (False, True) if own.shows_more else (False,):
                if own.text:
                    self._by_text[own.text].append(len(self._views))
                self._views.append(_View(number, is_whole_image))
                yield of_whole_image[number] if is_whole_image else own.fingerprint

    def _propose(self, looks: Looks, digest: str) -> tuple[str, list[int], list[tuple[int, bool]]]:
        """Its region, the tables that it is a copy of by its name, and the views to lay it over."""
        namesakes = self._by_name.get(looks.name, [])[:2] if looks.name else []
        named = [number for number in namesakes if self._index[number].digest != digest]
        nearest = self._fingerprints.nearest(looks.fingerprint, self._by_text.get(looks.text, []))
        alike = []
        for views, has_its_text in zip(nearest, (True, False), strict=True):
            others = [v for v in views if self._index[self._views[v].owner].digest != digest]
            chosen = others[: 3 if len(others) < _CROWD else 1]
            if not has_its_text:
                may_be_copy = partial(self._fingerprints.may_have_its_text, looks.fingerprint)
                chosen = [view for view in chosen if may_be_copy(view, views[view])]
            alike += [(v, has_its_text) for v in chosen if self._views[v].owner not in named]
        return looks.region, named, alike

    def _make_print(self, view: _View) -> Print:
        sample = self._samples[view.owner]
        return as_print(decode_image(sample.image) if view.is_whole_image else sample.picture())


def looks_of(sample: Sample, table: Table | None, image: Image.Image) -> Looks:
    """`image` is the sample's whole one."""
    left, top, right, bottom = sample.region
    picture = image.crop((left, top, right, bottom))
    text = text_id(table) if table else ""
    name = f"{sample.id.casefold()} {text or table.to_html()}" if table else ""
    region = ",".join(map(str, sample.region))
    return Looks(name, text, region, picture.size != image.size, fingerprint(as_print(picture)))


def text_id(table: Table) -> str:
    """The same for every file and format of one label. Empty for a label without text."""
    texts = [text for cell in table.cells if (text := "".join(cell.text.split()))]
    return "text-" + hashlib.sha256("\n".join(texts).encode()).hexdigest()[:24] if texts else ""


def _recall(
    samples: Samples, index: Sequence[ShardRow], known: Recall | None
) -> Callable[[int], Looks]:
    def looks_at(number: int) -> Looks:
        if known:
            return known(index[number])
        sample = samples[number]
        table = sample.label() if sample.table else None
        return looks_of(sample, table, decode_image(sample.image))

    return looks_at

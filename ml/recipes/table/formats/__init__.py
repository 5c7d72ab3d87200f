"""Readers of label formats. Each lists a source's records cheaply, and loads them one by one."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath

from ml.engine import SourceFiles
from ml.recipes.table import synthetic
from ml.recipes.table.formats import pubtables1m, pubtabnet
from ml.recipes.table.formats.records import Labelled, Record
from ml.recipes.table.settings import ImageSource, TableSource

_READERS = {"pubtables1m": pubtables1m.records, "pubtabnet": pubtabnet.records}


def list_records(entries: Sequence[SourceFiles]) -> Iterator[Record]:
    generated = 0
    for number, files in enumerate(entries):
        settings = files.settings
        assert isinstance(settings, TableSource | ImageSource)
        if isinstance(settings, ImageSource):
            records: Iterable[Record] = _unlabelled(files)
        elif settings.synthetic:
            records = _synthetic(range(generated, generated := generated + settings.synthetic))
        else:
            formats = settings.formats_in(list(files.hashes))
            records = _READERS[formats[0]](files) if formats else ()
        if settings.limit:
            # By a hash, so that every split keeps its share and the choice hardly moves over time.
            records = heapq.nsmallest(
                settings.limit, records, key=lambda r: hashlib.sha256(r.name.encode()).digest()
            )
        for record in records:
            record.entry = number
            yield record


def _synthetic(numbers: range) -> Iterator[Record]:
    def load(name: str, number: int) -> Labelled:
        return Labelled(name, *synthetic.generate(number))

    for number in numbers:
        name = f"synthetic-{number:06}"
        yield Record(name, partial(load, name, number), synthetic=True)


def _unlabelled(files: SourceFiles) -> Iterator[Record]:
    def load(name: str) -> Labelled:
        return Labelled(PurePosixPath(name).stem, files.read(name), None)

    for name in files.hashes:
        yield Record.of(files, name, partial(load, name))

"""A stored data set: its prepared files in their order, and each row's split."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ml.datasets.rows import digest_of
from ml.recipes.ranking.prepared import ARRAYS, About, load_array

TRAIN, VAL, TEST, REPLACED = range(4)
SPLITS = ("train", "val", "test")
_FILES, _SPLITS = "files.json", "splits.npy"


@dataclass(frozen=True)
class File:
    folder: str
    """Within the data set's."""
    date: str
    split: str | None
    """The one that its source gives it."""
    is_synthetic: bool = False

    @property
    def salt(self) -> np.uint64:
        """It makes other ids of equal rows that came on another day, or for another split."""
        return np.uint64(int(digest_of([self.date, self.split])[:16], 16))


class Rows:
    """Rows are numbered through all files. An array or a mask has a value for each."""

    def __init__(self, folder: Path, files: Sequence[File] | None = None) -> None:
        if files is None:
            files = [File(**own) for own in json.loads((folder / _FILES).read_bytes())]
        self._folder, self.files = folder, files
        self.abouts = [About.load(folder / file.folder) for file in files]
        self.counts = [sum(about.parts) for about in self.abouts]

    @cached_property
    def splits(self) -> np.ndarray:
        return np.load(self._folder / _SPLITS)

    @property
    def widths(self) -> dict[str, int]:
        return {name: width for about in self.abouts for name, width in about.widths.items()}

    def save(self) -> None:
        (self._folder / _FILES).write_text(json.dumps(list(map(asdict, self.files))), "utf-8")
        np.save(self._folder / _SPLITS, self.splits)

    def array(self, name: str) -> np.ndarray:
        parts = (load_array(self._folder / own.folder, name) for own in self.files)
        whole = np.empty(sum(self.counts), ARRAYS[name])
        for part, stop in zip(parts, np.cumsum(self.counts), strict=True):
            whole[stop - len(part) : stop] = part
        return whole

    def by_file(self, values: Sequence[object], kind: type) -> np.ndarray:
        """From a value for each file."""
        return np.repeat(np.array(values, kind), self.counts)

    def lasting_ids(self) -> np.ndarray:
        """What a model lists of the rows that it has seen."""
        pairs = zip(self.files, self.abouts, strict=True)
        salts = [file.salt if about.repeats else 0 for file, about in pairs]
        return self.array("ids") ^ self.by_file(salts, np.uint64)

    def tables(
        self, mask: np.ndarray, names: Sequence[str] | None = None
    ) -> Iterator[tuple[File, pa.Table]]:
        """Those rows, a part of a file at a time."""
        start = 0
        for file, about in zip(self.files, self.abouts, strict=True):
            for number, count in enumerate(about.parts):
                own, start = mask[start : start + count], start + count
                if own.any():
                    with pq.ParquetFile(self._folder / file.folder / f"{number}.parquet") as part:
                        table = part.read(names and list(names))
                    yield file, table if own.all() else table.filter(own)

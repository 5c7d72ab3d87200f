"""Samples in Parquet shards: written as a stream, and read a few rows at a time.

A small index names each sample's split and place. It is all that a reader holds in memory.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ml.datasets.splits import Placed
from ml.reading.images import decode_image
from ml.recipes.table.data.wear import worn
from ml.tables.table import Table

INDEX = "index.parquet"
_SHARD_ROWS, _GROUP_ROWS = 1024, 4
_WORN = 0.3  # of the times that a typeset sample is trained on
_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("image", pa.binary()),
        ("region", pa.list_(pa.int32())),
        ("text_height", pa.float32()),
        ("table", pa.string()),
        ("is_typeset", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class Sample:
    id: str
    image: bytes
    """The user's file, untouched."""
    region: list[int]
    """The part that is the sample, or empty for all. The table's boxes start from its corner."""
    text_height: float
    table: str | None
    is_typeset: bool = False
    """It was drawn from a document, and so can stand for a scan of that too."""

    def picture(self) -> Image.Image:
        image = decode_image(self.image)
        left, top, right, bottom = self.region or (0, 0, *image.size)
        return image.crop((left, top, right, bottom))

    def training_picture(self, seed: int | None = None) -> Image.Image:
        """One that is typeset is worn at times, as by a scanner."""
        if not self.is_typeset:
            return self.picture()
        rng = np.random.default_rng(np.random.randint(2**31) if seed is None else (seed, 1))
        return worn(self.picture().convert("L"), rng) if rng.random() < _WORN else self.picture()

    def label(self) -> Table:
        assert self.table is not None
        return Table.from_json(self.table)


@dataclass(frozen=True, slots=True)
class ShardRow(Placed):
    """A row of the index. Its digest is of the image's pixels alone."""

    usable_grid: bool = False
    """Whether the label's boxes say where its rows and columns are."""
    is_synthetic: bool = field(default=False, kw_only=True)
    is_tagged: bool = field(default=False, kw_only=True)
    """Its label is from a document's own tags."""


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rows = 0
        self._group: list[dict[str, Any]] = []
        self._file: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        self._close()

    def add(self, sample: Sample) -> int:
        """Returns the sample's row."""
        if self._rows % _SHARD_ROWS == 0:
            self._close()
            self._file = pq.ParquetWriter(
                _shard_path(self._folder, self._rows),
                _SCHEMA,
                compression={"table": "zstd"},
                use_dictionary=False,
                write_statistics=False,
            )
        self._group.append(vars(sample))
        self._rows += 1
        if self._rows % _GROUP_ROWS == 0:
            self._flush()
        return self._rows - 1

    def _flush(self) -> None:
        if self._file and self._group:
            self._file.write_table(pa.Table.from_pylist(self._group, _SCHEMA))
            self._group = []

    def _close(self) -> None:
        if self._file:
            self._file.close()


def write_shard_index(folder: Path, index: Iterable[ShardRow]) -> None:
    """In the order of the digests, which is as good as shuffled, whatever the file names."""
    index = sorted(index, key=lambda placed: placed.digest)
    columns = {f.name: [getattr(placed, f.name) for placed in index] for f in fields(ShardRow)}
    pq.write_table(pa.table(columns), folder / INDEX)


def read_shard_index(folder: Path, *splits: str | None) -> list[ShardRow]:
    rows = pq.read_table(folder / INDEX).to_pylist()
    wanted = (row for row in rows if row["split"] in splits)
    return [ShardRow(**row | {"aliases": tuple(row.get("aliases", ()))}) for row in wanted]


class Samples:
    """The samples that these rows of an index name."""

    def __init__(self, folder: Path, index: Iterable[ShardRow]) -> None:
        self._rows = [(placed.digest, folder, placed.row) for placed in index]

    def __add__(self, other: Samples) -> Samples:
        """Both in the order of their digests, so that any first part has its share of each."""
        both = Samples(Path(), ())
        both._rows = list(heapq.merge(self._rows, other._rows))
        return both

    def __mul__(self, times: int) -> Samples:
        repeated = Samples(Path(), ())
        repeated._rows = [row for row in self._rows for _ in range(times)]
        return repeated

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Sample:
        _, folder, row = self._rows[index]
        group, place = divmod(row % _SHARD_ROWS, _GROUP_ROWS)
        path = _shard_path(folder, row)
        shard = _open_shard(path, path.stat().st_mtime_ns, os.getpid())
        [values] = shard.read_row_group(group, use_threads=False).slice(place, 1).to_pylist()
        return Sample(**values)


def _shard_path(folder: Path, row: int) -> Path:
    return folder / f"shard-{row // _SHARD_ROWS:05}.parquet"


@lru_cache(64)
def _open_shard(path: Path, written: int, process: int) -> pq.ParquetFile:
    """The other arguments keep a rebuilt shard or a forked loader from using an old handle."""
    return pq.ParquetFile(path, pre_buffer=False)

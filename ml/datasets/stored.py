"""A stored data set: its rows, the index of their splits, and the lists that the gate reads."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ml.datasets.splits import Placed, Splits
from ml.engine import Context
from ml.engine.base.file_names import TESTED_ON, TRAINED_ON
from ml.reading.records import Record

_ROWS, _INDEX = "rows.parquet", "index.parquet"
_SCHEMA = pa.schema([("record", pa.large_string())])


def write_rows(folder: Path, rows: Iterable[Record]) -> None:
    """Whole, so that a champion that reads other columns can be scored on them too."""
    records = (json.dumps(row, default=str) for row in rows)
    with pq.ParquetWriter(folder / _ROWS, _SCHEMA, compression="zstd") as file:
        while chunk := list(islice(records, 4096)):
            file.write_table(pa.table([chunk], _SCHEMA))


def write_index(folder: Path, splits: Splits[Placed]) -> None:
    columns = {n: [getattr(p, n) for p in splits.index] for n in ("row", "digest", "split")}
    pq.write_table(pa.table(columns), folder / _INDEX)


def read_index(folder: Path, *splits: str, without: frozenset[str] = frozenset()) -> dict[int, str]:
    """The digest of each row in these splits."""
    rows = pq.read_table(folder / _INDEX, filters=[("split", "in", splits)]).to_pydict()
    return {n: d for n, d in zip(rows["row"], rows["digest"], strict=True) if d not in without}


def read_rows(
    folder: Path, *splits: str, without: frozenset[str] = frozenset()
) -> Iterator[Record]:
    wanted = read_index(folder, *splits, without=without)
    batches = pq.ParquetFile(folder / _ROWS).iter_batches(4096)
    records = (record for batch in batches for record in batch["record"].to_pylist())
    return (json.loads(record) for row, record in enumerate(records) if row in wanted)


def note_training(context: Context, *folders: Path) -> None:
    """For the gate, which compares two models only on samples that neither was trained on."""
    digests = {d for folder in folders for d in read_index(folder, "train", "val").values()}
    write_ids(context.output / TRAINED_ON, digests)


def note_testing(context: Context, folder: Path) -> None:
    digests = set(read_index(folder, "test", without=context.excluded).values())
    if context.rank == 0:
        write_ids(context.output / TESTED_ON, digests)


def read_ids(file: Path) -> set[str]:
    return set(file.read_text("utf-8").split()) if file.exists() else set()


def write_ids(file: Path, ids: Iterable[str]) -> None:
    file.write_text("".join(f"{name}\n" for name in sorted(ids)), "utf-8")

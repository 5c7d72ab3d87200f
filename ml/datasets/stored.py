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
    """Keeps every column, so that a champion that reads other ones can be scored on these rows."""
    records = (json.dumps(row, default=str) for row in rows)
    with pq.ParquetWriter(folder / _ROWS, _SCHEMA, compression="zstd") as file:
        while chunk := list(islice(records, 4096)):
            file.write_table(pa.table([chunk], _SCHEMA))


def write_index(folder: Path, splits: Splits[Placed]) -> None:
    """`group` and `aliases` are there only if some row has them."""
    columns = {n: [getattr(p, n) for p in splits.index] for n in ("row", "digest", "split")}
    for name in ("group", "aliases"):
        if any(values := [getattr(placed, name) for placed in splits.index]):
            columns[name] = values
    pq.write_table(pa.table(columns), folder / _INDEX)


def read_placed(folder: Path, *splits: str, without: frozenset[str] = frozenset()) -> list[Placed]:
    """The rows of these splits, less those that any id in `without` stands for."""
    rows = pq.read_table(folder / _INDEX, filters=[("split", "in", splits)]).to_pylist()
    index = (
        Placed(
            row["row"],
            row["digest"],
            row["split"],
            group=row.get("group", ""),
            aliases=tuple(row.get("aliases", ())),
        )
        for row in rows
    )
    return [placed for placed in index if without.isdisjoint(placed.ids)]


def read_index(folder: Path, *splits: str, without: frozenset[str] = frozenset()) -> dict[int, str]:
    """The digest of each row in these splits."""
    return {placed.row: placed.digest for placed in read_placed(folder, *splits, without=without)}


def read_rows(
    folder: Path, *splits: str, without: frozenset[str] = frozenset()
) -> Iterator[Record]:
    wanted = read_index(folder, *splits, without=without)
    batches = pq.ParquetFile(folder / _ROWS).iter_batches(4096)
    records = (record for batch in batches for record in batch["record"].to_pylist())
    return (json.loads(record) for row, record in enumerate(records) if row in wanted)


def note_training(context: Context, *folders: Path) -> None:
    """For the gate, which compares two models only on samples that neither was trained on."""
    ids: set[str] = set()
    for folder in folders:
        ids.update(*(placed.ids for placed in read_placed(folder, "train", "val")))
    write_ids(context.output / TRAINED_ON, ids)


def note_testing(context: Context, folder: Path) -> None:
    """Each test sample, under every id by which a model may know it."""
    tested = read_placed(folder, "test", without=context.excluded)
    if context.rank == 0:
        write_ids(context.output / TESTED_ON, {name for placed in tested for name in placed.ids})


def read_ids(file: Path) -> set[str]:
    return set(file.read_text("utf-8").split()) if file.exists() else set()


def write_ids(file: Path, ids: Iterable[str]) -> None:
    file.write_text("".join(f"{name}\n" for name in sorted(ids)), "utf-8")

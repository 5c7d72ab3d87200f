"""Parquet, of one table or of the rows of many."""

import io
from collections.abc import Iterator
from decimal import Decimal
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from ml.errors import InputError
from ml.tables.cells import CellGrid
from ml.tables.exports.typed import context_fields, to_frame

_AT_A_TIME = 1_000  # rows


def require_parquet() -> None:
    """A small install lacks them."""
    if not (find_spec("pyarrow") and find_spec("pandas")):
        raise InputError("Parquet needs two more libraries: pip install pandas pyarrow")


def to_parquet(table: CellGrid) -> bytes:
    """pandas gives its title, unit and roles back as the frame's `attrs`."""
    frame = to_frame(table, warns=False)
    about = context_fields(table)
    del about["checks"]
    frame.attrs = about | {
        key: about[key][table.header_rows :] for key in ("row_roles", "row_levels")
    }
    frame.to_parquet(file := io.BytesIO(), index=False)
    return file.getvalue()


def write_parquet(types: dict[str, str], rows: Iterator[list[Any]], file: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    arrow = {"text": pa.string(), "number": pa.float64(), "date": pa.date32(), "page": pa.int64()}
    schema = pa.schema({name: arrow[kind] for name, kind in types.items()})
    with ParquetWriter(file, schema) as writer:
        while batch := list(islice(rows, _AT_A_TIME)):
            columns = zip(*batch, strict=True)
            plain = [[float(v) if isinstance(v, Decimal) else v for v in own] for own in columns]
            writer.write_table(pa.table(plain, schema=schema))

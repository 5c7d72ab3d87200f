"""What a model's `predict` is given."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ml.engine import InputError
from ml.reading.parsing import BadRecord


def as_records(
    rows: Any, columns: Sequence[str], first_suffices: bool = False
) -> list[Mapping[str, Any]]:
    """From a pandas frame or a list of mappings. A bare value stands for the only column."""
    if isinstance(rows, str | Mapping):
        raise InputError("predict takes a list of records; put a single one in a list")
    records = []
    for row in rows.to_dict("records") if hasattr(rows, "columns") else rows:
        if not isinstance(row, Mapping) and len(columns) > 1 and not first_suffices:
            raise InputError(f"name the columns of each record: {', '.join(columns)}")
        record = row if isinstance(row, Mapping) else dict.fromkeys(columns) | {columns[0]: row}
        if missing := [column for column in columns if column not in record]:
            raise InputError(f"a record has no column {', '.join(map(repr, missing))}")
        records.append(record)
    return records


@contextmanager
def refusing_bad_records() -> Iterator[None]:
    try:
        yield
    except BadRecord as fault:
        raise InputError(str(fault)) from None

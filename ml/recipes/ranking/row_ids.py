"""Which test rows a model was trained on, though the columns have changed since.

A model lists each of its rows by a digest of its features, and by one of all its columns but the
labels. Today's rows are known by today's columns, so an older model's digests have to be retraced.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ml.datasets.rows import digest_of, group_of, values_of
from ml.datasets.stored import read_ids, read_placed, read_rows
from ml.engine.base.file_names import TRAINED_ON
from ml.reading.parsing import BadRecord
from ml.reading.records import Record
from ml.recipes.ranking.features import Features
from ml.recipes.ranking.settings import Columns

_PROBES = 200  # rows that are tried under each set of columns that the model's files may have had


def row_id(record: Record, columns: Iterable[str]) -> str:
    try:
        return digest_of(values_of(record, columns))
    except BadRecord:  # an unused column may hold anything, and must not set its row aside
        return digest_of({name: record.get(name) for name in sorted(columns)})


def seen_under_other_columns(model: Path, dataset: Path) -> frozenset[str]:
    """An id for each test row that the model lists, but under none of the row's own ids."""
    trained = read_ids(model / TRAINED_ON)
    columns = Features.load(model).columns
    index = sorted(read_placed(dataset, "test"), key=lambda placed: placed.row)
    records = list(read_rows(dataset, "test"))
    probes = records[:: len(records) // _PROBES + 1]
    former = [
        names
        for names in _former_columns(records, columns)
        if any(row_id(record, names) in trained for record in probes)
    ]
    ways = [partial(row_id, columns=names) for names in {frozenset(columns.features), *former}]
    ways.append(partial(group_of, columns=columns.group_columns))
    return frozenset(
        name
        for placed, record in zip(index, records, strict=True)
        if trained & ({way(record) for way in ways} - placed.ids)
        for name in placed.aliases or [placed.digest]
    )


def _former_columns(records: list[Record], columns: Columns) -> Iterator[frozenset[str]]:
    """Today's columns, less one of those that the model does not read, or less the last ones."""
    names = dict.fromkeys(name for record in records for name in record)
    others = [name for name in names if name not in columns.labels + columns.features]
    for place in range(len(others)):
        yield frozenset([*columns.features, *others[:place]])
        yield frozenset([*columns.features, *others[:place], *others[place + 1 :]])

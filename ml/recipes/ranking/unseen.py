"""The test rows that a model has not seen, though the columns or the settings have changed since.

A model lists each of its rows by its `id`, or else by digests of all its columns but the labels,
and by whatever decided its split. Here each test row is tried in each of those ways.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ml.datasets.digests import Digests, Seen, among, different
from ml.reading.columns import Columns as Arrays
from ml.reading.columns import columns_of
from ml.recipes.ranking.rows import TEST, VAL, Rows
from ml.recipes.ranking.settings import Columns

_PROBES = 200  # rows that are tried under each set of columns that the model's files may have had


def note_training(rows: Rows, columns: Columns, start: Path | None, model: Path) -> None:
    seen, is_seen = Seen(start), rows.splits <= VAL
    seen.add(rows.lasting_ids()[is_seen])
    if not columns.test_days:
        units = rows.array("units")
        # Features that test rows have too do not tell rows apart.
        seen.add(units[is_seen & ~among(units, different(units[rows.splits == TEST]))])
    seen.save(model)


def unseen_rows(
    rows: Rows, columns: Columns, most: int, model: Path, its_columns: Columns
) -> Iterator[tuple[Arrays, list[str], np.ndarray]]:
    """Test rows of like files, with each one's id for the gate, and whether it is unseen."""
    seen = Seen(model)
    alike, salts = defaultdict(list), defaultdict(list)
    for file, table in rows.tables(_chosen(rows, columns, most)):
        alike[table.schema].append(table)
        salts[table.schema].append(np.full(len(table), file.salt))
    for schema in list(alike):
        arrays, salt = (
            columns_of(pa.concat_tables(alike.pop(schema))),
            np.concatenate(salts[schema]),
        )
        digests = Digests(arrays)
        features = digests.ids(its_columns.features)
        wholes = _ids_of_whole_rows(arrays, digests, features, its_columns, salt, seen)
        ways = [ids ^ own for ids in wholes for own in (np.uint64(0), salt)]
        ways.append(digests.keys(its_columns.id_columns))
        if not its_columns.test_days:
            ways += [features, digests.keys(its_columns.unit_columns, bool(its_columns.split_by))]
        is_seen = np.logical_or.reduce([seen.has(ids) for ids in ways])
        yield arrays, digests.texts(set(arrays) - set(columns.labels)), ~is_seen


def _chosen(rows: Rows, columns: Columns, most: int) -> np.ndarray:
    """Those with the lowest hashes, which stay the same from run to run. No group is parted."""
    is_chosen = rows.splits == TEST
    if is_chosen.sum() > most:
        hashes = rows.array("units" if columns.group else "ids")[is_chosen]
        is_chosen[is_chosen.copy()] = hashes <= np.partition(hashes, most - 1)[most - 1]
    return is_chosen


def _ids_of_whole_rows(
    arrays: Arrays,
    digests: Digests,
    features: np.ndarray,
    columns: Columns,
    salt: np.ndarray,
    seen: Seen,
) -> Iterator[np.ndarray]:
    """Under today's columns, and under those that the model's files seem to have had.

    Those may be today's less one that the model does not read, or less the last ones.
    """
    others = columns.others(arrays)
    choices = {tuple(others)}
    for place in range(len(others)):
        choices |= {tuple(others[:place]), (*others[:place], *others[place + 1 :])}
    some = np.arange(0, len(salt), len(salt) // _PROBES + 1)
    probes = Digests({name: column.take(some) for name, column in arrays.items()})
    for names in choices:
        is_todays, tried = len(names) == len(others), features[some] ^ probes.keys(names)
        if is_todays or seen.has(tried).any() or seen.has(tried ^ salt[some]).any():
            yield features ^ digests.keys(names)
        released = [*columns.features, *names]  # earlier releases hashed them all together
        if seen.has_texts and (is_todays or seen.has(probes.ids(released)).any()):
            yield digests.ids(released)

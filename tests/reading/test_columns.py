"""Whole columns must give what their single values give."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.datasets.digests import Digests
from ml.datasets.rows import digest_of, group_of, values_of
from ml.engine.serving import record_columns, record_files
from ml.reading.batches import batches_of, plain_batches
from ml.reading.columns import (
    as_flags,
    as_names,
    as_numbers,
    as_vectors,
    columns_of,
    from_values,
    python_values,
)
from ml.reading.parsing import BadRecord
from ml.reading.records import read_records
from ml.reading.values import as_flag, as_name, as_number

TEXTS = ["", " a ", "TRUE", "7.00", "007", "1e3", "-0", "1,5", "N/A", 'é"\\\n', "e\u0301", "\x7f"]
TEXTS += ["=1+1", "a;=b", "-1", "-x", "f(x)", "2026-01-04 10:00", "2026-01-04T11:00Z", "yes"]
FLOATS = [0.0, -0.0, 1.0, 1e-4, 9e-5, 1e9, 1e15, 1e16, 0.1, np.nan, np.inf, -np.inf, -2.5e-7]
TIMES = [datetime(2026, 1, 4), datetime(2026, 1, 4, 1, 2, 3, 4000)]
ARRAYS = {
    "text": pa.array([*TEXTS, None]),
    "category": pa.array([*TEXTS, None]).dictionary_encode(),
    "float": pa.array([*FLOATS, None]),
    "float32": pa.array([*FLOATS, None], pa.float32()),
    "int": pa.array([0, 1, -5, 2**62, None]),
    "bool": pa.array([True, False, None]),
    "null": pa.nulls(2),
    "decimal": pa.array([Decimal("1.50"), Decimal("1.00"), None]),
    "date": pa.array([date(2026, 1, 4), None]),
    "time": pa.array([*TIMES, None]),
    "utc": pa.array([own.replace(tzinfo=UTC) for own in TIMES]),
    "paris": pa.array(TIMES, pa.timestamp("s", "Europe/Paris")),
    "nanoseconds": pa.array([1, 10**9], pa.timestamp("ns")),
    "bytes": pa.array([b"a\xff", None]),
    "list": pa.array([[9.0], [1.0, 0.25], [1e-5, 1e20], [], None])[1:],
    "odd list": pa.array([[np.nan, 1.0], [None, 2.0]]),
    "ints": pa.array([[1, 2], None]),
    "struct": pa.array([{"a": 1}, None]),
    "mixed": from_values([1, "a", [1, 0.5], {"b": None}, True, None, 2**70]),
}


def plain(array):
    return columns_of(pa.table({"x": array}))["x"]


def one_by_one(read, values, missing):
    results, faults = [], {}
    for row, value in enumerate(values):
        try:
            results.append(read(value, "x"))
        except BadRecord as fault:
            results.append(missing)
            faults[row] = str(fault)
    return results, faults


@pytest.mark.parametrize("kind", ARRAYS)
def test_a_column_is_read_and_hashed_as_its_values_are(kind):
    column = plain(ARRAYS[kind])
    values = python_values(column)
    faults = {}
    names = as_names(column, "x", faults).to_pylist()
    assert (names, faults) == one_by_one(as_name, values, "")
    for whole, single in (
        (as_flags, as_flag),
        (lambda c, n, f: as_numbers(c, n, None, f), as_number),
    ):
        faults = {}
        expected, its_faults = one_by_one(single, values, None)
        np.testing.assert_array_equal(whole(column, "x", faults), np.array(expected, float))
        assert faults == its_faults
    digests = Digests({"x": column, 'a"': pa.array(["b"] * len(column))})
    for names in (["x"], ["x", 'a"']):
        records = [{"x": value, 'a"': "b"} for value in values]
        assert digests.texts(names) == [digest_of(values_of(own, names)) for own in records]
        groups = [int(group_of(own, names)[:16] or "0", 16) for own in records]
        assert digests.keys(names, by_day=True).tolist() == groups


@given(st.lists(st.floats(), min_size=1))
def test_any_float_is_named_as_python_names_it(values):
    assert as_names(pa.array(values), "x", {}).to_pylist() == [as_name(v, "x") for v in values]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([[1, 2.5], None, [3, 4], [5]]),
        pa.array(["[1, 2.5]", "", "[3,4]", "[5]"]),
        pa.array([' [1, "2.5"]', None, "[3,4]", "[5]"]),
        from_values([(1, 2.5), None, np.array([3, 4]), [5]]),
    ],
)
def test_vectors_come_in_any_form(values):
    faults = {}
    found = np.nan_to_num(as_vectors(values, "x", 0, faults)).tolist()
    assert found == [[1, 2.5], [0, 0], [3, 4], [0, 0]]
    assert faults == {3: "'x' should have 2 values, and has 1"}


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ('\ufeffShop, Price\r\n"a, ""b""", 1.5\r\n é ,\r\nc,7\r\n\r\n', True),
        ("shop,price\na,1\n\nb,5\n", False),
        ("shop,price\na,1\n,\nb,5\n", False),
        ("shop,price\na,1\nshop,price\nb,5\n", False),
        ("shop,price\na,1\nb,2\nTotal,3\nc,9\n", False),
        ("shop,price\na,1\nb,2\nc,4\n,7\n", False),
        ("shop,price\na,1\nSource: us,\n", False),
        ('shop,price\na,"1,5"\nb,7\n', False),
        ('shop,price\n"a\nb",1\nc,7\n', False),
        ('shop,price\n"a"b,1\nc,7\n', False),
        ("shop,price\na,1,2\nc,7\n", False),
        ("A report\nshop,price\na,1\nc,7\n", False),
    ],
)
def test_arrow_reads_a_csv_file_only_where_the_result_is_the_same(text, is_plain):
    def listed(batches):
        return [({n: c.to_pylist() for n, c in b.columns.items()}, list(b.lines)) for b in batches]

    file, columns, numbers = io.BytesIO(text.encode()), ["shop", "price"], {"price": None}
    batches = plain_batches(file, "a.csv", columns, numbers)
    assert (batches is not None) == is_plain
    if is_plain:
        records = read_records(file, "a.csv", columns, set(), numbers=numbers)
        assert listed(batches) == listed(batches_of(records, columns))


@pytest.mark.parametrize("kind", sorted(ARRAYS.keys() - {"mixed"}))
def test_a_table_is_written_as_its_rows_would_be(kind):
    column = plain(ARRAYS[kind])
    table = pa.table({"-n": [-1.0] * len(column), "x": column})
    written = record_columns.as_csv(table)
    assert written == record_files._csv(table.to_pylist())


def test_only_a_used_column_of_parquet_has_to_be_sound():
    file = io.BytesIO()
    torn = pa.array([b"a", b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"x": [1, 2], "note": torn}), file)
    [batch] = plain_batches(file, "a.parquet", ["x"], {})
    assert batch.columns["note"].to_pylist() == ["a", None]
    with pytest.raises(BadRecord, match="cannot be read as Parquet"):
        list(plain_batches(file, "a.parquet", ["note"], {}))


def test_parquet_from_a_warehouse_has_its_texts_and_flags_read():
    file = io.BytesIO()
    flags = pa.array([0, 1]).cast(pa.decimal128(38, 9))
    pq.write_table(pa.table({"city": ["Zürich".encode(), b"Oslo"], "sold": flags}), file)
    [batch] = plain_batches(file, "a.parquet", ["city", "sold"], {})
    assert as_names(batch.columns["city"], "city", {}).to_pylist() == ["Zürich", "Oslo"]
    assert as_flags(batch.columns["sold"], "sold", {}).tolist() == [0, 1]
    records = read_records(file, "a.parquet", ["city"], set())
    assert [record["city"] for _, record in records] == ["Zürich", "Oslo"]

import bz2
import gzip
import io
import json
import lzma
import math
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ml.datasets.settings import RowSource
from ml.reading.parsing import BadRecord
from ml.reading.records import read_records
from ml.reading.values import as_flag, as_name, as_number, as_text, is_missing

PLAIN = 'name,note\nZoë,"a, b"\nAl,c\n'
ROWS = [{"name": "Zoë", "note": "a, b"}, {"name": "Al", "note": "c"}]


def read(data, name="a.csv", notes=None):
    data = data.encode() if isinstance(data, str) else data
    notes = set() if notes is None else notes
    return dict(read_records(io.BytesIO(data), name, ["name", "note"], notes))


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("export/a.csv", data)
        archive.writestr("__MACOSX/export/._a.csv", b"\0")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", PLAIN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.CSV", PLAIN.encode("utf-16")),
        ("a.csv", "Name ; NOTE;\nZoë;a, b;\n;;\n\nAl;c;"),
        ("a.csv", "sep=|\nname|note\nZoë|a, b\nAl|c\n"),
        ("a.tsv", "name\tnote\nZoë\ta, b\nAl\tc\n"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())),
        ("a.csv.bz2", bz2.compress(PLAIN.encode())),
        ("a.csv.xz", lzma.compress(PLAIN.encode())),
        ("a.csv.zst", pa.compress(PLAIN.encode(), "zstd", asbytes=True)),
        ("a.csv", gzip.compress(PLAIN.encode())),
        ("a.csv.gz", PLAIN),
        ("a.csv", PLAIN.encode("utf-16-le")),
        ("a.csv.zip", zipped(PLAIN)),
        ("a.jsonl", pd.DataFrame(ROWS).to_json(orient="records", lines=True)),
        ("a.parquet", pd.DataFrame(ROWS).to_parquet()),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_ordinary_files_give_the_same_records(name, data):
    assert list(read(data, name, notes := set()).values()) == ROWS and not notes


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (f"Export of May\n\n{PLAIN}", "header is on line 3"),
        (PLAIN + "name,note\n", "header is repeated"),
        (PLAIN.encode("cp1252"), "Windows-1252"),
    ],
)
def test_what_is_assumed_is_said(data, note):
    assert list(read(data, notes=(notes := set())).values()) == ROWS
    assert note in notes.pop()


@pytest.mark.parametrize(
    ("encoding", "name", "note"),
    [
        ("cp1251", "Пётр", "Москва"),
        ("koi8-r", "Иван", "посылка не пришла вовремя"),
        ("cp1253", "Νίκος", "Αθήνα"),
        ("gbk", "张三", "北京和上海"),
        ("cp1252", "Nut", "£4"),
        ("cp1252", "Iñigo", "São Paulo"),
    ],
)
def test_a_code_page_is_read_right_and_named(encoding, name, note):
    found = read(f"name;note\n{name};{note}\n".encode(encoding), notes=(notes := set()))
    assert found[2] == {"name": name, "note": note} and "not UTF-8" in notes.pop()


def test_encodings_that_fit_alike_and_disagree_are_named():
    with pytest.raises(BadRecord, match="Windows-1250 or ISO-8859-2; save it as UTF-8"):
        read("name;note\nPaweł;Łódź\nMałgorzata;Gdańsk\n".encode("cp1250"))


def prices(text, decimal=None, name="a.csv"):
    file = io.BytesIO(text.encode())
    records = read_records(file, name, ["price"], set(), numbers={"price": decimal})
    return [
        str(record) if isinstance(record, BadRecord) else as_number(record["price"], "", decimal)
        for _, record in records
    ]


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("price;n\n1.200;a\n1,5;b\n-2.400,25;c\n1,125;d", [1200, 1.5, -2400.25, 1.125]),
        ('price,n\n1.200,a\n1.5,b\n"2,400",c', [1.2, 1.5, 2400]),
        ('price,n\n1.200,a\n"1,5",b', [1200, 1.5]),
        ("price\tsize\n1.200\t0,5\n7\t2", [1200, 7]),
        ("price;size\n1.200;0,5\n7.25;2", [1.2, 7.25]),
        ("price;n\n1.200;a\n3.000.000;b", [1200, 3_000_000]),
    ],
)
def test_a_files_own_numbers_say_which_mark_is_decimal(text, values, decimal):
    assert prices(text, decimal) == values


def test_a_mark_that_nothing_explains_needs_the_setting():
    assert prices("price,n\n1.200,a") == prices("price;n\n1.200;a", ".") == [1.2]
    assert prices("price;n\n1.200;a", ",") == [1200]
    assert prices('{"price": "1.200"}\n{"price": "1,5"}', name="a.jsonl") == [1200, 1.5]
    for text in ("price;n\n1.200;a", 'price,n\n"1,200",a', 'price,n\n1.200,a\n1.5,b\n"1,5",c'):
        assert "set `decimal`" in prices(text)[0]


SALES = "name;note;price\nA;1;1.200\nB;0;2,5\nC;1;4\n"


@pytest.mark.parametrize(
    "rows",
    [
        "Total;2;1.206,5",
        "TOTAL:;;1.206,50 €",
        "Total of May;2;1207",
        "Grand total;7;7",
        "Total;;",
        "Total;7;7\n;;\nExported in May;;",
        "Source: the shop;;",
        ";;1206,5",
        "Yhteensä;2;1206,5",
        "Subtotal;2;1206,5\nD;1;3\nE;1;4\nSubtotal;2;7\n;;\nTotal;4;1213,5",
    ],
)
def test_a_total_is_no_record(rows):
    found = read(SALES + rows, notes=(notes := set()))
    assert "".join(record["name"] for record in found.values()) in ("ABC", "ABCDE")
    assert "a total or a remark is not taken for a record" in notes.pop()


@pytest.mark.parametrize(
    "text",
    [
        f"{SALES}Total;1;9\nD;0;3\nTotal;1;5",
        f"{SALES}Total;0;9\nD;2;3",
        "name,note\nA,0\nB,1\nC,1\nD,2",
        "name,note\nA,0\nB,1\nTotal,1",
        "name,note\nA,b\nTotal,wrong sum",
    ],
)
def test_a_record_that_only_looks_like_a_total_stays(text):
    assert len(read(text)) == text.count("\n")


def test_a_bad_record_keeps_its_line_and_spares_the_others():
    found = read('name,note\nA,"two\nlines"\nB\nC,"x"y\nD,d\n')
    assert [line for line, record in found.items() if isinstance(record, BadRecord)] == [4, 5]
    assert found[2]["note"] == "two\nlines" and found[6]["name"] == "D"
    found = read('{"name": 1, "note": 2}\n[1]\n{"name": \n{"name": 3}', "a.jsonl")
    assert [type(record) for record in found.values()] == [dict, BadRecord, BadRecord, dict]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "name,notes\nA,b\n", "no column 'note'; did you mean 'notes'"),
        ("a.jsonl", '{"name": 1}\n', "no column 'note'"),
        ("a.parquet", pd.DataFrame({"name": [1]}).to_parquet(), "no column 'note'"),
        ("a.csv", "name,note,note\nA,b,c\n", "'note' twice"),
        ("a.csv", 'name,note\nA,"open\nB,b\nC,c\n', "look at its quotes"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())[:-9], "cannot be unpacked"),
        ("a.parquet", b"PAR1 torn", "cannot be read as Parquet"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_fault_that_could_hide_many_records_stops_the_file(name, data, message):
    with pytest.raises(BadRecord, match=message):
        read(data, name)


def test_numbers_are_read_only_where_they_mean_one_thing():
    assert [as_number(v, "x") for v in ("1,234.5", "−2", " 1e3", 7, "1 234")] == [
        1234.5,
        -2,
        1e3,
        7,
        1234,
    ]
    assert (as_number("1.234,5", "x", ","), as_number("1,234", "x", ".")) == (1234.5, 1234)
    assert all(math.isnan(as_number(value, "x")) for value in ("", "N/A", None, pd.NA))
    for text, decimal in (
        ("1,234", None),
        ("1,5", None),
        ("1.5", ","),
        ("1_0", None),
        ("5%", None),
    ):
        with pytest.raises(BadRecord, match="'x' should be a number"):
            as_number(text, "x", decimal)


def test_names_and_flags_agree_across_formats():
    assert (
        {as_name(value, "x") for value in (7, 7.0, "7", "7.0 ")} == {"7"} != {as_name("007", "x")}
    )
    assert [as_flag(value, "x") for value in ("TRUE", 1.0, "no", "")] == [True, True, False, None]


def test_a_files_name_gives_its_split():
    names = ("test.csv.gz", "val/a.csv", "train-00001-of-00004.parquet", "test_tubes.csv")
    assert list(map(RowSource(path="x").split_of, names)) == ["test", "val", "train", None]


def parquet_with(extra, name="extra"):
    columns = {key: [row[key] for row in ROWS] for key in ("name", "note")} | {name: extra}
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def lines_with(extra):
    return "".join(f"{json.dumps(row)[:-1]}, {extra}}}\n" for row in ROWS)


INFINITE_DATES = pa.array([2**31 - 1, 0], pa.date32())


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.parquet", parquet_with(INFINITE_DATES)),
        ("a.parquet", parquet_with(pa.array([[-(2**63) + 1], []], pa.list_(pa.timestamp("us"))))),
        ("a.parquet", parquet_with(pa.array([0, 1], pa.timestamp("us", "Nowhere/Town")))),
        ("a.parquet", parquet_with(pa.array([b"\xff", b""]).view(pa.string()))),
        ("a.jsonl", lines_with('"x": 1, "x": {"y": 1, "y": 2}')),
        ("a.jsonl", lines_with(f'"x": {"9" * 5000}')),
        ("a.jsonl", lines_with('"x": ["cut \\ud83d"]')),
        ("a.csv", 'name,note,x\nZoë,"a, b",pad\0\0\nAl,c,"Best" shop\n'),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_nothing_in_an_unused_column_is_a_fault(name, data):
    records = list(read(data, name).values())
    assert [{key: record[key] for key in ("name", "note")} for record in records] == ROWS
    assert json.dumps(records, ensure_ascii=False, default=str).encode()


def test_the_same_in_a_used_column_sets_its_record_aside():
    assert "'note' cannot be read" in str(
        read(parquet_with(INFINITE_DATES, "note"), "a.parquet")[1]
    )
    assert "'note' twice" in str(read(lines_with('"note": 1'), "a.jsonl")[1])
    assert "NUL" in str(read("name,note\nA,b\0\n")[2])


@pytest.mark.parametrize(
    "text", ["Zoë\n\nwaves", "Zoë \r\n  \r\nwaves \r\n\r\n", "Zoe\u0308\n\nwaves\n"]
)
def test_a_text_is_the_same_however_its_editor_ends_lines_and_stores_accents(text):
    [(_, record)] = read_records(io.BytesIO(text.encode()), "a.txt", ["text"], set())
    assert as_text(record["text"], "text") == "Zoë\n\nwaves\n"


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ml.reading.records.MAX_FILE_BYTES", 1000)
    for data in (gzip.compress(b" " * 1001), zipped(" " * 1001), " " * 1001):
        with pytest.raises(BadRecord, match="limit of 1,000 bytes"):
            read(data)


@pytest.mark.parametrize("value", [None, math.nan, pd.NA, pd.NaT, " "])
def test_every_kind_of_null_in_a_data_frame_is_missing(value):
    assert is_missing(value)

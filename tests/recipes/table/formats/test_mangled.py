"""No label file, however mangled, gives a traceback: it is read, or set aside with a reason."""

import hashlib
import io
import json
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from ml.engine import Context, SourceFiles
from ml.recipes.table.data.intake import TableIntake
from ml.recipes.table.formats.sources import TableSource
from ml.recipes.table.synthetic import generate
from tests.recipes.table.formats.test_readers import write_pubtables
from tests.recipes.table.strategies import otsl_row, pubtabnet_html

TABLE = min((generate(number)[1] for number in range(12)), key=lambda table: len(table.cells))
SPLINTERS = [
    *b"""< > " , ; \\ & [ ] { } - 0 . </td> <tr> <![ null NaN 1e999 \\ud800 &#0; &x;""".split()
]
SPLINTERS += [b"\0", b"\n", b"\xff\xfe", b"\xc3", b"9" * 5000, b"[" * 5000, b' rowspan="2"']
ODD_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**400,
    "",
    "\ud800",
    "..",
    "/",
    [],
    {},
    [[]],
    [None] * 4,
    [{}],
]


def mangle_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 0, 1, 5, 40, len(data)])
        data = data[:start] + rng.choice([b"", rng.randbytes(2), *SPLINTERS]) + data[stop:]
    return data


def mangle_value(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mangle_value(value[key], rng)
        return value
    return rng.choice(ODD_VALUES)


def mangle(name, data, rng):
    """As often inside the file's structure as across it."""
    if rng.random() < 0.5 and name.endswith(("json", "jsonl")):
        return json.dumps(mangle_value(json.loads(data), rng)).encode()
    if rng.random() < 0.8 and name.endswith("xlsx"):
        before, file = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
        victim = rng.choice([*before.namelist(), *["xl/worksheets/sheet1.xml"] * 5])
        with zipfile.ZipFile(file, "w") as after:
            for part in before.namelist():
                content = before.read(part)
                after.writestr(part, mangle_bytes(content, rng) if part == victim else content)
        return file.getvalue()
    return mangle_bytes(data, rng)


def write_source(folder, name):
    Image.new("L", (130, 90), "white").save(folder / "a.png")
    Image.new("L", (130, 90), "white").save(folder / "a.pdf")
    record = {"filename": "a.png", "split": "train", "html": pubtabnet_html(TABLE)}
    if name.endswith("parquet"):
        row = otsl_row(TABLE) | {"image": {"bytes": (folder / "a.png").read_bytes()}}
        pq.write_table(pa.Table.from_pylist([row]), folder / name, compression="none")
    elif "t0" in name:
        write_pubtables(folder, 0)
    else:
        contents = {
            "a.html": TABLE.to_html().encode(),
            "a.csv": TABLE.to_csv().encode(),
            "a.xlsx": TABLE.to_xlsx(),
            "a.jsonl": json.dumps(record).encode(),
            "pdf.jsonl": json.dumps(
                record | {"filename": "a.pdf", "bbox": [0, 0, 99, 80]}
            ).encode(),
        }
        (folder / name).write_bytes(contents[name])


@pytest.mark.parametrize(
    "name",
    [
        "a.html",
        "a.csv",
        "a.xlsx",
        "a.jsonl",
        "pdf.jsonl",
        "a.parquet",
        "train/t0.xml",
        "words/t0_words.json",
    ],
)
def test_a_mangled_label_is_read_or_set_aside(tmp_path, name):
    (folder := tmp_path / "data").mkdir()
    write_source(folder, name)
    clean, outcomes = (folder / name).read_bytes(), []
    for seed in range(200):
        (folder / name).write_bytes(mangle(name, clean, random.Random(seed)) if seed else clean)
        hashes = {
            file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in folder.rglob("*.*")
        }
        intake = TableIntake()
        list(
            intake.read([SourceFiles("", TableSource(path="."), folder, hashes)], Context(tmp_path))
        )
        json.dumps(intake.rejected, ensure_ascii=False).encode()
        outcomes.append(bool(intake.accepted))
    assert outcomes[0] and not all(outcomes)

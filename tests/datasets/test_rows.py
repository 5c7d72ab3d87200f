"""How `ranking` and `text` split their rows, and what the gate then leaves out."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ml.datasets.digests import Seen
from ml.recipes.ranking.rows import Rows
from tests.datasets.reading import stored_rows
from tests.support import build, write_project

SPLITS = ("train", "val", "test")
COLUMNS = {"labels": ["sold"], "continuous": ["price"]}


def sales(count=600):
    rng = np.random.default_rng(0)
    numbers = np.arange(count)
    return pd.DataFrame(
        {
            "price": numbers + 0.5,
            "sold": rng.integers(2, size=count),
            "shop": rng.choice(["north", "south", "west"], count),
            "user": [f"user {number}" for number in numbers % 150],
        }
    )


def project(rows, recipe="ranking", **dataset):
    Path("data").mkdir(exist_ok=True)
    for name, part in rows.items() if isinstance(rows, dict) else [("rows.csv", rows)]:
        write = part.to_parquet if name.endswith(".parquet") else part.to_csv
        write(Path("data", name), index=False)
    source, columns = ("rows", COLUMNS) if recipe == "ranking" else ("texts", {})
    settings = {"sources": {source: {"path": "data"}}, "steps": {"dataset": columns | dataset}}
    return write_project(Path("p.yaml"), recipe=recipe, preset="smoke", **settings)


def by_split(file, column="price"):
    folder = build(file, "dataset").path
    return [{str(row[column]) for row in stored_rows(folder, split)} for split in SPLITS]


def digests(file):
    return {f"{unit:016x}" for unit in Rows(build(file, "dataset").path).array("units")}


def released_digest(row):
    """As release 0.1.0 made it, of all columns but the label."""
    given = {name: str(value) for name, value in sorted(row.items()) if name != "sold"}
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()[:20]


def test_an_unused_column_moves_no_row_and_plain_files_keep_their_digests():
    rows = sales(300)
    plain = rows[["price", "sold"]]
    assert digests(project(plain)) == {released_digest(r)[:16] for r in plain.to_dict("records")}
    before = by_split(project(plain))
    assert by_split(project(rows)) == by_split(project(rows.assign(shop="east"))) == before


def test_naming_every_column_gives_the_released_splits_whatever_the_features():
    rows = sales(300)
    records = rows.to_dict("records")
    test = {str(row["price"]) for row in records if int(released_digest(row)[:8], 16) < 0.1 * 2**32}
    for features in ({}, {"categorical": ["shop"]}):
        assert by_split(project(rows, split_by=["user", "price", "shop"], **features))[2] == test


@pytest.mark.parametrize("recipe", ["ranking", "text"])
def test_a_users_rows_share_a_split_as_the_data_grows(recipe):
    def users(count):
        rows = sales(count).assign(text=lambda r: r["price"], label=lambda r: r["shop"])
        return by_split(project(rows, recipe, split_by="user"), "user")

    before, after = users(100), users(600)
    assert sum(map(len, after)) == 150 and all(after)
    assert all(few <= many for few, many in zip(before, after, strict=True))


def test_a_day_stays_whole_in_any_kind_of_file():
    times = pd.date_range("2025-01-01", periods=600, freq="3h")
    rows = sales(600).assign(at=times, day=times.strftime("%F"))
    typed = rows[1::2].assign(at=times[1::2].strftime("%FT%TZ"))
    days = by_split(project({"a.parquet": rows[::2], "b.csv": typed}, split_by="at"), "day")
    assert sum(map(len, days)) == 75 and all(days)


def test_a_user_that_is_given_in_two_splits_is_held_out_and_reported(cli):
    rows = sales(300)
    file = project({"train.csv": rows[5:], "test.csv": rows[:5]}, split_by="user")
    assert "5 records are in two splits" in cli("check", file).err
    train, _, test = by_split(file, "user")
    assert len(test) == 5 and not train & test


def test_an_empty_split_takes_a_whole_group_and_a_rare_class_is_trained_on():
    assert sorted(map(len, by_split(project(sales(60), split_by="shop"), "shop"))) == [1, 1, 1]
    rows = sales(300).assign(text=lambda r: r["price"], label=lambda r: r["shop"])
    tested = min(by_split(project(rows, "text", split_by="user"), "user")[2])
    rows.loc[rows["user"] == tested, "label"] = "rare"
    users = by_split(project(rows, "text", split_by="user"), "user")
    assert tested in users[0] and sum(map(len, users)) == 150


@pytest.mark.parametrize(
    ("column", "status", "message"),
    [
        ("usr", 1, "no column 'usr'; did you mean 'user'"),
        ("sold", 2, "cannot name the label 'sold'"),
        ("country", 1, "3 different values of `split_by`, and there are 1"),
    ],
)
def test_a_column_that_cannot_split_is_named(cli, column, status, message):
    result = cli("run", project(sales(30).assign(country="fr"), split_by=column))
    assert result.status == status and message in result.err


def test_rows_without_a_user_and_features_that_repeat_are_warned_of(cli):
    rows = sales(300).assign(price=lambda r: r["sold"].cumsum() % 4)
    assert "only 4 different sets of features" in cli("check", project(rows)).err
    rows.loc[7, "user"] = None
    said = cli("check", project(rows, split_by="user")).err
    assert "line 9: it has no value for `split_by`" in said and "different sets" not in said


def judged(cli, file):
    """The number of samples on which the gate compares this project's model with the champion."""
    return int(re.search(r"on (\d+) unseen sample", cli("run", file).out)[1])


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (["price", "sold", "shop", "user"], {"categorical": ["shop"]}),
        (["price", "sold"], {"categorical": ["shop", "user"]}),
        (["price", "sold", "shop"], {"split_by": "user"}),
    ],
    ids=["a column becomes a feature", "new columns", "split by a new column"],
)
def test_the_gate_leaves_out_what_the_champion_knows_under_other_columns(cli, first, change):
    rows = sales()
    file = project(rows[:400][first])
    cli("run", file)
    train, val, _ = by_split(file)
    file = project(rows, **change)
    test = by_split(file)[2]
    assert test & train and judged(cli, file) == len(test - train - val)


def test_the_gate_leaves_out_what_a_released_champion_knows(cli):
    rows = sales()
    records = rows[:400][["price", "sold", "shop"]].to_dict("records")
    file = project(pd.DataFrame(records), split_by=["price", "shop"])
    model = Path(cli("run", file, "--json").json["steps"]["model"]["path"])
    train, val, _ = by_split(file)
    known = [released_digest(row) for row in records if str(row["price"]) in train | val]
    (model / "trained_on.txt").write_text("\n".join(known))
    features = json.loads((model / "features.json").read_text())
    del features["columns"]["split_by"]
    (model / "features.json").write_text(json.dumps(features))
    Seen(None).save(model)
    record = json.loads((model / "step.json").read_text())
    record["files"] = {name: (model / name).stat().st_size for name in record["files"]}
    (model / "step.json").write_text(json.dumps(record))
    file = project(rows)
    test = by_split(file)[2]
    assert test & train and judged(cli, file) == len(test - train - val)


def test_the_gate_keeps_given_test_rows_whose_features_alone_are_not_new(cli):
    rows = sales(200).assign(id=range(200), price=lambda r: r["id"] % 40)
    file = project({"train.csv": rows[40:], "test.csv": rows[:40]})
    assert judged(cli, file) == 40


def test_the_gate_leaves_out_a_user_whose_other_texts_the_champion_has_seen(cli):
    rows = sales(450).assign(text=lambda r: r["price"], label=lambda r: r["shop"])
    file = project(rows[:150], "text", split_by="user")
    cli("run", file)
    unseen = by_split(file, "user")[2]
    file = project({"test.csv": rows[150:225]}, "text", split_by="user")
    assert judged(cli, file) == 2 * len(unseen & set(rows["user"][:75]))


def test_records_that_fill_the_memory_are_named(cli, monkeypatch):
    monkeypatch.setattr("ml.datasets.intake.assign_splits", lambda *_: bytearray(2**62))
    rows = sales(50).assign(text=lambda r: r["price"], label=lambda r: r["shop"])
    result = cli("check", project(rows, "text"))
    assert result.status == 1 and "the memory is full after 50 records" in result.err

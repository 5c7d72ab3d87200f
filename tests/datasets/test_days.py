"""`id` and `test_days`, and the days that `ranking` has prepared before."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ml.engine import InputError
from ml.recipes.ranking import dataset as ranking
from tests.datasets.reading import stored_rows
from tests.support import build, planned, write_project

both = pytest.mark.parametrize("recipe", ["ranking", "text"])


def write_day(day, first=None, count=100, **changes):
    rng = np.random.default_rng(day)
    ids = np.arange(count) + (100 * day if first is None else first)
    rows = pd.DataFrame({"key": ids, "price": rng.random(count), "label": ids % 2, "day": day})
    rows = rows.assign(text=rows["price"].astype(str), user=ids % 20).assign(**changes)
    Path(f"data/2026-02-{day:02}").mkdir(parents=True, exist_ok=True)
    rows.to_parquet(f"data/2026-02-{day:02}/rows.parquet")
    return rows


def project(recipe="ranking", **dataset):
    source = "rows" if recipe == "ranking" else "texts"
    if recipe == "ranking":
        dataset = {"labels": ["label"], "continuous": ["price"], **dataset}
    settings = {"sources": {source: {"path": "data"}}, "steps": {"dataset": dataset}}
    return write_project(Path("p.yaml"), recipe=recipe, preset="smoke", **settings)


def stored(file):
    folder = build(file, "dataset").path
    return [pd.DataFrame(stored_rows(folder, split)) for split in ("train", "val", "test")]


@both
@pytest.mark.parametrize("more", [{}, {"split_by": "user"}])
def test_the_newest_days_are_the_test_set_and_all_of_it(recipe, more):
    for day in (1, 2, 8, 10):
        write_day(day)
    file = project(recipe, test_days=7, **more)
    train, val, test = stored(file)
    assert set(test["day"]) == {8, 10} and len(test) == len(train) + len(val) == 200
    Path("data/2026-02-08").rename("data/2026-02-03")  # the same order, but no longer as new
    assert set(stored(file)[2]["day"]) == {10}


@both
def test_a_later_record_replaces_the_one_with_its_id(recipe):
    write_day(2, first=150, label=1)
    write_day(1)
    write_day(3, key=[None] * 50 + ["x"] * 50)
    rows = pd.concat(stored(project(recipe, id="key")))
    assert rows.groupby("day").size().to_dict() == {1: 50, 2: 100, 3: 51}
    assert rows[rows["key"] == "x"]["user"].item() == 19  # the last of its file
    assert build(Path("p.yaml"), "dataset").metrics["replaced"] == 99


@both
def test_test_days_that_leave_nothing_or_find_no_dates_are_named(recipe):
    write_day(1), write_day(2)
    with pytest.raises(InputError, match="nothing to train on before 2026-02-01"):
        build(project(recipe, test_days=7), "dataset")
    Path("data/2026-02-01").rename("data/a"), Path("data/2026-02-02").rename("data/b")
    with pytest.raises(InputError, match="needs files in date folders"):
        build(project(recipe, test_days=7), "dataset")


def test_a_class_that_first_shows_in_the_test_days_stops_nothing():
    write_day(1), write_day(2, label=[0, 1, 1, 2] * 25)
    assert build(project("text", test_days=1), "evaluate").metrics["2/recall"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"price": "cheap"},
            "100 of the 100 records of 2026-02-25 were set aside, such as .*'price'",
        ),
        ({"price": np.nan}, "'price' is empty in every row of 2026-02-25"),
        ({"taste": [[1.0]] * 100}, "2026-02-25.*'taste' has 1 values, and 2 in earlier"),
    ],
)
def test_a_column_that_changes_on_one_day_of_many_is_an_error(change, message):
    for day in range(1, 26):
        write_day(day, **{"taste": [[1.0, 2.0]] * 100} | (change if day == 25 else {}))
    with pytest.raises(InputError, match=message):
        build(project(vectors=["taste"]), "dataset")


def test_each_file_is_prepared_once_and_gc_frees_it_with_its_last_data_set(cli, home, monkeypatch):
    def prepare(*arguments):
        with Path("prepared").open("a") as log:
            log.write("x")
        unwatched(*arguments)

    unwatched = ranking.prepare
    monkeypatch.setattr(ranking, "prepare", prepare)
    write_day(1), write_day(2)
    file = project(test_days=1)
    build(file, "dataset")
    write_day(3)
    Path("data/2026-02-01/rows.parquet").unlink()
    newer = build(file, "dataset").path
    assert Path("prepared").read_text() == "xxx"
    freed = cli("gc", "--delete", "--json").json["items"]
    assert sorted(item["step"] for item in freed) == ["_shared", "dataset", "rows"]
    assert len(list(home.glob("store/_shared/folders/*"))) == 2
    next(newer.rglob("0.parquet")).write_bytes(b"torn")
    assert planned(file)["dataset"].status == "missing" and len(stored(file)[2]) == 100


def test_the_gate_judges_on_the_new_days_less_what_either_has_seen(cli):
    def judged():
        return int(re.search(r"on (\d+) unseen sample", cli("run", "p.yaml").out)[1])

    first, _ = write_day(1), write_day(2)
    project(test_days=1)
    assert judged() == 100
    Path("data/2026-02-01/rows.parquet").unlink()  # it has left the window, and a part comes again
    pd.concat([write_day(3), first[:30]]).to_parquet("data/2026-02-03/rows.parquet")
    assert judged() == 100


def test_rows_that_are_often_equal_are_new_on_a_new_day():
    for day in (1, 2):
        rows = write_day(day, price=[0.5, 1.5] * 50)
        rows[["price", "label"]].to_parquet(f"data/2026-02-0{day}/rows.parquet")
    assert build(project(test_days=1), "evaluate").metrics["rows"] == 100

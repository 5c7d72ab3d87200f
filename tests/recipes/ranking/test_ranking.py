import json

import numpy as np
import pandas as pd
import pytest

from ml.datasets.stored import read_rows
from ml.recipes.ranking.dataset import impression
from ml.recipes.ranking.evaluation import score_task
from tests.support import build, write_project
from trainwright import load_model

COLUMNS = {"labels": ["sold", "item.liked"], "continuous": ["price"], "categorical": ["shop"]}


def sales(count):
    rng = np.random.default_rng(0)
    price, shop = rng.uniform(0, 10, count), rng.choice(["north", "south"], count)
    sold = rng.random(count) < np.where(shop == "north", 0.3, 0.05)
    return pd.DataFrame({"price": price, "shop": shop, "sold": sold, "item.liked": price > 5})


def project(folder, rows, dataset=COLUMNS, **steps):
    rows.to_csv(folder / "rows.csv.gz", index=False)
    settings = {
        "sources": {"rows": {"path": "rows.csv.gz"}},
        "steps": {"dataset": dataset, **steps},
    }
    return write_project(folder / "p.yaml", recipe="ranking", preset="smoke", **settings)


def learning(**settings):
    return {"dropout": 0.0, "train": {"max_steps": 200, "batch_size": 256, "lr": 0.01}, **settings}


@pytest.mark.parametrize(
    "settings",
    [
        {"tasks": {"sold": {"keep_negatives": 0.2}}},
        {
            "tasks": {"sold": {"positive_weight": 4.0, "keep_positives": 0.8}},
            "arrangement": "serial",
        },
    ],
)
def test_calibration_restores_the_rates_and_each_tower_has_its_own_label(tmp_path, settings):
    weights = {"weights": {"sold": 3.0, "item.liked": -1.0}}
    file = project(tmp_path, sales(6000), train=learning(**settings), model=weights)
    rows = [{"price": 2, "shop": "north"}, {"price": 8, "shop": "south"}]
    north, south = load_model(build(file, "model").path).predict(rows)
    assert north["sold_probability"] == pytest.approx(0.3, abs=0.06)
    assert south["sold_probability"] == pytest.approx(0.05, abs=0.03)
    assert north["item.liked_probability"] < 0.1 < 0.9 < south["item.liked_probability"]
    score = 3 * south["sold_probability"] - south["item.liked_probability"]
    assert south["score"] == pytest.approx(score)


def test_files_that_are_down_sampled_already_give_the_rate_from_before(tmp_path):
    rows = sales(16_000)
    rows = rows[rows["sold"] | (rows.index % 4 == 0)]
    file = project(tmp_path, rows, COLUMNS | {"sampled": {"sold": 0.25}}, train=learning())
    metrics = build(file, "evaluate").metrics
    assert metrics["sold/true_rate"] == pytest.approx(0.175, abs=0.03)
    assert metrics["sold/predicted_rate"] == pytest.approx(0.175, abs=0.03)


def test_rce_is_0_for_the_base_rate():
    true = np.array([True, False, False, False])
    assert score_task(true, np.full(4, 0.25), 1)["rce"] == pytest.approx(0)
    assert score_task(true, np.array([0.5, 0, 0, 0]), 1)["rce"] == pytest.approx(69.18, abs=0.01)


@pytest.mark.parametrize(
    ("dataset", "steps", "status", "message"),
    [
        (COLUMNS | {"continuous": ["prize"]}, {}, 1, "no column 'prize'; did you mean 'price'"),
        (COLUMNS, {"model": {"weights": {"bought": 1}}}, 2, "'bought'; the labels are sold"),
        (
            COLUMNS | {"labels": ["shop"], "categorical": []},
            {},
            1,
            "line 2: 'shop' should be 0 or 1",
        ),
        ({}, {}, 1, "name your columns"),
    ],
)
def test_mistakes_are_named_before_training(cli, tmp_path, home, dataset, steps, status, message):
    result = cli("run", project(tmp_path, sales(50), dataset, **steps))
    assert result.status == status and message in result.err and "Traceback" not in result.err
    assert not (home / "store/train").exists()


def test_check_lists_bad_rows(cli, tmp_path):
    rows = sales(100).astype({"price": object})
    rows.loc[3, "price"] = "cheap"
    found = cli("check", project(tmp_path, rows), "--json").json
    assert found["accepted"] == 99 and [item["line"] for item in found["rejected"]] == [5]


def test_predict_takes_unseen_and_missing_values_and_names_a_bad_row(cli, tmp_path):
    model = build(
        write_project(tmp_path / "p.yaml", recipe="ranking", preset="smoke"), "model"
    ).path
    changes = [{"topic": "=new"}, {"followers": "many"}, {"taste": None, "age_hours": "inf"}]
    rows = pd.DataFrame([impression(1) | change for change in changes])
    rows.to_csv("new.csv", index=False)
    result = cli("predict", model, "new.csv", "--format", "jsonl")
    assert result.status == 1 and "line 3: 'followers' should be a number" in result.err
    first, bad, last = map(
        json.loads, (tmp_path / "predictions/new.jsonl").read_text().splitlines()
    )
    assert 0 < first["score"] < 2 and 0 < last["score"] < 2 and "many" in bad["error"]
    assert load_model(model).predict(rows[:1])[0]["score"] == pytest.approx(first["score"])
    cli("predict", model, "new.csv")
    assert pd.read_csv("predictions/new.csv")["topic"][0] == "'=new"


def test_predict_reads_a_european_file_as_a_clean_one(cli, tmp_path):
    model = build(project(tmp_path, sales(100)), "model").path
    (tmp_path / "new.csv").write_text("shop;price\nnorth;1.200\nsouth;2,5\nTotal;1.202,5\n")
    assert "a total" in cli("predict", model, "new.csv").err
    clean = [{"shop": "north", "price": 1200}, {"shop": "south", "price": 2.5}]
    scores = [row["score"] for row in load_model(model).predict(clean)]
    assert list(pd.read_csv("predictions/new.csv")["score"]) == pytest.approx(scores)


def test_the_gate_scores_a_champion_that_reads_other_columns(cli, tmp_path):
    cli("run", project(tmp_path, sales(2000), train=learning()))
    result = cli(
        "run", project(tmp_path, sales(2000), COLUMNS | {"continuous": []}, train=learning())
    )
    assert result.status == 0 and "Version 2 is not promoted: rce" in result.out


def test_a_european_export_with_a_total_gives_the_data_set_of_a_clean_file(tmp_path):
    rows = sales(60).assign(price=lambda r: (r["price"] * 400).round(1)).astype({"sold": int})
    rows.loc[7, "price"] = 1200
    file = project(tmp_path, rows)

    def stored():
        folder = build(file, "dataset").path
        splits = (read_rows(folder, split) for split in ("train", "val", "test"))
        return [[float(row["price"]) for row in split] for split in splits]

    clean = stored()
    typed = [f"{p:,.1f}".translate({44: 46, 46: 44}).removesuffix(",0") for p in rows["price"]]
    total = f"{rows['price'].sum():.1f};Total;{rows['sold'].sum()};\n".replace(".", ",")
    text = rows.assign(price=typed).to_csv(sep=";", index=False) + total
    (tmp_path / "rows.csv.gz").write_text(text)
    assert "1.200;" in text and stored() == clean


def test_records_that_fill_the_memory_are_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("ml.datasets.intake.assign_splits", lambda *_: bytearray(2**62))
    result = cli("check", project(tmp_path, sales(50)))
    assert result.status == 1 and "the memory is full after 50 records" in result.err

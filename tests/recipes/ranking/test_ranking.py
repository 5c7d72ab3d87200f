import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score

from ml.recipes.ranking.dataset import impression
from ml.recipes.ranking.evaluation import score_groups, score_task
from ml.recipes.ranking.shards import Shards, write_shards
from tests.datasets.reading import stored_rows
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
    model = load_model(build(file, "model").path)
    north, south = model.predict(rows)
    for shop, rate, error in (("north", 0.3, 0.04), ("south", 0.05, 0.02)):
        found = model.predict([{"price": price / 10, "shop": shop} for price in range(100)])
        assert np.mean([own["sold_probability"] for own in found]) == pytest.approx(rate, abs=error)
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
    records = [impression(1) | {"topic": topic} for topic in (impression(1)["topic"], None)]
    frame = pd.DataFrame(records).astype({"topic": "string"})
    assert load_model(model).predict(frame) == load_model(model).predict(records)
    cli("predict", model, "new.csv")
    assert pd.read_csv("predictions/new.csv")["topic"][0] == "'=new"


def test_predict_reads_a_european_file_as_a_clean_one(cli, tmp_path):
    model = build(project(tmp_path, sales(100)), "model").path
    (tmp_path / "new.csv").write_text("shop;price\nnorth;1.200\nsouth;2,5\nTotal;1.202,5\n")
    assert "a total" in cli("predict", model, "new.csv").err
    clean = [{"shop": "north", "price": 1200}, {"shop": "south", "price": 2.5}]
    scores = [row["score"] for row in load_model(model).predict(clean)]
    assert list(pd.read_csv("predictions/new.csv")["score"]) == pytest.approx(scores)


@pytest.mark.slow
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
        splits = (stored_rows(folder, split) for split in ("train", "val", "test"))
        return [[float(row["price"]) for row in split] for split in splits]

    clean = stored()
    typed = [f"{p:,.1f}".translate({44: 46, 46: 44}).removesuffix(",0") for p in rows["price"]]
    total = f"{rows['price'].sum():.1f};Total;{rows['sold'].sum()};\n".replace(".", ",")
    text = rows.assign(price=typed).to_csv(sep=";", index=False) + total
    (tmp_path / "rows.csv.gz").write_text(text)
    assert "1.200;" in text and stored() == clean


def test_ndcg_and_mrr_go_by_group():
    rng = np.random.default_rng(0)
    true, chances = rng.random((40, 5)) < 0.3, rng.random((40, 5))
    mixed = rng.permutation(200)
    rows = (own.ravel()[mixed] for own in (true, chances, np.arange(40).repeat(5)))
    scores, counts = score_groups(*rows)
    assert scores["ndcg"].sum() / counts.sum() == pytest.approx(
        ndcg_score(true[counts], chances[counts])
    )
    firsts = np.take_along_axis(true, (-chances).argsort(), 1).argmax(axis=1) + 1
    assert scores["mrr"] == pytest.approx(counts / firsts)
    tied, _ = score_groups(np.arange(1000) % 2 == 0, np.zeros(1000), np.arange(1000) // 2)
    assert tied["mrr"].mean() == pytest.approx(0.75, abs=0.05)


def test_a_group_stays_whole_in_its_split_and_in_a_sample_of_the_test_set(tmp_path):
    rows = sales(2000).assign(request=np.arange(2000) // 5)
    file = project(tmp_path, rows, COLUMNS | {"group": "request"}, evaluate={"max_rows": 48})
    evaluation = build(file, "evaluate")
    assert evaluation.metrics["rows"] == 50 and 0 < evaluation.metrics["sold/mrr"] <= 1
    by_sample = json.loads((evaluation.path / "sample_scores.json").read_text())
    for metric in ("ndcg", "mrr"):
        assert len(by_sample[metric]) == 10
        assert np.mean([*by_sample[metric].values()]) == pytest.approx(evaluation.metrics[metric])


def test_an_epoch_over_shards_has_each_row_once_and_mixes_the_days(tmp_path, monkeypatch):
    monkeypatch.setattr("ml.recipes.ranking.shards._SHARD_BYTES", 800)
    rng = np.random.default_rng(0)
    days = (
        {"row": own[:, None], "none": np.zeros((100, 0))}
        for own in np.arange(1000).reshape(10, 100)
    )
    write_shards(tmp_path, days, 1000, rng)
    shards = Shards(tmp_path)
    batches = [shards.__getitems__(own)[0] for own in shards._epoch_order(rng).reshape(-1, 50)]
    assert sorted(np.concatenate(batches).ravel()) == list(range(1000))
    assert all(len(np.unique(batch // 100)) >= 8 for batch in batches) and len(shards._held) == 2


def test_predict_writes_the_same_from_columns_as_from_records(cli, tmp_path):
    model = build(project(tmp_path, sales(100)), "model").path
    rows = sales(20).assign(score=1, price=lambda own: own["price"].astype(str))
    rows.loc[3, "price"] = "cheap"
    rows.to_parquet("new.parquet")
    by_column = cli("predict", model, "new.parquet", "--format", "csv", "--format", "parquet")
    cli("predict", model, "new.parquet", "--format", "csv", "--format", "jsonl", "--out", "other")
    assert by_column.status == 1 and "line 4: 'price' should be a number" in by_column.err
    expected = pd.read_csv("other/new.csv")
    assert expected["error"].count() == 1 and expected["predicted_score"].count() == 19
    pd.testing.assert_frame_equal(pd.read_csv("predictions/new.csv"), expected)
    found = pd.read_parquet("predictions/new.parquet")
    pd.testing.assert_series_equal(found["predicted_score"], expected["predicted_score"])

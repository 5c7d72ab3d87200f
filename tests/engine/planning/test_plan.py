import shutil
from datetime import date

import pytest

from ml.engine import Config
from ml.engine.base.config import keyed_settings
from ml.engine.base.errors import InputError, ProjectError
from ml.engine.planning.plan import Plan
from ml.engine.running.build import Builder
from ml.recipes.table.synthetic import generate
from tests.support import (
    DAY,
    build,
    open_project,
    planned,
    toy_project,
    write_project,
    write_rows,
)


def changed(before, after):
    return {name for name in after if after[name].key != before[name].key}


@pytest.mark.parametrize(
    ("override", "steps"),
    [
        ("steps.structure.train.lr=0.5", {"structure", "model", "evaluate"}),
        ("steps.vocab.max_characters=9", {"vocab", "cell", "model", "evaluate"}),
        ("seed=1", {"vqvae", "beit", "structure", "cell", "model", "evaluate"}),
        ("name=other", set()),
        ("runtime={devices: 4, precision: bf16}", set()),
        ("steps.cell.train={log_every: 1, checkpoint_every: 1, micro_batch_size: 1}", set()),
    ],
)
def test_a_setting_changes_only_the_keys_that_read_it(tmp_path, override, steps):
    file = write_project(tmp_path / "a.yaml", recipe="table", preset="smoke")
    assert changed(planned(file), planned(file, override)) == steps


def test_a_new_field_that_is_none_leaves_keys_alone():
    class Before(Config):
        size: int = 1

    class After(Before):
        novelty: str | None = None

    assert keyed_settings(Before()) == keyed_settings(After())


def test_keys_hold_no_place_and_no_date(tmp_path):
    file = toy_project(tmp_path / "here")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert not changed(planned(file), planned(tmp_path / "there/toy.yaml", day=date(2026, 9, 9)))


@pytest.mark.parametrize("named", ["", "dt=", "event day="])
def test_a_date_sees_its_own_and_earlier_folders_and_no_clutter(tmp_path, named):
    write_rows(tmp_path / "data/always.csv", range(10))
    write_rows(tmp_path / f"data/{named}2026-02-01/a.csv", range(10, 30))
    write_rows(tmp_path / f"data/team=a/{named}2026-02-08/a.csv", range(30, 70))
    (tmp_path / "data/.DS_Store").write_text("clutter")
    file = toy_project(tmp_path)
    days = [date(2026, 1, 31), date(2026, 2, 1), date(2026, 2, 7), date(2026, 2, 8)]
    assert [build(file, "rows", day=day).metrics["rows"] for day in days] == [10, 30, 30, 70]


def test_folders_of_one_date_with_other_names_are_told_apart(tmp_path):
    for name in ("bought", "sold"):
        write_rows(tmp_path / f"data/{name}=2026-02-01/a.csv", range(10), prefix=name)
    file = toy_project(tmp_path)
    assert build(file, "rows").metrics["rows"] == 20
    write_rows(tmp_path / "data/bought=2026-02-01/a.csv", range(5), prefix="bought")
    assert build(file, "rows").metrics["rows"] == 15


def test_plan_names_the_root_cause_for_every_step_that_it_reaches(tmp_path):
    file = toy_project(tmp_path)
    build(file, "evaluate")
    build(file, "train", "steps.train.dropout=0.1", "steps.train.train.lr=0.2")
    reason = planned(file, "steps.train.train.max_steps=9")["evaluate"].reason
    assert reason == "steps.train.train.max_steps changed from 30 to 9"
    many = "steps.train.train={lr: 1, clip: 1, ema: 0.5, warmup: 0, patience: 1, batch_size: 1}"
    assert planned(file, many)["train"].reason.endswith("; and 2 more changes")
    write_rows(tmp_path / "data/new.csv", [99])
    assert planned(file)["model"].reason == "data has 1 added file, new.csv"


def start_run(file, *wanted):
    project = open_project(file)
    return Builder(Plan(project, DAY, wanted or project.names()), lambda _: None, lambda _: None)


def test_a_late_file_is_not_seen_and_an_overwritten_one_is_an_error(tmp_path):
    file = toy_project(tmp_path)
    builder = start_run(file)
    write_rows(tmp_path / "data/late.csv", range(100, 110))
    builder.build("data")
    assert builder.build("rows").metrics["rows"] == 61

    builder = start_run(file)
    builder.build("data")
    write_rows(tmp_path / "data/late.csv", range(200, 210))
    with pytest.raises(InputError, match=r"late\.csv has changed"):
        builder.build("rows")
    with pytest.raises(InputError, match="toy/rows is not in the store"):
        builder.build("train")


def test_a_step_that_runs_alone_takes_the_dates_last_snapshot(tmp_path):
    file = toy_project(tmp_path)
    build(file, "data")
    write_rows(tmp_path / "data/late.csv", range(100, 110))
    assert start_run(file, "rows").build("rows").metrics["rows"] == 61


def test_a_rewrite_that_keeps_the_size_and_the_time_is_noticed(tmp_path, monkeypatch):
    import os

    monkeypatch.setattr("ml.engine.store.sources._CLOCK_TICK_NS", 0)
    file, rows = toy_project(tmp_path), tmp_path / "data/rows.csv"
    before, status = planned(file), rows.stat()
    rows.write_text(rows.read_text().replace("row-1,", "row-x,"))
    os.utime(rows, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "data" in changed(before, planned(file))


def test_a_folder_that_only_looks_like_a_date_is_refused(tmp_path):
    write_rows(tmp_path / "data/2026-31-01/a.csv", range(9))
    with pytest.raises(ProjectError, match="2026-31-01"):
        planned(toy_project(tmp_path))


def test_a_change_is_explained_against_the_file_and_not_against_an_experiment(tmp_path):
    file = toy_project(tmp_path)
    build(file, "train")
    build(file, "train", "steps.train.train.lr=0.2")
    reason = planned(file, "steps.train.train.lr=0.5")["train"].reason
    assert reason == "steps.train.train.lr changed from 0.03 to 0.5"


def test_renaming_a_date_folder_retrains_nothing_unless_the_order_changes(tmp_path):
    write_rows(tmp_path / "data/2026-02-01/a.csv", range(40))
    write_rows(tmp_path / "data/2026-02-08/a.csv", range(30, 60))
    file = toy_project(tmp_path)
    rows = build(file, "rows")
    before = planned(file)
    (tmp_path / "data/2026-02-08").rename(tmp_path / "data/2026-02-09")
    assert not changed(before, planned(file))
    assert build(file, "data").status == "cached"
    shutil.rmtree(rows.path)
    assert start_run(file, "rows").build("rows").metrics == rows.metrics
    (tmp_path / "data/2026-02-09").rename(tmp_path / "data/2026-01-09")
    assert "train" in changed(before, planned(file))


def test_a_pinned_source_whose_copy_and_files_are_gone_is_taken_anew(tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(3):
        (tmp_path / f"scans/{number}.png").write_bytes(generate(900 + number, simple=True)[0])
    sources = {"images": {"path": "scans"}}
    file = write_project(tmp_path / "p.yaml", recipe="table", preset="smoke", sources=sources)
    corpus = build(file, "corpus")
    (tmp_path / "scans/0.png").unlink()
    assert build(file, "corpus").status == "cached"
    shutil.rmtree(corpus.path)
    assert build(file, "corpus").metrics["rows"] == 2


def test_a_step_names_all_that_it_waits_for(tmp_path):
    with pytest.raises(InputError, match=r"^toy/data, toy/rows, toy/train are not in the store"):
        start_run(toy_project(tmp_path), "model").build("model")

import json
import subprocess
import sys
from datetime import date

import pytest

from ml.engine.base.errors import Failure
from tests.support import build, state, toy_project


def test_each_step_has_a_run_under_its_date_with_config_curves_and_lineage(tmp_path):
    file = toy_project(tmp_path)
    rows, train = build(file, "rows"), build(file, "train")
    client = state().tracker.client
    run = client.get_run(train.run[1])
    assert client.get_experiment(run.info.experiment_id).name == "toy"
    assert client.get_parent_run(train.run[1]).info.run_name == "2026-03-01"
    assert (run.info.run_name, run.info.status) == ("train", "FINISHED")
    assert (run.data.params["train.lr"], run.data.params["seed"]) == ("0.03", "0")
    assert run.data.tags["trainwright.input.rows"] == rows.key
    assert run.data.tags["trainwright.input_run.rows"] == rows.run[1]
    assert run.data.metrics["best/val_loss"] == train.metrics["val_loss"]
    assert [p.step for p in client.get_metric_history(train.run[1], "val_loss")] == [
        6,
        12,
        18,
        24,
        30,
    ]
    config = client.download_artifacts(train.run[1], "config.json", str(tmp_path))
    assert json.loads((tmp_path / config).read_text()) == train.record.identity


def test_a_failed_step_shows_as_failed_until_its_retry_finishes_the_same_run(tmp_path, faults):
    file = toy_project(tmp_path)
    experiment = build(file, "rows").run[0]
    faults.order("raise", 3)
    with pytest.raises(Failure):
        build(file, "train")
    [failed] = state().tracker.client.search_runs([experiment], "attributes.status = 'FAILED'")
    assert build(file, "train").run[1] == failed.info.run_id
    assert state().tracker.client.get_run(failed.info.run_id).info.status == "FINISHED"


def test_one_model_is_registered_once_and_without_an_alias(tmp_path):
    file = toy_project(tmp_path)
    first, again = build(file, "register"), build(file, "register", day=date(2026, 4, 1))
    assert (first.status, again.status) == ("built", "cached")
    assert len(state().tracker.client.search_model_versions("name = 'toy'")) == 1
    assert not state().tracker.client.get_registered_model("toy").aliases


def test_first_starts_that_overlap_do_not_crash(home):
    (home / "mlflow.db").unlink()
    code = (
        "from ml.engine.project.state import State;"
        "State.from_environment().tracker.start_run('a', '2026-01-01', 's', {})"
    )
    starts = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait() for process in starts] == [0, 0]
    runs = state().tracker.client.search_runs(
        [state().tracker.client.get_experiment_by_name("a").experiment_id]
    )
    assert sorted(run.info.run_name for run in runs) == ["2026-01-01", "s", "s"]

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ml.engine.base.errors import Failure
from tests.support import build, state, texts, toy_project, wait_for


def test_a_finished_step_explains_itself(tmp_path):
    outcome = build(toy_project(tmp_path), "train")
    record = json.loads((outcome.path / "step.json").read_text())
    assert record["identity"]["config"]["train"]["max_steps"] == 30
    assert set(record["identity"]["inputs"]) == {"rows"}
    assert record["run_id"] and record["libraries"]["torch"] and record["metrics"]["val_loss"]
    assert {file.name for file in outcome.path.iterdir()} == {*record["files"], "step.json"}


def test_a_step_that_lost_a_file_is_built_again(tmp_path):
    file = toy_project(tmp_path)
    first = build(file, "rows")
    assert build(file, "rows").status == "cached"
    (first.path / "rows.json").unlink()
    again = build(file, "rows")
    assert (again.status, again.reason) == ("built", "its output is no longer whole in the store")


def test_a_failed_attempt_leaves_its_checkpoints_and_nothing_else():
    with pytest.raises(ZeroDivisionError), state().store.claim("step", "key") as claim:
        (claim.folder / "half.txt").write_text("half")
        (claim.folder / "step-00000001.ckpt").write_text("saved")
        raise ZeroDivisionError
    assert state().store.find("step", "key") is None
    with state().store.claim("step", "key") as claim:
        assert [file.name for file in claim.folder.glob("[!.]*")] == ["step-00000001.ckpt"]


def test_a_crash_between_sealing_and_renaming_loses_nothing():
    with state().store.claim("step", "key") as claim:
        (claim.folder / "whole.txt").write_text("whole")
        claim.seal({})
    with state().store.claim("step", "key") as claim:
        assert claim.record.files == {"whole.txt": 5}
    assert state().store.find("step", "key")


def test_a_record_from_a_newer_release_is_refused_and_kept(tmp_path):
    file = toy_project(tmp_path)
    record = build(file, "rows").path / "step.json"
    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(Failure, match="newer Trainwright"):
        build(file, "rows")
    assert record.exists()


def test_two_runs_racing_for_a_step_build_it_once(tmp_path, faults):
    file, events = toy_project(tmp_path), []
    faults.order("pause", 5)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(build, file, "train")
        faults.paused_at(5)
        second = pool.submit(build, file, "train", events=events)
        wait_for(lambda: "waiting for it" in texts(events), "the second run to wait")
        faults.release(5)
    assert (first.result().status, second.result().status) == ("built", "cached")


def test_a_failed_step_that_had_copied_its_input_does_not_count_as_finished(tmp_path):
    rows = build(toy_project(tmp_path), "rows").path
    with pytest.raises(ZeroDivisionError), state().store.claim("step", "key") as claim:
        shutil.copytree(rows, claim.folder, dirs_exist_ok=True)
        raise ZeroDivisionError
    with state().store.claim("step", "key") as claim:
        assert claim.record is None and claim.files() == []

"""`runtime.strategy: fsdp`, over gloo in real processes."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ml.engine.base.errors import InputError, Interrupted
from ml.engine.store.store import Store
from tests.support import DAY, ROOT, build, start, state, texts, toy_project, write_project

RECIPE = f"{Path(__file__).with_name('blocks_recipe.py')}:recipe"
FSDP = {"devices": 2, "strategy": "fsdp"}
ALONE = "runtime={devices: 1, isolate: false}"
# Uneven micro-batches, a clip that bites, and a validation that gives one rank fewer batches.
TRAIN = {"max_steps": 16, "batch_size": 7, "micro_batch_size": 3, "lr": 2e-3, "checkpoint_every": 4}
TRAIN |= {"clip": 0.05, "ema": 0.9, "freeze": {"head": 0.25}, "log_every": 1}


@pytest.fixture(autouse=True)
def importable_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def weights(outcome):
    return load_file(outcome.path / "weights.safetensors")


def seen(outcome):
    return json.loads((outcome.path / "seen.json").read_text())


def norms(outcome):
    history = state().tracker.client.get_metric_history(outcome.run[1], "fit2/grad_norm")
    return [point.value for point in sorted(history, key=lambda point: point.step)]


@pytest.mark.slow
def test_two_ranks_match_one_process_and_resume_identically_after_kill_9(tmp_path, faults):
    file = toy_project(tmp_path, recipe=RECIPE, runtime=FSDP, steps={"train": {"train": TRAIN}})
    one = build(file, "train", "name=one", ALONE, store=Store(tmp_path / "one"))
    two = build(file, "train", "name=two", store=Store(tmp_path / "two"))
    assert seen(two)["kinds"] == ["FSDPBlock", "DTensor"]
    torch.testing.assert_close(weights(two), weights(one), atol=1e-4, rtol=1e-3)
    assert two.metrics == pytest.approx(one.metrics, rel=1e-3)
    assert seen(two)["guess"] == pytest.approx(seen(one)["guess"], rel=1e-3)
    assert norms(two) == pytest.approx(norms(one), rel=1e-2) and min(norms(one)) > TRAIN["clip"]

    log = tmp_path / "log"
    faults.order("pause", 10, rank=1)
    command = start("run", file, "--select", "train", "--date", DAY, log=log)
    faults.paused_at(10, rank=1).kill()
    assert command.wait(240) == 0 and "resuming from step 8" in log.read_text()
    torch.testing.assert_close(weights(build(file, "train")), weights(two), atol=0, rtol=0)


@pytest.mark.slow
def test_a_run_moves_between_one_process_two_ranks_and_three(tmp_path, faults, home):
    steps = {"train": {"train": TRAIN | {"optimizer": "muon"}}}
    file = toy_project(tmp_path, recipe=RECIPE, runtime=FSDP, steps=steps)
    whole = build(file, "train", "name=one", ALONE, store=Store(tmp_path / "one"))
    for step, runtime in [(3, ALONE), (7, "runtime.devices=2"), (11, "runtime.devices=3")]:
        faults.order("stop", step)
        with pytest.raises(Interrupted, match=f"checkpoint at step {step + 1}"):
            build(file, "train", runtime)
    shards = sorted(home.glob("store/train/*/.work/fit2/shards/step-00000012-*"))
    [rest] = home.glob("store/train/*/.work/fit2/step-00000012.ckpt")
    assert len(shards) == 3 and rest.stat().st_size < shards[0].stat().st_size / 10
    left_out = weights(whole).keys() - torch.load(rest, weights_only=False)["state_dict"].keys()
    assert {name.rsplit(".", 2)[0] for name in left_out} == {"encoder.3"}

    shards[1].write_bytes(shards[1].read_bytes()[:-100])
    events = []
    moved = build(file, "train", ALONE, events=events)
    assert "damaged checkpoint step-00000012" in texts(events)
    assert "resuming from step 8" in texts(events)
    torch.testing.assert_close(weights(moved), weights(whole), atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_the_table_networks_train_sharded(tmp_path):
    file = write_project(tmp_path / "t.yaml", recipe="table", preset="smoke", runtime=FSDP)
    one = build(file, "structure", ALONE, store=Store(tmp_path / "one"))
    two = build(file, "structure")
    assert two.metrics["steps"] == 4 and weights(two).keys() == weights(one).keys()


@pytest.mark.slow
def test_what_fsdp_cannot_do_is_refused(tmp_path):
    file = toy_project(tmp_path, runtime=FSDP | {"precision": "fp16"})
    with pytest.raises(InputError, match="fsdp with fp16"):
        build(file, "train")

"""Manual optimization and streams, in real processes."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from ml.engine.store.store import Store
from tests.support import DAY, ROOT, build, start, state, texts, toy_project

RECIPES = Path(__file__).with_name("lightning_recipe.py")


@pytest.fixture(autouse=True)
def importable_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def weights(outcome):
    return load_file(outcome.path / "weights.safetensors")


def curve(outcome, name):
    history = state().tracker.client.get_metric_history(outcome.run[1], name)
    return sorted((point.step, point.value) for point in history)


@pytest.mark.slow
def test_a_gan_trains_on_two_ranks_and_resumes_identically_after_kill_9(tmp_path, faults):
    steps = {"train": {"train": {"max_steps": 60, "checkpoint_every": 6}}}
    file = toy_project(tmp_path, recipe=f"{RECIPES}:gan", runtime={"devices": 2}, steps=steps)
    whole = build(file, "train", "name=whole", store=Store(tmp_path / "whole"))
    gaps = curve(whole, "gap")
    assert whole.metrics["gap"] < gaps[0][1] / 3 and whole.metrics["validated"] == 1
    assert {value for _, value in curve(whole, "seen")} == {23}

    log = tmp_path / "log"
    faults.order("pause", 7, rank=1)
    command = start("run", file, "--select", "train", "--date", DAY, log=log)
    faults.paused_at(7, rank=1).kill()
    assert command.wait(240) == 0
    assert "rank 1 was killed (signal 9)" in log.read_text()
    assert "resuming from step 6" in log.read_text()  # in the middle of an epoch

    resumed = build(file, "train")
    assert resumed.metrics == whole.metrics and resumed.metrics["best_step"] > 6
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    for name in ("gap", "belief", "seen", "maker_loss", "critic_loss_epoch", "lr/optimizer_2"):
        assert curve(resumed, name) == curve(whole, name) != []


@pytest.mark.slow
def test_two_ranks_share_a_stream_and_refuse_one_that_shards_itself(tmp_path):
    file, events = toy_project(tmp_path, recipe=f"{RECIPES}:streams"), []
    one = build(file, "train", "name=one", store=Store(tmp_path / "one"))
    two = build(file, "train", "runtime.devices=2", events=events)
    assert two.metrics == pytest.approx(one.metrics, rel=1e-3)
    assert "gives each rank other samples" in texts(events)

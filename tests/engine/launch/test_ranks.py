"""Real processes under torchrun."""

import json
import signal
import subprocess

import psutil
import pytest
import torch
from safetensors.torch import load_file

from ml.engine.base.errors import Failure, InputError, StepDied
from ml.engine.store.store import Store
from tests.support import (
    DAY,
    ROOT,
    build,
    family,
    listening,
    living,
    start,
    state,
    texts,
    toy_project,
    wait_for,
)

UNEVEN = {"batch_size": 7, "micro_batch_size": 3, "checkpoint_every": 4}

pytestmark = pytest.mark.slow


TWO_FITS = """
from dataclasses import replace
from tests import toy_recipe as toy

def train(config, context):
    toy.train(config.model_copy(update={"train": toy.TrainConfig(max_steps=4)}), context)
    return toy.train(config, context)

steps = [replace(s, run=train) if s.name == "train" else s for s in toy.recipe.steps]
recipe = replace(toy.recipe, steps=steps)
"""


def weights(outcome):
    return load_file(outcome.path / "weights.safetensors")


def seen(outcome):
    return json.loads((outcome.path / "seen.json").read_text())


def test_two_agents_match_one_process_and_share_the_samples(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    file = toy_project(tmp_path, steps={"train": {"train": UNEVEN}})
    (tmp_path / "ml").mkdir()
    (tmp_path / "ml/__init__.py").write_text("raise SystemExit('the wrong ml')")
    one = build(file, "train", store=Store(tmp_path / "one"))
    prefix = "sh -c 'touch node-{node}; exec \"$@\"' sh"
    ddp = {"gradient_as_bucket_view": True, "bucket_cap_mb": 1, "find_unused_parameters": True}
    two = build(file, "train", f"runtime={json.dumps({'nodes': 2, 'prefix': prefix, 'ddp': ddp})}")

    assert sorted(node.name for node in tmp_path.glob("node-*")) == ["node-0", "node-1"]
    assert one.key == two.key
    torch.testing.assert_close(weights(two), weights(one), atol=1e-5, rtol=1e-4)
    assert two.metrics["val_loss"] == pytest.approx(one.metrics["val_loss"], rel=1e-3)
    [alone], [first, second] = seen(one), seen(two)
    assert first["head"] == second["head"]
    assert sorted(first["validated"] + second["validated"]) == alone["validated"]
    assert sorted(first["trained"] + second["trained"]) == sorted(alone["trained"])


def test_no_kill_or_signal_loses_work_or_leaves_a_process(tmp_path, faults, home):
    settings = {"train": {"dropout": 0.3, "train": UNEVEN}}
    file = toy_project(tmp_path, runtime={"devices": 2}, steps=settings)
    log, arguments = tmp_path / "log", ("run", file, "--select", "train", "--date", DAY)
    whole = build(file, "train", "name=whole", store=Store(tmp_path / "whole"))

    def strike(step, blow):
        rank = faults.paused_at(step, rank=1)
        agent = rank.parent()
        processes = family(agent.pid)
        assert len(processes) == 3
        assert listening(processes) == {"127.0.0.1"}
        blow(rank, agent)
        wait_for(lambda: not living(processes), "the ranks to end", seconds=60)

    for step in (6, 10, 14, 21):
        faults.order("pause", step, rank=1)
    command = start(*arguments, log=log)
    strike(6, lambda rank, agent: rank.kill())
    strike(10, lambda rank, agent: agent.kill())
    strike(14, lambda rank, agent: command.kill())
    command.wait()
    assert log.read_text().count("Trying again") == 2
    assert "rank 1 was killed (signal 9)" in log.read_text()
    assert "resuming from step 4" in log.read_text() and "resuming from step 8" in log.read_text()

    def terminate(rank, agent):
        command.send_signal(signal.SIGTERM)
        wait_for(lambda: list(home.glob("store/train/*/.work/attempts/*/stop")), "the request")
        psutil.wait_procs([rank], timeout=0.5)  # for the ranks to notice it
        faults.release(21, rank=1)

    command = start(*arguments, log=log)  # the killed run's pool slot must not hold it up
    strike(21, terminate)
    assert command.wait(60) == 130
    assert "resuming from step 12" in log.read_text()
    assert "checkpoint at step 22" in log.read_text() and "Traceback" not in log.read_text()
    assert state().store.find("train", whole.key) is None

    events = []
    resumed = build(file, "train", events=events)
    assert "resuming from step 22" in texts(events)
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    assert resumed.metrics == whole.metrics

    client = state().tracker.client
    [run] = client.search_runs([resumed.run[0]], "tags.`trainwright.step` = 'train'")
    assert (run.info.run_id, run.info.status) == (resumed.run[1], "FINISHED")
    curve = client.get_metric_history(run.info.run_id, "train_loss")
    assert sorted(point.step for point in curve) == list(range(2, 31, 2))


def test_rank_one_fails_with_its_own_cause_and_other_devices_resume(tmp_path, faults):
    file = toy_project(tmp_path, steps={"train": {"train": UNEVEN}})
    whole = build(file, "train", store=Store(tmp_path / "whole"))
    faults.order("raise", 6)
    with pytest.raises(Failure, match="a bug of this rank alone"):
        build(file, "train")
    faults.order("raise", 14, rank=1)
    with pytest.raises(Failure, match=r"^on rank 1: KeyError: 'a bug of this rank alone'"):
        build(file, "train", "runtime.devices=2")
    resumed = build(file, "train", "steps.train.train.micro_batch_size=7")
    assert seen(resumed)[0]["trained"] == [s for s in seen(whole)[0]["trained"] if s[0] >= 12]
    torch.testing.assert_close(weights(resumed), weights(whole), atol=1e-5, rtol=1e-4)


def test_two_ranks_resume_the_second_fit_of_a_step(tmp_path, faults, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (tmp_path / "twice.py").write_text(TWO_FITS)
    steps = {"train": {"train": UNEVEN}}
    file, events = toy_project(tmp_path, recipe="twice.py:recipe", steps=steps), []
    whole = build(file, "train", store=Store(tmp_path / "whole"))
    faults.order("raise", 9)
    with pytest.raises(Failure, match="a bug of this rank alone"):
        build(file, "train")
    resumed = build(file, "train", "runtime.devices=2", events=events)
    assert "resuming from step 4" in texts(events) and "resuming from step 8" in texts(events)
    torch.testing.assert_close(weights(resumed), weights(whole), atol=1e-5, rtol=1e-4)
    assert not list(resumed.path.rglob("*.ckpt"))
    curve = state().tracker.client.get_metric_history(resumed.run[1], "fit2/val_loss")
    assert sorted(point.step for point in curve) == [6, 12, 18, 24, 30]


def test_a_crash_is_named_though_torchrun_then_kills_the_other_rank(tmp_path, faults):
    faults.order("pause", 3, rank=0)
    faults.order("crash", 3, rank=1)
    with pytest.raises(StepDied, match=r"^rank 1 was ended by SIGABRT") as died:
        build(toy_project(tmp_path), "train", "runtime.devices=2")
    assert "memory" not in str(died.value)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_steps_own_error_about_a_peer_keeps_its_message(tmp_path, faults, devices):
    faults.order("reset", 3, rank=devices - 1)
    with pytest.raises(Failure, match="the feature server says") as failed:
        build(toy_project(tmp_path, runtime={"devices": devices}), "train")
    assert not isinstance(failed.value, StepDied)


def test_ctrl_c_reaches_a_single_isolated_device(tmp_path, faults, home):
    file = toy_project(tmp_path, runtime={"workers": 1})
    faults.order("pause", 9)
    command = start("run", file, log=tmp_path / "log", start_new_session=True)
    worker = faults.paused_at(9)
    processes = family(command.pid)
    assert worker.pid != command.pid
    subprocess.run(["kill", "-INT", "--", f"-{command.pid}"], check=True)
    wait_for(lambda: list(home.glob("store/train/*/.work/attempts/*/stop")), "the request")
    psutil.wait_procs([worker], timeout=0.5)
    faults.release(9)
    assert command.wait(60) == 130
    assert not living(processes)
    [checkpoint] = home.glob("store/train/*/*.ckpt")
    assert (checkpoint.name, checkpoint.parent.suffix) == ("step-00000010.ckpt", ".partial")


def test_running_out_of_memory_says_so_and_keeps_the_checkpoints(tmp_path, faults):
    file, events = toy_project(tmp_path, steps={"train": {"train": UNEVEN}}), []
    faults.order("memory", 9)
    with pytest.raises(Failure, match=r"^out of memory.*micro_batch_size"):
        build(file, "train")
    build(file, "train", "steps.train.train.micro_batch_size=1", events=events)
    assert "resuming from step 8" in texts(events)


def test_a_prefix_that_cannot_run_is_the_users_mistake(tmp_path):
    with pytest.raises(InputError, match=r"runtime\.prefix: cannot run no-such-srun"):
        build(toy_project(tmp_path), "train", "runtime={nodes: 2, prefix: no-such-srun}")

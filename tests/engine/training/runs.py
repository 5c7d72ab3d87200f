"""`fit` in this process, in a folder of its own. Fitting a `Run` again resumes it."""

import os
import signal
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from lightning import Callback
from safetensors.torch import load_file

from ml.engine import Context, TrainConfig, fit
from ml.engine.base.errors import Interrupted
from ml.engine.base.journal import read_from
from ml.engine.recipe.runtime import Runtime
from ml.engine.training.batches import seed_globals
from tests.toy_recipe import Line, Rows

ROWS = [(str(n), n / 23, 2 * n / 23) for n in range(23)]
TIMINGS = ("step_seconds", "samples_per_second", "data_wait_share", "peak_memory_mb")


class Run:
    def __init__(self, seed=0, **runtime):
        folder = Path(uuid.uuid4().hex).resolve()
        (folder / ".work").mkdir(parents=True)
        self.context = Context(folder, runtime=Runtime(**runtime), _seed=seed)

    def fit(self, make=Line, validate=True, arguments=None, data=None, **settings):
        self.context = replace(self.context, _fits=0)
        seed_globals(self.context.seed)
        self.module = make()
        self.first = {name: value.clone() for name, value in self.module.state_dict().items()}
        config = TrainConfig(
            **{"max_steps": 20, "batch_size": 6, "lr": 0.03, "log_every": 1} | settings
        )
        val = Rows(ROWS[:7]) if validate else None
        train, val = data or (Rows(ROWS, 0.01), val)
        self.metrics = fit(self.module, train, val, config, self.context, **arguments or {})
        self.weights = load_file(self.context.output / "weights.safetensors")
        return self

    @property
    def events(self):
        return read_from(self.context.output / ".work/journal.jsonl", 0)[0]

    @property
    def checkpoints(self):
        return sorted(self.context.output.glob("*.ckpt"))

    def curve(self, name):
        return {e.step: e.values[name] for e in self.events if name in getattr(e, "values", ())}


def same(first, second):
    return all(torch.equal(value, second.weights[name]) for name, value in first.weights.items())


class Stopper(Callback):
    """Signals in every step, so that each step of the run follows a resume."""

    def on_train_batch_start(self, *_):
        os.kill(os.getpid(), signal.SIGTERM)


def resumed_at_every_step(make, arguments=dict, data=lambda: None, **settings):
    """Checks it against a run that was never stopped, and returns both."""
    whole, run = Run().fit(make, True, arguments(), data(), **settings), Run()
    for _ in range(whole.metrics["steps"]):
        given = arguments()
        given["callbacks"] = [*given.get("callbacks", []), Stopper()]
        with pytest.raises(Interrupted):
            run.fit(make, True, given, data(), **settings)
    run.fit(make, True, arguments(), data(), **settings)
    assert same(run, whole) and run.metrics == whole.metrics
    names = {name for event in whole.events for name in getattr(event, "values", ())}
    for name in names - set(TIMINGS):
        assert run.curve(name) == whole.curve(name), name
    return run, whole

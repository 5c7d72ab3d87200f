import shutil

import pytest
import torch
from safetensors.torch import load_file
from torch._dynamo.utils import counters

from ml.engine.store.store import Store
from tests.support import build, toy_project


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_a_compiled_step_trains_the_same_weights(tmp_path):
    file = toy_project(tmp_path)
    eager = build(file, "train", store=Store(tmp_path / "eager"))
    compiled = build(file, "train", "runtime.compile=true")
    assert counters["stats"]["unique_graphs"] > 0
    weights = [load_file(outcome.path / "weights.safetensors") for outcome in (eager, compiled)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)

import pytest
import torch

from ml.engine import InputError
from ml.engine.recipe.runtime import Runtime, choose_device
from tests.support import build, write_project


def test_gpus_count_only_where_cuda_can_start(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device(Runtime()).type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # as with too old a driver
    assert choose_device(Runtime()).type == "cpu"
    with pytest.raises(InputError, match="torch can use no GPU"):
        choose_device(Runtime(accelerator="cuda"))


SWITCHES = """
import torch
from trainwright import Recipe, Step

def switches(config, context):
    backends = torch.backends
    return {"products": backends.cuda.matmul.allow_tf32, "convolutions": backends.cudnn.allow_tf32}

steps = [Step("model", switches), Step("evaluate", switches, inputs=["model"])]
recipe = Recipe("switches", steps, load=str, metric="products")
"""


@pytest.mark.parametrize("tf32", [False, True])
def test_evaluate_runs_with_the_runtimes_precision(tmp_path, tf32):
    (tmp_path / "switches.py").write_text(SWITCHES)
    file = write_project(tmp_path / "p.yaml", recipe="switches.py:recipe", runtime={"tf32": tf32})
    assert build(file, "evaluate").metrics == {"products": tf32, "convolutions": tf32}

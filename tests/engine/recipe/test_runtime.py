import pytest
import torch

from ml.engine import InputError
from ml.engine.recipe.runtime import Runtime, choose_device


def test_gpus_count_only_where_cuda_can_start(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device(Runtime()).type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # as with too old a driver
    assert choose_device(Runtime()).type == "cpu"
    with pytest.raises(InputError, match="torch can use no GPU"):
        choose_device(Runtime(accelerator="cuda"))

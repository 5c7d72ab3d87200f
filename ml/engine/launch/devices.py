"""Which device a rank works on."""

from __future__ import annotations

import os

import torch

from ml.engine.errors import InputError
from ml.engine.runtime import Runtime


def choose_device(runtime: Runtime) -> torch.device:
    gpus = 0 if runtime.accelerator == "cpu" else torch.cuda.device_count()
    if gpus == 0 and runtime.accelerator != "cuda":
        return torch.device("cpu")
    if gpus < runtime.devices:
        raise InputError(
            f"runtime.devices is {runtime.devices}, but this machine has {gpus} GPUs; lower it, "
            "or set runtime.accelerator to cpu"
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))

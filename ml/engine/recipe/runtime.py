"""How and where steps run. Nothing here enters a key."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from ml.engine.base.config import Config
from ml.engine.base.errors import InputError

if TYPE_CHECKING:
    import torch


class DDP(Config):
    find_unused_parameters: bool = False
    static_graph: bool = False
    gradient_as_bucket_view: bool = False
    bucket_cap_mb: PositiveInt = 25
    timeout_minutes: PositiveInt = 30
    """How long a rank waits for the others, at the start and in each exchange."""


class Runtime(Config):
    devices: PositiveInt = 1
    """GPUs, or CPU processes, on each machine."""
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    nodes: PositiveInt = 1
    launcher: Literal["torchrun", "ray"] = "torchrun"
    prefix: str | None = None
    """The command that starts one machine's agent. `{node}` becomes 0, 1 and so on."""
    isolate: bool = True
    """Use a subprocess even for one device, so that a crash can be retried."""
    precision: Literal[32, "bf16", "fp16"] = 32
    tf32: bool = False
    compile: bool = False
    deterministic: bool = False
    workers: NonNegativeInt = 0
    """Data-loading processes for each device."""
    prefetch: PositiveInt = 2
    """Batches that each of those keeps ready."""
    pin_memory: bool = True
    ddp: DDP = DDP()
    debug: bool = False
    profile: bool = False

    @model_validator(mode="after")
    def _agents_can_start(self) -> Self:
        if self.launcher == "ray" and self.prefix:
            raise ValueError("Ray starts the agents itself: remove `prefix`")
        if self.launcher == "torchrun" and self.nodes > 1 and not self.prefix:
            raise ValueError(
                "several nodes need a `prefix` that starts an agent on each, such as "
                "'srun -N1 -n1 -r{node}', or `launcher: ray`"
            )
        return self

    @property
    def world_size(self) -> int:
        return self.devices * self.nodes

    @property
    def needs_agents(self) -> bool:
        return self.world_size > 1 or self.launcher == "ray" or self.prefix is not None


def choose_device(runtime: Runtime) -> torch.device:
    import torch

    gpus = 0 if runtime.accelerator == "cpu" else torch.cuda.device_count()
    if gpus == 0 and runtime.accelerator != "cuda":
        return torch.device("cpu")
    if gpus < runtime.devices:
        raise InputError(
            f"runtime.devices is {runtime.devices}, but this machine has {gpus} GPUs; lower it, "
            "or set runtime.accelerator to cpu"
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))

"""How and where steps run. Nothing here enters a key."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from ml.engine.base.config import Config
from ml.engine.base.errors import InputError

if TYPE_CHECKING:
    import torch

DEBUG_NEEDS_RUN = "runtime.debug stores nothing, so it works only with `trainwright run`"


class DDP(Config):
    find_unused_parameters: bool = False
    """Allow parameters that get no gradient in a step, at some cost in speed."""
    static_graph: bool = False
    """Promise that every step uses the same parameters, which lets DDP work faster."""
    gradient_as_bucket_view: bool = False
    """Keep gradients in DDP's own buffers, which saves one copy of them."""
    bucket_cap_mb: PositiveInt = 25
    """Megabytes of gradients that the ranks exchange at once."""
    timeout_minutes: PositiveInt = 30
    """Minutes that a rank waits for the others, at the start and in each exchange."""


class Runtime(Config):
    devices: PositiveInt = 1
    """GPUs, or CPU processes, on each machine."""
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    """The kind of device. `auto` takes GPUs if there are any."""
    nodes: PositiveInt = 1
    """The number of machines."""
    launcher: Literal["torchrun", "ray"] = "torchrun"
    """What starts the training processes on each machine."""
    prefix: str | None = None
    """The command that starts one machine's agent. `{node}` becomes 0, 1 and so on."""
    isolate: bool = True
    """Use a subprocess even for one device, so that a crash can be retried."""
    precision: Literal[32, "bf16", "fp16"] = 32
    """The number format in training: 32 bits, or 16 bits mixed with 32."""
    tf32: bool = False
    """Let a GPU use its faster and less exact TF32 kernels."""
    compile: bool = False
    """Compile the training step with `torch.compile`."""
    deterministic: bool = False
    """Use only kernels that give the same bits every time."""
    workers: NonNegativeInt = 0
    """Data-loading processes for each device."""
    prefetch: PositiveInt = 2
    """Batches that each of those keeps ready."""
    pin_memory: bool = True
    """Keep batches in page-locked memory, from which a GPU copies faster."""
    strategy: Literal["ddp", "fsdp"] = "ddp"
    """With `ddp` each device holds the whole model. With `fsdp` each holds a part."""
    ddp: DDP = DDP()
    """How several devices share their gradients."""
    tags: dict[str, dict[str, Any]] | None = None
    """Dagster tags by step, such as its resources. Those under `run` go on the whole run."""
    debug: bool = False
    """Train for three steps in this process, with whole tracebacks, and store nothing."""
    profile: bool = False
    """Log a Chrome trace of five batches to MLflow."""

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

    # `device_count` also counts GPUs that CUDA cannot start on, as with too old a driver.
    if runtime.accelerator == "cpu" or not torch.cuda.is_available():
        if runtime.accelerator == "cuda":
            raise InputError(
                "runtime.accelerator is cuda, but torch can use no GPU here; check the driver and "
                "that torch was built for CUDA, or set it to cpu"
            )
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if gpus < runtime.devices:
        raise InputError(
            f"runtime.devices is {runtime.devices}, but this machine has {gpus} GPUs; lower it, "
            "or set runtime.accelerator to cpu"
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))


@contextmanager
def torch_settings(runtime: Runtime) -> Iterator[None]:
    """Puts torch's global switches back afterwards, as a step may run in the user's process."""
    import torch

    backends: Any = torch.backends
    gpu, cpu = backends.cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision
    convolutions = backends.cudnn.conv.fp32_precision
    deterministic = torch.are_deterministic_algorithms_enabled()
    if runtime.deterministic and not deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    # Without `tf32`, matrix products stay as they are: exact, unless the user's code chose else.
    _set_precisions("tf32" if runtime.tf32 else gpu, cpu, "tf32" if runtime.tf32 else "ieee")
    try:
        yield
    finally:
        _set_precisions(gpu, cpu, convolutions)
        if runtime.deterministic and not deterministic:
            torch.use_deterministic_algorithms(False)


def _set_precisions(gpu: str, cpu: str, convolutions: str) -> None:
    """In torch's older way and then in its newer, since it raises an error where they disagree."""
    import torch

    backends: Any = torch.backends
    level = "medium" if cpu == "bf16" else "high" if gpu == "tf32" else "highest"
    torch.set_float32_matmul_precision(level)
    backends.cudnn.allow_tf32 = convolutions == "tf32"
    backends.cuda.matmul.fp32_precision = gpu
    backends.mkldnn.matmul.fp32_precision = cpu
    backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = convolutions

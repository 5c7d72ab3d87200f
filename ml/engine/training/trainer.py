"""A Lightning `Trainer` for the runtime, with all that the engine does itself turned off."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from ml.engine.recipe.context import Context
from ml.engine.training.batches import BatchOrder
from ml.engine.training.checkpoints import Checkpoints
from ml.engine.training.meters import Profile

# Advice about loaders, loops and resumes that the engine has already dealt with.
_NEEDLESS_ADVICE = (
    ".*does not have many workers",
    ".*but have no `val_dataloader`",
    ".*resuming from a checkpoint that ended before the epoch ended",
    ".*module.s. in eval mode at the start of training",
    ".*treespec, LeafSpec",
    ".*Grad strides do not match bucket view strides",
    ".*GPU available but not used",
)


@contextmanager
def torch_settings(context: Context) -> Iterator[None]:
    """Puts torch's global switches back afterwards, as a step may run in the user's process."""
    runtime = context.runtime
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    allowed_tf32 = matmul.allow_tf32, cudnn.allow_tf32
    deterministic = torch.are_deterministic_algorithms_enabled()
    if runtime.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    matmul.allow_tf32 = cudnn.allow_tf32 = runtime.tf32
    if runtime.deterministic != deterministic:
        torch.use_deterministic_algorithms(runtime.deterministic)
    try:
        with warnings.catch_warnings():
            for advice in _NEEDLESS_ADVICE:
                warnings.filterwarnings("ignore", advice)
            yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = allowed_tf32
        if runtime.deterministic != deterministic:
            torch.use_deterministic_algorithms(deterministic)


def make_trainer(
    context: Context, order: BatchOrder, loop: Callback, checkpoints: Checkpoints, prefix: str
) -> Trainer:
    runtime = context.runtime
    device = context.device
    ranks = context.world_size
    # Named outright, or Lightning would take a Slurm allocation for its own to manage.
    cluster = TorchElasticEnvironment() if ranks > 1 else LightningEnvironment()
    plugins: list[Any] = [checkpoints, cluster]
    if runtime.precision == "bf16":
        plugins.append(MixedPrecision("bf16-mixed", device.type))
    elif runtime.precision == "fp16":
        plugins.append(MixedPrecision("16-mixed", device.type, torch.amp.GradScaler(device.type)))
    return Trainer(
        accelerator=device.type,
        devices=runtime.devices if ranks > 1 else 1,
        num_nodes=runtime.nodes if ranks > 1 else 1,
        strategy=_ddp(context) if ranks > 1 else "auto",
        plugins=plugins,
        callbacks=[loop, Profile(context, prefix)]
        if runtime.profile and context.rank == 0
        else [loop],
        max_steps=order.steps,
        max_epochs=-1,
        accumulate_grad_batches=order.accumulation,
        detect_anomaly=runtime.debug,
        default_root_dir=context.output,
        use_distributed_sampler=False,
        limit_val_batches=0,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _ddp(context: Context) -> DDPStrategy:
    options = context.runtime.ddp.model_dump(exclude={"timeout_minutes"})
    # DDP rearranges its buckets after the first step unless this is on. With three or more ranks
    # that changes the order of additions, and so the last bits after a resume.
    options["find_unused_parameters"] |= context.runtime.deterministic
    return DDPStrategy(**options)

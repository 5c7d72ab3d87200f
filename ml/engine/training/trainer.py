"""Sets up a Lightning `Trainer` and a module, to leave to the engine all that it does itself."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.nn.parallel import DistributedDataParallel

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context
from ml.engine.training.fsdp import Shards
from ml.engine.training.loop import Loop
from ml.engine.training.optimizers import adamw

# Advice about loaders, loops and resumes that the engine has already dealt with.
_NEEDLESS_ADVICE = (
    ".*but have no `val_dataloader`",
    ".*but have no `validation_step`",
    ".*this fit will run with no optimizer",
    ".*Checkpoint directory .* exists and is not empty",
    ".*module.s. in eval mode at the start of training",
    ".*treespec, LeafSpec",
    ".*Grad strides do not match bucket view strides",
    ".*GPU available but not used",
)


@contextmanager
def without_advice() -> Iterator[None]:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for advice in _NEEDLESS_ADVICE:
            warnings.filterwarnings("ignore", advice)
        yield


def make_trainer(module: LightningModule, loop: Loop, callbacks: list[Callback]) -> Trainer:
    context, checkpoints = loop.context, loop.checkpoints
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
    strategy: DDPStrategy | str = "auto"
    if loop.is_sharded:
        strategy = Shards(checkpoints, runtime.ddp.find_unused_parameters)
    elif ranks > 1:
        strategy = _ddp(module, context)
    return Trainer(
        accelerator=device.type,
        devices=runtime.devices if ranks > 1 else 1,
        num_nodes=runtime.nodes if ranks > 1 else 1,
        strategy=strategy,
        plugins=plugins,
        callbacks=callbacks,
        accumulate_grad_batches=loop.accumulation,
        detect_anomaly=runtime.debug,
        default_root_dir=context.output,
        num_sanity_val_steps=0,
        logger=loop.logger,
        log_every_n_steps=loop.config.log_every,
        # Lightning would add one of its own, or else refuse the user's.
        enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
        enable_progress_bar=any(isinstance(each, ProgressBar) for each in callbacks),
        enable_model_summary=False,
    )


@contextmanager
def adapted(module: LightningModule, loop: Loop) -> Iterator[None]:
    """Hooks the engine into this one instance, so that all of the module's own hooks still run.

    The hooks are plain functions, which a deep copy of the module does not follow.
    """
    config, context = loop.config, loop.context
    own_step = module.training_step
    own_backward = module.manual_backward
    own_epoch_end = module.on_train_epoch_end
    step = torch.compile(own_step) if context.runtime.compile else own_step
    warn_once = cache(context.warn)

    @wraps(own_step)
    def training_step(*arguments: Any, **named: Any) -> Any:
        result = step(*arguments, **named)
        loss = result.get("loss") if isinstance(result, Mapping) else result
        if isinstance(loss, torch.Tensor) and loss.numel() == 1:
            loop.logged.add_default("train_loss", loss, loop.logged.samples)
        if not module.automatic_optimization:
            return result
        if result is None and context.world_size == 1:
            warn_once("training_step returned None in place of a loss, which skips its batch")
            return None
        if not isinstance(loss, torch.Tensor):
            raise InputError("training_step must return its loss")
        weighed = loop.weigh(loss)
        return {**result, "loss": weighed} if isinstance(result, Mapping) else weighed

    def manual_backward(loss: torch.Tensor, *arguments: Any, **named: Any) -> None:
        own_backward(loop.weigh(loss), *arguments, **named)

    def on_train_epoch_end() -> None:
        own_epoch_end()
        loop.collect_epoch()  # for `EarlyStopping` and `ModelCheckpoint`, which come next

    def log(*arguments: Any, **named: Any) -> None:
        loop.logged.log(*arguments, **named)

    hooks: dict[str, Any] = {"manual_backward": manual_backward, "log": log}
    if context.runtime.compile:
        hooks = {name: torch.compiler.disable(hook) for name, hook in hooks.items()}
    hooks |= {"training_step": training_step, "on_train_epoch_end": on_train_epoch_end}
    if config.max_steps == 0:
        hooks["configure_optimizers"] = lambda: None
    elif not is_overridden("configure_optimizers", module):
        hooks["configure_optimizers"] = lambda: adamw(module, config)
    vars(module).update(hooks)
    module.train()
    try:
        yield
    finally:
        for name in hooks:
            del vars(module)[name]


def _ddp(module: LightningModule, context: Context) -> DDPStrategy:
    options = context.runtime.ddp.model_dump(exclude={"timeout_minutes"})
    # DDP rearranges its buckets after the first step unless this is on. With three or more ranks
    # that changes the order of additions, and so the last bits after a resume.
    options["find_unused_parameters"] |= context.runtime.deterministic
    # Each of a manual step's backward passes may reach a different part of the module.
    options["find_unused_parameters"] |= not module.automatic_optimization
    return _Ranks(**options)


class _Ranks(DDPStrategy):
    def validation_step(self, *arguments: Any, **named: Any) -> Any:
        """Past DDP, which would wait for a rank that has no sample to validate."""
        assert self.lightning_module is not None
        with self.precision_plugin.val_step_context():
            return self.lightning_module.validation_step(*arguments, **named)

    def post_training_step(self) -> None:
        """After a manual step too, all ranks take rank 0's buffers, as they do on a resume."""
        assert isinstance(self.model, DistributedDataParallel)
        self.model.require_forward_param_sync = True

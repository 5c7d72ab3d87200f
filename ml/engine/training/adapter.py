"""Hooks the engine into one module instance, so that all of the module's own hooks still run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from ml.engine.base.errors import InputError
from ml.engine.recipe.context import Context
from ml.engine.training.config import TrainConfig
from ml.engine.training.loop import Loop
from ml.engine.training.optimization import adamw


@contextmanager
def adapted(
    module: LightningModule, config: TrainConfig, context: Context, loop: Loop
) -> Iterator[None]:
    """The hooks are plain functions, which a deep copy of the module does not follow."""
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

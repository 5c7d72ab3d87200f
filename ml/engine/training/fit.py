"""`fit`: trains an ordinary `LightningModule` as a step of a pipeline.

The engine owns the batch order, accumulation, validation, checkpoints, resuming and logging. The
module owns its loss, and may own its optimizer. On a CPU, a resumed run ends with the same bits as
one that was never stopped.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import default_collate

from ml.engine.base.config import keyed_settings
from ml.engine.base.errors import InputError
from ml.engine.base.file_names import WEIGHTS
from ml.engine.recipe.context import Context
from ml.engine.training.batches import (
    BatchOrder,
    Collate,
    derive,
    make_loader,
    seed_globals,
    validation_pieces,
)
from ml.engine.training.checkpoints import Checkpoints
from ml.engine.training.config import TrainConfig, total_steps
from ml.engine.training.loop import Loop
from ml.engine.training.meters import Logged
from ml.engine.training.optimization import adamw
from ml.engine.training.trainer import make_trainer, torch_settings
from ml.engine.training.validation import validate
from ml.engine.training.weights import save_weights, start_from_weights

_DEBUG_BATCHES = 3


def fit(
    module: LightningModule,
    train_data: Any,
    val_data: Any,
    config: TrainConfig,
    context: Context,
    *,
    collate: Collate = default_collate,
    sizes: Sequence[float] | np.ndarray | None = None,
    monitor: str = "val_loss",
    better: Literal["higher", "lower"] = "lower",
    start_from: Path | None = None,
) -> dict[str, float]:
    """Trains, leaves the best weights in `module` and in `weights.safetensors`, returns metrics.

    The data sets have a length and an index; `val_data` may be None, and then the last weights
    count. Python's, NumPy's and torch's global generators are seeded for each sample, so an
    augmentation that draws from them resumes exactly. With `sizes`, one for each training sample,
    samples of a like size share a batch. `start_from` is a safetensors file of first weights.

    A step may call it several times. The second call's curves are named `fit2/…`, and so on.
    """
    if len(train_data) == 0 or (val_data is not None and len(val_data) == 0):
        raise InputError(f"there are no {'validation' if len(train_data) else 'training'} samples")
    if not module.automatic_optimization:
        raise InputError("fit steps the optimizer itself: leave automatic_optimization on")
    steps = total_steps(config, len(train_data))
    if context.runtime.debug:
        steps = min(steps, _DEBUG_BATCHES)
        config = config.model_copy(update={"val_batches": 1})
    order = BatchOrder(len(train_data), config, steps, context, sizes)
    number = _count_fit(module, config, len(train_data), context)
    prefix = "" if number == 1 else f"fit{number}/"
    checkpoints = Checkpoints(context, config.keep_checkpoints, prefix)
    checkpoint = checkpoints.newest_whole()
    if start_from is not None and checkpoint is None:
        start_from_weights(module, start_from, context)

    def run_validation(trainer: Trainer, logged: Logged) -> None:
        pieces = validation_pieces(len(val_data), config, context)
        batches = make_loader(val_data, pieces, collate, context)
        validate(trainer, module, batches, pieces, logged, context)

    validation = None if val_data is None else run_validation
    loop = Loop(module, config, context, order, checkpoints, validation, monitor, better, prefix)
    summary = _announce(module, len(train_data), order, context)
    if checkpoint:
        loop.restore(checkpoint)
        context.log(f"resuming from step {order.start}")

    with torch_settings(context), _adapted(module, config, context, loop):
        trainer = make_trainer(context, order, loop, checkpoints, prefix)
        if not loop.done:
            resume = checkpoints.path(order.start) if checkpoint else None
            with loop.running():
                batches = make_loader(train_data, order, collate, context)
                trainer.fit(module, batches, ckpt_path=resume)
        elif steps == 0:
            trainer.strategy.connect(module.to(context.device))
            loop.validate(trainer)
            module.cpu()

    state = loop.state
    if context.rank == 0 and state.best_step is None:
        with loop.averaged():
            save_weights(module, context.output / WEIGHTS)
    elif context.rank == 0 and state.best_step is not None:
        shutil.copyfile(checkpoints.best_weights(state.best_step), context.output / WEIGHTS)
    context.gather(None)  # the other ranks wait for the file
    module.load_state_dict(safetensors.torch.load_file(context.output / WEIGHTS))
    context.gather(None)  # and rank 0 for them, before a later fit writes it again
    context._fits[-1] = None
    # What the step draws next must not depend on where this fit was resumed.
    seed_globals(derive(context.seed, "after fit", number))
    best_step = state.step if state.best_step is None else state.best_step
    return {**state.best, **summary, "steps": state.step, "best_step": best_step}


def _count_fit(module: LightningModule, config: TrainConfig, samples: int, context: Context) -> int:
    """Which of the step's fits this is, from 1. Calling an unfinished one again resumes it.

    `context._fits` says of each fit so far what it trains, or holds None once it has finished.
    """
    shapes = [parameter.shape for parameter in module.parameters()]
    training = keyed_settings(config), samples, shapes
    if context._fits[-1:] != [training]:
        context._fits.append(training)
    return len(context._fits)


def _announce(
    module: LightningModule, samples: int, order: BatchOrder, context: Context
) -> dict[str, float]:
    parameters = sum(p.numel() for p in module.parameters() if p.requires_grad)
    context.log(
        f"training {parameters:,} parameters on {samples:,} samples for {order.steps:,} steps; "
        f"global batch {order.batch_size} on {context.world_size} × {context.device.type}, "
        f"accumulation {order.accumulation}"
    )
    return {"parameters": parameters, "global_batch": order.batch_size, "samples": samples}


@contextmanager
def _adapted(
    module: LightningModule, config: TrainConfig, context: Context, loop: Loop
) -> Iterator[None]:
    """Hooks the engine into this one instance, so that all of the module's own hooks still run."""
    own_step = module.training_step
    step = torch.compile(own_step) if context.runtime.compile else own_step

    @wraps(own_step)
    def training_step(*arguments: Any, **named: Any) -> Any:
        result = step(*arguments, **named)
        if isinstance(result, Mapping):
            return {**result, "loss": loop.weigh(result["loss"])}
        if not isinstance(result, torch.Tensor):
            raise InputError("training_step must return its loss")
        return loop.weigh(result)

    def log(name: str, value: Any, *_: Any, batch_size: float | None = None, **__: Any) -> None:
        loop.logged.add(name, value, batch_size)

    hooks: dict[str, Any] = {
        "training_step": training_step,
        "log": torch.compiler.disable(log) if context.runtime.compile else log,
    }
    if not is_overridden("configure_optimizers", module):
        hooks["configure_optimizers"] = lambda: adamw(module, config)
    vars(module).update(hooks)
    module.train()
    try:
        yield
    finally:
        for name in hooks:
            del vars(module)[name]

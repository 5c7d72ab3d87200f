"""`fit`: trains an ordinary `LightningModule` as a step of a pipeline.

Lightning runs the loops and calls the hooks. The engine owns the batch order, accumulation,
checkpoints, resuming and logging. On a CPU, a resumed run ends with the same bits as one that was
never stopped.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import default_collate

from ml.engine.base.errors import InputError
from ml.engine.base.file_names import WEIGHTS
from ml.engine.base.journal import Validated
from ml.engine.recipe.context import Context
from ml.engine.recipe.runtime import torch_settings
from ml.engine.training.batches import Collate, Division, derive, seed_globals
from ml.engine.training.config import TrainConfig
from ml.engine.training.data import Samples, ValidationFeed, training_feed
from ml.engine.training.fsdp import Shards
from ml.engine.training.lightning_loops import Epochs
from ml.engine.training.loop import Loop
from ml.engine.training.meters import Profile
from ml.engine.training.refusals import refuse_callbacks, refuse_for_sharding, refuse_module
from ml.engine.training.trainer import adapted, make_trainer, without_advice
from ml.engine.training.validation import Judge
from ml.engine.training.weights import save_weights, saves_all, start_from_weights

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
    monitor: str | None = "val_loss",
    better: Literal["higher", "lower"] = "lower",
    start_from: Path | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, float]:
    """Trains, leaves the best weights in `module` and in `weights.safetensors`, returns metrics.

    Each of the data is a data set with a length and an index, an `IterableDataset` or a
    `DataLoader`. Or `train_data` is a `LightningDataModule`, and `val_data` is None. Without
    validation, or with `monitor=None`, the last weights count.

    Python's, NumPy's and torch's global generators are seeded for each sample, so an augmentation
    that draws from them resumes exactly. With `sizes`, one for each training sample, samples of a
    like size share a batch. `start_from` is a safetensors file of first weights.

    A step may call it several times. The second call's curves are named `fit2/…`, and so on.
    """
    refuse_module(module, Division(config, context).accumulation, start_from is not None)
    if start_from is not None:  # before a resume too, whose checkpoint lacks the frozen ones
        start_from_weights(module, start_from, context)
    loop = Loop(module, _shortened(config) if context.runtime.debug else config, context)
    state = loop.state
    if loop.is_sharded:
        refuse_for_sharding(module, callbacks, context.runtime)

    opening = _Opening(train_data, val_data, collate, sizes, loop)
    own = [opening, loop, loop.updates, Judge(loop, monitor, better)]
    if context.runtime.profile and context.rank == 0:
        own.append(Profile(context, loop.logger.prefix))
    datamodule = train_data if isinstance(train_data, LightningDataModule) else None

    with torch_settings(context.runtime), without_advice(), adapted(module, loop), loop.running():
        trainer = make_trainer(module, loop, [*own, *callbacks])
        trainer.fit_loop = Epochs(trainer, loop, monitor)
        trainer.fit(module, datamodule=datamodule, ckpt_path=loop.resumes_from)

    if state.best_step is None:
        with loop.averaged():
            save_weights(module, context.output / WEIGHTS, context)
    elif context.rank == 0:
        shutil.copyfile(loop.checkpoints.best_weights(state.best_step), context.output / WEIGHTS)
    if isinstance(trainer.strategy, Shards):
        trainer.strategy.release()
    context._pass_on(context.output / WEIGHTS)
    module.load_state_dict(safetensors.torch.load_file(context.output / WEIGHTS), saves_all(module))
    context.gather(None)  # every rank has read the file before a later fit writes it again
    # What the step draws next must not depend on where this fit was resumed.
    seed_globals(derive(context.seed, "after fit", loop.number))
    if monitor is not None and monitor in state.best:
        context._emit(Validated(monitor, better, state.best[monitor], 1.0))
    best_step = state.step if state.best_step is None else state.best_step
    return {**state.best, **opening.summary, "steps": state.step, "best_step": best_step}


def _shortened(config: TrainConfig) -> TrainConfig:
    if config.max_steps is None:
        limits = {"max_steps": _DEBUG_BATCHES, "epochs": config.epochs or 1}
    else:
        limits = {"max_steps": min(config.max_steps, _DEBUG_BATCHES)}
    return config.model_copy(update=limits | {"val_batches": 1})


@dataclass(eq=False)
class _Opening(Callback):
    """Opens the data, which a `LightningDataModule` has only once Lightning has set it up."""

    train_data: Any
    val_data: Any
    collate: Collate
    sizes: Sequence[float] | np.ndarray | None
    loop: Loop
    summary: dict[str, float] = field(default_factory=dict)

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        refuse_callbacks(trainer.callbacks)  # type: ignore[attr-defined]
        config, context = self.loop.config, self.loop.context
        train_data, val_data = self._given(module)
        samples = Samples.of(train_data, self.collate, "the training data")
        feed = training_feed(samples, config, context, self.sizes)
        feed.resume(self.loop.state)
        validation = None
        if val_data is not None:
            samples = Samples.of(val_data, self.collate, "the validation data")
            validation = ValidationFeed(samples, config, context)
        assert isinstance(trainer.fit_loop, Epochs)
        trainer.fit_loop.take_data(feed, validation)

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        config, context, feed = self.loop.config, self.loop.context, self.loop.feed
        parameters = sum(p.numel() for p in module.parameters() if p.requires_grad)
        self.summary = {"parameters": parameters, "global_batch": config.batch_size}
        data = "a stream"
        if feed.samples.count is not None:
            self.summary["samples"] = feed.samples.count
            data = f"{feed.samples.count:,} samples"
        context.log(
            f"training {parameters:,} parameters on {data} for {feed.steps:,} steps; global batch "
            f"{config.batch_size} on {context.world_size} × {context.device.type}, "
            f"accumulation {self.loop.accumulation}"
        )
        if self.loop.state.step:
            context.log(f"resuming from step {self.loop.state.step}")

    def _given(self, module: LightningModule) -> tuple[Any, Any]:
        if not isinstance(self.train_data, LightningDataModule):
            return self.train_data, self.val_data
        datamodule = self.train_data
        if self.val_data is not None:
            raise InputError("a LightningDataModule brings its own validation data: pass None")
        train_data = datamodule.train_dataloader()
        if not is_overridden("val_dataloader", datamodule):
            return train_data, None
        if not is_overridden("validation_step", module):
            self.loop.context.warn(
                "the module has no validation_step, so val_dataloader is not used"
            )
            return train_data, None
        return train_data, datamodule.val_dataloader()

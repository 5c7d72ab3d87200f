"""Validation between two optimizer steps.

Lightning's own loop pads or hangs on uneven ranks, and skips a validation that is due on a
checkpoint's step. This one calls the module's usual hooks, and takes each sample exactly once.
"""

from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

import torch
from lightning import LightningModule, Trainer

from ml.engine.recipe.context import Context
from ml.engine.training.batches import Piece, derive, seed_globals
from ml.engine.training.meters import Logged


@torch.no_grad()
def validate(
    trainer: Trainer,
    module: LightningModule,
    batches: Iterable[Any],
    pieces: list[Piece],
    logged: Logged,
    context: Context,
) -> None:
    if context.world_size > 1:
        for buffer in module.buffers():  # rank 0's are the ones that are saved
            torch.distributed.broadcast(buffer, src=0)
    modes = {part: part.training for part in module.modules()}
    module.eval()
    takes_index = len(signature(module.validation_step).parameters) > 1
    module.on_validation_start()
    module.on_validation_epoch_start()
    for index, (piece, batch) in enumerate(zip(pieces, batches, strict=True)):
        seed_globals(derive("validation step", piece[0]))
        logged.samples = len(piece)
        batch = trainer.strategy.batch_to_device(module.on_before_batch_transfer(batch, 0))
        batch = module.on_after_batch_transfer(batch, 0)
        module.on_validation_batch_start(batch, index)
        with trainer.precision_plugin.val_step_context():
            result = module.validation_step(*([batch, index] if takes_index else [batch]))
        module.on_validation_batch_end(result, batch, index)
        loss = result.get("loss") if isinstance(result, Mapping) else result
        if isinstance(loss, torch.Tensor) and loss.ndim == 0:
            logged.add("val_loss", loss)
    logged.samples = sum(map(len, pieces))
    module.on_validation_epoch_end()
    module.on_validation_end()
    for part, was_training in modes.items():
        part.training = was_training

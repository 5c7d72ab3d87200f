"""The `structure`, `bbox` and `cell` steps: one way of training, on three kinds of sequence."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from lightning import LightningModule
from torch import Tensor

from ml.engine import Context, InputError, fit
from ml.engine.base.file_names import WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.recipes.table.start import adopt, keep_as_it_is, starting_part
from ml.recipes.table.unitable.examples import CellExamples, TableExamples, collate
from ml.recipes.table.unitable.network import EncoderDecoder, resize_positions, waves
from ml.recipes.table.unitable.sequences import PAD, SPECIALS, TokenList
from ml.recipes.table.unitable.settings import PATCH, BeitSettings, CellSettings, SequenceSettings
from ml.tables.vocabulary import Vocabulary

Batch = tuple[Tensor, Tensor]
_SIZES = ("image", "encoder", "decoder_depth", "max_tokens")


class NextToken(LightningModule):
    def __init__(self, config: SequenceSettings, tokens: int) -> None:
        super().__init__()
        self.model = EncoderDecoder(config, tokens)

    def no_weight_decay(self) -> list[str]:
        return ["positions"]

    def training_step(self, batch: Batch) -> Tensor:
        return self._losses(*batch)[0].mean()

    def validation_step(self, batch: Batch) -> Tensor:
        losses, exact = self._losses(*batch)
        self.log("val_exact", exact.float().mean())
        return losses.mean()

    def _losses(self, pixels: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """A mean for each sequence, so that a batch weighs the same on any number of devices."""
        logits, targets = self.model(pixels, tokens[:, :-1]).float(), tokens[:, 1:]
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, reduction="none"
        )
        exact = ((logits.argmax(dim=2) == targets) | (targets == PAD)).all(dim=1)
        return losses.view_as(targets).sum(dim=1) / (targets != PAD).sum(dim=1), exact


def _train(part: str, config: SequenceSettings, context: Context) -> dict[str, float]:
    if keep_as_it_is(part, config.train, context):
        return {"steps": 0}
    config, weights = _starting_point(part, config, context)
    folder = context.inputs["vocab"] / part
    examples: Callable[..., CellExamples | TableExamples]
    if isinstance(config, CellSettings):
        text = Vocabulary.load(folder)
        tokens = len(text)
        examples = partial(CellExamples, vocabulary=text, config=config)
    else:
        listed = TokenList.load(folder)
        tokens = len(listed)
        examples = partial(TableExamples, part, vocabulary=listed, config=config)
    train, val = (examples(split, context=context) for split in ("train", "val"))
    too_long = f"{train.too_long:,} labels are longer than steps.{part}.max_tokens"
    if not len(train):
        raise InputError(f"no label can be trained on: {too_long}, and any others have no boxes")
    if train.too_long:
        context.warn(f"{too_long} ({config.max_tokens}), and are not trained on")
    if not len(val):
        context.warn("no validation label can be used, so the last weights are kept")

    module = NextToken(config, tokens)
    if part == "bbox":
        _start_smooth(module.model, max(config.image) + 1)
    if context.rank == 0:
        shutil.copytree(folder, context.output, dirs_exist_ok=True)
    save_settings(config, context)
    metrics = fit(
        module,
        train,
        val if len(val) else None,
        config.train,
        context,
        collate=collate,
        # Batches of one length would be batches of one shape, and mislead a stem's BatchNorm.
        sizes=train.lengths if config.encoder.stem == "linear" else None,
        start_from=weights,
    )
    return {**metrics, "too_long": train.too_long}


train_structure = partial(_train, "structure")
train_bbox = partial(_train, "bbox")
train_cell = partial(_train, "cell")


def _starting_point(
    part: str, config: SequenceSettings, context: Context
) -> tuple[SequenceSettings, Path | None]:
    if folder := starting_part(part, context):
        return adopt(config, load_settings(folder, type(config)), _SIZES, context), folder / WEIGHTS
    beit = context.inputs.get("beit") or starting_part("beit", context)
    if beit is None:
        return config, None

    def take_encoder(folder: Path) -> None:
        saved = safetensors.torch.load_file(beit / WEIGHTS)
        weights = {name: v for name, v in saved.items() if name.startswith("model.encoder.")}
        grid = config.image[0] // PATCH, config.image[1] // PATCH
        name = "model.encoder.positions"
        weights[name] = resize_positions(weights[name], grid)
        safetensors.torch.save_file(weights, folder / WEIGHTS)

    config = adopt(config, load_settings(beit, BeitSettings), ["encoder"], context)
    return config, context.scratch("encoder", take_encoder) / WEIGHTS


@torch.no_grad()
def _start_smooth(model: EncoderDecoder, places: int) -> None:
    """Coordinates that are close start out alike, so that each need not be learnt by itself."""
    width = model.tokens.embedding_dim
    used = slice(len(SPECIALS), len(SPECIALS) + places)
    model.tokens.weight[used] = waves(places, width) * 0.7
    model.logits.weight[used] = waves(places, width) * width**-0.5

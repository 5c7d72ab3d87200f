"""The `pretrain` and `finetune` steps."""

from pathlib import Path

from lightning import LightningModule
from torch import Tensor
from torch.nn.functional import cross_entropy

from ml.engine import Context, InputError, TrainConfig, fit
from ml.engine.base.file_names import WEIGHTS
from ml.nn.saved import load_settings, save_settings
from ml.nn.starting import starting_model, take_weights
from ml.recipes.lm.llama import Guesses, Llama
from ml.recipes.lm.sequences import PADDING, WholeRows, Windows, stack
from ml.recipes.lm.settings import FinetuneSettings, PretrainSettings
from ml.recipes.lm.vocabulary import Vocabulary


class Continuing(LightningModule):
    def __init__(self, model: Llama) -> None:
        super().__init__()
        self.model = model

    def training_step(self, sequences: Tensor) -> Tensor:
        return self._loss(sequences, "")

    def validation_step(self, sequences: Tensor) -> Tensor:
        return self._loss(sequences, "val_")

    def _loss(self, sequences: Tensor, prefix: str) -> Tensor:
        guesses = self.model.guess(sequences)
        loss = guesses.token_losses.sum() / (sequences[:, 1:, 0] != PADDING).sum()
        if not self.model.shape.codebooks:
            return loss
        code_loss = cross_entropy(guesses.code_logits.flatten(0, 1), guesses.codes.flatten())
        top = among_best(guesses, 5).float().mean()
        parts = {"token_loss": loss, "code_loss": code_loss, "code_top5": top}
        self.log_dict({prefix + name: value for name, value in parts.items()})
        return loss + code_loss


def among_best(guesses: Guesses, count: int) -> Tensor:
    """(frames, codebooks): whether the true code is one of the `count` likeliest."""
    best = guesses.code_logits.topk(min(count, guesses.code_logits.shape[2])).indices
    return (best == guesses.codes[..., None]).any(dim=2)


def pretrain(config: PretrainSettings, context: Context) -> dict[str, float]:
    return _train(config, config.train, context.inputs["dataset"], None, context)


def finetune(config: FinetuneSettings, context: Context) -> dict[str, float]:
    if "pretrained" in context.inputs:
        from ml.recipes.lm.open_model.training import finetune_base

        return finetune_base(config, context)
    start, dataset = context.inputs["pretrain"], context.inputs["finetune_dataset"]
    network = load_settings(start, PretrainSettings)
    return _train(network, config.train, dataset, start / WEIGHTS, context)


def _train(
    network: PretrainSettings,
    config: TrainConfig,
    dataset: Path,
    start: Path | None,
    context: Context,
) -> dict[str, float]:
    vocabulary = Vocabulary(context.inputs["tokenizer"])
    shape = vocabulary.shape
    module = Continuing(Llama(network, shape))
    if start is None and (earlier := starting_model(context)):
        rows = {"tokens.weight": vocabulary.spelt_in(Vocabulary(earlier))}
        take_weights(module.model, earlier, rows, context)
    save_settings(network, context)
    if not shape.codebooks:
        texts = [Windows(dataset, split, network.context) for split in ("train", "val")]
        return fit(module, texts[0], texts[1], config, context, collate=stack, start_from=start)
    train = WholeRows(dataset, "train", network.context, shape.codebooks)
    val = WholeRows(dataset, "val", network.context, shape.codebooks)
    if too_long := train.too_long + val.too_long:
        problem = f"{too_long:,} rows are longer than steps.pretrain.context, {network.context}"
        if not (len(train) and len(val)):
            raise InputError(f"{problem}, which leaves too few to train on")
        context.warn(f"{problem}, and are not trained on")
    metrics = fit(
        module, train, val, config, context, collate=stack, sizes=train.lengths, start_from=start
    )
    return {**metrics, "too_long": too_long}

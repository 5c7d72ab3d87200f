"""`trainwright export`: a text model as one of transformers' own classes, with the same logits.

Its sequence classifiers read the first token, and put it through a dense layer and an activation.
Ours is linear, and usually reads the mean of all tokens. So weights are made up by which theirs
does just that, and the result is checked against our own logits before it is written.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn

from ml.engine import InputError
from ml.engine.base.file_names import TOKENIZER
from ml.nn.saved import load_network, load_settings
from ml.recipes.text.model import Classifier
from ml.recipes.text.pretrained import empty_encoder
from ml.recipes.text.settings import FinetuneSettings
from ml.recipes.text.vocabulary import Vocabulary

_TRIED = ["Yes.", "Two of the 14 parcels never came, and nobody answers the phone.", "ü " * 90]
_SMALL = 2.0**-14
"""Beside 1, the square of this is lost in a float."""
_LARGE = 2.0**24
"""Beside this, 1 is lost in a float."""


@torch.no_grad()
def export_model(folder: Path, out: Path) -> str:
    classes, settings = Vocabulary(folder).classes, load_settings(folder, FinetuneSettings)
    own = load_network(folder, Classifier(empty_encoder(folder), settings, len(classes)))
    config = own.encoder.config
    config.id2label = dict(enumerate(classes))
    config.label2id = {name: number for number, name in enumerate(classes)}
    tokenizer = _tokenizer(folder, config.pad_token_id)
    texts = tokenizer(_TRIED, padding=True, truncation=True, return_tensors="pt")
    is_token = texts["attention_mask"].bool()
    expected = own(
        [ids[real].tolist() for ids, real in zip(texts["input_ids"], is_token, strict=True)]
    )
    is_mean = settings.pooling == "mean"

    def pooled(logits: Tensor) -> Tensor:
        if logits.ndim == 2:
            return logits
        mean = (logits * is_token[..., None]).sum(dim=1) / is_token.sum(dim=1, keepdim=True)
        return mean if is_mean else logits[:, 0]

    part = "the mean over a text's tokens" if is_mean else "those of a text's first token"
    ways: dict[Callable[[Classifier, bool], Any], str] = {
        _for_sequences: "AutoModelForSequenceClassification loads it.",
        _for_tokens: f"AutoModelForTokenClassification loads it, and the logits are {part}.",
    }
    for build, advice in ways.items():
        with suppress(ValueError):  # the family has no such class, or is built otherwise
            network = build(own, is_mean).eval()
            if torch.allclose(pooled(network(**texts).logits), expected, rtol=0, atol=1e-4):
                network.save_pretrained(out)
                tokenizer.save_pretrained(out)
                return f"transformers' {advice}"
    raise InputError(f"transformers has no classifier for {config.model_type} that equals this one")


def _tokenizer(folder: Path, padding: int) -> Any:
    own = Tokenizer.from_file(str(folder / TOKENIZER))
    assert own.truncation
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=own,
        pad_token=own.id_to_token(padding),
        model_max_length=own.truncation["max_length"],
        model_input_names=["input_ids", "attention_mask"],
    )


def _for_tokens(own: Classifier, is_mean: bool) -> Any:
    network = transformers.AutoModelForTokenClassification.from_config(own.encoder.config)
    network.base_model.load_state_dict(own.encoder.state_dict(), strict=False)
    *_, last = _linear_parts(network)
    last.load_state_dict(own.head.state_dict(), strict=False)
    return network


def _for_sequences(own: Classifier, is_mean: bool) -> Any:
    config = copy.deepcopy(own.encoder.config)
    count, width = own.head.weight.shape
    if 2 * count > width:
        raise ValueError("too many classes")
    config.num_hidden_layers += is_mean
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    network.base_model.load_state_dict(own.encoder.state_dict(), strict=False)
    *body, dense, last = _linear_parts(network)
    reading = own.head.weight
    if is_mean:
        reading = _average(body[-6:], reading, getattr(config, "layer_norm_eps", 0))
    # Near 0, f(x) - f(-x) is 2x for tanh, and x for ReLU and GELU.
    _clear(dense, last)
    dense.weight[: 2 * count] = _SMALL * torch.cat([reading, -reading])
    gain = 1 if config.model_type in ("distilbert", "electra", "deberta", "deberta-v2") else 2
    last.weight[:, : 2 * count] = torch.cat([torch.eye(count), -torch.eye(count)], 1)
    last.weight /= gain * _SMALL
    last.bias.copy_(own.head.bias)
    return network


def _average(layer: list[nn.Linear], head: Tensor, epsilon: float) -> Tensor:
    """Makes a new last layer put the head's mean into each token. Returns what reads it there.

    With no queries, attention is a mean. It is scaled up until the residual is lost, beside two
    far larger constants, which fix the divisor of the layer's norms.
    """
    count, width = head.shape
    _, _, values, attended, _, _ = layer
    if not values.weight.shape == attended.weight.shape == (width, width):
        raise ValueError("another kind of layer")
    _clear(*layer)
    values.weight.copy_(torch.eye(width))
    attended.weight[:count] = _LARGE * head
    attended.bias[-2:] = torch.tensor([1, -1]) * _LARGE / _SMALL
    reading = torch.eye(width)[:count] - torch.eye(width)[count]  # less what the norms subtract
    return reading * (2 / width * (1 + epsilon)) ** 0.5 / _SMALL


def _linear_parts(network: nn.Module) -> list[nn.Linear]:
    return [part for part in network.modules() if isinstance(part, nn.Linear)]


def _clear(*parts: nn.Linear) -> None:
    for part in parts:
        if part.bias is None:
            raise ValueError("another kind of layer")
        part.weight.zero_()
        part.bias.zero_()

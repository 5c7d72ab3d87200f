"""A saved language model, and the `model` step that writes it."""

import zlib
from pathlib import Path
from typing import Any, Self

import torch

from ml.datasets.rows import as_records, refusing_bad_records
from ml.datasets.stored import note_training
from ml.engine import Config, Context, InputError
from ml.nn.saved import copy_network, load_network, load_settings
from ml.reading.values import as_text
from ml.recipes.lm.llama import Llama, generate
from ml.recipes.lm.settings import PretrainSettings
from ml.recipes.lm.vocabulary import FILES, Vocabulary


class LanguageModel:
    def __init__(self, folder: Path) -> None:
        self._vocabulary, self._network = load_parts(folder)
        self.columns = [self._vocabulary.shape.text]
        self._served_columns = self.columns

    def to(self, device: str | torch.device) -> Self:
        self._network.to(device)
        return self

    def predict(
        self,
        rows: Any,
        max_tokens: int | None = None,
        temperature: float | None = None,
        seed: int = 0,
    ) -> list[dict[str, Any]]:
        """For each record or string, its `continuation` or its `codes`, and `cut_off`.

        Text gets up to 200 tokens at temperature 0.8; codes fill the context, at temperature 0.
        """
        if temperature is not None and temperature < 0:
            raise InputError("the temperature cannot be negative")
        [column] = self.columns
        network = self._network
        device = network.tokens.weight.device
        is_semantic = bool(self._vocabulary.shape.codebooks)
        if temperature is None:
            temperature = 0 if is_semantic else 0.8
        results = []
        for record in as_records(rows, self.columns):
            with refusing_bad_records():
                text = as_text(record[column], column)
            prompt = torch.from_numpy(self._vocabulary.prompt(text)).to(device)
            most = 200 if max_tokens is None else max_tokens
            if is_semantic:
                room = network.settings.context + 1 - len(prompt)
                if room <= 0:
                    raise InputError(f"its {len(prompt):,} tokens leave no room for codes")
                most = room if max_tokens is None else min(room, max_tokens)
            rng = torch.Generator().manual_seed(zlib.crc32(f"{seed} {text}".encode()))
            new, cut_off = generate(network, prompt, most, temperature, rng)
            if is_semantic:
                results.append({"codes": new[:, 1:].T.tolist(), "cut_off": cut_off})
            else:
                written = self._vocabulary.decode(new[:, 0].tolist())
                results.append({"continuation": written, "cut_off": cut_off})
        return results


def load_parts(folder: Path) -> tuple[Vocabulary, Llama]:
    vocabulary = Vocabulary(folder)
    network = Llama(load_settings(folder, PretrainSettings), vocabulary.shape)
    return vocabulary, load_network(folder, network)


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    inputs = context.inputs
    files = (inputs["tokenizer"] / name for name in FILES)
    note_training(context, *(inputs[name] for name in inputs if name.endswith("corpus")))
    return copy_network(inputs.get("finetune") or inputs["pretrain"], context, *files)

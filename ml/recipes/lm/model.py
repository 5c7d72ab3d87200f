"""A saved language model, and the `model` step that writes it."""

import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from ml.datasets.rows import as_records, refusing_bad_records
from ml.datasets.stored import note_training, read_rows
from ml.engine import Config, Context, InputError
from ml.nn.pretrained_source import copy_pretrained
from ml.nn.saved import copy_network, load_network, load_settings
from ml.reading.values import as_text
from ml.recipes.lm.chats import MESSAGES, TOOLS
from ml.recipes.lm.llama import Llama, generate
from ml.recipes.lm.settings import (
    BASE,
    MOST_NEW,
    USAGE,
    CorpusSettings,
    PretrainSettings,
    Usage,
    has_base,
    load_tuning,
)
from ml.recipes.lm.vocabulary import FILES, Vocabulary

if TYPE_CHECKING:
    from ml.recipes.lm.open_model.writing import OpenWriter


class LanguageModel:
    def __init__(self, folder: Path) -> None:
        self._writer: _OwnWriter | OpenWriter
        if has_base(folder):
            from ml.recipes.lm.open_model import writing

            self._writer = writing.OpenWriter(folder)
            self.columns: list[str] = []  # either of two will do
            self._served_columns = list(dict.fromkeys([self._writer.usage.text, "prompt"]))
            self._served_vectors = [MESSAGES, TOOLS]
            self._served_columns += self._served_vectors
            self._needs = ["transformers>=5", "peft"]
        else:
            self._writer = _OwnWriter(folder)
            self.columns = self._served_columns = self._writer.columns

    def to(self, device: str | torch.device) -> Self:
        self._writer.network.to(device)
        return self

    def predict(
        self,
        rows: Any,
        max_tokens: int | None = None,
        temperature: float | None = None,
        seed: int = 0,
    ) -> list[dict[str, Any]]:
        """For each record, string or list of messages: `continuation` or `codes`, and `cut_off`.

        Text gets up to 200 tokens at temperature 0.8, and an answer as many at 0. Codes fill the
        context, at temperature 0.
        """
        if temperature is not None and temperature < 0:
            raise InputError("the temperature cannot be negative")
        return self._writer.write(rows, max_tokens, temperature, seed)


class _OwnWriter:
    def __init__(self, folder: Path) -> None:
        self._vocabulary, self.network = load_parts(folder)
        self.columns = [self._vocabulary.shape.text]

    def write(
        self, rows: Any, max_tokens: int | None, temperature: float | None, seed: int
    ) -> list[dict[str, Any]]:
        [column] = self.columns
        network = self.network
        device = network.tokens.weight.device
        is_semantic = bool(self._vocabulary.shape.codebooks)
        if temperature is None:
            temperature = 0 if is_semantic else 0.8
        results = []
        for record in as_records(rows, self.columns):
            with refusing_bad_records():
                text = as_text(record[column], column)
            prompt = torch.from_numpy(self._vocabulary.prompt(text)).to(device)
            most = MOST_NEW if max_tokens is None else max_tokens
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
    note_training(context, *(inputs[name] for name in inputs if name.endswith("corpus")))
    if "pretrained" in inputs:
        return _assemble_with_base(context)
    files = (inputs["tokenizer"] / name for name in FILES)
    return copy_network(inputs.get("finetune") or inputs["pretrain"], context, *files)


def _assemble_with_base(context: Context) -> dict[str, float]:
    corpus, tuned = context.inputs["finetune_corpus"], context.inputs["finetune"]
    chats = any(MESSAGES in record for record in read_rows(corpus, "train"))
    usage = Usage(text=load_settings(corpus, CorpusSettings).text, chats=chats)
    (context.output / USAGE).write_text(usage.model_dump_json(), "utf-8")
    replaced = [] if load_tuning(tuned).lora else ["*.safetensors*"]
    copy_pretrained(context.inputs["pretrained"], context.output / BASE, *replaced)
    copy_network(tuned, context)
    return {"megabytes": sum(f.stat().st_size for f in context.output.rglob("*.safetensors")) / 1e6}

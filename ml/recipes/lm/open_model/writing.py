"""A saved model that has a base, as it answers or continues many prompts at once."""

import json
import zlib
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from ml.datasets.rows import refusing_bad_records
from ml.engine import InputError
from ml.reading.records import Record
from ml.reading.values import is_missing
from ml.recipes.lm.chats import ASSISTANT, MESSAGES, tidied
from ml.recipes.lm.open_model.network import load_tuned, reach_of
from ml.recipes.lm.open_model.tokens import Tokens
from ml.recipes.lm.settings import BASE, MOST_NEW, USAGE, Usage

_AT_ONCE, _TOKENS_AT_ONCE = 32, 16_384


class OpenWriter:
    def __init__(self, folder: Path) -> None:
        self.usage = Usage.model_validate_json((folder / USAGE).read_bytes())
        self._tokens, self.network = Tokens.read(folder / BASE), load_tuned(folder)
        own = self.network.generation_config
        self._ends, self._padding = own.eos_token_id, own.pad_token_id
        # Without the base's penalties and cut-offs, so that it writes what `evaluate` has scored.
        self.network.generation_config = transformers.GenerationConfig(
            eos_token_id=self._ends, pad_token_id=self._padding, use_cache=True
        )

    def write(
        self, rows: Any, max_tokens: int | None, temperature: float | None, seed: int
    ) -> list[Record]:
        if isinstance(rows, str | Mapping):
            raise InputError("predict takes a list of records; put a single one in a list")
        most = MOST_NEW if max_tokens is None else max_tokens
        if temperature is None:
            temperature = 0 if self.usage.chats else 0.8
        rows = rows.to_dict("records") if hasattr(rows, "columns") else rows
        with refusing_bad_records():
            prompts = [self._tokens.prompt(self._request(row)) for row in rows]
        reach = reach_of(self.network)
        if (longest := max(map(len, prompts), default=0)) >= reach:
            raise InputError(f"its {longest:,} tokens leave no room: the model sees {reach:,}")
        results: dict[int, Record] = {}
        by_length = sorted(range(len(prompts)), key=lambda n: -len(prompts[n]))
        for room, alike in groupby(by_length, lambda n: min(most, reach - len(prompts[n]))):
            waiting = list(alike)
            while waiting:
                count = min(_AT_ONCE, 1 + _TOKENS_AT_ONCE // (len(prompts[waiting[0]]) + room))
                chosen, waiting = waiting[:count], waiting[count:]
                written = self._generate([prompts[n] for n in chosen], room, temperature, seed)
                results |= dict(zip(chosen, written, strict=True))
        return [results[number] for number in range(len(prompts))]

    def _request(self, row: Any) -> Record:
        """To a model that has learnt chats, a bare text is what the user says."""
        column = self.usage.text
        if not isinstance(row, Mapping):
            row = {MESSAGES if isinstance(row, list | tuple) else column: row}
        if not self.usage.chats and column in row and all(map(is_missing, row.values())):
            return {column: ""}
        record = tidied(row, column, "prompt")
        if MESSAGES not in record and self.usage.chats:
            return {MESSAGES: [{"role": "user", "content": record[column]}]}
        while MESSAGES in record and record[MESSAGES][-1]["role"] == ASSISTANT:
            record[MESSAGES].pop()  # a test record, whose answer is asked for anew
        return record

    def _generate(
        self, prompts: list[list[int]], most: int, temperature: float, seed: int
    ) -> list[Record]:
        width = max(map(len, prompts))
        ids = torch.tensor([[self._padding] * (width - len(own)) + own for own in prompts])
        mask = torch.tensor([[0] * (width - len(own)) + [1] * len(own) for own in prompts])
        seeds = [zlib.crc32(json.dumps([seed, own]).encode()) for own in prompts]
        generators = [torch.Generator().manual_seed(own) for own in seeds]

        def shaken(_: Tensor, logits: Tensor) -> Tensor:
            """The largest is then a sample, which does not depend on the rest of the batch."""
            noise = [torch.empty(logits.shape[1]).exponential_(generator=g) for g in generators]
            return logits - temperature * torch.stack(noise).log().to(logits.device)

        if most > 0:
            ids = self.network.generate(
                input_ids=ids.to(self.network.device),
                attention_mask=mask.to(self.network.device),
                max_new_tokens=most,
                logits_processor=transformers.LogitsProcessorList([shaken] if temperature else []),
            )
        results = []
        for prompt, new in zip(prompts, ids[:, width:].tolist(), strict=True):
            length = next((n for n, token in enumerate(new) if token in self._ends), len(new))
            written = self._decoded(prompt[-8:], new[:length])
            results.append({"continuation": written, "cut_off": length == len(new)})
        return results

    def _decoded(self, before: list[int], new: list[int]) -> str:
        """Alone, the first new token would lose its space with some tokenizers."""
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        start, whole, alone = self._tokens.tokenizer.decode([before, before + new, new], **options)
        is_continued = whole.startswith(start) and not self.usage.chats
        return str(whole.removeprefix(start) if is_continued else alone)

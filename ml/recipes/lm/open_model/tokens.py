"""Texts and conversations as the base's tokens, each marked by whether it is to be learnt."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import jinja2
import numpy as np
import transformers

from ml.engine import InputError
from ml.reading.parsing import BadRecord
from ml.recipes.lm.chats import ASSISTANT, MESSAGES, TOOLS


class Tokens:
    def __init__(self, tokenizer: Any, name: str = "the base") -> None:
        self.tokenizer, self._name = tokenizer, name
        if tokenizer.eos_token_id is None:
            raise InputError(f"{name} has no token that ends a text, so it is no causal model")
        added = tokenizer.added_tokens_decoder.items()
        self._marks = {number: token.content for number, token in added if token.special}

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False))

    def sequences(self, record: Mapping[str, Any]) -> list[np.ndarray]:
        """Of a tidied record. Each is (places, 2): a token, and 1 if it is to be learnt.

        A conversation is one sequence, unless its template writes an answer otherwise once another
        turn follows, as those do that drop earlier reasoning.
        """
        if MESSAGES not in record:
            [text] = record.values()
            ids, end = self._plain(text), self.tokenizer.eos_token_id
            # Nothing guesses the first place, so a mark must stand there.
            ids = [*([] if ids and ids[0] in self._marks else [end]), *ids, end]
            return [np.column_stack([ids, np.arange(len(ids)) > 0])]
        self._require_text(record)
        found: list[np.ndarray] = []
        for place, turn in enumerate(record[MESSAGES]):
            if turn["role"] == ASSISTANT:
                own = self._answered(record, place)
                if found and np.array_equal(found[-1][:, 0], own[: len(found[-1]), 0]):
                    own[: len(found[-1])] = found[-1]
                    found.pop()
                found.append(own)
        return found

    def prompt(self, record: Mapping[str, Any]) -> list[int]:
        if MESSAGES not in record:
            [text] = record.values()
            return self._plain(text) or [self.tokenizer.eos_token_id]
        self._require_text(record)
        return self._ids(self._written(record, len(record[MESSAGES]), asks=True))

    @cached_property
    def end_of_turn(self) -> int | None:
        """The mark that the template puts after an answer, if it puts any."""
        turns = [{"role": "user", "content": "Why?"}, {"role": ASSISTANT, "content": "Because"}]
        tail = self._written({MESSAGES: turns}, 2, asks=False).rpartition("Because")[2]
        return next((token for token in self._ids(tail) if token in self._marks), None)

    def _answered(self, record: Mapping[str, Any], place: int) -> np.ndarray:
        """Up to the end of that turn, which alone is learnt."""
        asked = self._ids(self._written(record, place, asks=True))
        ids = self._ids(self._written(record, place + 1, asks=False).rstrip())
        differing = (n for n, pair in enumerate(zip(asked, ids, strict=False)) if len({*pair}) > 1)
        first = max(1, next(differing, len(asked)))
        if self.end_of_turn in ids[first:]:
            ids = ids[: len(ids) - ids[::-1].index(self.end_of_turn)]
        elif ids[-1] not in self._marks:  # or the model would never learn to stop
            ids.append(self.tokenizer.eos_token_id)
        if first >= len(ids):
            raise BadRecord(f"the base's chat template leaves out message {place + 1}")
        return np.column_stack([ids, np.arange(len(ids)) >= first])

    def _written(self, record: Mapping[str, Any], count: int, asks: bool) -> str:
        if not self.tokenizer.chat_template:
            raise InputError(
                f"{self._name} has no chat template, which `{MESSAGES}` need. Name a chat or "
                "instruct model, put a chat_template.jinja in its folder, or give `text` records"
            )
        turns, tools = record[MESSAGES][:count], record.get(TOOLS) or None
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    turns, tools=tools, add_generation_prompt=asks, tokenize=False
                )
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise BadRecord(f"the base's chat template refuses it: {error}") from None

    def _require_text(self, record: Mapping[str, Any]) -> None:
        """Once the template has been filled, such a mark could not be told from its own."""
        written = json.dumps(record, ensure_ascii=False, default=str)
        if mark := next((mark for mark in self._marks.values() if mark in written), None):
            raise BadRecord(f"it holds {mark}, which the base would take for a control token")

    def _plain(self, text: str) -> list[int]:
        ids = list(self.tokenizer(text, split_special_tokens=True)["input_ids"])
        return ids[:-1] if len(ids) > 1 and ids[-1] == self.tokenizer.eos_token_id else ids

    def _ids(self, written: str) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": False}
        return list(self.tokenizer(written, **options)["input_ids"])

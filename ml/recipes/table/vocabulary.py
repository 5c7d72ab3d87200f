"""Cell text as token ids, and back, without loss.

Each common character is one token, which suits a reader that moves along the image. Any other
character is spelt as its UTF-8 bytes. Inline tags are tokens that no text can produce.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from tokenizers import Tokenizer, decoders, models

from ml.recipes.table.tokens import TAGS

TOKENIZER = "tokenizer.json"
_RESERVED = ("<blank>", *TAGS, *(f"<0x{byte:02X}>" for byte in range(256)))


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._tag_ids = {tag: _RESERVED.index(tag) for tag in TAGS}
        self._tags = {number: tag for tag, number in self._tag_ids.items()}

    @classmethod
    def build(cls, texts: Iterable[str], max_characters: int) -> Vocabulary:
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(text)
        # An ASCII character is one byte, and so has its token already.
        wide = sorted((c for c in counts if not c.isascii()), key=lambda c: (-counts[c], c))
        ids = {token: n for n, token in enumerate((*_RESERVED, *wide[:max_characters]))}
        tokenizer = Tokenizer(models.BPE(ids, merges=[], byte_fallback=True))
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        return cls(tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Vocabulary:
        return cls(Tokenizer.from_file(str(folder / TOKENIZER)))

    def save(self, folder: Path) -> None:
        (folder / TOKENIZER).write_text(self._tokenizer.to_str(pretty=True), "utf-8")

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """`tokens` are those of a `Cell`."""
        ids: list[int] = []
        for are_tags, run in groupby(tokens, lambda token: token in TAGS):
            if are_tags:
                ids += [self._tag_ids[tag] for tag in run]
            else:
                ids += self._tokenizer.encode("".join(run)).ids
        return ids

    def decode(self, ids: Sequence[int]) -> list[str]:
        tokens: list[str] = []
        for are_tags, run in groupby(ids, lambda number: number in self._tags):
            if are_tags:
                tokens += [self._tags[number] for number in run]
            else:
                tokens += self._decode_text(list(run))
        return tokens

    def _decode_text(self, ids: list[int]) -> str:
        text = self._tokenizer.decode(ids)
        if "\ufffd" not in text:
            return text
        # A model may emit a stray byte, and the tokenizer would spoil all the bytes around it.
        first_byte = len(_RESERVED) - 256
        pieces = (
            bytes([n - first_byte])
            if n < len(_RESERVED)
            else str(self._tokenizer.id_to_token(n)).encode()
            for n in ids
        )
        return b"".join(pieces).decode(errors="replace")

"""Cell text as token ids, and back, without loss.

Each common character is one token, which suits a reader that moves along the image. Any other
character is spelt as its UTF-8 bytes. Inline tags are tokens that no text can produce.

A vocabulary that grew from UniTable's published WordPiece also has `##x`, for an x inside a word.
It keeps using those, since the weights know them, but it writes spaces out like any character.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from tokenizers import Tokenizer, decoders, models

from ml.tables.tokens import TAGS

_FILE = "tokenizer.json"
BLANK_TOKEN = "<blank>"
_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_SPECIAL = re.compile(r"<[a-z]+>|\[[a-z+]+\]|reserved \d")
_INSIDE_A_WORD = re.compile(r"(?<=\w)\w|(?<=[^\w\s])[^\w\s]")


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._ids = tokenizer.get_vocab()
        self.tokens = sorted(self._ids, key=self._ids.__getitem__)
        self.is_lossy = isinstance(tokenizer.model, models.WordPiece)
        """True only for UniTable's published one, which serves to decode and never to encode."""

    @classmethod
    def build(
        cls, texts: Iterable[str], max_characters: int, first: Sequence[str] = (BLANK_TOKEN,)
    ) -> Vocabulary:
        """The `first` tokens keep their places."""
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(text)
        # An ASCII character is one byte, and so has its token already.
        wide = sorted((c for c in counts if not c.isascii()), key=lambda c: (-counts[c], c))
        tokens = dict.fromkeys((*first, *TAGS, *_BYTES, *wide[:max_characters]))
        ids = {token: number for number, token in enumerate(tokens)}
        tokenizer = Tokenizer(models.BPE(ids, merges=[], byte_fallback=True))
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        return cls(tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Vocabulary:
        return cls(Tokenizer.from_file(str(folder / _FILE)))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self._tokenizer.to_str(pretty=True), "utf-8")

    def __len__(self) -> int:
        return len(self.tokens)

    def text_ids(self) -> list[int]:
        """Those that can stand in a cell's text."""
        usable = (*TAGS, "<unk>") if self.is_lossy else TAGS
        return [n for t, n in self._ids.items() if t in usable or not _SPECIAL.fullmatch(t)]

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """`tokens` are those of a `Cell`."""
        ids: list[int] = []
        for are_tags, run in _runs(tokens):
            ids += [self._ids[tag] for tag in run] if are_tags else self._encode_text("".join(run))
        return ids

    def decode(self, ids: Sequence[int]) -> list[str]:
        if self.is_lossy:
            return list(self._tokenizer.decode(list(ids), False).replace("<unk>", "\ufffd"))
        tokens: list[str] = []
        for are_tags, run in _runs(self.tokens[number] for number in ids):
            # By hand, as the tokenizer would spoil all the bytes around one that a model made up.
            tokens += run if are_tags else b"".join(map(_as_bytes, run)).decode(errors="replace")
        return tokens

    def _encode_text(self, text: str) -> list[int]:
        if "##e" not in self._ids:
            return list(self._tokenizer.encode(text).ids)
        ids: list[int] = []
        for place, character in enumerate(text):
            inner = _INSIDE_A_WORD.match(text, place) and self._ids.get(f"##{character}")
            ids += [inner] if inner else self._tokenizer.encode(character).ids
        return ids


def _runs(tokens: Iterable[str]) -> list[tuple[bool, list[str]]]:
    return [(are_tags, list(run)) for are_tags, run in groupby(tokens, TAGS.__contains__)]


def _as_bytes(token: str) -> bytes:
    return _BYTES.get(token) or (token.removeprefix("##") or token).encode()

"""The tokenizer, the `tokenizer` step that trains it, and the layout of a sequence.

A sequence has a row for each place: its token, and then a frame's codes, which are 0 elsewhere.
A text is START, its tokens, END. In the semantic mode SPEAK and a FRAME for each frame precede END.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ml.datasets.stored import read_rows
from ml.engine import Context
from ml.engine.base.file_names import TOKENIZER
from ml.nn.saved import load_settings
from ml.nn.starting import Sources, starting_model
from ml.reading.parsing import BadRecord
from ml.reading.values import as_text
from ml.recipes.lm.corpus import read_codes
from ml.recipes.lm.settings import SHAPE, CorpusSettings, Shape, TokenizerSettings

FILES = (TOKENIZER, SHAPE)
START, END, SPEAK, FRAME = range(4)
_MARKS = 4
"""They lie below the tokenizer's own ids, so no text can spell one."""
_LETTERS = 0x10000
"""From here on, enough characters follow each other to give each token one."""


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.shape = Shape.model_validate_json((folder / SHAPE).read_bytes())
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))

    def prompt(self, text: str) -> np.ndarray:
        ids = [token + _MARKS for token in self._tokenizer.encode(text).ids]
        return self.rows([START, *ids, SPEAK] if self.shape.codebooks else [START, *ids])

    def sequence(self, record: Mapping[str, Any], corpus: CorpusSettings) -> np.ndarray:
        parts = [self.prompt(as_text(record[corpus.text], corpus.text))]
        if self.shape.codebooks:
            codes = read_codes(record, corpus)
            shape = self.shape
            if codes.shape[1] != shape.codebooks or codes.max() >= shape.codebook_size:
                raise BadRecord(
                    f"the model has {shape.codebooks} codebooks of {shape.codebook_size} codes, "
                    "and this data has others"
                )
            parts.append(np.column_stack([np.full(len(codes), FRAME), codes]))
        return np.concatenate([*parts, self.rows([END])])

    def rows(self, tokens: list[int]) -> np.ndarray:
        return np.pad(np.array(tokens)[:, None], ((0, 0), (0, self.shape.codebooks)))

    def spelt_in(self, older: "Vocabulary") -> Sources:
        """For each of its ids, those by which a vocabulary that it extends spells the same."""
        count, kept = self._tokenizer.get_vocab_size(), older._tokenizer.get_vocab_size()
        added = map(self._tokenizer.id_to_token, range(kept, count))
        spellings = [[own.id + _MARKS for own in older._tokenizer.model.tokenize(t)] for t in added]
        return [*([number] for number in range(_MARKS + kept)), *spellings]

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode([token - _MARKS for token in tokens]))


def train_tokenizer(config: TokenizerSettings, context: Context) -> dict[str, float]:
    folder = context.inputs["corpus"]
    corpus = load_settings(folder, CorpusSettings)

    def texts() -> Iterator[str]:
        left = config.max_characters
        for record in read_rows(folder, "train"):
            text = as_text(record[corpus.text], corpus.text)
            yield text
            left -= len(text)
            if left <= 0:
                return

    if start := starting_model(context):
        tokenizer = _extended(start / TOKENIZER, texts(), config.tokens - _MARKS)
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        _learn(tokenizer, texts(), pre_tokenizers.ByteLevel.alphabet(), config.tokens - _MARKS)
    tokenizer.save(str(context.output / TOKENIZER), pretty=False)
    codebooks = 0
    if context.options["mode"] == "semantic":
        codebooks = read_codes(next(read_rows(folder, "train")), corpus).shape[1]
    tokens = tokenizer.get_vocab_size() + _MARKS
    size = corpus.codebook_size
    shape = Shape(tokens=tokens, codebooks=codebooks, codebook_size=size, text=corpus.text)
    (context.output / SHAPE).write_text(shape.model_dump_json(), "utf-8")
    return {"tokens": tokens}


def _learn(tokenizer: Tokenizer, texts: Iterator[str], alphabet: list[str], size: int) -> None:
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)


def _extended(file: Path, texts: Iterator[str], size: int) -> Tokenizer:
    """Its tokens keep their ids, and new merges follow its own while there is room.

    They are learnt on the texts as it parts them, with each of its tokens written as one letter.
    """
    old, saved = Tokenizer.from_file(str(file)), json.loads(file.read_bytes())
    vocabulary, merges = saved["model"]["vocab"], saved["model"]["merges"]
    tokens = {_LETTERS + number: token for token, number in vocabulary.items()}
    if len(tokens) >= size:
        return old

    def in_letters(text: str) -> str:
        encoded = old.encode(text)
        words = groupby(zip(encoded.word_ids, encoded.ids, strict=True), itemgetter(0))
        return " ".join("".join(chr(_LETTERS + token) for _, token in word) for _, word in words)

    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    _learn(learner, map(in_letters, texts), list(map(chr, tokens)), size)
    for pair in json.loads(learner.to_str())["model"]["merges"]:
        merges.append([part.translate(tokens) for part in pair])
        vocabulary.setdefault("".join(merges[-1]), len(vocabulary))
    return Tokenizer.from_str(json.dumps(saved))

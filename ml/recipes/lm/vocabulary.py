"""The tokenizer, the `tokenizer` step that trains it, and the layout of a sequence.

A sequence has a row for each place: its token, and then a frame's codes, which are 0 elsewhere.
A text is START, its tokens, END. In the semantic mode SPEAK and a FRAME for each frame precede END.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ml.datasets.stored import read_rows
from ml.engine import Context
from ml.engine.base.file_names import TOKENIZER
from ml.nn.saved import load_settings
from ml.reading.parsing import BadRecord
from ml.reading.values import as_text
from ml.recipes.lm.corpus import read_codes
from ml.recipes.lm.settings import CorpusSettings, Shape, TokenizerSettings

SHAPE = "shape.json"
FILES = (TOKENIZER, SHAPE)
START, END, SPEAK, FRAME = range(4)
_MARKS = 4
"""They lie below the tokenizer's own ids, so no text can spell one."""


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

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=config.tokens - _MARKS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts(), trainer)
    tokenizer.save(str(context.output / TOKENIZER), pretty=False)
    codebooks = 0
    if context.options["mode"] == "semantic":
        codebooks = read_codes(next(read_rows(folder, "train")), corpus).shape[1]
    tokens = tokenizer.get_vocab_size() + _MARKS
    size = corpus.codebook_size
    shape = Shape(tokens=tokens, codebooks=codebooks, codebook_size=size, text=corpus.text)
    (context.output / SHAPE).write_text(shape.model_dump_json(), "utf-8")
    return {"tokens": tokens}

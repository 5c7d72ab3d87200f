"""The lm recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ml.datasets.settings import DatasetSettings, Dropout, RowSource
from ml.engine import Config, TrainConfig
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES

_TRAIN = TrainConfig(betas=(0.9, 0.95), min_lr_ratio=0.1, clip=1.0, weight_decay=0.1)


class TextSource(RowSource):
    suffixes: ClassVar[tuple[str, ...]] = TEXT_SUFFIXES + RECORD_SUFFIXES


class Options(Config):
    mode: Literal["text", "semantic"] = "text"
    finetune: bool = False
    """Go on training on the source `finetune_texts`, and test on that."""


class CorpusSettings(DatasetSettings):
    text: str = "text"
    """The column that holds it."""
    codes: str = "codes"
    """In the semantic mode, the column with one list of codes for each codebook."""
    codebook_size: Annotated[int, Field(ge=2)] = 1024
    passage: Annotated[int, Field(ge=100)] = 4000
    """A longer text is cut at line ends into passages of at most so many characters."""


class TokenizerSettings(Config):
    tokens: Annotated[int, Field(ge=260)] = 1024
    max_characters: PositiveInt = 100_000_000
    """It learns from no more text than this."""


class PretrainSettings(Config):
    context: Annotated[int, Field(ge=8)] = 128
    width: PositiveInt = 128
    depth: PositiveInt = 4
    heads: PositiveInt = 4
    kv_heads: PositiveInt = 2
    hidden: PositiveInt = 320
    fast_depth: PositiveInt = 2
    """The layers of the transformer that predicts a frame's codes."""
    rope_base: PositiveFloat = 10_000.0
    dropout: Dropout = 0.0
    gradient_checkpointing: bool = False
    train: TrainConfig = _TRAIN

    unkeyed: ClassVar[frozenset[str]] = frozenset({"gradient_checkpointing"})

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("`width` must be a multiple of 2 × `heads`, and `heads` of `kv_heads`")
        return self


class FinetuneSettings(Config):
    train: TrainConfig = _TRAIN


class Shape(Config):
    """What the data decides about the network."""

    tokens: int
    codebooks: int
    """0 in the text mode."""
    codebook_size: int
    text: str

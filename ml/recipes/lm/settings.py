"""The lm recipe's part of a project file. Importing it imports no heavy library."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from pydantic.json_schema import SkipJsonSchema

from ml.datasets.settings import DatasetSettings, Dropout, RowSource
from ml.engine import Config, TrainConfig
from ml.nn.saved import load_settings
from ml.nn.starting import StartOptions
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES

SHAPE = "shape.json"
USAGE = "usage.json"
BASE = "base"
"""The source, and the folder in a model that has its copy."""
MOST_NEW = 200
"""The tokens that `predict` writes at most, by default."""
_TRAIN = TrainConfig(betas=(0.9, 0.95), min_lr_ratio=0.1, clip=1.0, weight_decay=0.1)


class TextSource(RowSource):
    suffixes: ClassVar[tuple[str, ...]] = TEXT_SUFFIXES + RECORD_SUFFIXES


class Options(StartOptions):
    mode: Literal["text", "semantic"] = "text"
    """`text` learns to continue a text; `semantic` learns to give a text's codes."""
    finetune: bool = False
    """Go on training on the source `finetune_texts`, and test on that."""
    from_base: SkipJsonSchema[bool] = False
    """The engine sets it for a project that has the source `base`."""

    @model_validator(mode="after")
    def _base_fits(self) -> Self:
        if self.from_base and self.mode == "semantic":
            raise ValueError("the semantic mode cannot start from `sources.base`")
        return self


class CorpusSettings(DatasetSettings):
    text: str = "text"
    """The name of the column that holds the text."""
    codes: str = "codes"
    """In the semantic mode, the column with one list of codes for each codebook."""
    codebook_size: Annotated[int, Field(ge=2)] = 1024
    """In the semantic mode, the number of different codes in each codebook."""
    passage: Annotated[int, Field(ge=100)] = 4000
    """A longer text is cut at line ends into passages of at most so many characters."""


class TokenizerSettings(Config):
    tokens: Annotated[int, Field(ge=260)] = 1024
    """The size of the vocabulary, in tokens."""
    max_characters: PositiveInt = 100_000_000
    """The most characters of training text that the tokenizer learns from."""


class PretrainSettings(Config):
    context: Annotated[int, Field(ge=8)] = 128
    """The most tokens that the model sees at once."""
    width: PositiveInt = 128
    """The number of features for each token."""
    depth: PositiveInt = 4
    """The number of transformer layers."""
    heads: PositiveInt = 4
    """The number of attention heads in each layer. Twice this must divide `width`."""
    kv_heads: PositiveInt = 2
    """The number of key and value heads that those share. It must divide `heads`."""
    hidden: PositiveInt = 320
    """The number of features inside each layer's feed-forward part."""
    fast_depth: PositiveInt = 2
    """In the semantic mode, the layers of the small transformer that gives a frame's codes."""
    rope_base: PositiveFloat = 10_000.0
    """The base of the rotary positions' wavelengths. A long `context` wants a larger one."""
    dropout: Dropout = 0.0
    """The share of values, from 0 to below 1, that training zeroes against overfitting."""
    gradient_checkpointing: bool = False
    """Save memory by computing each layer a second time for its gradient."""
    train: TrainConfig = _TRAIN
    """How long and how fast it trains: steps, batch size, learning rate and so on."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"gradient_checkpointing"})

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError("`width` must be a multiple of 2 × `heads`, and `heads` of `kv_heads`")
        return self


class Lora(Config):
    rank: PositiveInt = 16
    """The rank of each adapter. A higher one can learn more."""
    targets: tuple[str, ...] | None = None
    """The layers that get one, as in [q_proj, v_proj]. Default: every linear one but the last."""


class FinetuneSettings(Config):
    lora: Lora | None = None
    """With a base: train small adapters, and leave its own weights as they are."""
    context: Annotated[int, Field(ge=8)] | None = None
    """With a base: the most tokens that training sees at once. Default: up to 2,048."""
    gradient_checkpointing: bool = False
    """With a base: save memory by computing each layer a second time for its gradient."""
    train: TrainConfig = _TRAIN
    """How long and how fast it trains: steps, batch size, learning rate and so on."""
    rate_is_open: SkipJsonSchema[bool] = Field(False, exclude=True)
    """The presets for a base set it, as they cannot see `lora`."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"gradient_checkpointing"})

    @model_validator(mode="after")
    def _choose_rate(self) -> Self:
        """A rate that suits adapters would ruin the base's own weights."""
        if self.rate_is_open and "lr" not in self.train.model_fields_set:
            vars(self)["train"] = self.train.model_copy(update={"lr": 5e-4 if self.lora else 3e-5})
        return self


class Usage(Config):
    """How a model with a base takes its prompts."""

    text: str
    chats: bool
    """It was trained on conversations."""


def has_base(model: Path) -> bool:
    return (model / USAGE).exists()


def load_tuning(model: Path) -> FinetuneSettings:
    return load_settings(model, FinetuneSettings)


class Shape(Config):
    """What the data decides about the network."""

    tokens: int
    codebooks: int
    """0 in the text mode."""
    codebook_size: int
    text: str

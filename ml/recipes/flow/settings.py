"""The flow recipe's part of a project file. Importing it imports no heavy library."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from ml.datasets.settings import DatasetSettings, Dropout, SplitSource
from ml.engine import Config, TrainConfig
from ml.nn.starting import StartOptions
from ml.reading.inputs import IMAGE_SUFFIXES

Sampler = Literal["euler", "dual_loop", "look_ahead"]
PICTURES, CAPTION, SHARDS = (*IMAGE_SUFFIXES, ".npy"), ".txt", (".tar", ".tar.gz", ".tgz")
TEXT_ENCODER = "text_encoder"
"""The source, and the folder in a model that has its copy."""


class Options(StartOptions):
    condition: Literal["class", "text"] | None = None
    """What is to be drawn: a `class`, which is the default, or what a caption's `text` says."""


class ClassSource(SplitSource):
    digits: Literal[True] | None = None
    """Use scikit-learn's 1,797 handwritten digits in place of a `path`."""

    suffixes: ClassVar[tuple[str, ...]] = PICTURES

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.digits is None):
            raise ValueError("an entry has either a `path` or `digits: true`")
        return self

    def problem(self, files: Sequence[str]) -> str | None:
        if len({file.lower().endswith(".npy") for file in files}) > 1:
            return "has both images and arrays; a model learns one or the other"
        if not any("/" in file for file in files):
            return "has no folders; put each class's files in a folder that has its name"
        return None

    def _under(self, options: Options) -> "ClassSource":
        is_text = options.condition == "text"
        return CaptionedSource(**self.model_dump(exclude_unset=True)) if is_text else self


class CaptionedSource(ClassSource):
    suffixes: ClassVar[tuple[str, ...]] = (*PICTURES, CAPTION, *SHARDS)

    def problem(self, files: Sequence[str]) -> str | None:
        if not any(file.lower().endswith((CAPTION, *SHARDS)) for file in files):
            return "has no captions; put x.txt beside each x.png, or give WebDataset shards (.tar)"
        return None


class PictureSettings(DatasetSettings):
    size: PositiveInt | None = None
    """The side, in pixels, of the square that images are cut to. Default: 32, or 8 for digits."""
    channels: Literal[1, 3] | None = None
    """1 for grey images, or 3 for colour. Default: 3, or 1 for digits."""


class CaptionSettings(Config):
    max_tokens: Annotated[int, Field(ge=4)] = 77
    """The most tokens that are read of a caption, unless the encoder's own limit is lower."""


class TrainSettings(Config):
    patch: PositiveInt = 2
    """The side, in pixels, of the squares that the network parts an image into."""
    width: Annotated[int, Field(ge=4, multiple_of=4)] = 96
    """The number of features for each patch."""
    depth: PositiveInt = 3
    """The number of transformer layers."""
    heads: PositiveInt = 4
    """The number of attention heads in each layer. It must divide `width`."""
    times: Literal["patch", "shared"] = "patch"
    """Whether training gives each patch its own level of noise, or one to the whole image."""
    class_dropout: Dropout = 0.1
    """The share of samples whose class or caption training hides, which `guidance` relies on."""
    variance_weight: NonNegativeFloat = 0.01
    """The weight in the loss of learning how unsure each patch is, which two samplers use."""
    train: TrainConfig = TrainConfig(ema=0.999, weight_decay=0.0, clip=1.0)
    """How long and how fast it trains: steps, batch size, learning rate and so on."""

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % self.heads:
            raise ValueError("`width` must be a multiple of `heads`")
        return self


class Sampling(Config):
    """What `predict` does by default."""

    sampler: Sampler = "euler"
    """How noise becomes a sample. `dual_loop` and `look_ahead` work longer on unsure patches."""
    steps: PositiveInt = 20
    """The number of steps from noise to a sample. More are slower and more exact."""
    guidance: NonNegativeFloat = 1.5
    """How strongly a sample is pushed towards its class or caption. 1 is no extra push."""


class EvaluateSettings(Config):
    samples: Annotated[int, Field(ge=2)] = 500
    """How many samples each sampler draws to be judged."""


class Domain(Config):
    """What the data decides about the network."""

    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    """Channels, height and width."""
    is_latent: bool
    caption_shape: tuple[int, int] | None = None
    """In place of classes: the most tokens of a caption, and the features of each."""

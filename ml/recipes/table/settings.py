"""The table recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ml.engine import Config, Source, TrainConfig
from ml.reading.inputs import IMAGE_SUFFIXES

LABEL_SUFFIXES = {
    "pubtables1m": (".xml",),
    # These three share a reader, which tells their records apart.
    "pubtabnet": (".jsonl",),
    "synthtabnet": (".jsonl",),
    "fintabnet": (".jsonl",),
    "ppocrlabel": ("gt.txt", "train.txt", "val.txt", "test.txt"),
    "otsl": (".parquet",),
    # The last two only to say that they cannot be read.
    "pairs": (".html", ".htm", ".xlsx", ".csv", ".tsv", ".xls", ".ods"),
}
_HOLD_IMAGES = (*IMAGE_SUFFIXES, ".pdf", ".parquet")

Format = Literal[
    "pubtables1m", "pubtabnet", "synthtabnet", "fintabnet", "ppocrlabel", "otsl", "pairs"
]


class TableSource(Source):
    format: Format | None = None
    """Read only this format's labels. By default each file is read as what its name says."""
    limit: PositiveInt | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal separator that the images show, which an XLSX file does not store."""
    synthetic: PositiveInt | None = None
    simple: Literal[True] | None = None
    """Small, clean synthetic tables, in place of realistic ones."""

    suffixes: ClassVar[tuple[str, ...]] = (
        *dict.fromkeys(chain(_HOLD_IMAGES, *LABEL_SUFFIXES.values())),
        "_words.json",
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path` or a count of `synthetic` tables")
        if self.synthetic and (self.format or self.limit or self.decimal):
            raise ValueError("`format`, `limit` and `decimal` go with `path`, not with `synthetic`")
        if self.simple and not self.synthetic:
            raise ValueError("`simple` goes with `synthetic`")
        return self

    def format_of(self, file: str) -> str | None:
        """The format that this file is a label in, if any."""
        name, kinds = file.lower(), [self.format] if self.format else LABEL_SUFFIXES
        return next((kind for kind in kinds if name.endswith(LABEL_SUFFIXES[kind])), None)

    def problem(self, files: Sequence[str]) -> str | None:
        if not any(map(self.format_of, files)):
            if self.format:
                return f"has no {self.format} labels: no {', '.join(LABEL_SUFFIXES[self.format])}"
            return (
                "has no labels: no .html, .xlsx, .csv, .xml, .jsonl, .parquet or gt.txt files. "
                "Images without labels go under sources.images"
            )
        if not any(file.lower().endswith(_HOLD_IMAGES) for file in files):
            return "has no images; name the folder that holds both the labels and the images"
        return None


class ImageSource(Source):
    limit: PositiveInt | None = None

    suffixes: ClassVar[tuple[str, ...]] = IMAGE_SUFFIXES


class Options(Config):
    architecture: Literal["grid", "unitable"] = "grid"
    pretrain: bool = True
    init_from: str | None = None
    """A model folder, a numbered registered version, or UniTable's published files."""
    init_heads: PositiveInt | None = None
    """The attention heads of such files, if their width is not a published one."""


class VocabSettings(Config):
    max_characters: PositiveInt = 2000
    """Rarer characters are spelt as their UTF-8 bytes."""


class EncoderSettings(Config):
    width: PositiveInt = 32
    depth: PositiveInt = 4
    hidden: PositiveInt = 48
    """Of the LSTMs that read along the rows and along the columns."""


CropSide = Annotated[int, Field(ge=32, multiple_of=8)]


class VqvaeSettings(Config):
    crop: CropSide = 64
    codes: Annotated[int, Field(ge=2)] = 64
    code_width: PositiveInt = 32
    hidden: PositiveInt = 24
    temperature: PositiveFloat = 1.0
    min_temperature: PositiveFloat = 0.3
    """The Gumbel temperature falls exponentially to this over the run."""
    kl_weight: NonNegativeFloat = 0.0
    """Pulls each patch's choice of code towards uniform."""
    crowding_weight: NonNegativeFloat = 0.001
    """Pulls a whole batch's use of codes towards uniform, which keeps the codebook alive."""
    train: TrainConfig = TrainConfig()


class BeitSettings(Config):
    crop: CropSide = 128
    """The most that it sees of an image's height; of its width it sees twice that."""
    masked: Annotated[float, Field(gt=0, lt=1)] = 0.35
    encoder: EncoderSettings = EncoderSettings()
    train: TrainConfig = TrainConfig()


class StructureSettings(Config):
    encoder: EncoderSettings = EncoderSettings()
    hidden: PositiveInt = 48
    train: TrainConfig = TrainConfig()


class AlignSettings(StructureSettings):
    min_boxed: PositiveInt = 600
    """With fewer boxed tables than this, the aligner gets synthetic ones to make up the number."""


class CellSettings(Config):
    width: Annotated[int, Field(ge=4)] = 96
    max_cells: PositiveInt = 200_000
    """The most cells that are cut out for training, which bounds its time and disk space."""
    train: TrainConfig = TrainConfig()

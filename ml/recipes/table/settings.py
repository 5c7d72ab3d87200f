"""The table recipe's part of a project file. Importing it imports no heavy library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from ml.engine import Config, Source, TrainConfig

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
LABEL_SUFFIXES = {"pubtables1m": ".xml", "pubtabnet": ".jsonl"}

Share = Annotated[float, Field(ge=0, le=1)]


class TableSource(Source):
    format: Literal["pubtables1m", "pubtabnet"] | None = None
    limit: PositiveInt | None = None
    synthetic: PositiveInt | None = None

    suffixes: ClassVar[tuple[str, ...]] = (*IMAGE_SUFFIXES, *LABEL_SUFFIXES.values(), ".json")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.path is None) == (self.synthetic is None):
            raise ValueError("an entry has either a `path` or a count of `synthetic` tables")
        if self.synthetic and (self.format or self.limit):
            raise ValueError("`format` and `limit` go with `path`, not with `synthetic`")
        return self

    def formats_in(self, files: Sequence[str]) -> list[str]:
        return [
            name
            for name, suffix in LABEL_SUFFIXES.items()
            if self.format in (None, name) and any(f.lower().endswith(suffix) for f in files)
        ]

    def problem(self, files: Sequence[str]) -> str | None:
        formats = self.formats_in(files)
        if len(formats) > 1:
            return f"holds labels as {' and as '.join(formats)}; choose one with `format`"
        if not formats:
            wanted = {k: v for k, v in LABEL_SUFFIXES.items() if self.format in (None, k)}
            return f"has no labels: no {' or '.join(f'{v} ({k})' for k, v in wanted.items())} files"
        if not any(file.lower().endswith(IMAGE_SUFFIXES) for file in files):
            return "has no images; name the folder that holds both the labels and the images"
        return None


class ImageSource(Source):
    limit: PositiveInt | None = None

    suffixes: ClassVar[tuple[str, ...]] = IMAGE_SUFFIXES


class Options(Config):
    architecture: Literal["grid"] = "grid"
    pretrain: bool = True


class DatasetSettings(Config):
    max_rejected: Share = 0.05
    """The step fails if a larger share of the records is set aside."""


class VocabSettings(Config):
    max_characters: PositiveInt = 2000
    """Rarer characters are spelt as their UTF-8 bytes."""


class EncoderSettings(Config):
    width: PositiveInt = 32
    depth: PositiveInt = 4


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
    crop: CropSide = 96
    masked: Annotated[float, Field(gt=0, lt=1)] = 0.35
    encoder: EncoderSettings = EncoderSettings()
    train: TrainConfig = TrainConfig()


class StructureSettings(Config):
    encoder: EncoderSettings = EncoderSettings()
    hidden: PositiveInt = 48
    train: TrainConfig = TrainConfig()


class CellSettings(Config):
    width: Annotated[int, Field(ge=4)] = 96
    max_cells: PositiveInt = 200_000
    """The most cells that are cut out for training, which bounds its time and disk space."""
    train: TrainConfig = TrainConfig()

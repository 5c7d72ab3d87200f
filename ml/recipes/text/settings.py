"""The text recipe's part of a project file. Importing it imports no heavy library."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ml.datasets.settings import Dropout, GroupedSettings
from ml.engine import Config, TrainConfig


class Columns(GroupedSettings):
    text: Annotated[tuple[str, ...], Field(min_length=1)] = ("text",)
    """The names of the columns that hold the text. They are joined in this order."""
    label: str = "label"
    """The name of the column that holds the class."""

    @model_validator(mode="after")
    def _hides_the_label(self) -> Self:
        if self.label in self.text:
            raise ValueError(f"'{self.label}' cannot be both the label and a text column")
        self.refuse_split_by(self.label)
        return self


class VocabSettings(Config):
    max_tokens: Annotated[int, Field(ge=8)] = 256
    """The most tokens that are read of a text. The encoder's own limit counts if it is lower."""


class FinetuneSettings(Config):
    pooling: Literal["mean", "first"] = "mean"
    """Whether a text is classified by the mean of its tokens' features, or by the first's."""
    dropout: Dropout = 0.1
    """The share of values, from 0 to below 1, that training zeroes against overfitting."""
    train: TrainConfig = TrainConfig(schedule="plateau", weight_decay=0.0, clip=1.0)
    """How long and how fast it trains: steps, batch size, learning rate and so on."""

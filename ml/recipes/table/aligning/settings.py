"""The settings of the `align` step. Importing it imports no heavy library."""

from typing import ClassVar

from pydantic import PositiveInt

from ml.engine import Config, TrainConfig
from ml.recipes.table.grid.settings import EncoderSettings


class AlignSettings(Config):
    """In release 0.1.0 the step trained a network, and project files may still size it."""

    encoder: EncoderSettings = EncoderSettings()
    """Has no effect: the starting model aligns, or `ready`."""
    hidden: PositiveInt = 48
    """Has no effect: the starting model aligns, or `ready`."""
    train: TrainConfig = TrainConfig()
    """Has no effect: the starting model aligns, or `ready`."""
    min_boxed: PositiveInt = 600
    """Has no effect: the starting model aligns, or `ready`."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"encoder", "hidden", "train", "min_boxed"})

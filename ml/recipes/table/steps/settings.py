"""The recipe's options, and the settings and presets of the steps that both architectures have."""

from __future__ import annotations

from typing import Literal

from pydantic import PositiveInt

from ml.engine import Config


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

"""The recipe's options, and the settings of the `vocab` step. It imports no heavy library."""

from typing import Literal

from pydantic import PositiveInt

from ml.engine import Config


class Options(Config):
    architecture: Literal["grid", "unitable"] = "grid"
    """`grid` is small and trains on a CPU; `unitable` is the published encoder-decoder."""
    pretrain: bool = True
    """Train the image encoder on images without labels first."""
    init_from: str | None = None
    """What to start from: `champion`, a model or version, a `beit` output, or UniTable's files."""
    init_heads: PositiveInt | None = None
    """The number of attention heads in UniTable's files, if their width is no published one."""


class VocabSettings(Config):
    max_characters: PositiveInt = 2000
    """The most characters beyond ASCII that get a token. Rarer ones are spelt as bytes."""

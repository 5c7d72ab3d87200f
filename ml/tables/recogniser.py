"""What an architecture does: it turns the image of one table into a `Table`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from ml.tables.cells import Cell, Word
from ml.tables.pixels.images import text_height_within_limits
from ml.tables.table import Table
from ml.tables.tokens import as_one_line, pair_tags, split_tokens
from ml.tables.warnings import TableWarning


class Request(NamedTuple):
    image: Image.Image
    words: list[Word] | None
    text_height: float
    is_upright: bool = False
    """Whether that is known, so that no other way up need be tried."""


class Recogniser:
    batch_size = 1
    """How many images the networks take at once."""
    box_kind = "box"
    """Which of a cell's two boxes it predicts. The other is worked out from it."""
    warnings: Sequence[TableWarning] = ()
    """What a user should know about all its results."""

    def best_device(self) -> str:
        """For the commands. Small networks gain nothing from a GPU."""
        return "cpu"

    def read_all(self, requests: Sequence[Request]) -> list[Table]:
        raise NotImplementedError

    def read(
        self, image: Image.Image, words: list[Word] | None = None, is_upright: bool = False
    ) -> Table:
        height = text_height_within_limits(image.convert("L"))
        return self.read_all([Request(image, words, height, is_upright)])[0]


def with_text(cell: Cell, tokens: Iterable[str]) -> Cell:
    text, marks = split_tokens(pair_tags(as_one_line(tokens)))
    return replace(cell, text=text, marks=marks)

"""Warnings for an image that is no table, or one that the reader cannot read."""

from collections.abc import Mapping

from ml.recipes.table.core.table import LOOKS_LIKE_A_PAGE
from ml.recipes.table.core.tokens import UNREADABLE
from ml.recipes.table.grid.cell_reader import Reading
from ml.recipes.table.grid.draft import Draft

_PROSE = 0.25  # of the image's height
_MARKED = 0.08  # of the cells with text
_LEGIBLE = 0.5  # of the cells with text


def find_doubts(draft: Draft, readings: Mapping[int, Reading]) -> list[str]:
    """`readings` is empty where the text came from given words."""
    doubts = []
    if draft.prose >= _PROSE:
        doubts.append(f"{LOOKS_LIKE_A_PAGE}, and not like one table. Crop it to the table")
    marked = sum(UNREADABLE in reading.tokens for reading in readings.values())
    if marked > _MARKED * len(readings):
        doubts.append(
            f"{marked:,} of its {len(readings):,} filled cells hold what the reader does not know, "
            f"shown as {UNREADABLE}: another script, or a picture. If it is text, give its words"
        )
    elif sum(reading.is_legible for reading in readings.values()) < _LEGIBLE * len(readings):
        doubts.append(
            "most of it could not be read with any certainty: it may be no table, or too small "
            "or blurred"
        )
    return doubts

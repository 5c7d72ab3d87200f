"""Finds a footnote mark or an exponent after a number, which the reader takes for more digits."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ml.tables.grid.reader import CellReader, Reading
from ml.tables.pixels.strips import INK, Strip

_MAY_HAVE_ONE = re.compile(r".{0,30}\d[-−]?[\da-z]")
# Both in pixels of a strip.
_RAISED = 4
_LOWEST = 4


def with_raised_ends(
    reader: CellReader, readings: Mapping[int, Reading], strips: Mapping[int, Strip]
) -> dict[int, Reading]:
    """The readings that change. What stands level is read again alone, to tell where it ends."""
    cuts = {
        number: cut
        for number, own in readings.items()
        if _MAY_HAVE_ONE.fullmatch(own.text) and (cut := _raised_from(strips[number].pixels))
    }
    levels = reader.read(
        [np.pad(strips[n].pixels[:, :cut], ((0, 0), (0, 4))) for n, cut in cuts.items()]
    )
    changed = {}
    for number, level in zip(cuts, levels, strict=True):
        tokens, count = readings[number].tokens, len(level.tokens)
        if (
            0 < count < len(tokens)
            and level.text[-1:].isdecimal()
            and tokens[:count] == level.tokens
        ):
            marked = [*level.tokens, "<sup>", *tokens[count:], "</sup>"]
            changed[number] = replace(readings[number], tokens=marked)
    return changed


def _raised_from(pixels: np.ndarray) -> int | None:
    """The column from which all its ink stands well above the foot of the rest."""
    spots = ndimage.find_objects(ndimage.label(pixels > 2 * INK, np.ones((3, 3)))[0])
    if len(spots) < 2:
        return None
    tops, feet, lefts, rights = np.array([(y.start, y.stop, x.start, x.stop) for y, x in spots]).T
    heights = feet - tops
    is_level = feet > np.median(feet[heights > 0.8 * heights.max()]) - _RAISED
    end = int(rights[is_level].max())
    return end + 1 if (heights[lefts >= end] >= _LOWEST).any() else None

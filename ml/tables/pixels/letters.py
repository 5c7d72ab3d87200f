"""Measures the height of a table's text from its blobs of ink, without being misled by dust.

Text differs from dust and from a camera's noise in that it stands in lines: a letter has others of
its size on its own baseline more often than a little above or below. Dust has them as often there.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_MOST_BLOBS = 500_000  # more letters than fit in an image that is within the limits
_ROWS_AT_ONCE = 256
_SIZE_STEP = 1.4  # from one class of heights to the next
_LINED = 0.3  # the share of a class that has to stand in lines, beyond chance
_SPECK_SIDE = 1 / 12  # of the text height; a decimal point has about a sixth
_DUSTY = 0.25  # the share of all blobs that are specks
_DUST_EFFECT = 1.1  # full stops and accents are small too, and move the height by less


@dataclass(frozen=True)
class _Blobs:
    heights: np.ndarray
    widths: np.ndarray
    bottoms: np.ndarray
    lefts: np.ndarray
    areas: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "_Blobs":
        return _Blobs(*(values[chosen] for values in vars(self).values()))


def letter_height(inked: np.ndarray) -> float | None:
    """None if the inked pixels make too few letters to tell."""
    blobs = _find_blobs(inked)
    heights, widths = blobs.heights, blobs.widths
    # Letters and words only: no specks, rules or frames.
    blobs = blobs[(heights >= 3) & (heights / 10 < widths) & (widths < 15 * heights)]
    if len(blobs.heights) < 4:
        return None
    with_dust = _usual_height(blobs.heights)
    without_dust = _usual_height(blobs.heights[~_is_dust(blobs)])
    return without_dust if without_dust > _DUST_EFFECT * with_dust else with_dust


def _usual_height(heights: np.ndarray) -> float:
    """Of the taller half, since small letters only come apart from their word in a sharp image."""
    return max(4.0, float(np.sort(heights)[len(heights) // 2 : int(len(heights) * 0.9)].mean()))


def find_specks(inked: np.ndarray, text_height: float) -> np.ndarray | None:
    """The pixels of blobs far smaller than a decimal point; None unless there are many of those."""
    labels, areas = _label(inked)
    is_speck = areas <= (_SPECK_SIDE * text_height) ** 2
    is_speck[0] = False  # the paper
    return is_speck[labels] if is_speck.mean() > _DUSTY else None


def _label(inked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's blob, numbered from 1, and each blob's area."""
    labels, count = ndimage.label(inked, structure=np.ones((3, 3)))
    areas = np.zeros(count + 1, int)
    for top in range(0, len(labels), _ROWS_AT_ONCE):
        part = labels[top : top + _ROWS_AT_ONCE]
        np.add.at(areas, part[part > 0], 1)
    return labels, areas


def _find_blobs(inked: np.ndarray) -> _Blobs:
    labels, areas = _label(inked)
    count = len(areas) - 1
    kept = np.arange(1, count + 1)
    if count > _MOST_BLOBS:  # each would cost several Python objects
        kept = np.flatnonzero(areas >= 3)
        kept = kept[:: len(kept) // _MOST_BLOBS + 1]
        numbers = np.zeros(count + 1, labels.dtype)
        numbers[kept] = np.arange(1, len(kept) + 1)
        for part in np.array_split(labels, len(labels) // _ROWS_AT_ONCE + 1):
            part[...] = numbers[part]
    edges = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(labels)]
    tops, bottoms, lefts, rights = np.array(edges, int).reshape(-1, 4).T
    return _Blobs(bottoms - tops, rights - lefts, bottoms, lefts, areas[kept])


def _is_dust(blobs: _Blobs) -> np.ndarray:
    """Classes of blobs smaller than the text that are scattered, or are rows of dots."""
    sizes = (np.log(blobs.heights) / np.log(_SIZE_STEP)).astype(int)
    classes = {size: blobs[sizes == size] for size in np.unique(sizes).tolist()}
    lined = {size for size, own in classes.items() if _stand_in_lines(own)}
    dots = {size for size, own in classes.items() if _are_dots(own)}
    if not lined - dots:
        return np.zeros(len(sizes), bool)
    text = max(lined - dots, key=lambda size: classes[size].areas.sum())
    scattered = {size for size in classes if size < text and size not in lined}
    leaders = {size for size in dots if size < text - 2}
    # Wide blobs are words whose letters have run together.
    dust = [s for s in scattered | leaders if np.median(classes[s].widths / classes[s].heights) < 2]
    return np.isin(sizes, dust)


def _are_dots(blobs: _Blobs) -> bool:
    return bool(np.median(blobs.areas / np.maximum(blobs.heights, blobs.widths) ** 2) > 0.7)


def _stand_in_lines(blobs: _Blobs) -> bool:
    """Near each other, as they do even in a skewed image, or else across the whole image."""
    if len(blobs.heights) < 4:
        return False
    height = int(np.median(blobs.heights))
    step = max(1, height // 6)
    baselines = blobs.bottoms // step
    aside = max(2, height // 2 // step)
    for bands in (blobs.lefts // (12 * height), 0):
        places = baselines + bands * (baselines.max() + aside + 1)
        _, place_numbers, counts = np.unique(places, return_inverse=True, return_counts=True)
        on_line = (counts[place_numbers] > 1).mean()
        by_chance = np.isin(places + aside, places).mean()
        if on_line - by_chance > _LINED:
            return True
    return False

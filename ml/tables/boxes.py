"""Arithmetic on boxes."""

from collections.abc import Iterable

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 in pixels from the top left."""


def enclose(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def common(one: Box, other: Box) -> Box:
    """It has no area if they do not meet."""
    x0, y0 = max(one[0], other[0]), max(one[1], other[1])
    return x0, y0, max(x0, min(one[2], other[2])), max(y0, min(one[3], other[3]))


def overlap(one: Box, other: Box) -> float:
    """Their common area, as a share of all that they cover."""
    shared = area(common(one, other))
    return shared / max(area(one) + area(other) - shared, 1e-9)


def middle(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def holds_middle(box: Box, other: Box) -> bool:
    x, y = middle(other)
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def grown(box: Box, by: float) -> Box:
    return box[0] - by, box[1] - by, box[2] + by, box[3] + by


def moved(box: Box, x: float, y: float) -> Box:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y


def scaled(box: Box, scale: float) -> Box:
    return box[0] * scale, box[1] * scale, box[2] * scale, box[3] * scale


def turned(box: Box, size: tuple[float, float], quarters: int) -> Box:
    """Where it lies once an image of that size is turned by quarters against the clock."""
    width, height = size
    for _ in range(quarters % 4):
        box = box[1], width - box[2], box[3], width - box[0]
        width, height = height, width
    return box


def turned_back(box: Box, size: tuple[float, float], quarters: int) -> Box:
    """The reverse of `turned` with the same size and quarters."""
    return turned(box, size[::-1] if quarters % 2 else size, -quarters)


def rounded(box: Box) -> Box:
    x0, y0, x1, y1 = (round(max(0.0, edge), 1) for edge in box)
    return x0, y0, x1, y1

"""What an image shows of each slot of a grid: pooled features, and where its text lies."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_BLOCK = 256
_STROKE = 0.12  # the least step in ink from a pixel to its neighbour
_INSET = 1.5  # pixels, which keep a rule out of the slots beside it
TEXT_PLACES = 24
"""The number of values that `text_places` gives for a slot."""


class Bands:
    """Pools values along their first axis: for each band, on its first edge and in its parts.

    A block of bands weighs only the positions that it covers, or a long table would cost the
    square of its length.
    """

    def __init__(self, lines: Tensor, length: int, parts: int = 1) -> None:
        self.count, self.pools = lines.shape[0] - 1, parts + 1
        shares = torch.linspace(0, 1, parts + 1, device=lines.device)
        cuts = torch.lerp(lines[:-1, None], lines[1:, None], shares)
        starts = torch.cat([cuts[:, :1] - 1, cuts[:, :-1]], dim=1).view(-1, 1)
        stops = torch.cat([cuts[:, :1] + 1, cuts[:, 1:]], dim=1).view(-1, 1)
        self._ends = starts.clamp_min(0).clamp_max(length), stops.clamp_min(0).clamp_max(length)
        self._blocks: list[tuple[slice, Tensor]] = []
        if torch.jit.is_tracing():  # a graph has no place for a varying number of blocks
            return
        for low, high in zip(starts.split(_BLOCK), stops.split(_BLOCK), strict=True):
            first, last = 0, length
            if len(starts) > _BLOCK:
                first, last = max(0, int(low.min())), min(length, int(high.max()) + 1)
            places = torch.arange(first, last, device=lines.device)
            weights = (torch.minimum(high, places + 1) - torch.maximum(low, places)).clamp_min(0)
            self._blocks.append((slice(first, last), weights))

    def sums(self, values: Tensor) -> Tensor:
        if not self._blocks:
            return _between(values, *self._ends)
        return _join([_weigh(w, values, covered) for covered, w in self._blocks])

    def means(self, values: Tensor) -> Tensor:
        if not self._blocks:
            sizes = (self._ends[1] - self._ends[0]).clamp_min(1e-3)
            return self.sums(values) / sizes.view(-1, *[1] * (values.ndim - 1))
        shares = ((covered, w / w.sum(1, True).clamp_min(1e-3)) for covered, w in self._blocks)
        return _join([_weigh(w, values, covered) for covered, w in shares])

    def describe(self, states: Tensor, lines: Tensor) -> Tensor:
        """(bands, pools × channels + 2), with each band's size and whether it is the first."""
        sizes = torch.log1p((lines[1:] - lines[:-1]).clamp_min(0))[:, None] - 3
        first = (torch.arange(self.count, device=lines.device) == 0)[:, None].to(sizes.dtype)
        return torch.cat([self.means(states).view(self.count, -1), sizes, first], dim=1)


def pool_slots(down: Bands, across: Bands, features: Tensor, amounts: Tensor | None) -> Tensor:
    """(rows, columns, pools × channels). `amounts` are summed, as one more channel."""
    pooled = across.means(down.means(features).transpose(0, 1))
    if amounts is not None:
        sums = torch.log1p(across.sums(down.sums(amounts).T))
        pooled = torch.cat([pooled, sums[..., None]], dim=2)
    pooled = pooled.view(across.count, across.pools, down.count, down.pools, -1)
    return pooled.permute(2, 0, 3, 1, 4).flatten(2)


@torch.no_grad()
def text_places(ink: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    """(rows, columns, TEXT_PLACES). Pooling blurs the indents and alignments that these keep."""
    sideways = (ink - ink.roll(1, 1)).abs() > _STROKE
    upright = (ink - ink.roll(1, 0)).abs() > _STROKE
    is_text = sideways & upright  # a rule changes in one direction only
    left, right, has_text = _margins(is_text, ys, xs)
    top, bottom, _ = (values.T for values in _margins(is_text.T, xs, ys))
    # Against the column's other slots, and against the slot above.
    least_left, least_right = (m.masked_fill(~has_text, 1e4).amin(0, True) for m in (left, right))
    both = (has_text & has_text.roll(1, 0)).float()
    distances = [
        *(left, right, top, bottom, left - right, top - bottom),
        *(left - least_left, right - least_right),
        *((left - left.roll(1, 0)) * both, (right - right.roll(1, 0)) * both),
        (top + bottom.roll(1, 0)) * both,
    ]
    pixels = torch.stack(distances, dim=2).masked_fill(~has_text[..., None], 0)
    flags = torch.stack([has_text.float(), both], dim=2)
    return torch.cat([(pixels / 4).tanh(), (pixels / 4).asinh() / 2, flags], dim=2)


def _margins(is_text: Tensor, ys: Tensor, xs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each slot, the room left and right of its text, and whether it has any."""
    height, width = is_text.shape
    tops, bottoms = _insides(ys, height)
    lefts, rights = _insides(xs, width)
    above = nn.functional.pad(is_text.int().cumsum(0, dtype=torch.int32), (0, 0, 1, 0))
    inked = above[bottoms] > above[tops]  # (rows, width)
    # All inked places, row after row, and how many of them there are up to each place.
    places = inked.flatten().nonzero()[:, 0]
    places = torch.cat([lefts[:1] * 0 - 1, places, lefts[:1] * 0 + inked.shape[0] * width])
    counts = inked.flatten().long().cumsum(0).view(-1, width)
    firsts = torch.arange(inked.shape[0], device=inked.device)[:, None] * width
    next_ink = places[(counts - inked.long())[:, lefts] + 1] - firsts
    last_ink = places[counts[:, (rights - 1).clamp_min(0)]] - firsts
    starts, ends = next_ink.clamp_max(width), last_ink.clamp_min(-1) + 1
    return starts - xs[:-1], xs[1:] - ends, starts < rights


def _insides(lines: Tensor, length: int) -> tuple[Tensor, Tensor]:
    starts = (lines[:-1] + _INSET).long().clamp(0, length - 1)
    return starts, (lines[1:] - _INSET).ceil().long().clamp(0, length)


def _between(values: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
    """Sums along the first axis, as differences of a running sum."""
    running = values.cumsum(0)

    def up_to(places: Tensor) -> Tensor:
        whole = places[:, 0].long().clamp_max(values.shape[0] - 1)
        unused = (whole + 1 - places[:, 0]).view(-1, *[1] * (values.ndim - 1))
        return running[whole] - unused * values[whole]

    return up_to(stops) - up_to(starts)


def _weigh(weights: Tensor, values: Tensor, covered: slice) -> Tensor:
    """Not `tensordot`, which autocast leaves with two different precisions."""
    values = values if weights.shape[1] == len(values) else values[covered]
    return (weights @ values.flatten(1)).unflatten(1, values.shape[1:])


def _join(blocks: Sequence[Tensor]) -> Tensor:
    return blocks[0] if len(blocks) == 1 else torch.cat(list(blocks))

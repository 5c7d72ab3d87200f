"""Whether two images are one picture that was resaved, rescaled, slightly cropped or padded.

A fingerprint is a pair of thumbnails and the text's profile from left to right. All are framed by
the centre and the spread of the text, so that margins, borders and size hardly change them. It only
proposes pairs, since two fillings of one form have near fingerprints too. `difference` lays one
image over the other, and sees one digit.

The limits were chosen on training tables; benchmarks/leaks.py measures what they find.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage

from ml.tables.pixels.images import on_light_paper, paper_colour, resize, without_margin

_MOST_PIXELS = 500_000
_LONGEST_SIDE = 2000
_WHITE = 248
_FAINT = 16  # grey levels that JPEG's ripples stay below
_COARSE, _FINE = 10, 32  # the sides of the thumbnails
_STRIPS = 256  # in a profile
_PARTS = np.dtype(
    [("coarse", "f4", _COARSE**2), ("fine", "i1", _FINE**2), ("profile", "i1", _STRIPS)]
)
FINGERPRINT_BYTES = _PARTS.itemsize
_LEAST_LIKENESS = 0.7  # the correlation of two coarse thumbnails
_SHORTLIST = 2000  # the most fine thumbnails that one image is compared with
_SLACK = 0.1  # how far a crop may move the text's centre and spread, as a share of its extent
_FARTHEST = 0.4  # the share of a fine thumbnail that the other may leave unexplained
_LEAST_FIT = 0.47  # of two profiles, less half that share; the lowest of 870 copies had 0.49
_LEAST_SHARED = 0.75  # of each image's text
_BLUR = 1.0  # pixels

Distances = dict[int, float]
"""By image, nearest first: the share of its fine thumbnail that is left unexplained."""


class Difference(NamedTuple):
    """Between two images, as shares of the darkness of their text."""

    peak: float
    usual: float
    """What nine tenths of the text stay below: the noise of resaving, if they are copies."""

    @property
    def is_noise(self) -> bool:
        """Small, and with no place that stands out as another character would."""
        return self.usual < 0.1 and self.peak < 3 * self.usual + 0.12

    @property
    def is_slight(self) -> bool:
        """Enough where the texts are known to be equal. It allows for the roughest rescaling."""
        return self.usual < 0.35


_UNLIKE = Difference(np.inf, np.inf)


class Print(NamedTuple):
    """An image as it is compared: dark on light, without its margin, and of a bounded size."""

    grey: Image.Image
    text: np.ndarray
    """(height, width): how dark each pixel is, without rules and shading."""


def as_print(image: Image.Image) -> Print:
    grey = _without_white_padding(image.convert("L"))
    scale = min((_MOST_PIXELS / (grey.width * grey.height)) ** 0.5, _LONGEST_SIDE / max(grey.size))
    if scale < 1:
        grey = resize(grey, scale, scale)
    grey, _ = without_margin(on_light_paper(grey))
    values = np.asarray(grey)
    # A closing wipes out what is shorter than `length`, and leaves the rules and the shading.
    length = max(grey.size) // 20 * 2 + 1
    across, down = _closed(values.T, length).T, _closed(values, length)
    darkness = np.minimum(across, down).astype(np.float32) - values
    return Print(grey, np.where(darkness > _FAINT, darkness, 0))


def _without_white_padding(grey: Image.Image) -> Image.Image:
    """Around grey paper, white would be taken for the paper, or for ink."""
    is_grey = np.asarray(grey) < _WHITE
    counts = (is_grey.sum(axis) for axis in (0, 1))
    (left, right), (top, bottom) = (np.flatnonzero(2 * c >= c.max())[[0, -1]] for c in counts)
    inside = is_grey[top : bottom + 1, left : right + 1]
    # Not a shaded part of a table on white paper, which has text beside it.
    is_all = inside.mean() > 0.9 and is_grey.sum() - inside.sum() < 4 * sum(inside.shape)
    return grey.crop((left, top, right + 1, bottom + 1)) if is_all else grey


def _closed(values: np.ndarray, length: int) -> np.ndarray:
    """SciPy's `grey_closing` along the first axis, in a fifth of its time."""
    for extreme in (np.maximum, np.minimum):
        values = values.take(np.arange(len(values) + length - 1) - length // 2, 0, mode="clip")
        covered = 1
        while covered < length:
            step = min(covered, length - covered)
            values = extreme(values[:-step], values[step:])
            covered += step
    return values


class Fingerprints:
    """Of many images, at 1.7 kB each."""

    def __init__(self, fingerprints: Iterable[bytes]) -> None:
        parts = np.frombuffer(b"".join(fingerprints), _PARTS)
        self._coarse, self._fine = parts["coarse"].copy(), parts["fine"].copy()
        self._squares = np.einsum("ij,ij->i", self._fine, self._fine, dtype="f4").clip(1)
        self._profiles = parts["profile"].copy()

    def nearest(self, own: bytes, named: Sequence[int]) -> tuple[Distances, Distances]:
        """The `named` images, and the others that this one could be a copy of."""
        [(coarse, fine, _)] = np.frombuffer(own, _PARTS)
        likeness = self._coarse @ coarse
        chosen = np.array(named[:_SHORTLIST], int)
        likeness[chosen] = 0
        near = np.flatnonzero(likeness > _LEAST_LIKENESS)
        near = near[np.argsort(-likeness[near], kind="stable")[:_SHORTLIST]]
        if not len(near) and not len(chosen):
            return {}, {}
        variations = _variations(fine.reshape(_FINE, _FINE).astype(np.float32))

        def ranked(numbers: np.ndarray, farthest: float) -> Distances:
            # A few at a time, which then stay in the cache as floats.
            parts = np.array_split(numbers, 1 + len(numbers) // 64)
            along = np.concatenate([self._fine[own].astype("f4") @ variations for own in parts])
            unexplained = 1 - (along**2).sum(1) / self._squares[numbers]
            order = np.argsort(unexplained, kind="stable")
            order = order[unexplained[order] <= farthest]
            return dict(zip(numbers[order].tolist(), unexplained[order].tolist(), strict=True))

        return ranked(chosen, 1), ranked(near, _FARTHEST)

    def may_have_its_text(self, own: bytes, number: int, distance: float) -> bool:
        """Thumbnails cannot tell other words in the same places. This spares reading the pixels."""
        profile = np.frombuffer(own, _PARTS)["profile"][0]
        return _best_fit(profile, self._profiles[number]) - distance / 2 >= _LEAST_FIT


def difference(first: Print, second: Print) -> Difference:
    """Where they overlap, at the size of the smaller."""
    if not (first.text.any() and second.text.any()):
        return _UNLIKE
    small, large = sorted((first, second), key=lambda image: image.text.size)
    across, down = (_overlap(small.text.sum(axis), large.text.sum(axis)) for axis in (0, 1))
    if not (across and down):
        return _UNLIKE
    (left, right, x0, x1), (top, bottom, y0, y1) = across, down
    own = small.grey.crop((left, top, right, bottom))
    other = large.grey.resize(own.size, Image.Resampling.BICUBIC, (x0, y0, x1, y1))
    one, two = (ndimage.gaussian_filter(np.asarray(g, np.float32), _BLUR) for g in (own, other))
    text = ndimage.gaussian_filter(small.text[top:bottom, left:right], _BLUR)
    inked = text > 0.2 * text.max()
    if not inked.any():
        return _UNLIKE
    # A copy may be softer or paler all over, so that much of the difference is fitted away.
    mean = (one + two) / 2
    terms = np.stack([mean - mean.mean(), ndimage.laplace(mean), np.ones_like(mean)], axis=-1)
    fit = np.linalg.lstsq(terms[::3, ::3].reshape(-1, 3), (one - two)[::3, ::3].ravel())[0]
    rest = np.abs(one - two - terms @ fit) / np.quantile(text[inked], 0.9)
    if abs(fit[0]) > 0.5:
        return _UNLIKE
    # At the very edge, a crop has changed what the blur takes in.
    return Difference(float(rest[2:-2, 2:-2].max(initial=0)), float(np.quantile(rest[inked], 0.9)))


def fingerprint(image: Print) -> bytes:
    return np.array((*_thumbnails(image), _profile(image)), _PARTS).tobytes()


def _thumbnails(image: Print) -> tuple[np.ndarray, np.ndarray]:
    """A coarse thumbnail of length 1, which finds the template, and a fine one in bytes."""
    if not image.text.any():
        return np.zeros(_COARSE**2, np.float32), np.zeros(_FINE**2, np.int8)
    profiles = image.text.sum(1), image.text.sum(0)
    down, across = (_pooling(profile, _COARSE, 0.6) for profile in profiles)
    coarse = down @ image.text @ across.T
    coarse -= coarse.mean()
    # Of the plain pixels, in which the noise of resaving averages out.
    down, across = (_pooling(profile, _FINE, 1.0) for profile in profiles)
    fine = down @ (paper_colour(image.grey) - np.asarray(image.grey, np.float32)) @ across.T
    fine -= fine.mean(0)
    fine -= fine.mean(1, keepdims=True)
    fine *= 127 / max(1e-6, np.abs(fine).max())
    return coarse.ravel() / max(1e-6, np.linalg.norm(coarse)), fine.round().astype(np.int8).ravel()


def _profile(image: Print) -> np.ndarray:
    """In bytes: the ink in upright strips, less that of their surroundings."""
    if not (ink := image.text.sum(0)).any():
        return np.zeros(_STRIPS, np.int8)
    centre, spread = _frame(ink)
    edges = centre + spread * np.linspace(-2, 2, _STRIPS + 1)
    strips = _detail(np.diff(np.interp(edges, np.arange(len(ink)) + 0.5, ink.cumsum())), 1.0)
    return (strips * 127 / max(1e-6, np.abs(strips).max())).round().astype(np.int8)


def _best_fit(own: np.ndarray, other: np.ndarray) -> float:
    """The correlation of two profiles, at the best of the scales and shifts that a crop causes."""
    reach = int(_SLACK * _STRIPS)
    likeness = _slid_along(own, np.pad(other[_stretches()], ((0, 0), (reach, reach))))
    return float(likeness.max() / max(1, np.linalg.norm(own)))


@cache
def _stretches() -> np.ndarray:
    """(scales, strips): the strip of a profile that comes to lie at each place."""
    places = np.outer(1 + np.linspace(-2, 2, 51) * _SLACK, np.arange(_STRIPS) - _STRIPS // 2)
    return (places.round().astype(int) + _STRIPS // 2).clip(0, _STRIPS - 1)


def _slid_along(own: np.ndarray, longer: np.ndarray) -> np.ndarray:
    """(profiles, shifts): its product with each longer one, once that has a length of 1."""
    longer, size = longer.astype(np.float32), longer.shape[1]
    shifted = sliding_window_view(np.pad(own.astype(np.float32), size - len(own)), size)[::-1]
    return longer @ shifted.copy().T / (np.linalg.norm(longer, axis=1, keepdims=True) + 1e-6)


def _pooling(profile: np.ndarray, count: int, blur: float) -> np.ndarray:
    """(count, pixels): the weights that shrink one side. Even text spans ±1.73 deviations."""
    centre, spread = _frame(profile)
    places = (np.arange(len(profile)) - centre) / spread
    steps = (places - np.linspace(-1.8, 1.8, count)[:, None]) * count / 3.6 / blur
    return np.where(np.abs(steps) < 4, np.exp(-(steps**2) / 2), 0).astype(np.float32)


def _variations(thumbnail: np.ndarray) -> np.ndarray:
    """(pixels, 12): a basis of the thumbnail as slightly moved, stretched or blurred.

    The distance from it is the tangent distance of Simard et al. (1993). Without it, a frame that
    is off by a pixel would count for more than all the numbers that are filled into a form.
    """
    x = np.linspace(-1, 1, _FINE, dtype=np.float32)
    y = x[:, None]
    dy, dx = np.gradient(thumbnail)
    dxy, dxx = np.gradient(dx)
    dyy = np.gradient(dy, axis=0)
    moved = [dx, dx * x, dy, dy * y]
    blurred = [dxy, dxx, dxx * x, dxx * x**2, dyy, dyy * y, dyy * y**2]
    return np.linalg.qr(np.reshape([thumbnail, *moved, *blurred], (-1, _FINE**2)).T)[0]


def _frame(profile: np.ndarray) -> tuple[float, float]:
    """The centre and the standard deviation of the ink along one side, in pixels."""
    places = np.arange(len(profile))
    shares = profile / profile.sum(dtype=float)
    centre = places @ shares
    return centre, max(1.0, ((places - centre) ** 2 @ shares) ** 0.5)


def _overlap(own: np.ndarray, other: np.ndarray) -> tuple[int, int, float, float] | None:
    """Along one side: where the part that both show starts and stops in each, if that is most."""
    scale, shift = _match(own, other)
    if not scale > 0:
        return None
    shift += (1 - scale) / 2  # from the centres of pixels to their edges
    start = max(0, int(np.ceil(-shift / scale)))
    stop = min(len(own), int((len(other) - shift) / scale))
    low, high = max(0, start * scale + shift), min(len(other), stop * scale + shift)
    if stop - start < 5:
        return None
    shared = own[start:stop].sum() / own.sum(), other[int(low) : int(high)].sum() / other.sum()
    return (start, stop, low, high) if min(shared) >= _LEAST_SHARED else None


def _detail(profile: np.ndarray, pixel: float) -> np.ndarray:
    """At the size of letters. Its broad outline would match best by stretching a crop back out."""
    sharp, broad = (ndimage.gaussian_filter1d(profile, blur * pixel) for blur in (1, 5))
    return sharp - broad


def _match(own: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """The scale and shift with which `other[scale * n + shift]` is most like `own[n]`."""
    (centre, spread), (other_centre, other_spread) = _frame(own), _frame(other)
    guess = other_spread / spread
    own, other = _detail(own, 1.0), _detail(other, guess)
    reach = int(_SLACK * len(own)) + 2
    places = np.arange(-reach, len(own) + reach) - centre

    def sampled(at: np.ndarray) -> np.ndarray:
        return np.interp(at, np.arange(len(other)), other, left=0, right=0)

    # Rows repeat, so a search comes first: a descent alone could settle a row too far.
    scales = guess * (1 + np.arange(-reach, reach + 1) * 2 / len(own)).clip(0.5)
    likeness = _slid_along(own, sampled(np.outer(scales, places) + other_centre))
    best, shift = np.unravel_index(likeness.argmax(), likeness.shape)
    scale, middle = scales[best], other_centre + (shift - reach) * scales[best]
    places = np.arange(len(own)) - centre
    for _ in range(5):
        at = places * scale + middle
        inside = (at > 2 * guess) & (at < len(other) - 1 - 2 * guess)
        inside[:2] = inside[-2:] = False
        slope = (sampled(at + guess / 2) - sampled(at - guess / 2)) / guess
        terms = np.column_stack([sampled(at), slope * places, slope, np.ones(len(own))])
        gain, stretch, move, _ = np.linalg.lstsq(terms[inside], own[inside])[0]
        if gain <= 0:
            break
        scale += stretch / gain
        middle += move / gain
    return scale, middle - centre * scale

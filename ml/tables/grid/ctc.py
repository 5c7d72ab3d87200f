"""From a reader's output for each frame of a strip to its tokens, and to their probability."""

from collections.abc import Sequence

import numpy as np

from ml.tables.pixels.strips import STRIP_HEIGHT

FRAME_WIDTH = 2
BLANK = 0


def stack_strips(strips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The strips padded to one round width, and the number of frames in each."""
    widest = max(strip.shape[1] for strip in strips)
    batch = np.zeros((len(strips), STRIP_HEIGHT, widest + -widest % 16), np.uint8)
    for row, strip in zip(batch, strips, strict=True):
        row[:, : strip.shape[1]] = strip
    return batch, np.array([strip.shape[1] // FRAME_WIDTH for strip in strips], np.int64)


def best_path(shares: np.ndarray) -> list[int]:
    """Each frame's likeliest token, with repeats and blanks taken out."""
    path = shares.argmax(axis=1)
    return path[(np.diff(path, prepend=BLANK) != 0) & (path != BLANK)].tolist()


def chances(shares: Sequence[np.ndarray], paths: Sequence[list[int]]) -> list[float]:
    """The probability of each path, over all ways to spread it over its (frames, tokens) shares.

    This is CTC's forward pass, on the path with a blank around each token.
    """
    lengths = np.array([len(path) for path in paths])
    states = np.full((len(paths), 2 * lengths.max() + 1), BLANK)
    # Frames past a strip's end are certain blanks, which move it all to its last state.
    seen = np.zeros((max(map(len, shares)) + 1, *states.shape))
    seen[:, :, ::2] = 1
    for number, (own, path) in enumerate(zip(shares, paths, strict=True)):
        states[number, 1 : 2 * len(path) : 2] = path
        seen[: len(own), number] = own[:, states[number]]
    may_skip = states[:, 2:] != states[:, :-2]
    reached = np.zeros(states.shape)
    reached[:, 0] = 1
    for frame in seen:
        arriving = reached.copy()
        arriving[:, 1:] += reached[:, :-1]
        arriving[:, 2:] += reached[:, :-2] * may_skip
        reached = np.minimum(arriving * frame, 1)  # states past a short path's end would overflow
    return reached[np.arange(len(paths)), 2 * lengths].clip(max=1).tolist()

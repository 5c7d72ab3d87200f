"""Several sequences in each row of a batch, and the network's guesses for the learnt tokens.

Positions start anew with each sequence, by which transformers keeps their attention apart. An
opening that all have in common, such as a system prompt, stands only once in each row, and then
the mask is ours. `room_in` tries both on the network, as a recurrent one allows neither.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ml.recipes.lm.open_model.network import reach_of

_NOT_LEARNT = _EVERYONE = -1
_TOLERANCE = 1e-4
_ATTENTION_DOUBLES = 2000
"""In a row of about this many places, attention costs as much as the rest of the network."""
_LOCAL_ATTENTION = ("sliding_window", "attention_chunk_size", "window_size")


class Room(NamedTuple):
    """The most places of a row that several sequences may share. With 0, none do."""

    apart: int = 0
    with_opening: int = 0


class _Layout(NamedTuple):
    opening: int
    starts: dict[int, tuple[int, int]]
    """By sequence: the row and the place where it goes on after the opening."""
    rows: int
    width: int


def pack(sequences: Sequence[np.ndarray], room: Room) -> dict[str, Tensor]:
    """Each (rows, places). A place's target is the next token, and its owner a sequence's index."""
    opening, starts, rows, width = min(
        _layouts(sequences, room),
        key=lambda it: it.rows * it.width * (_ATTENTION_DOUBLES + it.width),
    )
    ids, positions, targets, owners = np.zeros((4, rows, width), np.int64)
    targets[:], owners[:], owners[:, :opening] = _NOT_LEARNT, len(sequences), _EVERYONE
    ids[:, :opening], positions[:, :opening] = sequences[0][:opening, 0], np.arange(opening)
    for number, (row, start) in starts.items():
        tokens, is_learnt = sequences[number][opening:].T
        own = row, slice(start, start + len(tokens) - 1)
        ids[own], positions[own] = tokens[:-1], opening + np.arange(len(tokens) - 1)
        targets[own], owners[own] = np.where(is_learnt[1:], tokens[1:], _NOT_LEARNT), number
    parts = {"input_ids": ids, "targets": targets, "owners": owners}
    if rows < len(sequences):
        parts["position_ids"] = positions
    if opening:
        parts["is_opening"] = owners == _EVERYONE
    return {name: torch.from_numpy(values) for name, values in parts.items()}


def guess(network: Any, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Logits, targets and owners of the learnt places. The large last layer sees no others."""
    owners, is_learnt = batch["owners"], batch["targets"] != _NOT_LEARNT
    inputs = {name: own for name, own in batch.items() if name.endswith("_ids")}
    if "is_opening" in batch:
        sees = ((owners[:, :, None] == owners[:, None]) | batch["is_opening"][:, None]).tril()
        inputs["attention_mask"] = sees[:, None].float().log()
    head = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, given: given[0][is_learnt][None]):
        logits = network(**inputs, use_cache=False).logits[0]
    return logits.float(), batch["targets"][is_learnt], owners[is_learnt]


@torch.no_grad()
def room_in(network: Any) -> Room:
    """As much as leaves each sequence the logits that it gets alone."""
    rng, count = np.random.default_rng(0), network.get_input_embeddings().num_embeddings
    opening = [(token, 0) for token in rng.integers(count, size=4)]
    rests = ([(token, 1) for token in rng.integers(count, size=size)] for size in (14, 4, 3))
    sequences = [np.array(opening + rest) for rest in rests]

    def logits(room: Room) -> Tensor:
        found, _, owners = guess(network, pack(sequences, room))
        return found[owners.argsort(stable=True)]

    alone = logits(Room())

    def is_exact(room: Room) -> bool:
        with suppress(Exception):  # each family has its own way to refuse positions or a mask
            return bool((logits(room) - alone).abs().max() <= _TOLERANCE * alone.abs().max())
        return False

    # Our mask knows nothing of local attention, which does nothing in a row that is short enough.
    reach, config = reach_of(network), network.config.get_text_config()
    near = min(reach, *(getattr(config, name, 0) or reach for name in _LOCAL_ATTENTION))
    return Room(reach * is_exact(Room(apart=reach)), near * is_exact(Room(with_opening=near)))


def windows(sequence: np.ndarray, reach: int, overlap: int) -> Iterator[np.ndarray]:
    """Parts that the network can see at once. Each learnt token is learnt in one of them."""
    done = 0
    while done < len(sequence) - 1:
        start = max(0, done - overlap)
        window = np.array(sequence[start : start + reach + 1])
        window[: done - start + 1, 1] = 0
        if window[:, 1].any():
            yield window
        done = start + len(window) - 1


def _layouts(sequences: Sequence[np.ndarray], room: Room) -> Iterator[_Layout]:
    lengths = [len(sequence) - 1 for sequence in sequences]
    yield _dealt(lengths, len(lengths), 0)
    heads = np.stack([sequence[: min(lengths) + 1] for sequence in sequences])
    is_own = (heads[..., 0] != heads[0, :, 0]).any(axis=0)[:-1] | heads[:, 1:, 1].any(axis=0)
    common = int(is_own.argmax())
    for opening, widest in ((0, room.apart), (common, room.with_opening if common else 0)):
        full = (sum(lengths) - opening * len(lengths)) // (max(lengths) - opening)
        for rows in range(max(1, full - 2), min(full + 3, len(lengths))):
            if (layout := _dealt(lengths, rows, opening)).width <= widest:
                yield layout


def _dealt(lengths: list[int], rows: int, opening: int) -> _Layout:
    """Longest first, each to the emptiest row."""
    starts, ends = {}, [opening] * rows
    for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
        row = ends.index(min(ends))
        starts[number] = row, ends[row]
        ends[row] += lengths[number] - opening
    return _Layout(opening, starts, rows, max(ends))

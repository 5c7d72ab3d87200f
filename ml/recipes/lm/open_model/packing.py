"""Several sequences in each row of a batch, and the network's guesses for the learnt tokens.

Positions start anew with each sequence, by which transformers keeps their attention apart. A
network that lets something through, as a recurrent one does, gets a row for each sequence.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ml.recipes.lm.open_model.network import reach_of

_NOT_LEARNT = -1
_TOLERANCE = 1e-4


def pack(sequences: Sequence[np.ndarray], widest: int) -> dict[str, Tensor]:
    """Each (rows, places). A place's target is the next token, and its owner a sequence's index."""
    lengths = [len(sequence) - 1 for sequence in sequences]
    # Attention costs the square of a row, so rows are hardly longer than the longest sequence.
    fewest = sum(lengths) // max(lengths) if widest else len(lengths)
    ways = (_dealt(lengths, rows) for rows in range(fewest, len(lengths) + 1))
    fitting = (way for way in ways if max(way[1]) <= max(widest, *lengths))
    starts, ends = min(islice(fitting, 2), key=lambda way: len(way[1]) * max(way[1]))
    ids, positions, targets, owners = np.zeros((4, len(ends), max(ends)), np.int64)
    targets[:] = _NOT_LEARNT
    for number, (row, start) in starts.items():
        (tokens, is_learnt), own = sequences[number].T, slice(start, start + lengths[number])
        ids[row, own], positions[row, own] = tokens[:-1], np.arange(lengths[number])
        targets[row, own] = np.where(is_learnt[1:], tokens[1:], _NOT_LEARNT)
        owners[row, own] = number
    parts = {"input_ids": ids, "targets": targets, "owners": owners}
    parts |= {"position_ids": positions} if widest else {}
    return {name: torch.from_numpy(values) for name, values in parts.items()}


def guess(network: Any, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Logits, targets and owners of the learnt places. The large last layer sees no others."""
    is_learnt = batch["targets"] != _NOT_LEARNT
    inputs = {name: batch[name] for name in ("input_ids", "position_ids") if name in batch}
    head = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, given: given[0][is_learnt][None]):
        logits = network(**inputs, use_cache=False).logits[0]
    return logits.float(), batch["targets"][is_learnt], batch["owners"][is_learnt]


@torch.no_grad()
def widest_row(network: Any) -> int:
    """For `pack`. It is 0 if sequences that share a row get other logits than they get alone."""
    tokens = np.random.default_rng(0).integers(
        network.get_input_embeddings().num_embeddings, size=21
    )
    sequences = np.split(np.column_stack([tokens, np.ones_like(tokens)]), [10, 16])

    def logits(widest: int) -> Tensor:
        batch = pack(sequences, widest)
        found, _, owners = guess(network, {n: v.to(network.device) for n, v in batch.items()})
        return found[owners.argsort(stable=True)]

    alone, reach = logits(0), reach_of(network)
    try:
        difference = (logits(reach) - alone).abs().max()
    except (TypeError, ValueError):  # it takes no positions
        return 0
    return reach if difference <= _TOLERANCE * alone.abs().max() else 0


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


def _dealt(lengths: list[int], rows: int) -> tuple[dict[int, tuple[int, int]], list[int]]:
    """Longest first, to the emptiest row. Gives each one's row and start, and each row's end."""
    starts, ends = {}, [0] * rows
    for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
        row = ends.index(min(ends))
        starts[number] = row, ends[row]
        ends[row] += lengths[number]
    return starts, ends

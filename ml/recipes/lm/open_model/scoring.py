"""What a base, or a model made of one, makes of each test record."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ml.reading.records import Record
from ml.recipes.lm.chats import MESSAGES, tidied
from ml.recipes.lm.open_model.network import load_base, load_tuned, reach_of
from ml.recipes.lm.open_model.packing import guess, pack, room_in, windows
from ml.recipes.lm.open_model.tokens import Tokens
from ml.recipes.lm.settings import BASE, has_base

_MOST_REACH = 4096
_AT_ONCE = 2048  # tokens


@torch.no_grad()
def count_records(
    folder: Path, records: Iterable[Record], text_column: str, device: torch.device
) -> list[Counter[str]]:
    """The `nats` of each, and for a conversation whether greedy decoding gives every answer.

    It does so just if each true token is the likeliest, so nothing has to be generated.
    """
    is_tuned = has_base(folder)
    tokens = Tokens.read(folder / BASE if is_tuned else folder)
    network = (load_tuned if is_tuned else load_base)(folder)
    reach, room = min(reach_of(network), _MOST_REACH), room_in(network)
    network.to(device)
    counts: list[Counter[str]] = []

    def all_windows() -> Iterator[tuple[Counter[str], np.ndarray]]:
        for record in (tidied(record, text_column) for record in records):
            counts.append(Counter(chats=int(MESSAGES in record)))
            for sequence in tokens.sequences(record):
                yield from ((counts[-1], each) for each in windows(sequence, reach, reach // 2))

    for group in _groups(all_windows()):
        batch = pack([window for _, window in group], room)
        logits, targets, owners = guess(network, {n: v.to(device) for n, v in batch.items()})
        columns = cross_entropy(logits, targets, reduction="none"), logits.argmax(dim=1) != targets
        nats, wrong = (np.bincount(owners.cpu(), column.double().cpu()) for column in columns)
        for number, (own, _) in enumerate(group):
            own.update({"nats": nats[number].item(), "wrong": wrong[number].item()})
    for own in counts:
        own["exact_answers"] = int(not own.pop("wrong") and own["chats"])
    return counts


def _groups(items: Iterable[tuple[Any, np.ndarray]]) -> Iterator[list[tuple[Any, np.ndarray]]]:
    group: list[tuple[Any, np.ndarray]] = []
    for item in items:
        if group and sum(len(window) for _, window in [*group, item]) > _AT_ONCE:
            yield group
            group = []
        group.append(item)
    if group:
        yield group

"""Cached decoding in batches, against UniTable's own loop. Usage: unitable_speed.py

The structure model has the `base` size and random weights, and writes 150 tokens for each table.
UniTable's loop takes one table at a time, and decodes the whole prefix again for each token.
"""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from timeit import timeit

import numpy as np
import torch
from measuring import report

from ml.recipes.table.unitable.decoding import generate
from ml.recipes.table.unitable.grammars import TextGrammar
from ml.recipes.table.unitable.network import EncoderDecoder
from ml.recipes.table.unitable.sequences import BASE_TOKENS, END, STARTS
from ml.recipes.table.unitable.settings import SequenceSettings

TOKENS, BATCH, ROUNDS = 150, 8, 5


def seconds(*works: Callable[[], object]) -> list[float]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[timeit(work, number=1) for work in works] for _ in range(ROUNDS)]
    return [median(times) for times in zip(*rounds, strict=True)]


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    size, start = len(BASE_TOKENS["structure"]), STARTS["structure"]
    model = EncoderDecoder(SequenceSettings(max_tokens=TOKENS + 1), size).eval()
    model.logits.bias[END] = -1e4
    pixels, grammars = torch.rand(BATCH, 3, 448, 448), [TextGrammar(np.ones(size, bool))] * BATCH
    memory = model.encoder(pixels)

    def uncached() -> list[int]:
        tokens = torch.tensor([[start]])
        for _ in range(TOKENS):
            best = model.logits(model.decode(memory[:1], tokens)[:, -1:]).argmax(dim=2)
            tokens = torch.cat([tokens, best], dim=1)
        return tokens[0, 1:].tolist()

    same = generate(model, memory, start, grammars)[0].tokens == uncached()
    batch, one_by_one, images = seconds(
        lambda: generate(model, memory, start, grammars), uncached, lambda: model.encoder(pixels)
    )
    cached, encoding = batch / BATCH, images / BATCH
    report(
        same_tokens=same,
        seconds_a_table={"cached": cached, "uncached": one_by_one, "encoder": encoding},
        speedup=one_by_one / cached,
        speedup_with_the_encoder=(one_by_one + encoding) / (cached + encoding),
    )


if __name__ == "__main__":
    main()

"""Cached decoding in batches, against UniTable's own loop. Usage: unitable_speed.py

The structure model has the `base` size and random weights, and writes 150 tokens for each table.
UniTable's loop takes one table at a time, and decodes the whole prefix again for each token.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import torch
from measuring import report

from ml.recipes.table.unitable.decoding import generate
from ml.recipes.table.unitable.grammars import TextGrammar
from ml.recipes.table.unitable.network import EncoderDecoder
from ml.recipes.table.unitable.sequences import BASE_TOKENS, END, STARTS
from ml.recipes.table.unitable.settings import SequenceSettings

TOKENS, BATCH, ROUNDS = 150, 8, 3


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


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
    cached = seconds(lambda: generate(model, memory, start, grammars)) / BATCH
    one_by_one, encoding = seconds(uncached), seconds(lambda: model.encoder(pixels)) / BATCH
    report(
        same_tokens=same,
        seconds_a_table={"cached": cached, "uncached": one_by_one, "encoder": encoding},
        speedup=one_by_one / cached,
        speedup_with_the_encoder=(one_by_one + encoding) / (cached + encoding),
    )


if __name__ == "__main__":
    main()

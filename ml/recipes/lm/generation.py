"""Generation, one place at a time, with cached keys and values."""

from __future__ import annotations

import torch
from torch import Tensor

from ml.recipes.lm.llama import Cache, Llama
from ml.recipes.lm.vocabulary import END, FRAME, SPEAK, START


@torch.no_grad()
def generate(
    model: Llama, prompt: Tensor, most: int, temperature: float, rng: torch.Generator
) -> tuple[Tensor, bool]:
    """The new places (count, 1 + codebooks) before END, and whether `most` cut them off."""
    context, codebooks = model.settings.context, model.shape.codebooks
    allowed = torch.full((model.shape.tokens,), not codebooks, device=prompt.device)
    allowed[[START, SPEAK]], allowed[END], allowed[FRAME] = False, True, bool(codebooks)
    cache: Cache = []
    sequence, unread = prompt, prompt[-context:]
    for _ in range(most):
        if cache and cache[0].shape[3] == context:  # it was never trained on a longer one
            cache, unread = [], sequence[-context // 2 :]
        state = model(unread[None], cache)[:, -1]
        logits = model.token_logits(state)[0].masked_fill(~allowed, -torch.inf)
        place = [_choose(logits, temperature, rng)]
        if place == [END]:
            return sequence[len(prompt) :], False
        for _ in range(codebooks):
            logits = model.frame_logits(state, prompt.new_tensor([place[1:]]))[0, -1]
            place.append(_choose(logits, temperature, rng))
        unread = prompt.new_tensor([place])
        sequence = torch.cat([sequence, unread])
    return sequence[len(prompt) :], True


def _choose(logits: Tensor, temperature: float, rng: torch.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    return int(torch.multinomial((logits / temperature).softmax(dim=0).cpu(), 1, generator=rng))

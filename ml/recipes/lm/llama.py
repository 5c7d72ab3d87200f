"""Llama, with a small second one for codes as in fish-speech (Liao et al. 2024), and sampling."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu
from torch.utils.checkpoint import checkpoint

from ml.recipes.lm.sequences import PADDING
from ml.recipes.lm.settings import PretrainSettings, Shape
from ml.recipes.lm.vocabulary import END, FRAME, SPEAK, START

Cache = list[Tensor]
"""Each layer's keys and values: (2, batch, kv_heads, places, head width). It starts empty."""


@dataclass
class Guesses:
    """For each place of a batch but its first."""

    token_losses: Tensor  # (batch, places) in nats, and 0 at padding
    code_logits: Tensor  # (frames, codebooks, codebook size)
    codes: Tensor  # (frames, codebooks)
    is_frame: Tensor  # (batch, places)


class Llama(nn.Module):
    def __init__(self, settings: PretrainSettings, shape: Shape) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape
        width = settings.width
        self.tokens = nn.Embedding(shape.tokens, width)
        self.slow = _Stack(settings, settings.depth)
        if shape.codebooks:
            codes = shape.codebooks * shape.codebook_size
            self.codes, self.fast_codes = nn.Embedding(codes, width), nn.Embedding(codes, width)
            self.fast = _Stack(settings, settings.fast_depth)
            self.code_logits = nn.Linear(width, shape.codebook_size, bias=False)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, sequences: Tensor, cache: Cache | None = None) -> Tensor:
        """(batch, places, 1 + codebooks) to the slow state at each place."""
        sequences = sequences.clamp_min(0)
        states = self.tokens(sequences[..., 0])
        if self.shape.codebooks:
            frames = self.codes(self._numbered(sequences[..., 1:])).sum(dim=2)
            states = states + frames * (sequences[..., :1] == FRAME)
        return self.slow(states, cache)

    def token_logits(self, states: Tensor) -> Tensor:
        return (states @ self.tokens.weight.T).float()

    def frame_logits(self, states: Tensor, codes: Tensor) -> Tensor:
        """(frames, n + 1, codebook size), from the slow state and a frame's first n codes."""
        inputs = torch.cat([states[:, None], self.fast_codes(self._numbered(codes))], dim=1)
        return self.code_logits(self.fast(inputs, None)).float()

    def guess(self, sequences: Tensor) -> Guesses:
        states, targets = self(sequences[:, :-1]), sequences[:, 1:]
        losses = nn.functional.cross_entropy(
            self.token_logits(states).flatten(0, 1),
            targets[..., 0].flatten(),
            ignore_index=PADDING,
            reduction="none",
        )
        is_frame = targets[..., 0] == FRAME
        codes = targets[is_frame][:, 1:]
        logits = states.new_empty(0)
        if len(codes):
            logits = self.frame_logits(states[is_frame], codes[:, :-1])
        return Guesses(losses.view_as(is_frame), logits, codes, is_frame)

    def _numbered(self, codes: Tensor) -> Tensor:
        """Each codebook has its own rows of the embedding."""
        return codes + torch.arange(codes.shape[-1], device=codes.device) * self.shape.codebook_size


class _Stack(nn.Module):
    def __init__(self, settings: PretrainSettings, depth: int) -> None:
        super().__init__()
        self._settings = settings
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(depth))
        self.norm = nn.RMSNorm(settings.width, 1e-5)

    def forward(self, states: Tensor, cache: Cache | None) -> Tensor:
        """Once the cache holds anything, `states` is a single place."""
        settings = self._settings
        first = cache[0].shape[3] if cache else 0
        pairs = settings.width // settings.heads // 2
        rates = settings.rope_base ** (-torch.arange(pairs, device=states.device) / pairs)
        angles = torch.arange(first, first + states.shape[1], device=states.device)[:, None] * rates
        turn = torch.stack([angles.cos(), angles.sin()])
        kept = []
        for number, layer in enumerate(self.layers):
            if settings.gradient_checkpointing and self.training:
                states, _ = checkpoint(layer, states, turn, None, use_reentrant=False)
            else:
                states, seen = layer(states, turn, cache[number] if cache else None)
                if cache is not None:
                    kept.append(torch.stack(seen))
        if cache is not None:
            cache[:] = kept
        return self.norm(states)


class _Layer(nn.Module):
    def __init__(self, settings: PretrainSettings) -> None:
        super().__init__()
        width = settings.width
        self._heads = [settings.heads, settings.kv_heads, settings.kv_heads]
        self.attention_norm, self.gate_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.project = nn.Linear(width, sum(self._heads) * width // settings.heads, bias=False)
        self.attended = nn.Linear(width, width, bias=False)
        self.widen = nn.Linear(width, 2 * settings.hidden, bias=False)
        self.narrow = nn.Linear(settings.hidden, width, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(
        self, states: Tensor, turn: Tensor, past: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        heads = self.project(self.attention_norm(states)).unflatten(2, (sum(self._heads), -1))
        queries, keys, values = heads.transpose(1, 2).split(self._heads, dim=1)
        queries, keys = _rotated(queries, turn), _rotated(keys, turn)
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        found = _attended(queries, keys, values, is_causal=past is None)
        states = states + self.dropout(self.attended(found.transpose(1, 2).flatten(2)))
        gate, hidden = self.widen(self.gate_norm(states)).chunk(2, dim=2)
        return states + self.dropout(self.narrow(silu(gate) * hidden)), (keys, values)


def _attended(queries: Tensor, keys: Tensor, values: Tensor, is_causal: bool) -> Tensor:
    """On a GPU each head gets a copy of its group's keys and values.

    Of CUDA's kernels that do not keep every score in memory, those that take groups need 16 bits
    and a recent GPU.
    """
    if not queries.is_cpu:
        group = queries.shape[1] // keys.shape[1]
        keys, values = keys.repeat_interleave(group, 1), values.repeat_interleave(group, 1)
    return scaled_dot_product_attention(
        queries, keys, values, is_causal=is_causal, enable_gqa=queries.is_cpu
    )


def _rotated(heads: Tensor, turn: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=3)
    cosine, sine = turn
    parts = first * cosine - second * sine, first * sine + second * cosine
    return torch.cat(parts, dim=3).to(heads.dtype)


@torch.no_grad()
def generate(
    model: Llama, prompt: Tensor, most: int, temperature: float, rng: torch.Generator
) -> tuple[Tensor, bool]:
    """The new places (count, 1 + codebooks) before END, and whether `most` cut them off."""
    window = model.settings.context
    codebooks = model.shape.codebooks
    allowed = torch.full((model.shape.tokens,), not codebooks, device=prompt.device)
    allowed[[START, SPEAK]] = False
    allowed[END] = True
    allowed[FRAME] = bool(codebooks)
    cache: Cache = []
    sequence, unread = prompt, prompt[-window:]
    for _ in range(most):
        if cache and cache[0].shape[3] == window:  # it was never trained on a longer one
            cache = []
            unread = sequence[-window // 2 :]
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

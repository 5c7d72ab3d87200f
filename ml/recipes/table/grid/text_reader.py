"""The `grid` cell models: convolutions that read a strip of text, trained with CTC."""

import torch
from torch import Tensor, nn

from ml.recipes.table.grid.settings import CellSettings
from ml.tables.grid.ctc import BLANK, FRAME_WIDTH
from ml.tables.pixels.strips import STRIP_HEIGHT

_REACHES = (1, 2, 4, 1, 8, 2)


def make_reader(settings: CellSettings, tokens: int) -> nn.Module:
    if settings.depth is None:
        return SmallReader(tokens, settings.width)
    return DeepReader(tokens, settings.width, settings.depth)


class DeepReader(nn.Module):
    """It works at every other frame and gives two from each place, which halves its cost.

    Padding is zeroed before each layer that could see it, so no strip depends on its batch.
    """

    def __init__(self, tokens: int, width: int, depth: int) -> None:
        super().__init__()
        thin, middle = max(4, width // 5), max(4, 2 * width // 5)
        self.strokes = nn.Conv2d(1, thin, (4, 6), (2, FRAME_WIDTH), (1, 2))
        self.parts = nn.Conv2d(thin, middle, 4, 2, 1)
        self.shapes = nn.Conv2d(middle, middle, 3, padding=1)
        self.glyphs = nn.Linear(middle * STRIP_HEIGHT // 4, width)
        self.context = nn.ModuleList(
            _Neighbours(width, _REACHES[n % len(_REACHES)]) for n in range(depth)
        )
        self.halves = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width // 2 * 2))
        # Lets neighbouring frames agree on which of them writes a character.
        self.frames = _Neighbours(width // 2, 1)
        self.logits = nn.Linear(width // 2, tokens)

    def forward(self, strips: Tensor, frames: Tensor) -> Tensor:
        """(batch, height, width) uint8 to logits (batch, width / 2, tokens)."""
        ink = (strips[:, None] / 64).contiguous(memory_format=torch.channels_last)
        features = self.strokes(ink).contiguous(memory_format=torch.channels_last)
        is_own = torch.arange(features.shape[3], device=frames.device) < frames[:, None]
        fine = is_own.to(features.dtype)[:, None, None]
        coarse = fine[..., ::2]
        features = self.parts((features * fine).relu_())
        features = (features * coarse).relu_()
        features = self.shapes(features).add_(features).relu_()
        state = self.glyphs(features.permute(0, 3, 2, 1).flatten(2))
        for layer in self.context:
            state = layer(state, coarse[:, 0].transpose(1, 2))
        halves = self.halves(state).view(state.shape[0], is_own.shape[1], -1)
        return self.logits(self.frames(halves, fine[:, 0].transpose(1, 2)))


class _Neighbours(nn.Module):
    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.near = nn.Conv2d(width, width, (1, 3), padding=(0, reach), dilation=(1, reach))
        self.out = nn.Linear(width, width)

    def forward(self, state: Tensor, is_own: Tensor) -> Tensor:
        """(batch, places, width)."""
        own = (self.norm(state) * is_own)[:, None].permute(0, 3, 1, 2)
        return state + self.out(self.near(own).relu_().permute(0, 2, 3, 1)[:, 0])


class SmallReader(nn.Module):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.glyphs = nn.Sequential(
            *_layer(1, width // 4, (4, 6), (2, FRAME_WIDTH), (1, 2)),
            *_layer(width // 4, width // 2, (4, 3), (2, 1), (1, 1)),
            *_layer(width // 2, width, (STRIP_HEIGHT // 4, 1), (1, 1), (0, 0)),
        )
        self.context = nn.ModuleList(
            nn.Sequential(*_layer(width, width, (1, 3), (1, 1), (0, reach), (1, reach)))
            for reach in (1, 2, 3)
        )
        self.logits = nn.Linear(width, tokens)

    def forward(self, strips: Tensor, frames: Tensor) -> Tensor:
        ink = (strips[:, None] / 255).contiguous(memory_format=torch.channels_last)
        features = self.glyphs(ink).contiguous(memory_format=torch.channels_last)
        for layer in self.context:
            features = features + layer(features)
        return self.logits(features[:, :, 0].transpose(1, 2))


def ctc_losses(logits: Tensor, frames: Tensor, ids: Tensor, lengths: Tensor) -> Tensor:
    """For each strip, minus the log of its tokens' probability. It is 0 if they do not fit."""
    log_shares = logits.float().log_softmax(dim=2)
    # CTC's cost grows with the tokens that it is shown, so each strip shows only its own.
    targets = nn.utils.rnn.pad_sequence(list(ids.cpu().split(lengths.tolist())), True, BLANK)
    tokens = nn.functional.pad(targets, (1, 0), value=BLANK)
    first_places = (targets[:, :, None] == tokens[:, None]).byte().argmax(dim=2)
    own = tokens.to(logits.device)[:, None].expand(-1, logits.shape[1], -1)
    shown = log_shares.gather(2, own)
    if torch.are_deterministic_algorithms_enabled():  # CUDA has no such gradient for CTC
        shown = shown.cpu()
    losses = nn.functional.ctc_loss(
        shown.transpose(0, 1),
        first_places.to(shown.device),
        frames.cpu(),
        lengths.cpu(),
        reduction="none",
        zero_infinity=True,
    )
    # Torch adds each share to its gradient, which cancels only if all tokens are shown.
    is_frame = torch.arange(shown.shape[1])[:, None] < frames.cpu()[:, None, None]
    added = (shown.exp() * is_frame.to(shown.device)).sum(dim=(1, 2)) * (losses != 0)
    return (losses - added + added.detach()).to(logits.device)


def _layer(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int],
    stride: tuple[int, int],
    padding: tuple[int, int],
    dilation: tuple[int, int] = (1, 1),
) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

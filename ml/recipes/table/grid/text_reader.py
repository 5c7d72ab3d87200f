"""The `grid` cell model: convolutions that read a strip of text, trained with CTC."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ml.recipes.table.imaging.strips import STRIP_HEIGHT

FRAME_WIDTH = 2
BLANK = 0


class TextReader(nn.Module):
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

    def forward(self, strips: Tensor) -> Tensor:
        """(batch, height, width) uint8 to logits (batch, width / 2, tokens)."""
        ink = (strips[:, None] / 255).contiguous(memory_format=torch.channels_last)
        features = self.glyphs(ink).contiguous(memory_format=torch.channels_last)
        for layer in self.context:
            features = features + layer(features)
        return self.logits(features[:, :, 0].mT)


def stack_strips(strips: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """The strips padded to one round width, and the number of frames in each."""
    widest = max(strip.shape[1] for strip in strips)
    batch = np.zeros((len(strips), STRIP_HEIGHT, widest + -widest % 16), np.uint8)
    for row, strip in zip(batch, strips, strict=True):
        row[:, : strip.shape[1]] = strip
    return torch.from_numpy(batch), torch.tensor([s.shape[1] // FRAME_WIDTH for s in strips])


def best_paths(logits: Tensor, frames: Tensor) -> list[list[int]]:
    """Each frame's likeliest token, with repeats and blanks taken out."""
    paths = []
    for choices, length in zip(logits.argmax(2).cpu().numpy(), frames.tolist(), strict=True):
        path = choices[:length]
        paths.append(path[(np.diff(path, prepend=BLANK) != 0) & (path != BLANK)].tolist())
    return paths


def chances(logits: Tensor, frames: Tensor, paths: list[list[int]]) -> list[float]:
    """The probability of each strip's tokens, over all the ways to spread them over its frames."""
    ids = torch.tensor([token for path in paths for token in path], dtype=torch.long)
    lengths = torch.tensor([len(path) for path in paths])
    log_shares = logits.float().log_softmax(dim=2).transpose(0, 1).cpu()
    losses = nn.functional.ctc_loss(log_shares, ids, frames, lengths, BLANK, reduction="none")
    return (-losses).exp().clamp(max=1).tolist()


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

"""The network: an encoder, pooling, dropout and one linear layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ml.recipes.text.settings import FinetuneSettings


class Classifier(nn.Module):
    def __init__(self, encoder: Any, settings: FinetuneSettings, classes: int) -> None:
        super().__init__()
        if getattr(encoder, "pooler", None) is not None:
            encoder.pooler.requires_grad_(False)  # unused, so ranks would wait for its gradient
        self.encoder, self._pooling = encoder, settings.pooling
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(encoder.config.hidden_size, classes)

    def forward(self, texts: Sequence[Sequence[int]]) -> Tensor:
        """Logits (texts, classes), from each text's token ids."""
        rows = [torch.tensor(ids) for ids in texts]
        device = self.head.weight.device
        ids = nn.utils.rnn.pad_sequence(rows, True, self.encoder.config.pad_token_id).to(device)
        lengths = torch.tensor([len(row) for row in rows], device=device)[:, None]
        mask = torch.arange(ids.shape[1], device=device) < lengths
        states = self.encoder(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        if self._pooling == "first":
            return self.head(self.dropout(states[:, 0]))
        return self.head(self.dropout((states * mask[..., None]).sum(dim=1) / lengths))

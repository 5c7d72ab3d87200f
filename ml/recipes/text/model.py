"""The network, a saved text model, and the `model` step that writes it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from ml.datasets.rows import as_records, refusing_bad_records
from ml.datasets.stored import note_training
from ml.engine import Config, Context
from ml.nn.saved import copy_network, load_network, load_settings
from ml.recipes.text.pretrained import empty_encoder
from ml.recipes.text.settings import FinetuneSettings
from ml.recipes.text.vocabulary import FILES, Vocabulary

_AT_ONCE = 32


class Classifier(nn.Module):
    """An encoder, pooling, dropout and one linear layer."""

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


class TextClassifier:
    def __init__(self, folder: Path) -> None:
        self._vocabulary = Vocabulary(folder)
        settings = load_settings(folder, FinetuneSettings)
        self.columns, self.classes = self._vocabulary.columns, self._vocabulary.classes
        self._served_columns = self.columns
        network = Classifier(empty_encoder(folder), settings, len(self.classes))
        self._network = load_network(folder, network)

    def to(self, device: str | torch.device) -> Self:
        self._network.to(device)
        return self

    @torch.no_grad()
    def predict(self, rows: Any) -> list[dict[str, Any]]:
        """For each record or string: `prediction`, `confidence`, `probabilities`, `truncated`."""
        with refusing_bad_records():
            texts = self._vocabulary.encode(as_records(rows, self.columns, first_suffices=True))
        by_length = sorted(range(len(texts)), key=lambda n: len(texts[n].ids))
        results = {}
        for start in range(0, len(texts), _AT_ONCE):
            chosen = by_length[start : start + _AT_ONCE]
            logits = self._network([texts[number].ids for number in chosen])
            for number, chances in zip(chosen, logits.softmax(dim=1).tolist(), strict=True):
                results[number] = {
                    "prediction": self.classes[chances.index(max(chances))],
                    "confidence": max(chances),
                    "probabilities": dict(zip(self.classes, chances, strict=True)),
                    "truncated": bool(texts[number].overflowing),
                }
        return [results[number] for number in range(len(texts))]


def assemble_model(config: Config, context: Context) -> dict[str, float]:
    inputs = context.inputs
    note_training(context, inputs["dataset"])
    files = (inputs["vocab"] / name for name in FILES)
    return copy_network(inputs["finetune"], context, inputs["pretrained"] / "config.json", *files)

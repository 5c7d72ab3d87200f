"""The tokenizer and the label map, and the `vocab` step that writes them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tokenizers import Encoding, Tokenizer

from ml.datasets.stored import read_rows
from ml.engine import Context
from ml.engine.base.file_names import TOKENIZER
from ml.nn.saved import load_settings
from ml.reading.parsing import BadRecord
from ml.reading.values import as_name
from ml.recipes.text.dataset import text_of
from ml.recipes.text.settings import Columns, VocabSettings

LABELS = "labels.json"
FILES = (TOKENIZER, LABELS)


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        saved = json.loads((folder / LABELS).read_bytes())
        self.classes: list[str] = saved["classes"]
        self.columns: list[str] = saved["columns"]
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))

    def encode(self, records: Iterable[Mapping[str, Any]]) -> list[Encoding]:
        encoded = self._tokenizer.encode_batch([text_of(row, self.columns) for row in records])
        if not all(text.ids for text in encoded):
            raise BadRecord("its text gives no tokens")
        return encoded


def build_vocab(config: VocabSettings, context: Context) -> dict[str, float]:
    dataset, pretrained = context.inputs["dataset"], context.inputs["pretrained"]
    columns = load_settings(dataset, Columns)
    records = list(read_rows(dataset, "train"))
    classes = sorted({as_name(record[columns.label], columns.label) for record in records})
    (context.output / LABELS).write_text(json.dumps({"classes": classes, "columns": columns.text}))
    encoder = json.loads((pretrained / "config.json").read_bytes())
    limit = min(config.max_tokens, encoder["max_tokens"])
    tokenizer = Tokenizer.from_file(str(pretrained / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit)
    tokenizer.save(str(context.output / TOKENIZER), pretty=False)
    cut = sum(bool(text.overflowing) for text in Vocabulary(context.output).encode(records))
    if cut:
        context.warn(
            f"{cut:,} of {len(records):,} training texts are longer than {limit} tokens "
            "(steps.vocab.max_tokens), and the model reads only their start"
        )
    return {"classes": len(classes), "tokens": tokenizer.get_vocab_size(), "truncated": cut}

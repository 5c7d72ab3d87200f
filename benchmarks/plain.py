"""What `interfaces.py` runs in a new Python: our own calls, and the plain cost of each work.

Usage: plain.py FUNCTION [ARGUMENT...]

Each function yields once it has imported and loaded what it needs. The CPU seconds of the rest are
printed, which is what a server that is already running would spend.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

Work = Iterator[None]


def extract(folder: str) -> Work:
    import trainwright

    model = trainwright.load_model("ready")
    yield
    assert sum(len(model.extract(file)) for file in Path(folder).iterdir())


def extract_rows(folder: str, schema: str) -> Work:
    import trainwright

    model = trainwright.load_model("ready")
    yield
    assert not model.extract_rows(sorted(Path(folder).iterdir()), schema).attrs["failed"]


def predict_tables(folder: str) -> Work:
    import trainwright

    model = trainwright.load_model("ready")
    yield
    model.predict_batch(sorted(Path(folder).iterdir()))


def predict_rows(model: str, file: str) -> Work:
    import pandas as pd

    import trainwright

    ranker = trainwright.load_model(model)
    yield
    ranker.predict(pd.read_parquet(file))


def python_start() -> Work:
    yield


def import_only(*modules: str) -> Work:
    list(map(__import__, modules))
    yield


def file_times(folder: str) -> Work:
    import os

    yield
    for parent, _, names in os.walk(folder):
        for name in names:
            os.lstat(f"{parent}/{name}")


def pdfium_text(folder: str) -> Work:
    import pypdfium2

    yield
    for file in Path(folder).iterdir():
        for page in pypdfium2.PdfDocument(file):
            page.get_textpage().get_text_range()


def pillow_decode(folder: str) -> Work:
    from PIL import Image

    yield
    for file in Path(folder).iterdir():
        Image.open(file).load()


def torch_loop(model: str, rows: str, batch_size: str = "") -> Work:
    """The ranker's own network, on what pyarrow reads. With a batch size, it trains an epoch."""
    import pyarrow.parquet as pq
    import torch

    from ml.recipes.ranking.model import Ranker

    ranker = Ranker(Path(model))
    network = ranker._network.train(bool(batch_size)).requires_grad_()
    size = int(batch_size or 1024)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True) if batch_size else None
    yield
    table = pq.read_table(rows).combine_chunks()
    arrays = {name: table[name].chunk(0) for name in ranker.columns}
    dense, ids = map(torch.from_numpy, ranker._features.encode(arrays, {}))
    labels = torch.tensor(table["clicked"].to_numpy()).float()[:, None]
    with torch.set_grad_enabled(network.training):
        for *inputs, true in zip(*(own.split(size) for own in (dense, ids, labels)), strict=True):
            logits = network(*inputs)
            if optimizer:
                optimizer.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(logits, true).backward()
                optimizer.step()


if __name__ == "__main__":
    work = globals()[sys.argv[1]](*sys.argv[2:])
    next(work)
    started = time.process_time()
    next(work, None)
    print(time.process_time() - started)

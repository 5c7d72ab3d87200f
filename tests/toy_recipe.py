"""A user's recipe that trains in a moment: it learns y = 2x from rows of `id,x,y`.

Faults come from the environment and not from the config, so that they leave the keys alone.
"""

import json
import os
import resource
import shutil
import time
import zlib
from pathlib import Path

import torch
from lightning import LightningModule
from safetensors.torch import load_file
from torch import nn

from trainwright import Config, InputError, Recipe, Source, Step, TrainConfig, fit


class Training(Config):
    dropout: float = 0.0
    train: TrainConfig = TrainConfig(max_steps=30, batch_size=6, lr=0.03, log_every=2)


class Packaging(Config):
    offset: float = 0.0


class Rows:
    def __init__(self, rows, noise=0.0):
        self.rows, self.noise = rows, noise

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        _, x, y = self.rows[index]
        return torch.tensor([x]) + self.noise * torch.randn(1), torch.tensor([y]), index


class Line(LightningModule):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Dropout(dropout))
        self.head = nn.Linear(16, 1)
        self.trained, self.validated = [], []

    def forward(self, x):
        return self.head(self.encoder(x))

    def training_step(self, batch):
        x, y, indices = batch
        self.trained += [(self.global_step, index) for index in indices.tolist()]
        loss = nn.functional.mse_loss(self(x), y)
        self.log("squares", loss)
        return loss * _misbehave(self.global_step, self.global_rank)

    def on_validation_epoch_start(self):
        self.validated = []

    def validation_step(self, batch):
        x, y, indices = batch
        self.validated += indices.tolist()
        return nn.functional.mse_loss(self(x), y)


def _misbehave(step, rank):
    """`TOY_FAULTS` names a folder. A file `<step>-<rank>` in it says what to do there, once."""
    order = Path(os.environ.get("TOY_FAULTS", "/nonexistent"), f"{step}-{rank}")
    if not order.exists():
        return 1.0
    fault = order.read_text()
    order.unlink()
    if fault == "pause":
        paused = order.with_suffix(".paused")
        order.with_suffix(".tmp").write_text(str(os.getpid()))
        order.with_suffix(".tmp").rename(paused)
        while paused.exists():
            time.sleep(0.02)
    elif fault == "raise":
        raise KeyError("a bug of this rank alone")
    elif fault == "reset":
        raise RuntimeError("the feature server says: Connection reset by peer")
    elif fault == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    elif fault == "memory":
        torch.empty(2**60, dtype=torch.uint8)
    elif fault == "stop":
        os.kill(os.getpid(), 15)
    return float("nan") if fault == "nan" else 1.0


def read_rows(config, context):
    rows = {}
    for entry in context.sources["data"]:
        for name in sorted(entry.hashes, key=entry.arrival):
            for line in entry.read(name).decode().split():
                if line.count(",") != 2:
                    raise InputError(f"{name}: '{line}' is not id,x,y")
                key, x, y = line.split(",")
                rows[key] = [key, float(x), float(y)]
    splits = {"train": [], "val": [], "test": []}
    for key, row in sorted(rows.items()):
        split = key.partition("-")[0]
        splits[
            split
            if split in splits
            else ["val", "test", "train", "train"][zlib.crc32(key.encode()) % 4]
        ].append(row)
    (context.output / "rows.json").write_text(json.dumps(splits))
    context.check("has_rows", bool(rows), f"{len(rows)} rows")
    return {"rows": len(rows)}


def _splits(context):
    return json.loads((context.inputs["rows"] / "rows.json").read_text())


def train(config, context):
    splits, module = _splits(context), Line(config.dropout)
    metrics = fit(module, Rows(splits["train"], 0.01), Rows(splits["val"]), config.train, context)
    head = module.head.weight.tolist()
    seen = context.gather({"trained": module.trained, "validated": module.validated, "head": head})
    if context.rank == 0:
        (context.output / "seen.json").write_text(json.dumps(seen))
    return metrics


def package(config, context):
    shutil.copy(context.inputs["train"] / "weights.safetensors", context.output)
    (context.output / "offset").write_text(str(config.offset))
    ids = [row[0] for split in ("train", "val") for row in _splits(context)[split]]
    (context.output / "trained_on.txt").write_text("\n".join(ids))


class Model:
    def __init__(self, folder):
        self.line, self.offset = Line().eval(), float((folder / "offset").read_text())
        self.line.load_state_dict(load_file(folder / "weights.safetensors"))

    def predict(self, x):
        if isinstance(x, list):  # records; it is sure only of the range that it has learnt
            values = [float(record["x"]) for record in x]
            return [{"y": self.predict(v), "confidence": 0.9 if v <= 1 else 0.2} for v in values]
        return self.line(torch.tensor([float(x)])).item() + self.offset


def evaluate(config, context):
    rows = [row for row in _splits(context)["test"] if row[0] not in context.excluded]
    model = Model(context.inputs["model"])
    errors = [abs(model.predict(x) - y) for _, x, y in rows]
    if not errors:
        return {}
    return {"error": sum(errors) / len(errors), "samples": len(errors), "confidence": 0.9}


recipe = Recipe(
    name="toy",
    sources={"data": Source},
    steps=[
        Step("rows", read_rows, inputs=["data"], checks=["has_rows"]),
        Step("train", train, Training, inputs=["rows"], trains=True),
        Step("model", package, Packaging, inputs=["rows", "train"]),
        Step("evaluate", evaluate, inputs=["rows", "model"]),
    ],
    load=Model,
    metric="error",
    metrics={"error": "lower"},
)

"""The sizes and run lengths of the `grid` presets, and of the aligner in every preset."""

from typing import Any


def _train(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    return {"max_steps": steps, "batch_size": batch_size, "lr": lr, "clip": 5.0, **more}


_TINY_ENCODER = {"width": 8, "depth": 1, "hidden": 8}

SMOKE = {
    "sources": {"tables": [{"synthetic": 12}]},
    "steps": {
        "vqvae": {"crop": 32, "codes": 16, "hidden": 8, "train": _train(4, 2, 1e-3)},
        "beit": {"crop": 32, "encoder": _TINY_ENCODER, "train": _train(4, 2, 1e-3)},
        "structure": {"encoder": _TINY_ENCODER, "hidden": 8, "train": _train(4, 2, 1e-3)},
        "cell": {"width": 8, "train": _train(4, 4, 1e-3)},
    },
}
DEMO = {
    "sources": {"tables": [{"synthetic": 1000}]},
    "steps": {
        "vqvae": {"train": _train(160, 8, 2e-3, val_batches=4)},
        "beit": {"train": _train(500, 2, 3e-3, val_batches=10, weight_decay=0.05)},
        "structure": {"train": _train(2000, 2, 3e-3, val_batches=30)},
        "cell": {"max_cells": 25_000, "train": _train(1000, 32, 5e-3, val_batches=20)},
    },
}
CPU = {
    "sources": {"tables": [{"synthetic": 4000}]},
    "steps": {
        "vqvae": {"train": _train(400, 8, 2e-3, val_batches=8)},
        "beit": {"train": _train(3000, 2, 3e-3, val_batches=30, weight_decay=0.05)},
        "structure": {"train": _train(7000, 4, 3e-3, val_batches=50)},
        "cell": {"max_cells": 120_000, "train": _train(4000, 32, 5e-3, val_batches=60)},
    },
}
ALIGNERS = {
    "smoke": {"encoder": _TINY_ENCODER, "hidden": 8, "min_boxed": 4, "train": _train(4, 2, 1e-3)},
    "demo": {"min_boxed": 400, "train": _train(500, 2, 3e-3)},
    "cpu": {"train": _train(1000, 2, 3e-3)},
}

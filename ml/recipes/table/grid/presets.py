"""The sizes and run lengths of the `grid` presets."""

from typing import Any


def _train(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    return {"max_steps": steps, "batch_size": batch_size, "lr": lr, "clip": 5.0, **more}


def _muon(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    return _train(steps, batch_size, lr, optimizer="muon", weight_decay=0.05, **more)


_TINY_ENCODER = {"width": 8, "depth": 1, "hidden": 8}
_SMOKE_ENCODER = {**_TINY_ENCODER, "coarse_width": 8, "coarse_depth": 1}
_ENCODER = {"width": 32, "depth": 2, "hidden": 48, "coarse_width": 48}
_STRUCTURE = {"encoder": _ENCODER, "hidden": 64, "depth": 3}
_READER = {"width": 96, "depth": 4}

SMOKE = {
    "sources": {"tables": [{"synthetic": 12}]},
    "steps": {
        "vqvae": {"crop": 32, "codes": 16, "hidden": 8, "train": _train(4, 2, 1e-3)},
        "beit": {"crop": 32, "encoder": _SMOKE_ENCODER, "train": _train(4, 2, 1e-3)},
        "structure": {
            "encoder": _SMOKE_ENCODER,
            "hidden": 8,
            "depth": 1,
            "train": _muon(4, 2, 1e-3),
        },
        "cell": {"width": 8, "depth": 1, "drawn": 40, "train": _muon(4, 4, 1e-3)},
        "layout": {"width": 8, "depth": 1, "drawn": 4, "train": _muon(4, 2, 1e-4)},
    },
}
DEMO = {
    "sources": {"tables": [{"synthetic": 1000}]},
    "steps": {
        "vqvae": {"train": _train(160, 8, 2e-3, val_batches=4)},
        "beit": {"encoder": _ENCODER, "train": _muon(200, 4, 3e-3, val_batches=5)},
        "structure": {**_STRUCTURE, "train": _muon(1000, 4, 3e-3, val_batches=15)},
        "cell": {
            **_READER,
            "max_cells": 30_000,
            "drawn": 10_000,
            "train": _muon(1200, 48, 5e-3, val_batches=15),
        },
        "layout": {"drawn": 1000, "train": _muon(600, 8, 3e-3)},
    },
}
CPU: dict[str, Any] = {
    "sources": {"tables": [{"synthetic": 4000}]},
    "steps": {
        "vqvae": {"train": _train(400, 8, 2e-3, val_batches=8)},
        "beit": {"encoder": _ENCODER, "train": _muon(800, 4, 3e-3, val_batches=15)},
        "structure": {**_STRUCTURE, "train": _muon(4500, 8, 3e-3, val_batches=25)},
        "cell": {
            **_READER,
            "max_cells": 150_000,
            "drawn": 60_000,
            "train": _muon(4000, 64, 4e-3, val_batches=30),
        },
        "layout": {"train": _muon(4000, 12, 3e-3)},
    },
}
_READY_SIZES: dict[str, dict[str, Any]] = {
    "structure": {"encoder": {**_ENCODER, "coarse_width": 64}, "hidden": 96, "depth": 5},
    "cell": {"width": 160, "depth": 6},
    "layout": {},
}
GPU: dict[str, Any] = {
    "sources": {"tables": [{"synthetic": 20_000}]},
    "steps": {
        "vqvae": {"train": _train(2000, 32, 2e-3, val_batches=8)},
        "beit": {
            "encoder": _READY_SIZES["structure"]["encoder"],
            "train": _muon(5000, 16, 3e-3, val_batches=15),
        },
        "structure": {
            **_READY_SIZES["structure"],
            "train": _muon(20_000, 16, 2.5e-3, val_batches=25),
        },
        "cell": {
            **_READY_SIZES["cell"],
            "max_cells": 500_000,
            "drawn": 200_000,
            "train": _muon(30_000, 256, 2.5e-3, val_batches=30),
        },
        "layout": {"drawn": 30_000, "train": _muon(20_000, 32, 3e-3)},
    },
}
"""The networks of `ready`, which read quickly on a CPU, trained on many times the samples."""


def gpu(init_from: object) -> dict[str, Any]:
    """With a starting point it is `cpu`, as the pace of `fine_tuning` suits those batches."""
    return GPU if init_from is None else cpu(init_from)


def cpu(init_from: object) -> dict[str, Any]:
    """With a starting point, the length and the rate are left for `fine_tuning` to choose."""
    if init_from is None:
        return CPU
    steps = dict(CPU["steps"])
    for part, sizes in _READY_SIZES.items():
        train = {**steps[part]["train"], "max_steps": None, "lr": None}
        steps[part] = {**steps[part], **(sizes if init_from == "ready" else {}), "train": train}
    steps["cell"]["drawn"] = 10_000
    return {**CPU, "steps": steps}

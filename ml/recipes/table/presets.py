"""Sizes and run lengths that suit a purpose. Sources are lists, so that a project's replace them."""

from __future__ import annotations

from typing import Any


def _train(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    return {"max_steps": steps, "batch_size": batch_size, "lr": lr, "clip": 5.0, **more}


_TINY_ENCODER = {"width": 8, "depth": 1}

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "sources": {"tables": [{"synthetic": 12}]},
        "runtime": {"isolate": False},
        "steps": {
            "vqvae": {"crop": 32, "codes": 16, "hidden": 8, "train": _train(4, 2, 1e-3)},
            "beit": {"crop": 32, "encoder": _TINY_ENCODER, "train": _train(4, 2, 1e-3)},
            "structure": {"encoder": _TINY_ENCODER, "hidden": 8, "train": _train(4, 2, 1e-3)},
            "cell": {"width": 8, "train": _train(4, 4, 1e-3)},
        },
    },
    "demo": {
        "sources": {"tables": [{"synthetic": 1200}]},
        "steps": {
            "vqvae": {"train": _train(300, 8, 2e-3, val_batches=8)},
            "beit": {"train": _train(300, 8, 3e-3, val_batches=8, weight_decay=0.05)},
            "structure": {"train": _train(1500, 2, 3e-3, val_batches=30)},
            "cell": {"train": _train(1500, 24, 5e-3, val_batches=20)},
        },
    },
    "cpu": {
        "sources": {"tables": [{"synthetic": 4000}]},
        "steps": {
            "vqvae": {"train": _train(600, 8, 2e-3, val_batches=16)},
            "beit": {"train": _train(1000, 8, 3e-3, val_batches=16, weight_decay=0.05)},
            "structure": {"train": _train(4000, 4, 3e-3, val_batches=50)},
            "cell": {"train": _train(5000, 24, 5e-3, val_batches=80)},
        },
    },
}

"""Sizes and run lengths that suit a purpose. Sources are lists, so a project's replace them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ml.recipes.table.unitable import presets as unitable


def _train(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    return {"max_steps": steps, "batch_size": batch_size, "lr": lr, "clip": 5.0, **more}


_TINY_ENCODER = {"width": 8, "depth": 1, "hidden": 8}
# These networks are too small for threads to help much; a process for each core does.
_TWO_CORES = {"accelerator": "cpu", "devices": 2}

_GRID: dict[str, dict[str, Any]] = {
    "smoke": {
        "sources": {"tables": [{"synthetic": 12}]},
        "runtime": {"isolate": False},
        "steps": {
            "vqvae": {"crop": 32, "codes": 16, "hidden": 8, "train": _train(4, 2, 1e-3)},
            "beit": {"crop": 32, "encoder": _TINY_ENCODER, "train": _train(4, 2, 1e-3)},
            "align": {
                "encoder": _TINY_ENCODER,
                "hidden": 8,
                "min_boxed": 4,
                "train": _train(4, 2, 1e-3),
            },
            "structure": {"encoder": _TINY_ENCODER, "hidden": 8, "train": _train(4, 2, 1e-3)},
            "cell": {"width": 8, "train": _train(4, 4, 1e-3)},
        },
    },
    "demo": {
        "sources": {"tables": [{"synthetic": 1000}]},
        "runtime": _TWO_CORES,
        "steps": {
            "vqvae": {"train": _train(160, 8, 2e-3, val_batches=4)},
            "beit": {"train": _train(500, 2, 3e-3, val_batches=10, weight_decay=0.05)},
            "align": {"min_boxed": 400, "train": _train(500, 2, 3e-3)},
            "structure": {"train": _train(2000, 2, 3e-3, val_batches=30)},
            "cell": {"max_cells": 25_000, "train": _train(1000, 32, 5e-3, val_batches=20)},
        },
    },
    "cpu": {
        "sources": {"tables": [{"synthetic": 4000}]},
        "runtime": _TWO_CORES,
        "steps": {
            "vqvae": {"train": _train(400, 8, 2e-3, val_batches=8)},
            "beit": {"train": _train(3000, 2, 3e-3, val_batches=30, weight_decay=0.05)},
            "align": {"train": _train(1000, 2, 3e-3)},
            "structure": {"train": _train(7000, 4, 3e-3, val_batches=50)},
            "cell": {"max_cells": 120_000, "train": _train(4000, 32, 5e-3, val_batches=60)},
        },
    },
}


def _for_a_cpu(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    preset = _GRID[name]
    if options.get("architecture") != "unitable":
        return preset
    steps = unitable.smoke() if name == "smoke" else unitable.small(1 if name == "demo" else 2)
    sources = {"tables": [{"synthetic": 12 if name == "smoke" else 4000, "simple": True}]}
    return {**preset, "sources": sources, "steps": {"align": preset["steps"]["align"], **steps}}


def _published(size: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("architecture", "unitable") != "unitable":
        raise ValueError(
            f"{size} is a size of the unitable architecture; grid has smoke, demo and cpu"
        )
    is_pretrained = bool(options.get("pretrain", True) or options.get("init_from"))
    return {
        "sources": _GRID["cpu"]["sources"],
        "options": {"architecture": "unitable"},
        "steps": {
            "align": _GRID["cpu"]["steps"]["align"],
            **unitable.published(size, is_pretrained),
        },
    }


PRESETS = {name: partial(_for_a_cpu, name) for name in _GRID}
PRESETS |= {size: partial(_published, size) for size in ("base", "large")}

"""The table presets, for the `unitable` architecture."""

from collections.abc import Mapping
from typing import Any

Preset = dict[str, Any]


def _train(steps: int, batch_size: int, lr: float, **more: Any) -> dict[str, Any]:
    usual = {"clip": 12.0, "weight_decay": 0.05, "val_batches": 8}
    return {"max_steps": steps, "batch_size": batch_size, "lr": lr, **usual, **more}


def smoke() -> Preset:
    network = {"encoder": {"width": 16, "heads": 2, "depth": 1}, "train": _train(4, 2, 1e-3)}
    sequence = {**network, "image": [64, 64], "decoder_depth": 1}
    steps = {
        "vqvae": {"crop": 32, "codes": 16, "hidden": 8, "train": _train(4, 2, 1e-3)},
        "beit": {**network, "crop": 64, "min_block": 2},
        "structure": sequence,
        "bbox": sequence,
        "cell": {**sequence, "image": [32, 64], "max_tokens": 24, "max_cells": 200},
    }
    return {"sources": {"tables": [{"synthetic": 12, "simple": True}]}, "steps": steps}


def small(length: int) -> Preset:
    """For simple tables on a CPU. `length` multiplies the steps."""
    network = {"encoder": {"stem": "conv", "width": 96, "heads": 4, "depth": 2}, "dropout": 0.0}
    sequence = {**network, "image": [160, 160], "decoder_depth": 2}
    steps = {
        "vqvae": {"crop": 80, "crowding_weight": 3e-4, "train": _train(600 * length, 4, 1e-3)},
        "beit": {**network, "crop": 160, "min_block": 4, "train": _train(200 * length, 16, 1e-3)},
        "structure": {**sequence, "train": _train(1600 * length, 16, 1.5e-3)},
        "bbox": {**sequence, "train": _train(2400 * length, 16, 1.5e-3)},
        "cell": {**sequence, "image": [32, 160], "train": _train(1500 * length, 32, 1.5e-3)},
    }
    return {"sources": {"tables": [{"synthetic": 4000, "simple": True}]}, "steps": steps}


def published(size: str, options: Mapping[str, Any]) -> Preset:
    """UniTable's sizes and optimizer settings. The batch sizes and the lengths are our choice."""
    width, heads, depth, codes, hidden = {
        "base": (512, 8, 4, 8192, 256),
        "large": (768, 12, 12, 16384, 512),
    }[size]
    encoder = {"width": width, "heads": heads, "depth": depth}

    def train(lr: float, epochs: int, **more: Any) -> dict[str, Any]:
        sizes = {"epochs": epochs, "batch_size": 64, "micro_batch_size": 8, "val_batches": 16}
        return {**sizes, "lr": lr, "clip": 12.0, "weight_decay": 0.05, **more}

    is_pretrained = options.get("pretrain", True) or options.get("init_from")
    frozen = {"freeze": {"encoder": 1 / 6}} if is_pretrained else {}
    steps = {
        "vqvae": {
            "crop": 224,
            "codes": codes,
            "code_width": 512,
            "hidden": hidden,
            "train": train(1e-4, 24),
        },
        "beit": {"encoder": encoder, "train": train(5e-4, 24)},
        "structure": {"encoder": encoder, "train": train(1e-4, 24, **frozen)},
        "bbox": {"encoder": encoder, "train": train(3e-4, 24, **frozen)},
        "cell": {"encoder": encoder, "train": train(1e-4, 24, **frozen)},
    }
    return {"sources": {"tables": [{"synthetic": 4000}]}, "steps": steps}

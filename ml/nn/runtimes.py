"""The `runtime` sections of the recipes' presets. None of this enters a key."""

from typing import Any

IN_PROCESS: dict[str, Any] = {"isolate": False}
TWO_CORES: dict[str, Any] = {"accelerator": "cpu", "devices": 2}
"""Small networks gain little from threads, and more from a process for each core."""
ON_A_GPU: dict[str, Any] = {
    "precision": "bf16",
    "tf32": True,
    "workers": 4,
    "ddp": {"gradient_as_bucket_view": True},
}
"""bf16, since unlike fp16 it has the range of 32 bits and never skips a step."""
SHARDED: dict[str, Any] = {**ON_A_GPU, "strategy": "fsdp"}
"""For hundreds of millions of parameters, whose optimizer's state takes gigabytes of each GPU."""

"""Each rank's peak memory with DDP and with FSDP, on four CPU ranks. Usage: sharding.py NEW_FOLDER

The model is the `lm` recipe's Llama with 200 million parameters. It trains, validates and saves a
checkpoint. Its sequences are short, so that the weights and their state are what is measured.
"""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from measuring import new_folder, report, trainwright

from ml.engine.base.process import repeatedly

NETWORK = {"context": 32, "width": 1024, "depth": 14, "heads": 16, "hidden": 4096}
TRAIN = {"max_steps": 3, "batch_size": 4, "val_batches": 1, "validate_every": 2}


def note_peaks(peaks: dict[int, float]) -> None:
    """The system's own high-water mark, so that no peak falls between two looks."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError, KeyError, IndexError):
            if "launch.worker" in " ".join(process.cmdline()):
                rank = int(process.environ()["RANK"])
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
                peaks[rank] = max(peaks.get(rank, 0), peak)


def measure(work: Path, strategy: str) -> dict[str, Any]:
    project, peaks = work / f"{strategy}.yaml", {}
    settings = {
        "recipe": "lm",
        "preset": "demo",
        "runtime": {"devices": 4, "strategy": strategy},
        "steps": {"pretrain": {**NETWORK, "dropout": 0.0, "train": TRAIN}},
    }
    project.write_text(json.dumps(settings))
    with repeatedly(lambda: note_peaks(peaks), 0.1):
        run = trainwright(work / strategy, "run", project, "--select", "pretrain", "--json")
    return {
        "peak_gb": [peaks[rank] for rank in range(4)],
        **run.json["steps"]["pretrain"]["metrics"],
    }


def main(folder: str) -> None:
    work = new_folder(folder)
    fsdp, ddp = measure(work, "fsdp"), measure(work, "ddp")
    shares = [own / other for own, other in zip(fsdp["peak_gb"], ddp["peak_gb"], strict=True)]
    report(ddp=ddp, fsdp=fsdp, share_of_ddp=shares)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)

"""Usage: unitable_training.py NEW_FOLDER {demo,sizes}

`demo` runs configs/unitable.yaml. `sizes` takes one real training step, on one table, in every
network of the presets `base` and `large`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from measuring import new_folder, report, step_seconds, trainwright

CONFIG = Path(__file__).parents[1] / "configs" / "unitable.yaml"
NETWORKS = ("vqvae", "beit", "structure", "bbox", "cell")


def demo(work: Path) -> None:
    run = trainwright(work, "run", CONFIG, "--json")
    report(
        minutes=run.seconds / 60,
        peak_gb=run.peak_gb,
        step_seconds=step_seconds(run),
        scores=run.json["steps"]["evaluate"]["metrics"],
    )


def sizes(work: Path) -> None:
    figures = {}
    for preset in ("base", "large"):
        steps = {
            name: {"train": {"max_steps": 1, "batch_size": 1, "val_batches": 1}}
            for name in NETWORKS
        }
        for name in NETWORKS[2:]:
            steps[name]["train"]["freeze"] = None  # or the one step would leave the encoder out
        sources = {"tables": [{"synthetic": 4, "simple": True}]}
        settings = {"recipe": "table", "preset": preset, "sources": sources, "steps": steps}
        (project := work / f"{preset}.yaml").write_text(json.dumps(settings))
        run = trainwright(work / "home", "run", project, "--select", "model", "--json")
        metrics = {name: run.json["steps"][name]["metrics"] for name in NETWORKS}
        figures[preset] = {
            "peak_gb": run.peak_gb,
            **{
                n: {k: m[k] for k in ("steps", "parameters", "val_loss")}
                for n, m in metrics.items()
            },
        }
    report(**figures)


if __name__ == "__main__":
    parts = {"demo": demo, "sizes": sizes}
    if len(sys.argv) != 3 or sys.argv[2] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[2]](new_folder(sys.argv[1]))

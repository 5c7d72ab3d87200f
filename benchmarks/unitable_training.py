"""Usage: unitable_training.py NEW_FOLDER {demo,sizes}

`demo` runs configs/unitable.yaml, and scores it on 300 newly drawn tables. `sizes` takes one real
training step, on one table, in every network of the presets `base` and `large`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from measuring import new_folder, report, step_seconds, trainwright

CONFIG = Path(__file__).parents[1] / "configs" / "unitable.yaml"
NEW_TABLES = range(10**6, 10**6 + 300)
NETWORKS = ("vqvae", "beit", "structure", "bbox", "cell")


def demo(work: Path) -> None:
    run = trainwright(work, "run", CONFIG, "--json")
    report(
        minutes=run.seconds / 60,
        peak_gb=run.peak_gb,
        step_seconds=step_seconds(run),
        scores=score_new_tables(Path(run.json["steps"]["model"]["path"])),
    )


def score_new_tables(folder: Path) -> dict[str, float]:
    from ml.recipes.table.metrics.scores import score_table, summarise
    from ml.recipes.table.steps.architectures import load_table_model
    from ml.recipes.table.synthetic import generate

    model = load_table_model(folder)
    images, labels = zip(*(generate(number, simple=True) for number in NEW_TABLES), strict=True)
    pairs = zip(model.predict_batch(images), labels, strict=True)
    return summarise(
        [score_table(table, label, model.recogniser.box_kind) for table, label in pairs]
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
        settings["runtime"] = {"precision": 32, "workers": 0}  # the presets' own suit a GPU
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

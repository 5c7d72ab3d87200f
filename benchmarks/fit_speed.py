"""`fit` against a bare PyTorch loop, and one rank against two. Usage: fit_speed.py NEW_FOLDER

The model is the table recipe's structure model at its usual size. `fit` runs as its real step, with
Parquet reads, decoding, augmentation, checkpoints and MLflow; the bare loop gets the very same
batches from memory. Every trainer has one thread. The first steps are left out of each rate, since
they compile kernels.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from statistics import median

from measuring import new_folder, report, trainwright

from ml.engine.base.process import set_library_defaults

STEPS, WARM_STEPS, BATCH, ROUNDS = 160, 40, 4, 3
TRAIN = {
    "optimizer": "adamw",
    "max_steps": STEPS,
    "batch_size": BATCH,
    "validate_every": STEPS,
    "checkpoint_every": 100,
}
RUNTIMES = {
    "fit": "{devices: 1, workers: 1}",
    "fit_without_a_loader_process": "{devices: 1}",
    "fit_on_two_ranks": "{devices: 2}",
}


def fit_rate(home: Path, project: Path, runtime: str, seed: int) -> tuple[float, dict[str, Path]]:
    """From the times of the points in MLflow, so that all that happens between steps counts."""
    from mlflow import MlflowClient

    settings = ["--set", f"runtime={runtime}", "--set", f"seed={seed}", "--select", "structure"]
    steps = trainwright(home, "run", project, *settings, "--json").json["steps"]
    folder = Path(steps["structure"]["path"])
    run_id = json.loads((folder / "step.json").read_text())["run_id"]
    (folder / "step.json").unlink()  # the runtime is in no key, so the next one would be cached
    points = MlflowClient(f"sqlite:///{home}/mlflow.db").get_metric_history(run_id, "train_loss")
    times = {point.step: point.timestamp / 1000 for point in points}
    rate = (STEPS - WARM_STEPS) * BATCH / (times[STEPS] - times[WARM_STEPS])
    return rate, {name: Path(steps[name]["path"]) for name in ("dataset", "align")}


def bare_rate(inputs: dict[str, Path], seed: int) -> float:
    import torch

    from ml.engine import Context, TrainConfig
    from ml.engine.training.batches import BatchOrder, make_loader
    from ml.recipes.table.grid.presets import CPU
    from ml.recipes.table.grid.settings import StructureSettings
    from ml.recipes.table.grid.split_merge import SplitMerge
    from ml.recipes.table.grid.structure_examples import GridExamples, boxed_samples
    from ml.recipes.table.grid.structure_losses import batch_losses

    context = Context(Path(), inputs, _seed=seed)
    examples = GridExamples(boxed_samples(context, "train"), with_prose=True)
    order = BatchOrder(len(examples), TrainConfig(**TRAIN), STEPS, context, examples.sizes())
    batches = list(make_loader(examples, order, list, context))
    module = SplitMerge(StructureSettings(**CPU["steps"]["structure"]))
    optimizer = torch.optim.AdamW(module.parameters(), 3e-3, fused=True)
    for step, batch in enumerate(batches):
        if step == WARM_STEPS:
            started = time.perf_counter()
        loss = sum(batch_losses(module, batch).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (STEPS - WARM_STEPS) * BATCH / (time.perf_counter() - started)


def main(folder: str) -> None:
    from concurrent.futures import ProcessPoolExecutor

    os.environ["OMP_NUM_THREADS"] = "1"
    set_library_defaults()
    work = new_folder(folder)
    settings = {
        "recipe": "table",
        "sources": {"tables": [{"synthetic": 200}]},
        "options": {"pretrain": False},
        "steps": {"structure": {"train": TRAIN}},
    }
    (project := work / "speed.yaml").write_text(json.dumps(settings))
    rates: dict[str, list[float]] = {name: [] for name in (*RUNTIMES, "bare")}
    for seed in range(ROUNDS):
        for name, runtime in RUNTIMES.items():
            rate, inputs = fit_rate(work / "home", project, runtime, seed)
            rates[name].append(rate)
        with ProcessPoolExecutor(1) as fresh:  # as cold as each `fit` is
            rates["bare"].append(fresh.submit(bare_rate, inputs, seed).result())
    typical = {name: median(values) for name, values in rates.items()}
    report(
        samples_per_second=rates,
        share_of_bare={name: typical[name] / typical["bare"] for name in list(RUNTIMES)[:2]},
        two_ranks_over_one=typical["fit_on_two_ranks"] / typical["fit_without_a_loader_process"],
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)

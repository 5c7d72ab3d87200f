"""`ranking` at the size of real logs, and retrained every week for a year.

Usage: retraining.py NEW FIGURE [ROWS]

  dataset   The first `dataset` on 90 days of Parquet with 30 columns, and then with one day more
  plain     The same without `id`, `group` or `test_days`, so that whole rows are hashed
  large     The memory of a whole `run`, on ten million rows unless ROWS says otherwise
  predict   `predict` on a million rows, into Parquet and into CSV
  backfill  52 weekly dates by `backfill`, and then `gc`
  schedule  52 weekly ticks of the schedule, each with its job and the gate, and then `gc`
  warm      The steps that a start from the champion needs for the score of a cold one

The clicks are made up. What readers like drifts from day to day, and new items keep arriving. ROWS
is the number of rows in all, or for the last three on each day. The exit status is 1 if a target is
missed.
"""

import json
import os
import resource
import shutil
import sys
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import command, new_folder, report, step_seconds, trainwright

FIRST = date(2025, 1, 1)
NUMBERS, CATEGORIES, FLAGS = 16, 6, 2
COLUMNS = {
    "labels": ["clicked"],
    "continuous": [f"number_{n}" for n in range(NUMBERS)],
    "binary": [f"flag_{n}" for n in range(FLAGS)],
    "categorical": ["item", *(f"kind_{n}" for n in range(CATEGORIES))],
}
WEEKLY = {"id": "click_id", "group": "request_id", "test_days": 7}
SMALL = {"blocks": 1, "block_width": 32, "mask_width": 16, "hidden": 32}
FILE, HOME = Path("clicks.yaml"), Path("home")


def clicks(day: int, count: int) -> pa.Table:
    rng, world = np.random.default_rng([1, day]), np.random.default_rng(0)
    turn = day / 365 * np.pi

    def taste(*shape: int) -> np.ndarray:
        return np.cos(turn) * world.normal(size=shape) + np.sin(turn) * world.normal(size=shape)

    numbers, flags = rng.normal(size=(count, NUMBERS)), rng.random((count, FLAGS)) < 0.3
    kinds, item = (
        rng.integers(20, size=(count, CATEGORIES)),
        2 * day + rng.integers(300, size=count),
    )
    logit = 0.25 * numbers @ taste(NUMBERS) + 0.6 * numbers[:, 0] * numbers[:, 1] + flags[:, 0]
    logit += 0.4 * taste(CATEGORIES, 20)[range(CATEGORIES), kinds].sum(axis=1) + taste(2000)[item]
    ids = day * 10**8 + np.arange(count)
    seconds = (FIRST + timedelta(day) - date(1970, 1, 1)).days * 86_400 + ids % 86_400

    def named(prefix: str, values: np.ndarray) -> pa.Array:
        return pa.array([f"{prefix}-{n}" for n in range(values.max() + 1)]).take(values)

    columns = {
        "click_id": ids,
        "request_id": ids // 10,
        "user": named("user", rng.integers(50_000, size=count)),
        "at": pa.array(seconds, pa.timestamp("s")),
        "clicked": rng.random(count) < 1 / (1 + np.exp(1.5 - logit)),
        "item": named("item", item),
        **{f"number_{n}": numbers[:, n].astype("f4") for n in range(NUMBERS)},
        **{f"flag_{n}": flags[:, n] for n in range(FLAGS)},
        **{f"kind_{n}": named("kind", kinds[:, n]) for n in range(CATEGORIES)},
    }
    assert len(columns) == 30
    return pa.table(columns)


def write_days(days: range, count: int) -> date:
    for day in days:
        folder = Path(f"data/dt={FIRST + timedelta(day)}")
        folder.mkdir(parents=True)
        pq.write_table(clicks(day, count), folder / "clicks.parquet")
    return FIRST + timedelta(days[-1])


def write_project(dataset: dict[str, Any], train: dict[str, Any], window: int, **more: Any) -> None:
    project = {
        "recipe": "ranking",
        "start": str(FIRST),
        "sources": {"rows": {"path": "data", "window": window}},
        "steps": {"dataset": COLUMNS | dataset, "train": train},
    }
    FILE.write_text(json.dumps(project | more))


def cpu_seconds() -> float:
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def dataset(rows: int = 9_000_000, settings: dict[str, Any] = WEEKLY) -> bool:
    """Each time is of a whole `run --select dataset`, after one on a few rows for the imports."""
    write_project(settings | {"test_days": None}, {}, 365)
    command("run", FILE, "--select", "dataset", "--date", write_days(range(1), 100))
    shutil.rmtree("data")
    write_project(settings, {}, 365)
    figures = {}
    for name, days in (("first", range(90)), ("one_day_more", range(90, 91))):
        day = write_days(days, rows // 90)
        time.sleep(2)  # the hash of a file that is newer is not remembered
        started, before = time.monotonic(), cpu_seconds()
        command("run", FILE, "--select", "dataset", "--date", day)
        figures[name] = {
            "seconds": round(time.monotonic() - started, 1),
            "cpu_seconds": round(cpu_seconds() - before, 1),
        }
    first, later = (own["seconds"] for own in figures.values())
    report(rows=rows, rows_a_second=round(rows / first), share=round(later / first, 3), **figures)
    return rows / first >= 200_000 and later <= first / 10


def plain(rows: int = 9_000_000) -> bool:
    return dataset(rows, {})


def large(rows: int = 10_000_000) -> bool:
    """Ninety days of that many rows are trained on, beside those for validation and the test."""
    day = write_days(range(97), round(rows / 0.95 / 90) + 100)
    write_project(WEEKLY, SMALL | {"train": {"epochs": 1, "batch_size": 4096, "lr": 0.01}}, 365)
    before = cpu_seconds()
    run = trainwright(HOME, "run", FILE, "--date", day, "--json")
    steps = run.json["steps"]
    report(
        trained_rows=steps["train"]["metrics"]["samples"],
        peak_gb=round(run.peak_gb, 2),
        seconds=step_seconds(run),
        cpu_seconds=round(cpu_seconds() - before),
        scores={name: steps["evaluate"]["metrics"][name] for name in ("rce", "ndcg", "mrr")},
    )
    return run.peak_gb < 2


def predict(rows: int = 1_000_000) -> bool:
    write_project({}, {"train": {"max_steps": 5}}, 365, runtime={"isolate": False})
    day = write_days(range(1), 20_000)
    model = command("run", FILE, "--select", "model", "--date", day)["steps"]["model"]["path"]
    pq.write_table(clicks(1, rows), "new.parquet")
    figures = {}
    for kind in ("parquet", "csv"):
        before = cpu_seconds()
        run = trainwright(HOME, "predict", model, "new.parquet", "--format", kind)
        used = cpu_seconds() - before
        figures[kind] = {"seconds": round(run.seconds, 1), "cpu_seconds": round(used, 1)}
    report(rows=rows, **figures)
    return all(own["seconds"] < 15 for own in figures.values())


def _weekly_project(steps: int = 60) -> None:
    train = SMALL | {"train": {"max_steps": steps, "batch_size": 256, "lr": 0.01, "ema": None}}
    settings = {"options": {"init_from": "champion"}, "runtime": {"isolate": False}}
    write_project(WEEKLY, train, 35, schedule="0 2 * * 2", **settings)


def _year(rows: int, retrain: Any) -> bool:
    _weekly_project()
    os.environ["TRAINWRIGHT_PROJECTS"] = str(FILE)
    write_days(range(7), rows)
    seconds, cpu = [], []
    for week in range(1, 53):
        day = write_days(range(7 * week, 7 * week + 7), rows)
        started, before = time.monotonic(), cpu_seconds()
        retrain(day)
        seconds.append(round(time.monotonic() - started, 2))
        cpu.append(round(cpu_seconds() - before, 2))
    before_gc = _megabytes(HOME / "store")
    command("gc", "--delete")
    status = command("status", FILE)
    held = {step.name: len(list(step.glob("*/"))) for step in sorted(HOME.glob("store/[!_]*"))}
    days = len(list(HOME.glob("store/_shared/folders/*")))
    report(
        versions=status["version_count"],
        champion=status["champion"] and status["champion"]["version"],
        seconds={"tenth": seconds[9], "last": seconds[-1]},
        cpu_seconds={"tenth": cpu[9], "last": cpu[-1]},
        median_cpu_seconds={"weeks_8_to_12": median(cpu[7:12]), "last_5": median(cpu[-5:])},
        store_megabytes={"before_gc": before_gc, "after_gc": _megabytes(HOME / "store")},
        outputs_after_gc=held,
        prepared_days_after_gc=days,
    )
    # The newest date, the champion and the challenger keep their data. Times vary by a tenth.
    return held["dataset"] <= 3 and days <= 3 * 35 and median(cpu[-5:]) <= 1.1 * median(cpu[7:12])


def _megabytes(folder: Path) -> float:
    """Hard links count once."""
    statuses = (file.stat() for file in folder.rglob("*") if file.is_file())
    return round(sum({own.st_ino: own.st_size for own in statuses}.values()) / 1e6, 1)


def backfill(rows: int = 1000) -> bool:
    return _year(rows, lambda day: command("backfill", FILE, "--from", day, "--to", day))


def schedule(rows: int = 1000) -> bool:
    """It does what the daemon would: a tick, the job that this asks for, and then the gate."""
    import dagster as dg

    from pipelines.orchestration.instance import open_instance
    from trainwright.definitions import for_projects

    _weekly_project()
    definitions = for_projects(FILE)
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}

    def retrain(day: date) -> None:
        moment = datetime(day.year, day.month, day.day, 2, tzinfo=UTC)
        tick = dg.build_schedule_context(
            instance, moment, repository_def=definitions.get_repository_def()
        )
        [request] = definitions.resolve_schedule_def("clicks_schedule").evaluate_tick(tick)[0]
        definitions.resolve_job_def("clicks_train").execute_in_process(
            quiet, instance, partition_key=request.partition_key, tags=request.tags
        )
        definitions.resolve_job_def("clicks_promote").execute_in_process(quiet, instance)

    with open_instance(HOME.resolve()) as instance:
        return _year(rows, retrain)


def warm(rows: int = 4000) -> bool:
    """The champion is a week old. Each length has three seeds, and the best cold one counts."""

    def score(steps: int, *more: str) -> float:
        settings = [f"steps.train.train.max_steps={steps}", *more]
        arguments = ["run", FILE, "--date", day, "--select", "evaluate"]
        arguments += [part for own in settings for part in ("--set", own)]
        runs = (command(*arguments, "--set", f"seed={seed}") for seed in range(3))
        return round(fmean(run["steps"]["evaluate"]["metrics"]["rce"] for run in runs), 2)

    _weekly_project(900)
    command("run", FILE, "--date", write_days(range(35), rows))
    day = write_days(range(35, 42), rows)
    cold = {steps: score(steps, "options.init_from=null") for steps in (300, 900, 1800)}
    best = max(cold, key=cold.__getitem__)
    started = {steps: score(steps) for steps in (best // 9, best // 3, best)}
    report(rce_by_steps={"cold": cold, "from_the_champion": started})
    return started[best // 3] >= cold[best]


if __name__ == "__main__":
    figures = {
        own.__name__: own for own in (dataset, plain, large, predict, backfill, schedule, warm)
    }
    if len(sys.argv) < 3 or sys.argv[2] not in figures:
        sys.exit(__doc__)
    os.chdir(new_folder(sys.argv[1]))
    os.environ["TRAINWRIGHT_HOME"] = str(HOME.resolve())
    sys.exit(not figures[sys.argv[2]](*map(int, sys.argv[3:])))

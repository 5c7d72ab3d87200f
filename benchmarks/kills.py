"""`kill -9` at seeded random moments, against an undisturbed run. Usage: kills.py NEW [KILLS]

A sequence starts from an empty home, and runs a small table project on two ranks for two dates, so
that the gate has a champion to compare with. In each stage, the command, an agent or a rank is
killed at a random moment, and a command that has died is started anew. A sequence must end with
the undisturbed weights, versions and champion, and no process may outlive its command.
"""

from __future__ import annotations

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import psutil
from measuring import PROGRAM, new_folder, report, trainwright

from ml.recipes.table.synthetic import generate

DATES, TABLES = ("2026-01-04", "2026-01-11"), 30
START, SECONDS_TO_END = "start", 15
TRAIN = {"max_steps": 60, "checkpoint_every": 10}
MODULES = {"agent": "ml.engine.launch.agent", "rank": "ml.engine.launch.worker"}


def write_project(work: Path) -> Path:
    for number in range(len(DATES) * TABLES):
        image, table = generate(number, simple=True)
        (drop := work / "tables" / DATES[number // TABLES]).mkdir(parents=True, exist_ok=True)
        (drop / f"{number}.png").write_bytes(image)
        (drop / f"{number}.json").write_text(table.to_json())
    settings = {
        "recipe": "table",
        "preset": "smoke",
        "sources": {"tables": {"path": "tables"}},
        "steps": {name: {"train": TRAIN} for name in ("vqvae", "beit", "structure", "cell")},
        "runtime": {"devices": 2, "accelerator": "cpu", "isolate": True},
    }
    (project := work / "kills.yaml").write_text(json.dumps(settings))
    return project


def processes_of(home: Path) -> list[psutil.Process]:
    """By their environment, which also finds one whose parent has gone."""
    everyone = psutil.process_iter(["environ", "cmdline"])
    return [p for p in everyone if (p.info["environ"] or {}).get("TRAINWRIGHT_HOME") == str(home)]


def ending(home: Path, project: Path) -> dict[str, Any]:
    status = trainwright(home, "status", project, "--json").json
    weights = sorted(home.glob("store/model/*/**/*.safetensors"))
    assert weights, "there is nothing to compare"
    return {
        "weights": {
            str(file.relative_to(home)): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in weights
        },
        "versions": [(each["version"], each["scores"]) for each in status["versions"]],
        "champion": status["champion"]["version"],
    }


def start(project: Path, home: Path, day: str, log: IO[str] | int) -> subprocess.Popen[str]:
    command = [str(PROGRAM), "run", str(project), "--date", day]
    environment = {**os.environ, "TRAINWRIGHT_HOME": str(home)}
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=log, env=environment, text=True
    )


def stages_of(project: Path, home: Path, day: str) -> dict[str, float]:
    """Each lasts from a step's first line to the next step's. `register` ends with the gate."""
    command, began = start(project, home, day, subprocess.PIPE), {START: time.monotonic()}
    for line in command.stderr or ():
        step, said, *_ = line.split()
        if said != "cached":
            began.setdefault(step, time.monotonic())
    if command.wait():
        sys.exit("the undisturbed run failed")
    spans = pairwise([*began.values(), time.monotonic()])
    return {step: end - first for step, (first, end) in zip(began, spans, strict=True)}


class Run:
    """The command for one date, which is started again until it succeeds."""

    def __init__(self, project: Path, home: Path, day: str) -> None:
        self._project, self._home, self._day = project, home, day
        self._log = home.with_name(f"{home.name}-{day}.log")
        self._command = self._start()
        self.left_behind: set[int] = set()

    def steps_heard(self) -> list[str]:
        return [line.partition(" ")[0] for line in self._log.read_text().splitlines()]

    def go_on_until(self, is_time: Callable[[], bool]) -> bool:
        """False if it has succeeded before that."""
        while True:
            if (status := self._command.poll()) is not None:
                self._note_survivors()
                if status == 0:
                    return False
                if status != -signal.SIGKILL:
                    sys.exit(f"the command failed by itself; see {self._log}")
                self._command = self._start()
            if is_time():
                return True
            time.sleep(0.05)

    def reach(self, stage: str, seconds: float) -> bool:
        self.go_on_until(lambda: stage in self.steps_heard())
        moment = time.monotonic() + seconds
        return self.go_on_until(lambda: time.monotonic() >= moment)

    def kill_one(self, rng: random.Random) -> str | None:
        running = sorted(processes_of(self._home), key=lambda process: process.pid)
        targets = {"command": [psutil.Process(self._command.pid)]}
        for kind, module in MODULES.items():
            if found := [p for p in running if module in " ".join(p.info["cmdline"] or ())]:
                targets[kind] = found
        kind = rng.choice(list(targets))
        try:
            rng.choice(targets[kind]).kill()
        except psutil.NoSuchProcess:
            return None
        if kind == "command" and self._command.wait() == 0:
            return None
        return kind

    def _start(self) -> subprocess.Popen[str]:
        with self._log.open("a") as log:
            print(START, file=log, flush=True)
            return start(self._project, self._home, self._day, log)

    def _note_survivors(self) -> None:
        _, alive = psutil.wait_procs(processes_of(self._home), SECONDS_TO_END)
        self.left_behind |= {p.pid for p in alive if p.status() != psutil.STATUS_ZOMBIE}


def main(folder: str, kills: str = "100") -> None:
    work, rng = new_folder(folder), random.Random(0)
    project = write_project(work)
    stages = {day: stages_of(project, work / "undisturbed", day) for day in DATES}
    expected = ending(work / "undisturbed", project)
    victims: Counter[str] = Counter()
    during: Counter[str] = Counter()
    same: list[bool] = []
    left_behind = 0
    while victims.total() < int(kills):
        home = work / f"sequence-{len(same)}"
        for day in DATES:
            run = Run(project, home, day)
            for stage, seconds in stages[day].items():
                is_running = run.reach(stage, rng.uniform(0, seconds))
                if is_running and (victim := run.kill_one(rng)):
                    victims[victim] += 1
                    during[run.steps_heard()[-1]] += 1
            run.go_on_until(lambda: False)
            left_behind += len(run.left_behind)
        same.append(ending(home, project) == expected)
    report(
        undisturbed=expected,
        victims=victims,
        during=during,
        sequences=len(same),
        ended_the_same=sum(same),
        processes_left=left_behind,
    )
    sys.exit(not all(same) or left_behind > 0)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)

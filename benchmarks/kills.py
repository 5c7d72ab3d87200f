"""`kill -9` at seeded random moments, against an undisturbed run. Usage: kills.py NEW [KILLS]

A sequence starts from an empty home, and runs a small table project on two ranks for two dates, so
that the gate has a champion to compare with. The command, its agent or a rank is killed again and
again, and a command that has ended without success is started anew. A sequence must end with the
undisturbed weights, versions and champion, and no process may outlive its command.
"""

from __future__ import annotations

import hashlib
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from measuring import PROGRAM, new_folder, report, trainwright

from ml.recipes.table.synthetic import generate

DATES, TABLES = ("2026-01-04", "2026-01-11"), 30
LONGEST_WAIT, SECONDS_TO_END = 24, 15
KILLS_THAT_END_A_STEP = 3
TRAIN = {"max_steps": 100, "checkpoint_every": 10}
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
    return {
        "weights": {
            str(file.relative_to(home)): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in weights
        },
        "versions": [(each["version"], each["scores"]) for each in status["versions"]],
        "champion": status["champion"]["version"],
    }


class Killer:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._rng = random.Random(0)
        self.victims: Counter[str] = Counter()
        self.last_heard_from: Counter[str] = Counter()
        self.left_behind = 0

    def has_finished(self, home: Path, day: str) -> bool:
        """Starts the command once, and kills until it ends."""
        log, kills = home.with_suffix(".log"), 0
        with log.open("a") as output:
            print("start", file=output, flush=True)
            command = subprocess.Popen(
                [PROGRAM, "run", self._project, "--date", day],
                stdout=subprocess.DEVNULL,
                stderr=output,
                env={**os.environ, "TRAINWRIGHT_HOME": str(home)},
            )
        while command.poll() is None:
            try:
                command.wait(self._rng.uniform(0, LONGEST_WAIT))
            except subprocess.TimeoutExpired:
                self.last_heard_from[log.read_text().splitlines()[-1].partition(" ")[0]] += 1
                self._kill_one(command.pid, home)
                kills += 1
        _, alive = psutil.wait_procs(processes_of(home), SECONDS_TO_END)
        self.left_behind += sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)
        if command.returncode > 0 and kills < KILLS_THAT_END_A_STEP:
            sys.exit(f"the command failed by itself; see {log}")
        return command.returncode == 0

    def _kill_one(self, command: int, home: Path) -> None:
        running = processes_of(home)
        targets = {"command": [psutil.Process(command)]}
        for kind, module in MODULES.items():
            started = (p for p in running if module in " ".join(p.info["cmdline"] or ()))
            if found := sorted(started, key=lambda process: process.pid):
                targets[kind] = found
        kind = self._rng.choice(list(targets))
        with suppress(psutil.NoSuchProcess):
            self._rng.choice(targets[kind]).kill()
            self.victims[kind] += 1


def main(folder: str, kills: str = "100") -> None:
    work = new_folder(folder)
    project, started = write_project(work), time.monotonic()
    for day in DATES:
        trainwright(work / "undisturbed", "run", project, "--date", day)
    expected = ending(work / "undisturbed", project)
    killer, same = Killer(project), []
    while killer.victims.total() < int(kills):
        home = work / f"sequence {len(same)}"
        for day in DATES:
            while not killer.has_finished(home, day):
                pass
        same.append(ending(home, project) == expected)
    report(
        undisturbed=expected,
        kills=killer.victims,
        last_heard_from=killer.last_heard_from,
        sequences=len(same),
        ended_the_same=sum(same),
        processes_left=killer.left_behind,
        minutes=(time.monotonic() - started) / 60,
    )
    sys.exit(not all(same) or killer.left_behind > 0)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)

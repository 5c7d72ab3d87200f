"""The demo from nothing, and then the commands that should be quick. Usage: demo.py NEW_FOLDER"""

from __future__ import annotations

import sys
from pathlib import Path

from measuring import new_folder, report, step_seconds, trainwright

DEMO = Path(__file__).parents[1] / "configs" / "demo.yaml"


def main(folder: str) -> None:
    home = new_folder(folder)
    first = trainwright(home, "run", DEMO, "--json")
    again = trainwright(home, "run", DEMO, "--json")
    change = trainwright(home, "plan", DEMO, "--set", "steps.structure.train.lr=0.001", "--json")
    report(
        minutes=first.seconds / 60,
        peak_gb=first.peak_gb,
        step_seconds=step_seconds(first),
        scores=first.json["steps"]["evaluate"]["metrics"],
        second_run_seconds=again.seconds,
        second_run_built=again.steps("built"),
        after_a_structure_change=change.steps("missing"),
        reason=change.json["steps"]["structure"]["reason"],
        help_seconds=trainwright(home, "--help").seconds,
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)

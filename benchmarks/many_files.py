"""`plan` over 100,000 source files, new and then unchanged. Usage: many_files.py NEW_FOLDER"""

from __future__ import annotations

import json
import sys
import time

from measuring import new_folder, report, trainwright

FILES, DROPS = 100_000, 20


def main(folder: str) -> None:
    work = new_folder(folder)
    for number in range(FILES):
        drop = work / "data" / f"2026-02-{number % DROPS + 1:02}"
        drop.mkdir(parents=True, exist_ok=True)
        # `plan` only lists and hashes, so the contents need not be tables.
        (drop / f"{number}{'.xml' if number < FILES // 2 else '.jpg'}").write_text(str(number))
    project = work / "many.yaml"
    project.write_text(json.dumps({"recipe": "table", "sources": {"tables": {"path": "data"}}}))
    time.sleep(3)  # the hash of a file that is brand new is not remembered
    first = trainwright(work / "home", "plan", project)
    # So that `plan` has a registry to ask, as it has in a project that has run.
    trainwright(
        work / "home",
        "run",
        project,
        "--set",
        "preset=smoke",
        "--set",
        "sources.tables=[{synthetic: 12}]",
    )
    trainwright(work / "home", "run", project, "--select", "tables")
    unchanged = [trainwright(work / "home", "plan", project).seconds for _ in range(3)]
    report(files=FILES, first_seconds=first.seconds, unchanged_seconds=unchanged)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)

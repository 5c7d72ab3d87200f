"""How long `status` takes for a project with 200 versions.

Usage: status.py NEW

One version is trained. The others are entries in MLflow with its tags, which is all that `status`
reads of a version.
"""

from __future__ import annotations

import os
import sys
from statistics import median

from measuring import new_folder, report, trainwright

from ml.engine.project.state import State

VERSIONS, ROUNDS = 200, 5


def main(new: str) -> None:
    folder = new_folder(new)
    home, file = folder / "home", folder / "tables.yaml"
    file.write_text('recipe: table\npreset: smoke\nschedule: "0 2 * * 0"\n')
    trainwright(home, "run", file)
    os.environ["TRAINWRIGHT_HOME"] = str(home)
    client = State.from_environment().tracker.client
    first = client.get_model_version("tables", "1")
    for _ in range(VERSIONS - 1):
        client.create_model_version(
            "tables", first.source, first.run_id, first.tags, description=first.description
        )
    runs = [trainwright(home, "status", file, "--json") for _ in range(ROUNDS)]
    report(versions=runs[0].json["version_count"], seconds=median(run.seconds for run in runs))


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)

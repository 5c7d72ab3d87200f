"""`trainwright init`."""

import json
import os
import re
import shlex
from pathlib import Path

from ml.engine.base.errors import ProjectError
from ml.engine.base.files import write_json
from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.references import BUILT_IN, anchor, load_recipe

_FOR_DAGSTER = {
    "workspace.yaml": """\
load_from:
  - python_module:
      module_name: trainwright.definitions
      location_name: trainwright
""",
    "dagster.yaml": """\
# For a `dagster dev` without DAGSTER_HOME, which would otherwise report its usage.
telemetry: {enabled: false}
nux: {enabled: false}
""",
}
_FOR_ANY_RECIPE = """\
# seed: 0
# runtime: {{accelerator: cuda, devices: 2, precision: bf16}}
# schedule: "0 2 * * 0"  # retrain on Sundays, while `trainwright ui` runs
# notify: [{{url_from: SLACK_URL}}]  # a variable with an Apprise URL, to be told what happens
# predict: {{input: ../inbox, out: ../results}}  # the champion reads files as they arrive
# promote:
#   metric: {metric}
#   margin: 0.002
"""


def start_project(reference: str, folder: Path) -> None:
    recipe = load_recipe(anchor(reference, Path()))
    configs = folder / "configs"
    name = re.sub(r"[^\w-]", "_", recipe.name, flags=re.ASCII)
    file = configs / f"{name}.yaml"
    schema = configs / f"{name}.schema.json"
    if file.exists():
        raise ProjectError(f"{file} exists already; rename it, or name another folder")
    module, _, attribute = reference.rpartition(":")
    if module.endswith(".py"):
        reference = f"{os.path.relpath(Path(module).resolve(), configs.resolve())}:{attribute}"
    quoted = json.dumps(reference, ensure_ascii=False)
    write_json(schema, json_schema(recipe))
    file.write_text(
        f"# yaml-language-server: $schema={schema.name}\n"
        + f"recipe: {reference if reference in BUILT_IN else quoted}\n"
        + "".join(f"{line}\n" for line in recipe.example.splitlines())
        + _FOR_ANY_RECIPE.format(metric=recipe.metric),
        "utf-8",
    )
    for own, text in _FOR_DAGSTER.items():
        if not (folder / own).exists():
            (folder / own).write_text(text)
    print(f"Wrote {file}. Try next:")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    print(f"  trainwright run configs/{file.name}\n  trainwright ui")

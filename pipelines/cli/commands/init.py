"""`trainwright init`."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

import yaml

from ml.engine.base.errors import ProjectError
from ml.engine.base.files import write_json
from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.recipe import anchor, load_recipe

_WORKSPACE = """\
load_from:
  - python_module:
      module_name: trainwright.definitions
      location_name: trainwright
"""
_FOR_ANY_RECIPE = """\
# seed: 0
# runtime: {{accelerator: cuda, devices: 2, precision: bf16}}
# schedule: "0 2 * * 0"  # retrain on Sundays, while `trainwright ui` runs
# promote: {{metric: {metric}, margin: 0.002}}
"""


def start_project(reference: str, folder: Path) -> None:
    recipe, configs = load_recipe(anchor(reference, Path())), folder / "configs"
    name = re.sub(r"[^\w-]", "_", recipe.name, flags=re.ASCII)
    file, schema = configs / f"{name}.yaml", configs / f"{name}.schema.json"
    if file.exists():
        raise ProjectError(f"{file} exists already; rename it, or name another folder")
    module, _, attribute = reference.rpartition(":")
    if module.endswith(".py"):
        reference = f"{os.path.relpath(Path(module).resolve(), configs.resolve())}:{attribute}"
    write_json(schema, json_schema(recipe))
    file.write_text(
        f"# yaml-language-server: $schema={schema.name}\n"
        + yaml.safe_dump({"recipe": reference}, allow_unicode=True, width=1000)
        + recipe.example
        + _FOR_ANY_RECIPE.format(metric=recipe.metric),
        "utf-8",
    )
    if not (workspace := folder / "workspace.yaml").exists():
        workspace.write_text(_WORKSPACE)
    print(f"Wrote {file}. Try next:")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    print(f"  trainwright run configs/{file.name}\n  trainwright ui")

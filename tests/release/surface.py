"""All that a release promises to keep. `python -m tests.release.surface` saves it."""

import dataclasses
import inspect
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import typer.main

import trainwright
from ml.engine.project.editor_schema import json_schema
from ml.engine.recipe.references import BUILT_IN, load_recipe, resolve
from ml.tables.cells import Cell, CellGrid, Word
from ml.tables.model import TableModel
from pipelines.cli import app
from pipelines.orchestration.definitions import definitions_of
from pipelines.orchestration.run import Observer
from tests.recipes.cases import PROJECTS
from tests.support import ROOT, open_project, planned, state, write_project
from trainwright import recipes
from trainwright.definitions import for_projects

SNAPSHOT = Path(__file__).with_name("surface.json")
SCHEMAS = ROOT / "docs" / "schemas"

INTERNAL = {"detector", "grid_confidence", "is_bold", "usual_mark", "usual_order"}
"""The stages of `extract` hand these to each other. No page of the manual names them."""


def signature(function):
    """Without annotations, which are no part of a call."""
    found = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty, default=getattr(p.default, "__name__", p.default))
        if p.default is not p.empty
        else p.replace(annotation=p.empty)
        for p in found.parameters.values()
        if not p.name.startswith("_") and p.name not in INTERNAL
    ]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def is_method(member):
    return inspect.isroutine(member) and callable(member)  # a `cached_property` is not


def members(kind):
    names = (*vars(kind), *(vars(CellGrid) if kind is trainwright.Table else ()))
    own = [name for name in names if not name.startswith(("_", "model_")) and name not in INTERNAL]
    found = {
        name: signature(getattr(kind, name)) if is_method(getattr(kind, name)) else "value"
        for name in own
    }
    found |= dict.fromkeys(getattr(kind, "model_fields", ()), "setting")
    return found | ({"()": signature(kind)} if dataclasses.is_dataclass(kind) else {})


def python():
    public = {name: getattr(trainwright, name) for name in trainwright.__all__}
    models = {f"{n} model": resolve(load_recipe(n).load) for n in BUILT_IN} | {
        "table model": TableModel
    }
    public |= {**models, "Table.cells": Cell, "Table.unplaced": Word}
    public["definitions.for_projects"] = for_projects
    found = {n: members(v) if inspect.isclass(v) else signature(v) for n, v in public.items()}
    return found | {"recipes": [getattr(recipes, name).name for name in recipes.__all__]}


def commands():
    return {
        name: [parameter.opts[0] for parameter in command.params]
        for name, command in typer.main.get_command(app).commands.items()
    }


def projects():
    """Asset keys, checks, jobs and store keys. A key may change only with a step's version."""
    found = {}
    with TemporaryDirectory() as folder:
        for case, settings in PROJECTS.items():
            project = open_project(
                write_project(Path(folder, "p.yaml"), preset="smoke", **settings)
            )
            definitions = definitions_of([project], state(), Observer())
            checks = (key for asset in definitions.assets for key in asset.check_keys)
            keys = {name: o.key for name, o in planned(project.file).items()}
            found[case] = {
                "assets": [asset.key.to_user_string() for asset in definitions.assets],
                "checks": sorted(key.to_user_string() for key in checks),
                "jobs": [job.name for job in definitions.jobs],
                "promotion_metrics": dict(project.recipe.metrics),
                "keys": keys,
            }
    return found


PARTS = {part.__name__: part for part in (python, commands, projects)}

if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps({name: part() for name, part in PARTS.items()}, indent=1) + "\n")
    SCHEMAS.mkdir(exist_ok=True)
    for name in BUILT_IN:
        schema = json.dumps(json_schema(load_recipe(name)), indent=1, ensure_ascii=False)
        (SCHEMAS / f"{name}.json").write_text(f"{schema}\n", "utf-8")

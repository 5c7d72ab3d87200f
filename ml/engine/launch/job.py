"""One attempt at a step, complete enough for a process that never reads the project file."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ml.engine.base.errors import Failure
from ml.engine.base.files import read_json
from ml.engine.recipe.context import Context
from ml.engine.recipe.extension import replaced_by
from ml.engine.recipe.recipe import Recipe, Step, steps_for
from ml.engine.recipe.references import load_recipe, resolve
from ml.engine.recipe.runtime import Runtime
from ml.engine.recipe.source import SourceFiles


class JobSource(BaseModel):
    manifest: Path
    entries: list[tuple[dict[str, Any], Path]]
    """The settings and the root folder of each entry in the manifest."""

    def files(self, recipe: Recipe) -> list[SourceFiles]:
        files = []
        for listed, (settings, root) in zip(read_json(self.manifest), self.entries, strict=True):
            source = recipe.sources[listed["source"]](**settings)
            files.append(SourceFiles(listed["source"], source, root, listed["hashes"]))
        return files


class Job(BaseModel):
    recipe: str
    step: str
    config: dict[str, Any]
    options: dict[str, Any]
    seed: int | None
    runtime: Runtime
    inputs: dict[str, Path]
    sources: dict[str, JobSource]
    output: Path
    excluded: frozenset[str]
    title: str

    def definition(self) -> Step:
        recipe = load_recipe(self.recipe)
        steps = steps_for(recipe, recipe.options(**self.options))
        return next(step for step in steps if step.name == self.step)

    def execute(self, rank: int = 0, world_size: int = 1) -> dict[str, float]:
        recipe = load_recipe(self.recipe)
        step = self.definition()
        options = recipe.options(**self.options)
        context = Context(
            output=self.output,
            inputs=self.inputs,
            sources={name: source.files(recipe) for name, source in self.sources.items()},
            options={name: getattr(options, name) for name in step.options},
            runtime=self.runtime,
            rank=rank,
            world_size=world_size,
            excluded=self.excluded,
            title=self.title,
            _seed=self.seed,
            _replaced=replaced_by(step),
        )
        run = resolve(step.run)
        if step.trains:
            from ml.engine.training.batches import seed_globals

            seed_globals(context.seed)  # for the module's first weights
        return _as_metrics(run(step.config(**self.config), context))


def _as_metrics(result: Any) -> dict[str, float]:
    if not isinstance(result, Mapping | None):
        raise Failure(f"a step returns a mapping of metrics, not a {type(result).__name__}")
    plain = {k: v.item() if hasattr(v, "item") else v for k, v in (result or {}).items()}
    metrics = {k: v if type(v) is int else float(v) for k, v in plain.items()}
    if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
        raise Failure(f"the metric {broken[0]} is {metrics[broken[0]]}, which is not finite")
    return metrics

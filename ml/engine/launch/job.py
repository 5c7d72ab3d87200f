"""One attempt at a step, complete enough for a process that never reads the project file."""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from ml.cores import limit_threads
from ml.engine.base.config import Config
from ml.engine.base.errors import Failure
from ml.engine.base.file_names import INIT_FROM, QUERY_RESULT, SHARED_WORK, WORK
from ml.engine.base.files import read_json
from ml.engine.launch.recipe_copies import Scoring, grafted_recipe, own_recipe
from ml.engine.recipe.context import Context
from ml.engine.recipe.extension import replaced_by
from ml.engine.recipe.recipe import Recipe, Step, steps_for, uses_devices
from ml.engine.recipe.references import load_recipe, resolve
from ml.engine.recipe.runtime import Runtime, torch_settings
from ml.engine.recipe.source import SourceFiles
from ml.engine.store.bucket import is_url
from ml.engine.store.other_clouds import source_at
from ml.engine.store.sources import BucketFiles, Scanner
from ml.engine.store.store import Store

TODAYS_CODE = f"{WORK}/code"


class JobSource(BaseModel):
    manifest: Path
    entries: list[tuple[dict[str, Any], Path]]
    """The settings and the root folder of each entry in the manifest."""

    def files(self, recipe: Recipe) -> list[SourceFiles]:
        files = []
        for number, listed in enumerate(read_json(self.manifest)):
            settings, root = self.entries[number]
            source = recipe.sources[listed["source"]](**settings)
            if source.sql:
                root = self.manifest.parent / QUERY_RESULT.format(number)
            files.append(SourceFiles(listed["source"], source, root, listed["hashes"]))
        return files

    def fetch(self, store: Store, scanner: Scanner, ending: str) -> None:
        self.manifest = _fetched(self.manifest.parent, store) / self.manifest.name
        if not any(is_url(settings["path"] or "") for settings, _ in self.entries):
            return
        for number, listed in enumerate(read_json(self.manifest)):
            settings, _ = self.entries[number]
            if is_url(settings["path"] or ""):
                remote = BucketFiles(source_at(settings["path"]), store, scanner)
                hashes = listed["hashes"].items()
                remote.fetch({name: sha for name, sha in hashes if name.lower().endswith(ending)})
                self.entries[number] = settings, remote.root


def _fetched(place: Path, store: Store) -> Path:
    return store.folder(place.parent.name, place.name)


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
    day: date | None = None
    scoring: Scoring = "today"
    shared_work: Path | None = None
    reads_only: str = ""
    """The step reads only those files of its sources whose names end in this."""
    store: str | None = None
    """The bucket, if its nodes have nothing else in common with each other or the supervisor."""
    node: int = 0
    meeting: tuple[str, int] | None = None
    """The host and the port at which the ranks of such nodes meet."""

    @property
    def first_rank(self) -> int:
        return self.node * self.runtime.devices

    @property
    def start(self) -> Path | None:
        """The starting point, which a recipe may look at to know its steps."""
        location = self.options.get(INIT_FROM)
        return Path(location) if location else None

    @start.setter
    def start(self, location: Path) -> None:
        self.options[INIT_FROM] = str(location)

    def fetch(self, store: Store, scanner: Scanner) -> None:
        """Brings what it reads to this machine."""
        self.shared_work = store.root / SHARED_WORK
        self.inputs = {name: _fetched(place, store) for name, place in self.inputs.items()}
        for source in self.sources.values():
            source.fetch(store, scanner, self.reads_only)

    def definition(self) -> Step:
        recipe = load_recipe(self.recipe)
        return self._step_in(recipe, recipe.options(**self.options))

    def execute(self, rank: int = 0, world_size: int = 1) -> dict[str, float]:
        if self.scoring == "today":
            return self._execute(load_recipe(self.recipe), resolve, rank, world_size)
        model = self.inputs["model"]
        if self.scoring == "own":
            code = own_recipe(model)
        else:
            code = grafted_recipe(model, self.recipe, self.output / TODAYS_CODE)
        with code as (recipe, copy):
            return self._execute(recipe, copy.resolve, rank, world_size)

    def _step_in(self, recipe: Recipe, options: Config) -> Step:
        return next(step for step in steps_for(recipe, options) if step.name == self.step)

    def _execute(
        self, recipe: Recipe, find: Callable[[Any], Any], rank: int, world_size: int
    ) -> dict[str, float]:
        # A model's own recipe may be older than some of today's options.
        known = {k: v for k, v in self.options.items() if k in recipe.options.model_fields}
        options = recipe.options(**(known if self.scoring == "own" else self.options))
        step = self._step_in(recipe, options)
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
            _date=self.day,
            _replaced=replaced_by(step),
            _has_own_copy=self.node > 0 and rank == self.first_rank,
            _shared_work=self.shared_work,
        )
        run = find(step.run)
        if step.trains:
            from ml.engine.training.batches import seed_globals

            seed_globals(context.seed)  # for the module's first weights
        with ExitStack() as stack:
            if uses_devices(step) or "torch" in sys.modules:
                stack.enter_context(torch_settings(self.runtime))
            limit_threads()
            if step._on_all_nodes and rank > 0:
                context.output = Path(
                    stack.enter_context(TemporaryDirectory(dir=self.output / WORK))
                )
            return _as_metrics(run(step.config(**self.config), context))


def _as_metrics(result: Any) -> dict[str, float]:
    if not isinstance(result, Mapping | None):
        raise Failure(f"a step returns a mapping of metrics, not a {type(result).__name__}")
    plain = {k: v.item() if hasattr(v, "item") else v for k, v in (result or {}).items()}
    metrics = {k: v if type(v) is int else float(v) for k, v in plain.items()}
    if broken := [name for name, value in metrics.items() if not math.isfinite(value)]:
        raise Failure(f"the metric {broken[0]} is {metrics[broken[0]]}, which is not finite")
    return metrics

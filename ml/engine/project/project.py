"""A project: its preset, file and overrides merged, then validated once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from inspect import get_annotations
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, create_model

from ml.engine.base.config import Config, keyed_settings, nested_defaults
from ml.engine.base.errors import ProjectError
from ml.engine.base.file_names import INIT_FROM, MODEL_MANIFEST, STEP_RECORD
from ml.engine.base.files import read_note
from ml.engine.project import starting_point
from ml.engine.project.document import Document, merge, read_document
from ml.engine.project.recipe_code import RecipeCode
from ml.engine.project.schema import Gate, InboxSettings, Notice, Schedule, schema_of
from ml.engine.project.state import State
from ml.engine.project.steps import spared_sources, steps_and_sources
from ml.engine.project.validation import validate
from ml.engine.recipe.extension import built_in_loader
from ml.engine.recipe.recipe import Recipe, Step, steps_for
from ml.engine.recipe.references import anchor, load_recipe
from ml.engine.recipe.runtime import Runtime
from ml.engine.recipe.source import SELECTING, Source, has_files
from ml.engine.store.bucket import is_url
from ml.engine.store.other_clouds import source_at
from ml.engine.store.sources import BucketFiles
from ml.engine.tracking.registry import CHAMPION


@dataclass(frozen=True)
class Project:
    document: Document
    state: State
    overrides: tuple[str, ...]
    name: str
    recipe: Recipe
    recipe_reference: str
    code: RecipeCode
    seed: int
    start: date
    sources: dict[str, tuple[Source, ...]]
    """The sources that some step reads."""
    options: Config
    keyed_options: dict[str, Any]
    steps: dict[str, Step]
    """The steps that exist under `options`, in order, with only the inputs that exist."""
    configs: dict[str, Config]
    runtime: Runtime
    schedule: Schedule
    gate: Gate
    notify: tuple[Notice, ...]
    inbox: InboxSettings | None
    follows_champion: bool
    """Its `init_from` is `champion`. As it is loaded it has no start, and a plan gives it one."""

    @property
    def file(self) -> Path:
        return self.document.file

    @property
    def metric(self) -> str:
        stand_ins = self.recipe._stand_ins.items()
        own = (metric for source, (_, metric) in stand_ins if source in self.sources)
        return self.gate.metric or next(own, self.recipe.metric)

    @property
    def is_experiment(self) -> bool:
        return bool(self.overrides)

    @property
    def model_recipe(self) -> str:
        """The recipe that its models name. An extension's may need only the built-in one."""
        return built_in_loader(self.recipe) or self.recipe_reference

    @property
    def makes_a_model(self) -> bool:
        """One with unlabelled data alone ends earlier, and has no `register`."""
        return "evaluate" in self.steps

    @property
    def entries(self) -> list[Source]:
        return [entry for entries in self.sources.values() for entry in entries]

    def starting_from(self, start: str | None) -> "Project":
        """Of one that follows its champion: with that folder as its `init_from`, or with none."""
        if start == getattr(self.options, INIT_FROM):
            return self
        project = _project_in(self.document, self.state, self.overrides, start)
        return replace(project, code=project.code.as_on_disk()) if self.code.is_reread else project

    def variants(self) -> list["Project"]:
        """Between them they have every step that a run may take."""
        if not self.follows_champion:
            return [self]
        variants = [self.starting_from(None)]
        with suppress(ProjectError, OSError):  # the recipe looks into a folder that is not there
            variants.append(self.starting_from(CHAMPION))
        return variants

    def is_own_model(self, model: Path) -> bool:
        """A user's recipe stays the same one through a move of its file, or a change of name."""
        name = read_note(model / STEP_RECORD, {}).get("identity", {}).get("recipe")
        reference = read_note(model / MODEL_MANIFEST, {}).get("recipe")
        return name == self.recipe.name or reference == self.recipe_reference

    def better(self, metric: str) -> str | None:
        """`higher` or `lower`. A slice, such as `spanning/teds`, goes as its metric does."""
        return self.recipe.metrics.get(metric) or self.recipe.metrics.get(metric.rpartition("/")[2])

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.schedule.timezone)).date()

    def location(self, entry: Source) -> Path:
        assert entry.path is not None
        return (self.file.parent / Path(entry.path).expanduser()).resolve()

    def in_bucket(self, entry: Source) -> BucketFiles | None:
        if not (entry.path and is_url(entry.path)):
            return None
        return BucketFiles(source_at(entry.path), self.state.store, self.state.scanner)

    def inputs_of(self, name: str) -> Sequence[str]:
        if name == "register":
            steps = list(self.steps)
            return ("model", *steps[steps.index("evaluate") :])
        return self.steps[name].inputs if name in self.steps else ()

    def names(self, last: str = "register") -> list[str]:
        """`last` and all that it needs, in the order of work. The default means all there is."""
        everything = [*self.sources, *self.steps]
        if self.makes_a_model:
            everything.append("register")
        if last == "register":
            return everything
        if last not in everything:
            raise ProjectError(f"{self.file} has no step '{last}'; it has {', '.join(everything)}")
        needed = {last}
        for name in reversed(everything):
            if name in needed:
                needed.update(self.inputs_of(name))
        return [name for name in everything if name in needed]

    def check_date(self, day: date) -> None:
        if not self.start <= day <= self.today():
            raise self.document.error(
                ["start"], f"the project's dates run from {self.start} to {self.today()}, not {day}"
            )


def load_project(file: Path, state: State, overrides: Sequence[str] = ()) -> Project:
    return _project_in(read_document(file), state, overrides, None)


def _project_in(
    document: Document, state: State, overrides: Sequence[str], start: str | None
) -> Project:
    """`start` takes the place of `init_from: champion`."""
    file = document.file
    first = [item for item in overrides if item.partition("=")[0].strip() in ("recipe", "preset")]
    chosen = document.override(document.values, first)
    if not isinstance(chosen.get("recipe"), str):
        raise document.error(["recipe"], "is required, as in `recipe: table`")
    reference = anchor(chosen["recipe"], file.parent)
    try:
        recipe = load_recipe(reference)
    except ProjectError as error:
        raise document.error(["recipe"], str(error)) from None

    _require_own_names(recipe, document)

    # A section whose lines are all commented out is an empty section.
    written = {key: value for key, value in document.values.items() if value is not None}
    own = document.override(written, overrides)
    asked = dict(own["options"]) if isinstance(own.get("options"), dict) else {}
    if not start and starting_point.names_champion(asked.get(INIT_FROM), file.parent):
        del asked[INIT_FROM]
    has_base = isinstance(own.get("sources"), dict) and own["sources"].get(recipe._base)
    implied = {"from_base": True} if has_base else {}
    preset = _preset(recipe, chosen.get("preset"), asked | implied, document)
    preset = merge(preset, {"options": implied}) if implied else preset
    if isinstance(own.get("sources"), dict) and (spared := spared_sources(recipe, own["sources"])):
        preset = {**preset, "sources": {**preset.get("sources", {}), **{n: [] for n in spared}}}

    def validated(schema: type[BaseModel], **defaults: Any) -> Any:
        base = merge(defaults, preset)
        values = document.override(merge(base, written), overrides)
        return validate(values, base, schema, document)

    # The options come first, since they decide which steps there are to set.
    only_options = create_model("Options", options=(recipe.options, ...))
    options = validated(only_options, options=nested_defaults(recipe.options)).options
    given = getattr(options, INIT_FROM, None)
    if follows_champion := starting_point.names_champion(given, file.parent):
        options = options.model_copy(update={INIT_FROM: start})
    options, keyed_options = _with_starting_point(options, document, state)
    try:
        all_steps = steps_for(recipe, options)
    except ValueError as problem:
        raise document.error(["options"], str(problem)) from None
    settings = validated(
        schema_of(recipe, all_steps),
        name=file.stem,
        sources={},
        options=nested_defaults(recipe.options),
        steps={step.name: nested_defaults(step.config) for step in all_steps},
    )

    sources = {name: tuple(e._under(options) for e in given) for name, given in settings.sources}
    steps, read = steps_and_sources(recipe, all_steps, options, sources)
    paths = [entry.path for entries in sources.values() for entry in entries if entry.path]
    data = [(document.file.parent / Path(path).expanduser()).resolve() for path in paths]
    if settings.predict:
        data += settings.predict.folders(document.file.parent)
    project = Project(
        document=document,
        state=state,
        overrides=tuple(overrides),
        name=settings.name,
        recipe=recipe,
        recipe_reference=reference,
        code=RecipeCode(reference, recipe, steps, [*data, state.home]),
        seed=settings.seed,
        start=settings.start,
        sources={name: entries for name, entries in sources.items() if name in read},
        options=options,
        keyed_options=keyed_options,
        steps=steps,
        configs={name: getattr(settings.steps, name) for name in steps},
        runtime=settings.runtime,
        schedule=settings.schedule,
        gate=settings.promote,
        notify=settings.notify,
        inbox=settings.predict,
        follows_champion=follows_champion,
    )
    _check_agreement(project)
    return project


def _require_own_names(recipe: Recipe, document: Document) -> None:
    """A setting that hid one of ours would choose files, and be in no key."""
    for name, kind in recipe.sources.items():
        for own in kind.mro()[: kind.mro().index(Source)]:
            if taken := get_annotations(own).keys() & set(SELECTING):
                problem = f"rename the setting `{min(taken)}` of its source '{name}'"
                raise document.error(["recipe"], f"{problem}, as every source has one of that name")


def _preset(recipe: Recipe, name: Any, options: dict[str, Any], document: Document) -> Any:
    name = recipe.default_preset if name is None else name
    if name is not None and str(name) not in recipe.presets:
        choices = ", ".join(recipe.presets) or "none"
        raise document.error(["preset"], f"there is no preset '{name}'; the recipe has {choices}")
    preset = recipe.presets.get(name, {})
    try:
        return preset(options) if callable(preset) else preset
    except ValueError as problem:
        raise document.error(["preset"], str(problem)) from None


def _with_starting_point(
    options: Config, document: Document, state: State
) -> tuple[Config, dict[str, Any]]:
    """The options as steps get them, and as keys hold them."""
    given = getattr(options, INIT_FROM, None)
    if given is None or starting_point.names_champion(given, document.file.parent):
        return options, keyed_settings(options)
    try:
        location = starting_point.locate(given, document.file.parent, state)
        located = options.model_copy(update={INIT_FROM: str(location)})
        keyed = keyed_settings(located)
        if INIT_FROM in keyed:
            keyed[INIT_FROM] = starting_point.digest_of(location, state)
    except (ValueError, RuntimeError) as problem:  # the second for a loop of links
        raise document.error(["options", INIT_FROM], str(problem)) from None
    except OSError as error:
        raise document.error(
            ["options", INIT_FROM], f"{error.filename}: {error.strerror}"
        ) from None
    return located, keyed


def _check_agreement(project: Project) -> None:
    recipe = project.recipe
    error = project.document.error
    if project.metric not in recipe.metrics:
        raise error(["promote", "metric"], f"should be one of {', '.join(recipe.metrics)}")
    for name in project.gate.guard or ():
        if project.better(name) is None:
            choices = ", ".join(recipe.metrics)
            raise error(
                ["promote", "guard", name], f"should be one of {choices}, or a slice of one"
            )
    if project.inbox:
        if "predictions" in project.names():
            raise error(["predict"], "needs the name 'predictions', which a step or source has")
        inbox, out = project.inbox.folders(project.file.parent)
        if inbox.is_relative_to(out):
            raise error(["predict", "out"], "should be apart from `input`, or a folder inside it")
    for name in project.runtime.tags or ():
        known = ["run", *project.names()]
        if name not in known:
            raise error(["runtime", "tags", name], f"should be one of {', '.join(known)}")
    own_assets = {f"{project.name}/{name}" for name in project.names()}
    for name, entries in project.sources.items():
        try:
            for entry in entries:
                project.in_bucket(entry)
        except ValueError as problem:
            raise error(["sources", name], str(problem)) from None
        if own := own_assets.intersection(key for entry in entries for key in entry.deps or ()):
            raise error(["sources", name], f"cannot depend on {min(own)}, an asset of this project")
        if any((entry.window or entry.exclude) and not has_files(entry) for entry in entries):
            raise error(["sources", name], "`window` and `exclude` go with `path` or `sql`")
        if name in recipe.pinned:
            continue
        if not entries:
            raise error(["sources", name], "is empty; give it an entry such as {path: data}")
        if any(entry.refresh for entry in entries):
            raise error(["sources", name], "follows every date, so it takes no `refresh`")
    try:
        if recipe.validate:
            recipe.validate(project.configs)
    except ValueError as problem:
        raise error(["steps"], str(problem)) from None
    start = starting_point.location_in(project.options)
    if recipe._misfit and start and start.is_absolute():
        misfit: str | None = f"{start} is no model of the recipe {recipe.name}"
        if (start / MODEL_MANIFEST).is_file() and project.is_own_model(start):
            misfit = recipe._misfit(start, project.configs, project.options)
        if misfit:
            raise error(["options", INIT_FROM], misfit)

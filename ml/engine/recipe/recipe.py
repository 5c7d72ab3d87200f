"""What a recipe is: sources, and steps that lead to `model` and `evaluate`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from ml.engine.base.config import Config
from ml.engine.recipe.context import Context
from ml.engine.recipe.source import Source
from ml.engine.recipe.step import Function, Step, changed_steps

Preset = Mapping[str, Any] | Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Part of a project file, or a function to that from the options as the user wrote them."""


class CheckHook(Protocol):
    def __call__(
        self, configs: Mapping[str, Any], context: Context, export: Path | None, /
    ) -> dict[str, Any]:
        """The count of `accepted` samples, the `rejected` ones, and any `statistics`."""


class PredictHook(Protocol):
    def __call__(
        self,
        model: Any,
        inputs: Sequence[Path],
        out: Path,
        kind: str | None,
        extras: Path | None,
        warn: Callable[[str], None],
        /,
    ) -> Mapping[Path, Callable[[], Path | Mapping[Path, bytes | None]]]:
        """For each input file, the work that writes its result and returns that file.

        `kind` is the format, and `extras` a folder of files that go with the inputs. Work
        may instead return each file's bytes, the result first and None for a file to remove.
        """


class ScoreHook(Protocol):
    def __call__(
        self, predicted: Path, true: Path, warn: Callable[[str], None], /
    ) -> dict[str, Any]:
        """Scores by name. A value that is a mapping holds them for each sample.

        A mapping named `failed` says why some could not be scored, and makes the exit status 1.
        """


@dataclass(frozen=True)
class Recipe:
    """The engine adds `register` after the recipe's own steps."""

    name: str
    steps: Sequence[Step] | Callable[[Any], Sequence[Step]]
    """Or a function from the options to the steps."""
    load: Function
    """From a model folder to an object whose `predict` gives a result for each of its records."""
    metric: str
    """The metric of `evaluate` that decides promotion, unless the project names another."""
    metrics: Mapping[str, Literal["higher", "lower"]] = field(default_factory=dict)
    """The metrics that may decide it, each with its better way. Default: `metric`, higher."""
    sources: Mapping[str, type[Source]] = field(default_factory=dict)
    pinned: Mapping[str, str] = field(default_factory=dict)
    """Sources that stay as they were at a cutoff, each with a source that is frozen beside it."""
    options: type[Config] = Config
    presets: Mapping[str, Preset] = field(default_factory=dict)
    default_preset: str | None = None
    validate: Callable[[Mapping[str, Any]], None] | None = None
    """Given the configs of the steps that exist, raises `ValueError` if they do not agree."""
    check: str | CheckHook | None = None
    """Serves `trainwright check`."""
    predict: str | PredictHook | None = None
    """Serves `trainwright predict`, for a model that does not take records."""
    score: str | ScoreHook | None = None
    """Serves `trainwright score`."""
    example: str = ""
    """The lines that `trainwright init` writes below `recipe`."""
    requirements: Sequence[str] = ()
    """What its models need installed besides Trainwright, for MLflow's environment."""
    _extension: str | None = field(default=None, kw_only=True, repr=False)
    _shipped: Mapping[str, Path] = field(default_factory=dict, kw_only=True, repr=False)
    """Model folders that come with it, by the names that users give them. They may be read-only."""
    _export: str | None = field(default=None, kw_only=True, repr=False)
    """Serves `trainwright export`. It may return a sentence on how to use what it wrote."""
    _base: str | None = field(default=None, kw_only=True, repr=False)
    """A source that holds a pretrained model. A project that gives it has the option `from_base`,
    and its first champion must beat the scores that `evaluate` reports under `base/`."""
    _samples: str | None = field(default=None, kw_only=True, repr=False)
    """Names and shows the test samples, where two versions are compared."""
    _other_parts: Mapping[str, float] = field(default_factory=dict, kw_only=True, repr=False)
    """Metrics of parts of the model that `metric` does not see, each with the most it may drop."""
    _stand_ins: Mapping[str, tuple[str, str]] = field(
        default_factory=dict, kw_only=True, repr=False
    )
    """By source: another that may then be left out, and the metric that then decides promotion."""
    _misfit: Callable[[Path, Mapping[str, Any], Any], str | None] | None = field(
        default=None, kw_only=True, repr=False
    )
    """Given a model of its own, the steps' configs and the options: why it is no start for them."""
    _built_in: Recipe | None = field(default=None, kw_only=True, repr=False)
    """The one that it comes from, by way of `trainwright.recipes`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "metrics", {self.metric: "higher", **self.metrics})
        if not callable(self.steps):
            steps_for(self, Config())
        base = self._built_in
        is_disguised = base and self.name == base.name and not self._extension
        if base and is_disguised and (self.steps, self.load) != (base.steps, base.load):
            raise ValueError(
                f"other steps under the name '{self.name}' would be taken for the built-in ones "
                "in the store; use `extend`, or give the recipe another name"
            )

    def extend(
        self,
        name: str,
        /,
        *,
        replace: Sequence[Step] = (),
        add: Sequence[Step] = (),
        **changes: Any,
    ) -> Recipe:
        """This recipe with some steps replaced and some added. `name` tells them from others'.

        A replacement keeps the old step's settings, inputs and the rest, and adds its own. A new
        step runs before the first that reads it, or else after `evaluate`. `changes` are other
        fields of a recipe: mappings and `requirements` are added to, and the rest replaced.
        """
        if not (isinstance(name, str) and name):
            raise TypeError('extend takes a name first, as in extend("mine", add=[Step(...)])')
        for given in (replace, add):
            if not (isinstance(given, Sequence) and all(isinstance(step, Step) for step in given)):
                raise TypeError("`replace` and `add` each take a list of Steps")
        if "steps" in changes:
            raise TypeError("extend takes steps as `replace` and `add`")
        names = [step.name for step in (*replace, *add)]
        if repeated := [step for step in names if names.count(step) > 1]:
            raise ValueError(f"'{repeated[0]}' is given twice")

        def steps(options: Any) -> list[Step]:
            inherited = self.steps(options) if callable(self.steps) else self.steps
            return changed_steps(inherited, name, replace, add)

        fields = dict(changes)
        for merged in changes.keys() & {"sources", "pinned", "metrics", "presets"}:
            fields[merged] = {**getattr(self, merged), **changes[merged]}
        fields["requirements"] = (*self.requirements, *changes.get("requirements", ()))
        fields["steps"] = steps if callable(self.steps) else steps(None)
        return dataclasses.replace(self, _extension=name, **fields)


def steps_for(recipe: Recipe, options: Config) -> Sequence[Step]:
    """Raises `ValueError` if they make no pipeline, or the options do not suit the recipe."""
    steps = recipe.steps(options) if callable(recipe.steps) else recipe.steps
    known = set(recipe.sources)
    if "champion" in known:
        raise ValueError("'champion' is taken, so give that source another name")
    for step in steps:
        if step.name in {*known, "register", "champion"} or not step.name.isidentifier():
            raise ValueError(f"'{step.name}' is taken, or is no valid name for a step")
        if unknown := set(step.inputs) - known:
            raise ValueError(f"'{step.name}' reads {sorted(unknown)}: no source or earlier step")
        if step.by_content and step.name in ("model", "evaluate"):
            raise ValueError(f"'{step.name}' cannot be `by_content`: a version is known by its key")
        known.add(step.name)
    _require_evaluation(steps)
    return steps


def _require_evaluation(steps: Sequence[Step]) -> None:
    inputs = {step.name: set(step.inputs) for step in steps}
    if "model" not in inputs or "model" not in inputs.get("evaluate", ()):
        raise ValueError("the steps must include 'model', and 'evaluate' with it as an input")
    from_model: set[str] = set()
    for name, own in inputs.items():
        if own & {"model", *from_model}:
            from_model.add(name)
    if stale := from_model & inputs["evaluate"]:
        raise ValueError(
            f"'evaluate' cannot read '{min(stale)}', which comes from 'model': the gate runs "
            "'evaluate' on the champion too. Do that work in 'model' or in 'evaluate'"
        )


def uses_devices(step: Step) -> bool:
    return step.trains or step.distributed

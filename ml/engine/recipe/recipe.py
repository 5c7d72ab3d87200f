"""What a recipe is: sources, and steps that end in `model` and `evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from ml.engine.base.config import Config
from ml.engine.recipe.context import Context
from ml.engine.recipe.source import Source

Function = str | Callable[..., Any]
"""A function, or its name as `module:function`, which spares planning the import."""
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
class Step:
    """A function from its config and a `Context` to metrics. It runs once for each key."""

    name: str
    run: Function
    config: type[Config] = Config
    inputs: Sequence[str] = ()
    """The sources and earlier steps that it reads."""
    description: str = ""
    version: int = 1
    """Raise it when a change to the code changes the output."""
    trains: bool = False
    """It calls `fit`: it runs on the runtime's devices, and its key holds the seed."""
    distributed: bool = False
    """It does not train, but shares its work among the runtime's devices."""
    seeded: bool = False
    """It does not train, but reads `Context.seed`."""
    options: Sequence[str] = ()
    """The options that it reads."""
    when: Callable[[Any], bool] | None = None
    """Given the options, whether the step exists. One that does not is no other step's input."""
    checks: Sequence[str] = ()
    """The names that it passes to `Context.check`."""
    by_content: bool = False
    """If it writes the very files that it once wrote from other inputs, later steps are reused."""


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "metrics", {self.metric: "higher", **self.metrics})
        if not callable(self.steps):
            steps_for(self, Config())


def steps_for(recipe: Recipe, options: Config) -> Sequence[Step]:
    """Raises `ValueError` if they make no pipeline, or the options do not suit the recipe."""
    steps = recipe.steps(options) if callable(recipe.steps) else recipe.steps
    known = set(recipe.sources)
    for step in steps:
        if step.name in {*known, "register"} or not step.name.isidentifier():
            raise ValueError(f"'{step.name}' is taken, or is no valid name for a step")
        if unknown := set(step.inputs) - known:
            raise ValueError(f"'{step.name}' reads {sorted(unknown)}: no source or earlier step")
        if step.by_content and step.name in ("model", "evaluate"):
            raise ValueError(f"'{step.name}' cannot be `by_content`: a version is known by its key")
        known.add(step.name)
    last = steps[-2:]
    if [step.name for step in last] != ["model", "evaluate"] or "model" not in last[1].inputs:
        raise ValueError("the last steps must be 'model', and 'evaluate' with it as an input")
    return steps


def uses_devices(step: Step) -> bool:
    return step.trains or step.distributed

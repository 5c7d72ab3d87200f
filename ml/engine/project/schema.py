"""The keys of a project file, and pydantic's complaints about them in plain words."""

import difflib
import typing
from collections.abc import Sequence
from datetime import date, datetime
from functools import reduce
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from ml.engine.base.config import Config
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.runtime import Runtime


class Schedule(Config):
    cron: str | None = None
    """When to retrain, as a cron string: "0 2 * * 0" is Sunday at 2:00."""
    timezone: str = "UTC"
    """The time zone of `cron`, such as Europe/Paris. It also decides which date is today."""
    quiet_minutes: PositiveFloat | None = None
    """Also retrain once new files have come, and then none for this many minutes."""

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str | None) -> str | None:
        try:
            if cron is not None and (len(cron.split()) != 5 or not CronSim(cron, datetime.min)):
                raise CronSimError("it needs five fields")
        except CronSimError as error:
            raise ValueError(f"'{cron}' is no cron string like '0 2 * * 0': {error}") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{name}' is no time zone like Europe/Paris or UTC") from None
        return name


class Gate(Config):
    metric: str | None = None
    """The score of `evaluate` that decides. By default, the recipe's own choice."""
    min: float | None = None
    """No model is promoted with a score below this, in the metric's unit."""
    max: float | None = None
    """No model is promoted with a score above this, in the metric's unit."""
    margin: NonNegativeFloat = 0.0
    """How much better than the champion a candidate must be, in the metric's unit."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no model could pass")
        return self


class ProjectFile(Config):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
    """The project's name in Dagster and MLflow. By default, the file's stem."""
    recipe: str
    """table, ranking, text, lm, flow, or your own as my_recipe.py:recipe."""
    preset: str | None = None
    """A named set of sizes and run lengths, which this file's settings override."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The number from which all randomness follows."""
    start: date = date(2026, 1, 1)
    """The project's first date, as YYYY-MM-DD."""
    runtime: Runtime = Runtime()
    """How and where steps run. Changing it retrains nothing."""
    schedule: Schedule = Schedule()
    """When the project retrains by itself."""
    promote: Gate = Gate()
    """What a model needs in order to become the champion."""


def schema_of(recipe: Recipe, all_steps: Sequence[Step]) -> type[ProjectFile]:
    """`ProjectFile` with this recipe's sources, options and steps."""
    sources: dict[str, Any] = {
        name: (tuple[kind, ...], ())  # type: ignore[valid-type]
        for name, kind in recipe.sources.items()
    }
    steps: dict[str, Any] = {step.name: (step.config, ...) for step in all_steps}
    return create_model(
        "Project",
        __base__=ProjectFile,
        sources=(create_model("Sources", __base__=Config, **sources), ...),
        options=(recipe.options, ...),
        steps=(create_model("Steps", __base__=Config, **steps), ...),
    )


def describe(error: ErrorDetails, schema: type[BaseModel]) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        keys = list(getattr(reduce(_field_type, error["loc"][:-1], schema), "model_fields", ()))
        if close := difflib.get_close_matches(str(error["loc"][-1]), keys, 1):
            return f"unknown key; did you mean '{close[0]}'?"
        return f"unknown key; the keys here are {', '.join(keys)}" if keys else "unknown key"
    if kind == "missing":
        return "is required"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ")
    wanted = {
        "model_type": "should hold keys and values",
        "tuple_type": "should be a list",
        "string_pattern_mismatch": "should be letters, digits, - and _",
    }.get(kind, error["msg"].removeprefix("Input "))
    return f"{wanted}, not {error['input']!r}"


def _field_type(owner: Any, key: str | int) -> Any:
    """The config class under a key, looking through lists and optional values."""
    if key not in getattr(owner, "model_fields", ()):
        return owner
    annotation = owner.model_fields[key].annotation
    candidates = (annotation, *typing.get_args(annotation))
    return next((kind for kind in candidates if hasattr(kind, "model_fields")), None)

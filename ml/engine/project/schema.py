"""The keys of a project file, and pydantic's complaints about them in plain words."""

from __future__ import annotations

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
    timezone: str = "UTC"
    """Also decides which date is today."""
    quiet_minutes: PositiveFloat | None = None
    """Retrain as well once new files have come, and then none for this long."""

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
    min: float | None = None
    max: float | None = None
    margin: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no model could pass")
        return self


class ProjectFile(Config):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
    recipe: str
    preset: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    start: date = date(2026, 1, 1)
    runtime: Runtime = Runtime()
    schedule: Schedule = Schedule()
    promote: Gate = Gate()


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

"""The keys of a project file."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    create_model,
    field_validator,
    model_validator,
)

from ml.engine.base.config import Config
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.runtime import Runtime

NoticeEvent = Literal["failed", "promoted", "not_promoted"]


class Schedule(Config):
    cron: str | None = None
    """When to retrain, as a cron string: "0 2 * * 0" is Sunday at 2:00."""
    timezone: str = "UTC"
    """The time zone of `cron`, such as Europe/Paris. It also decides which date is today."""
    quiet_minutes: PositiveFloat | None = None
    """Also retrain once new files have come, and then none for this many minutes."""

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
    min_samples: NonNegativeInt = 10
    """The fewest unseen test samples on which a candidate may replace another model."""
    confidence: Annotated[float, Field(gt=0, lt=1)] | None = 0.9
    """How sure it must be that the candidate is better. With null, any gain will do."""
    guard: dict[str, NonNegativeFloat] | None = None
    """Other metrics or slices, each with the most that it may get worse, in its own unit."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no model could pass")
        return self


class Notice(Config):
    url_from: str
    """The name of the environment variable that holds an Apprise URL."""
    events: tuple[NoticeEvent, ...] = ("failed", "promoted", "not_promoted")
    """What to send a message about. By default, all three."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_url(cls, given: Any) -> Any:
        """Any other complaint would repeat the value, which may be a secret."""
        name = given.get("url_from", "_") if isinstance(given, dict) else None
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name)):
            raise ValueError("put the URL into a variable, and name that: {url_from: SLACK_URL}")
        events = given.get("events")
        return {**given, "events": tuple(events)} if isinstance(events, list) else given


class InboxSettings(Config):
    input: str
    """The folder whose files the champion reads, from this file."""
    out: str = "predictions"
    """The folder for the results, from this file."""
    format: str | tuple[str, ...] | None = None
    """One format or a list, as for `predict --format`."""
    typed: bool = False
    """For images of tables: write numbers as numbers, as documents always are."""
    title: str | None = None
    """For tables: only those whose title, section or header matches, as for `extract --title`."""
    area: str | tuple[str, ...] | None = None
    """For tables: one box or a list, as for `extract --area`."""
    schema_file: Annotated[str | None, Field(alias="schema")] = None
    """For tables: a file of columns, from this file. All inputs then make one table."""

    @property
    def choices(self) -> dict[str, Any]:
        """Those that are set, of the settings with which every input is read as a document."""
        return self.model_dump(include={"title", "area", "schema_file"}, exclude_none=True)

    @property
    def formats(self) -> list[str]:
        return [self.format] if isinstance(self.format, str) else list(self.format or ())

    def folders(self, base: Path) -> tuple[Path, Path]:
        inbox, out = ((base / Path(path).expanduser()).resolve() for path in (self.input, self.out))
        return inbox, out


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
    notify: tuple[Notice, ...] = ()
    """Who is told of failures and of the gate's decisions."""
    predict: InboxSettings | None = None
    """A folder that the champion reads as files arrive."""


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

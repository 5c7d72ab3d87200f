"""Which steps' validation ranks a sweep's trials. None that has seen the test set can."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.project.project import Project
from ml.engine.store.store import StepRecord

_HOW = "Name one with --metric STEP/NAME:higher or STEP/NAME:lower"


@dataclass(frozen=True)
class Score:
    value: float
    name: str
    better: str


@dataclass(frozen=True)
class Ranking:
    steps: tuple[str, ...]
    metric: str | None = None
    """By default, what each step's `fit` monitors."""
    better: str | None = None

    @classmethod
    def of(cls, project: Project, changed: Collection[str], asked: str | None) -> Ranking:
        """The last training steps that the tried settings change, unless one is asked for."""
        last = "model" if project.makes_a_model else list(project.steps)[-1]
        choices = [
            name for name in project.names(last) if name in changed and name in project.steps
        ]
        if asked:
            return cls._named(asked, choices)
        training = [name for name in choices if project.steps[name].trains]
        earlier = {name for step in training for name in project.names(step)[:-1]}
        if not training:
            hint = f". {_HOW}, for {' or '.join(choices)}" if choices else ""
            raise ProjectError(
                f"these settings change no step that trains, so there is no validation score{hint}"
            )
        return cls(tuple(name for name in training if name not in earlier))

    @classmethod
    def _named(cls, asked: str, choices: list[str]) -> Ranking:
        step, _, rest = asked.partition("/")
        metric, _, better = rest.rpartition(":")
        if not metric or better not in ("higher", "lower"):
            raise ProjectError(f"--metric {asked}: write it as STEP/NAME:higher or STEP/NAME:lower")
        if step not in choices:
            raise ProjectError(
                f"--metric {asked}: trials are ranked on validation and never on test, by a step "
                f"that these settings change: {', '.join(choices) or 'there is none'}"
            )
        return cls((step,), metric, better)

    def score(self, records: Mapping[str, StepRecord]) -> Score:
        """The mean over the steps."""
        scores = [self._of_step(records[step]) for step in self.steps]
        names = ", ".join(score.name for score in scores)
        if len({score.better for score in scores}) > 1:
            raise InputError(f"{names} run in different directions. {_HOW}")
        name = names if len(scores) == 1 else f"the mean of {names}"
        return Score(fmean(score.value for score in scores), name, scores[0].better)

    def _of_step(self, record: StepRecord) -> Score:
        metric, better = self.metric, self.better
        if metric is None and (own := record.validation):
            return Score(own["value"], f"{record.step}/{own['name']}", own["better"])
        if metric not in record.metrics or better is None:
            reported = ", ".join(record.metrics) or "nothing"
            raise InputError(
                f"{record.step} has no such validation score; it reports {reported}. {_HOW}"
            )
        return Score(record.metrics[metric], f"{record.step}/{metric}", better)

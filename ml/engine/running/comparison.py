"""How two models differ on the samples that both were scored on, as numbers and as a page."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from jinja2 import Environment, FileSystemLoader

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.journal import Listener
from ml.engine.planning.plan import Plan
from ml.engine.project.project import Project
from ml.engine.recipe.references import resolve
from ml.engine.running.build import Builder
from ml.engine.running.contest import Contest, Scorer
from ml.engine.running.scores import START_PREFIX, Difference, paired
from ml.engine.running.versions import Versions
from ml.engine.store.leases import lease
from ml.engine.tracking.registry import no_versions

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_MOST_SHOWN = 15  # samples that got worse, and as many that got better


class SampleDetails(Protocol):
    """What a recipe's `_samples` makes of `evaluate`'s inputs and the two evaluations."""

    names: Mapping[str, str]
    sources: Mapping[str, str]
    """Both by sample."""

    def panels(self, sample: str, first: str, second: str) -> str:
        """HTML that shows the sample beside both predictions, under those two names."""


class Change(NamedTuple):
    sample: str
    name: str
    difference: Difference


class Comparison:
    def __init__(self, contest: Contest) -> None:
        self.project, self.numbers, self.scores = contest.project, contest.numbers, contest.scores
        self.left_out = contest.left_out
        """Test samples that one of the two has seen."""
        self._scorer = contest.scorer

    @property
    def samples(self) -> int | None:
        return self.scores[1].samples(self.project.metric)

    @cached_property
    def metrics(self) -> dict[str, Difference]:
        """The deciding one first, and slices last."""
        first, second = (scores.metrics for scores in self.scores)
        names = [name for name in second if name in first and self.project.better(name)]
        names = [name for name in names if not name.startswith(START_PREFIX)]
        names.sort(key=lambda name: ("/" in name, name != self.project.metric))
        return {n: Difference.between(*self.scores, n, self.project.better(n)) for n in names}

    @cached_property
    def sources(self) -> dict[str, Difference]:
        """In the recipe's own metric, whose mean over any samples is their score."""
        metric = self.project.recipe.metric
        better = self.project.better(metric)
        pairs = paired(*self.scores, metric)
        sources = self._details.sources if self._details else {}
        found = {}
        for source in dict.fromkeys(sources.values()):
            if own := [pair for sample, pair in pairs.items() if sources[sample] == source]:
                first, second = map(fmean, zip(*own, strict=True))
                found[source] = Difference.of((first, second), better, own, len(own))
        return found

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        """All samples that got `worse` and `better` in the recipe's metric, the largest first."""
        metric = self.project.recipe.metric
        better = self.project.better(metric)
        names = self._details.names if self._details else {}
        changes = [
            Change(sample, names.get(sample, sample), Difference.of(pair, better))
            for sample, pair in paired(*self.scores, metric).items()
        ]
        changes.sort(key=lambda change: -abs(change.difference.gain))
        return {
            verdict: [change for change in changes if change.difference.verdict == verdict]
            for verdict in ("worse", "better")
        }

    def as_json(self) -> dict[str, Any]:
        def plain(difference: Difference) -> dict[str, Any]:
            return {
                "a": difference.first,
                "b": difference.second,
                "gain": difference.gain,
                "interval": difference.interval,
            }

        def scores_of(change: Change) -> dict[str, Any]:
            return {
                "sample": change.name,
                "a": change.difference.first,
                "b": change.difference.second,
            }

        return {
            "a": self.numbers[0],
            "b": self.numbers[1],
            "metric": self.project.metric,
            "samples": self.samples,
            "left_out": self.left_out,
            "metrics": {name: plain(own) for name, own in self.metrics.items()},
            "sources": {n: {**plain(d), "samples": d.samples} for n, d in self.sources.items()},
            **{kind: list(map(scores_of, own[:_MOST_SHOWN])) for kind, own in self.changes.items()},
        }

    def as_page(self) -> str:
        """HTML that needs no other file."""
        first, second = (f"Version {number}" for number in self.numbers)

        def panels(change: Change) -> str:
            return self._details.panels(change.sample, first, second) if self._details else ""

        templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
        return templates.get_template("comparison.html").render(
            comparison=self, first=first, second=second, panels=panels, most=_MOST_SHOWN
        )

    @cached_property
    def _details(self) -> SampleDetails | None:
        if self.project.recipe._samples is None:
            return None
        describe: Callable[..., SampleDetails | None] = resolve(self.project.recipe._samples)
        return describe(self._scorer.folders, *(scores.folder for scores in self.scores))


def compare_versions(
    project: Project, first: str, second: str, listener_for: Callable[[str], Listener]
) -> Comparison:
    """Each is a number or an alias. Today's test set is built if it has to be."""
    if not project.makes_a_model:
        raise ProjectError(f"{project.file} has no labelled data, so it has no test set")
    old, new = _named(project, first, second)
    needed = [name for name in project.names("evaluate")[:-1] if name in _test_inputs(project)]
    plan = Plan(project, project.today(), needed)
    project = plan.project
    with lease(project.state.store) as protect:
        for name in plan.wanted:
            Builder(plan, listener_for(name), protect).build(name)
        inputs = {n: plan.nodes[n].key for n in project.inputs_of("evaluate") if n in plan.wanted}
        scorer = Scorer(project, Builder(plan, listener_for("evaluate"), protect), inputs)
        comparison = Comparison(Contest(scorer, old, new))
    if comparison.samples == 0 or project.metric not in comparison.metrics:
        raise InputError(
            f"no test sample is left that neither version {old.version} nor version "
            f"{new.version} was trained on; add new ones"
        )
    return comparison


def _test_inputs(project: Project) -> set[str]:
    inputs = [name for name in project.inputs_of("evaluate") if name != "model"]
    return {needed for name in inputs for needed in project.names(name)}


def _named(project: Project, *names: str) -> list[ModelVersion]:
    versions = Versions.read(project.name, project.state)
    known, numbers = versions.all, versions.aliases
    if not known:
        raise no_versions(project.name)
    choices = {"latest": max(known), **numbers}
    found = []
    for name in names:
        number = int(name) if name.isdecimal() else choices.get(name.removeprefix("@"))
        if number is None or number not in known:
            raise ProjectError(
                f"{project.name} has no version '{name}'. It has {min(known)} to {max(known)}, "
                f"and {', '.join(choices)}"
            )
        found.append(known[number])
    return found

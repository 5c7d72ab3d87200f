"""The rules of the gate: from two models' scores and the project's `promote`, to a decision."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ml.engine.project.project import Project
from ml.engine.running.scores import Difference, Scores

Verdict = Literal["promoted", "held", "lost", "refused", "unchanged", "replaced"]
"""`held` would have been promoted but for a hold. `replaced` is what a rollback makes of one."""


class Page(NamedTuple):
    file: Path
    link: str | None
    """To its copy in MLflow."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str
    scores: dict[str, float] = field(default_factory=dict)
    """Of the `candidate`, and of the `champion` or the `start`, where they were scored."""
    samples: int | None = None
    interval: tuple[float, float] | None = None
    """Of the candidate's gain, at 95%. Above 0 is better, whichever way the metric runs."""
    version: int | None = None
    page: Page | None = None
    """It compares the candidate with the champion."""
    evidence: str = ""
    """The part of the reason that gives the scores."""
    disputed_since: int | None = None
    """The test samples that came after that version disagree with its own."""

    def as_json(self) -> dict[str, Any]:
        names = ("verdict", "reason", "scores", "samples", "interval")
        return {"promoted": self.verdict == "promoted", **{n: getattr(self, n) for n in names}}


def threshold_breach(project: Project, metrics: Mapping[str, float]) -> str | None:
    gate = project.gate
    name = project.metric
    if name not in metrics:
        return f"evaluate did not report {name}"
    if gate.min is not None and metrics[name] < gate.min:
        return f"{name} {metrics[name]:.4f} is below promote.min, {gate.min}"
    if gate.max is not None and metrics[name] > gate.max:
        return f"{name} {metrics[name]:.4f} is above promote.max, {gate.max}"
    return None


def command(name: str, file: Path, *arguments: object) -> str:
    """As it is typed in this working folder, between backticks."""
    file = file.absolute()
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    return f"`{shlex.join(map(str, ['trainwright', name, shown, *arguments]))}`"


def by_hand(project: Project, number: int) -> str:
    promotion = command("promote", project.file, "--version", number)
    return f"To promote it all the same, run {promotion}"


def lack_of_sample_scores(project: Project) -> str | None:
    """What to say of it. The default `confidence` applies only where it can, so that is nothing."""
    gate = project.gate
    if not (gate.confidence and "confidence" in gate.model_fields_set):
        return None
    return (
        f"promote.confidence needs {project.metric} for each sample (context.log_samples), and "
        "`evaluate` gives only the total"
    )


class Judge:
    """Decides on one candidate, which was scored on samples that no model here has seen."""

    def __init__(
        self, project: Project, number: int, scores: Scores, metric: str | None = None
    ) -> None:
        self._project, self._number, self._own = project, number, scores
        self._metric = metric or project.metric
        self._samples = scores.samples(self._metric)
        self._by_hand = by_hand(project, number)

    def alone(self) -> Decision:
        """What it gets without a rival."""
        if self._samples == 0:
            problem = "0 test samples are left that neither it nor its rival was trained on"
            return self._refuse(f"{problem}; add new ones")
        if breach := threshold_breach(self._project, self._own.metrics):
            return self._decide("lost", f"is not promoted: {breach}, {self._basis}")
        evidence = f"{self._metric} {self._own.metrics[self._metric]:.4f} {self._basis}"
        decision = self._decide("promoted", f"is the first champion, with {evidence}")
        return replace(decision, evidence=evidence)

    def against(
        self, rival: Scores, number: int | None, start: str = "the model in options.init_from"
    ) -> Decision:
        """The rival is the champion of that number, or else the model that it started from."""
        gate = self._project.gate
        if (alone := self.alone()).verdict != "promoted":
            return alone
        for name in (self._metric, *(gate.guard or ())):
            # A start that only the recipe can score may come without slices.
            if name not in self._own.metrics or (number and name not in rival.metrics):
                return self._refuse(f"evaluate did not report {name} for both, {self._basis}")
        if part := self._changed_part(rival):
            return Judge(self._project, self._number, self._own, part).against(rival, number, start)
        difference = self._difference(rival, self._metric)
        name = f"version {number}" if number else start
        evidence = _evidence(self._metric, difference, name, self._basis)
        scores = {
            "candidate": difference.second,
            "champion" if number else "start": difference.first,
        }

        def decide(verdict: Verdict, outcome: str, *more: str) -> Decision:
            reason = ", ".join([f"version {self._number} {outcome}: {evidence}", *more])
            if verdict == "refused" or (verdict == "lost" and not number):
                reason += f". {self._by_hand}"
            interval = difference.interval
            return Decision(verdict, reason, scores, self._samples, interval, evidence=evidence)

        if self._samples is not None and self._samples < gate.min_samples:
            problem = f"but promote.min_samples asks for {gate.min_samples}; add test samples"
            return decide("refused", "is not promoted", problem)
        if difference.confidence is None and (lack := lack_of_sample_scores(self._project)):
            return self._refuse(f"{lack}, {self._basis}")
        if difference.gain <= 0:
            return decide("lost", "is not promoted")
        if flaw := self._shortfall(difference) or self._guard_breach(rival):
            return decide("lost", "is not promoted", flaw)
        return decide("promoted", f"is the {'new' if number else 'first'} champion")

    def disputing(self, decision: Decision, older: Difference, since: int, rival: int) -> Decision:
        """The samples that came after version `since` disagree with that one's."""
        basis = f"on the {older.samples:,} samples that version {since} was tested on too"
        if older.is_clear_loss:
            problem = "it is clearly worse on the older test samples"
        else:
            problem = "it fits the newer test samples badly, and may have lost on the older"
        problem += f": {_evidence(self._project.metric, older, f'version {rival}', basis)}"
        return replace(self._overrule(decision, problem), disputed_since=since)

    def doubting(self, decision: Decision, rest: Difference, refused: int, rival: int) -> Decision:
        """Its gain may come only from samples over which version `refused` was refused."""
        basis = f"on the other {rest.samples:,}"
        problem = (
            f"its gain may rest on the test samples that version {refused} was refused over: "
            f"{_evidence(self._project.metric, rest, f'version {rival}', basis)}"
        )
        return self._overrule(decision, problem)

    def _overrule(self, decision: Decision, problem: str) -> Decision:
        reason = (
            f"version {self._number} is not promoted, as {problem}. If the newer data is wrong, "
            "correct or remove it. If the older data no longer holds, leave that out. "
            f"{self._by_hand}"
        )
        return replace(decision, verdict="refused", reason=reason)

    @property
    def _basis(self) -> str:
        if self._samples is None:
            return "on a test set whose size the recipe does not give"
        return f"on {self._samples:,} unseen sample{'' if self._samples == 1 else 's'}"

    def _changed_part(self, rival: Scores) -> str | None:
        """Where the two tie, the metric of another part of the model in which they differ."""
        own, theirs = self._own.metrics, rival.metrics
        parts = [name for name in self._project.recipe._other_parts if name in own.keys() & theirs]
        if own[self._metric] != theirs[self._metric]:
            return None
        return next((name for name in parts if own[name] != theirs[name]), None)

    def _shortfall(self, difference: Difference) -> str | None:
        gate, confidence = self._project.gate, difference.confidence
        if difference.gain < gate.margin:
            return f"which is short of the margin {gate.margin}"
        if gate.confidence and confidence is not None and confidence < gate.confidence:
            wanted = f"promote.confidence is {gate.confidence}"
            return f"but a gain is only {confidence:.1%} sure, and {wanted}"
        return None

    def _guard_breach(self, rival: Scores) -> str | None:
        guards = {**self._project.recipe._other_parts, **(self._project.gate.guard or {})}
        for name, allowed in guards.items():
            if name in self._own.metrics and name in rival.metrics:
                own = self._difference(rival, name)
                if round(-own.gain, 12) > allowed:
                    change = f"{name} went from {own.first:.4f} to {own.second:.4f}"
                    return f"but {change}, and promote.guard allows it to get {allowed} worse"
        return None

    def _difference(self, rival: Scores, metric: str) -> Difference:
        return Difference.between(rival, self._own, metric, self._project.better(metric))

    def _refuse(self, problem: str) -> Decision:
        return self._decide("refused", f"cannot be judged: {problem}. {self._by_hand}")

    def _decide(self, verdict: Verdict, reason: str) -> Decision:
        own = self._own.metrics.get(self._metric)
        scores = {} if own is None else {"candidate": own}
        return Decision(verdict, f"version {self._number} {reason}", scores, self._samples)


def _evidence(metric: str, difference: Difference, rival: str, basis: str) -> str:
    scores = f"{metric} {difference.second:.4f} against {difference.first:.4f} for {rival}, {basis}"
    if difference.interval is None:
        return scores
    low, high = difference.interval
    return f"{scores} (gain {difference.gain:+.4f}, 95% interval {low:+.4f} to {high:+.4f})"

"""The rules of the gate: from two models' scores and the project's `promote`, to a decision."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ml.engine.project.project import Project
from ml.engine.running.scores import Bootstrap, Scores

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
            return self.refuse(f"{problem}; add new ones")
        if breach := threshold_breach(self._project, self._own.metrics):
            return self._decide("lost", f"is not promoted: {breach}, {self._basis}")
        score = f"{self._metric} {self._own.metrics[self._metric]:.4f}"
        decision = self._decide("promoted", f"is the first champion, with {score} {self._basis}")
        return replace(decision, evidence=f"{score} {self._basis}")

    def against_start(self, start: Scores) -> Decision:
        decision, gain, _ = self._compare(start, "start", "the model that it started from")
        if gain < 0:
            reason = f"is not promoted, as it is worse than options.init_from: {decision.reason}"
            return self._conclude(decision, "lost", f"{reason}. {self._by_hand}")
        if problem := self._guard_breach(start):
            return self._conclude(
                decision, "lost", f"is not promoted: {decision.reason}, {problem}"
            )
        return self._conclude(decision, "promoted", f"is the first champion: {decision.reason}")

    def against_champion(self, champion: Scores, number: int) -> Decision:
        gate = self._project.gate
        for name in (self._metric, *(gate.guard or ())):
            if name not in self._own.metrics or name not in champion.metrics:
                return self.refuse(f"evaluate did not report {name} for both, {self._basis}")
        if part := self._changed_part(champion):
            judge = Judge(self._project, self._number, self._own, part)
            return judge.against_champion(champion, number)
        decision, gain, confidence = self._compare(champion, "champion", f"version {number}")
        if self._samples is not None and self._samples < gate.min_samples:
            problem = f"but promote.min_samples asks for {gate.min_samples}; add test samples"
            reason = f"is not promoted: {decision.reason}, {problem}. {self._by_hand}"
            return self._conclude(decision, "refused", reason)
        if gate.confidence and confidence is None:
            problem = (
                f"promote.confidence needs {self._metric} for each sample (context.log_samples)"
            )
            return self.refuse(f"{problem}, and there is only the total, {self._basis}")
        if gain <= 0:
            return self._conclude(decision, "lost", f"is not promoted: {decision.reason}")
        if flaw := self._shortfall(gain, confidence) or self._guard_breach(champion):
            return self._conclude(decision, "lost", f"is not promoted: {decision.reason}, {flaw}")
        return self._conclude(decision, "promoted", f"is the new champion: {decision.reason}")

    def refuse(self, problem: str) -> Decision:
        return self._decide("refused", f"cannot be judged: {problem}. {self._by_hand}")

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

    def _compare(self, rival: Scores, role: str, name: str) -> tuple[Decision, float, float | None]:
        """A decision that states the evidence, the gain, and the confidence that there is one."""
        own, theirs = self._own.metrics[self._metric], rival.metrics[self._metric]
        evidence = f"{self._metric} {own:.4f} against {theirs:.4f} for {name}, {self._basis}"
        decision = Decision("unchanged", evidence, {"candidate": own, role: theirs}, self._samples)
        gain = self._gain(self._metric, own, theirs)
        ours, others = self._own.by_sample.get(self._metric), rival.by_sample.get(self._metric)
        if not ours or not others or ours.keys() != others.keys():
            return decision, gain, None
        bootstrap = Bootstrap([self._gain(self._metric, ours[n], others[n]) for n in ours])
        low, high = bootstrap.interval()
        evidence += f" (gain {gain:+.4f}, 95% interval {low:+.4f} to {high:+.4f})"
        return (
            replace(decision, reason=evidence, interval=(low, high)),
            gain,
            bootstrap.confidence(),
        )

    def _shortfall(self, gain: float, confidence: float | None) -> str | None:
        gate = self._project.gate
        if gain < gate.margin:
            return f"which is short of the margin {gate.margin}"
        if gate.confidence and confidence is not None and confidence < gate.confidence:
            wanted = f"promote.confidence is {gate.confidence}"
            return f"but a gain is only {confidence:.1%} sure, and {wanted}"
        return None

    def _guard_breach(self, rival: Scores) -> str | None:
        guards = {**self._project.recipe._other_parts, **(self._project.gate.guard or {})}
        for name, allowed in guards.items():
            own, theirs = self._own.metrics.get(name), rival.metrics.get(name)
            if own is None or theirs is None:
                continue
            loss = -self._gain(name, own, theirs)
            if round(loss, 12) > allowed:
                change = f"{name} went from {theirs:.4f} to {own:.4f}"
                return f"but {change}, and promote.guard allows it to get {allowed} worse"
        return None

    def _gain(self, metric: str, own: float, theirs: float) -> float:
        return own - theirs if self._project.better(metric) == "higher" else theirs - own

    def _decide(self, verdict: Verdict, reason: str) -> Decision:
        own = self._own.metrics.get(self._metric)
        scores = {} if own is None else {"candidate": own}
        return Decision(verdict, f"version {self._number} {reason}", scores, self._samples)

    def _conclude(self, decision: Decision, verdict: Verdict, reason: str) -> Decision:
        reason = f"version {self._number} {reason}"
        return replace(decision, verdict=verdict, reason=reason, evidence=decision.reason)

"""The gate: a candidate becomes champion only by beating the champion on the same test samples."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ml.engine.base.config import digest, keyed_settings
from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.file_names import TESTED_ON, TRAINED_ON
from ml.engine.base.journal import Listener
from ml.engine.planning.keys import node_of
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.project.state import State
from ml.engine.running.build import Builder
from ml.engine.running.registering import registry_lock
from ml.engine.store.leases import lease
from ml.engine.tracking.registry import (
    CHALLENGER,
    CHAMPION,
    EVALUATE_KEY,
    EXPERIMENT,
    MODEL_KEY,
    NEWEST_DATA,
    aliases,
    download,
    versions,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion


@dataclass(frozen=True)
class Decision:
    verdict: Literal["promoted", "lost", "refused", "unchanged"]
    reason: str
    scores: dict[str, float] = field(default_factory=dict)
    """Of the `candidate` and the `champion`, where they were scored."""


def threshold_breach(project: Project, metrics: dict[str, float]) -> str | None:
    gate, name = project.gate, project.metric
    if name not in metrics:
        return f"evaluate did not report {name}"
    if gate.min is not None and metrics[name] < gate.min:
        return f"{name} {metrics[name]:.4f} is below promote.min, {gate.min}"
    if gate.max is not None and metrics[name] > gate.max:
        return f"{name} {metrics[name]:.4f} is above promote.max, {gate.max}"
    return None


def judged_tag(project: Project) -> str:
    """A version carries one such tag for each setting of the gate that has judged it."""
    return f"trainwright.gate.{digest({**keyed_settings(project.gate), 'metric': project.metric})}"


def is_judged(project: Project, number: int) -> bool:
    """Whether the gate has had its say on that version."""
    with project.state.tracker.connected() as client:
        is_champion = aliases(client, project.name).get(CHAMPION) == number
        return is_champion or judged_tag(project) in versions(client, project.name)[number].tags


def apply_gate(project: Project, listener: Listener, number: int | None = None) -> Decision:
    """Judges that version, or else the newest that is no experiment."""
    state = project.state
    with registry_lock(project), state.tracker.connected() as client, lease(state.store) as protect:
        known = versions(client, project.name)
        candidates = [n for n, version in known.items() if version.tags[EXPERIMENT] != "true"]
        if not (number or candidates):
            raise InputError(f"{project.name} has no candidate yet; `trainwright run` makes one")
        candidate = _version(project, known, number or max(candidates))
        champion = known.get(aliases(client, project.name).get(CHAMPION, 0))
        if champion is candidate:
            return Decision("unchanged", f"version {candidate.version} is the champion already")
        if earlier := candidate.tags.get(judged_tag(project)):
            return Decision(
                "unchanged", f"version {candidate.version} was judged before: {earlier}"
            )
        builder = Builder(Plan(project, project.today(), ()), listener, protect)
        decision = _judge(project, builder, candidate, champion)
        _enact(client, project, candidate, decision)
        return decision


def set_champion(project: Project, number: int) -> Decision:
    """Moves the champion by hand. The gate does not move it back."""
    with registry_lock(project), project.state.tracker.connected() as client:
        known = versions(client, project.name)
        chosen = _version(project, known, number)
        former = aliases(client, project.name).get(CHAMPION)
        if former == number:
            return Decision("unchanged", f"version {number} is the champion already")
        if former:
            note = f"it was replaced by hand with version {number}"
            client.set_model_version_tag(project.name, str(former), judged_tag(project), note)
        instead = f", in place of version {former}" if former else ""
        decision = Decision("promoted", f"version {number} is made champion by hand{instead}")
        _enact(client, project, chosen, decision)
        return decision


def _version(project: Project, known: dict[int, ModelVersion], number: int) -> ModelVersion:
    if number not in known:
        choices = ", ".join(map(str, known)) or "none"
        raise ProjectError(f"{project.name} has no version {number}; it has {choices}")
    return known[number]


def _judge(
    project: Project, builder: Builder, candidate: ModelVersion, champion: ModelVersion | None
) -> Decision:
    store = project.state.store
    metric = project.metric
    new = f"version {candidate.version}"
    if champion and _newest_data(candidate) < _newest_data(champion):
        dates = f"{candidate.tags[NEWEST_DATA]} against {champion.tags[NEWEST_DATA]}"
        return Decision("refused", f"{new} has older data than the champion ({dates})")
    evaluation = store.find("evaluate", candidate.tags[EVALUATE_KEY])
    if evaluation is None:
        raise InputError(f"the evaluation of {new} is not in this store; run the project again")
    scores = {"candidate": evaluation.metrics[metric]} if metric in evaluation.metrics else {}
    if breach := threshold_breach(project, evaluation.metrics):
        return Decision("lost", f"{new} is not promoted: {breach}", scores)
    if champion is None:
        reason = f"{new} is the first champion, with {metric} {scores['candidate']:.4f}"
        return Decision("promoted", reason, scores)

    seen = _ids(_stored_model(project.state, champion) / TRAINED_ON) or frozenset()
    tested = _ids(store.folder("evaluate", evaluation.key) / TESTED_ON)
    excluded = seen if tested is None else seen & tested

    def score(version: ModelVersion) -> Outcome:
        inputs = {**evaluation.inputs, "model": version.tags[MODEL_KEY]}
        why = f"the gate needs version {version.version}'s score on the test set of {new}"
        return builder.ensure(node_of(project, "evaluate", inputs, excluded), lambda: why)

    results = {"candidate": score(candidate).metrics, "champion": score(champion).metrics}
    if not all(metric in metrics for metrics in results.values()):
        reason = f"{new} cannot be compared: the champion was trained on all of its test set"
        return Decision("refused", reason)
    scores = {role: metrics[metric] for role, metrics in results.items()}
    sign = 1 if project.recipe.metrics[metric] == "higher" else -1
    gain, margin = sign * (scores["candidate"] - scores["champion"]), project.gate.margin
    both = (
        f"{metric} {scores['candidate']:.4f} against {scores['champion']:.4f} for version "
        f"{champion.version} on the same test set"
    )
    if gain > 0 and gain >= margin:
        return Decision("promoted", f"{new} is the new champion: {both}", scores)
    short = f", which is short of the margin {margin}" if gain > 0 else ""
    return Decision("lost", f"{new} is not promoted: {both}{short}", scores)


def _enact(
    client: MlflowClient, project: Project, version: ModelVersion, decision: Decision
) -> None:
    name, number = project.name, str(version.version)
    if decision.verdict == "promoted":
        client.set_registered_model_alias(name, CHAMPION, number)
        if aliases(client, name).get(CHALLENGER) == int(number):
            client.delete_registered_model_alias(name, CHALLENGER)
    elif decision.verdict == "lost":
        client.set_registered_model_alias(name, CHALLENGER, number)
    tags = {
        "trainwright.decision": decision.verdict,
        "trainwright.decision.reason": decision.reason,
        **{f"trainwright.decision.{role}": str(score) for role, score in decision.scores.items()},
        judged_tag(project): decision.reason,  # last: a crash before it means judging again
    }
    for key, value in tags.items():
        client.set_model_version_tag(name, number, key, value)


def _stored_model(state: State, version: ModelVersion) -> Path:
    """A champion that another machine trained is brought into this store."""
    key = version.tags[MODEL_KEY]
    with state.store.claim("model", key) as claim:
        if claim.record is None:
            shutil.copytree(download(state.tracker, version), claim.folder, dirs_exist_ok=True)
            claim.publish()
    return state.store.folder("model", key)


def _newest_data(version: ModelVersion) -> str:
    return str(version.tags[NEWEST_DATA]).removeprefix("undated")


def _ids(file: Path) -> frozenset[str] | None:
    return frozenset(file.read_text("utf-8").splitlines()) if file.exists() else None

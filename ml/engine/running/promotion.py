"""Puts a registered version through the gate."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ml.engine.base.config import digest, keyed_settings
from ml.engine.base.errors import Failure, InputError, StepDied, Unavailable
from ml.engine.base.files import write_atomically
from ml.engine.base.journal import Listener, Warn
from ml.engine.planning.plan import Plan
from ml.engine.project import starting_point
from ml.engine.project.project import Project
from ml.engine.running.build import Builder
from ml.engine.running.comparison import Comparison
from ml.engine.running.contest import Scorer
from ml.engine.running.gate import Decision, Judge, Page, by_hand, command
from ml.engine.running.scores import Scores
from ml.engine.running.versions import PAGE, Registrar, Versions
from ml.engine.store.leases import lease
from ml.engine.tracking.client import brief
from ml.engine.tracking.registry import (
    DECISION,
    EVALUATE_KEY,
    JUDGED,
    MODEL_KEY,
    NEWEST_DATA,
    REASON,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


class _NoRival(Exception):
    """The other model cannot be fetched or scored."""


def apply_gate(project: Project, listener: Listener, number: int | None = None) -> Decision:
    """Judges that version, or else the newest that is no experiment."""
    state = project.state
    with Registrar.locked(project.name, state) as versions, lease(state.store) as protect:
        if not (number or versions.candidates):
            raise InputError(f"{project.name} has no candidate yet; `trainwright run` makes one")
        number = number or max(versions.candidates)
        candidate, champion = versions.numbered(number), versions.champion
        if champion is candidate:
            if DECISION not in candidate.tags:  # a crash came between the alias and this tag
                versions.tag(number, {DECISION: "promoted"})
            return Decision("unchanged", f"version {number} is the champion already")
        if _is_judged(project, versions, candidate):
            earlier = candidate.tags.get(REASON)
            return Decision("unchanged", f"version {number} was judged before: {earlier}")
        evaluation = state.store.find("evaluate", candidate.tags[EVALUATE_KEY])
        if evaluation is None:
            raise InputError(
                f"the evaluation of version {number} is not in this store; run the project again"
            )
        builder = Builder(Plan(project, project.today(), ()), listener, protect)
        scorer = Scorer(project, builder, evaluation.inputs)
        try:
            if champion:
                decision = _challenge(project, scorer, candidate, champion, listener)
            else:
                decision = _judge_first(project, scorer, candidate, listener)
        except _NoRival as cause:
            reason = f"version {number} cannot be compared with the champion, {cause}"
            reason += f". {by_hand(project, number)}"
            decision = Decision("refused", reason, samples=0, version=number)
            versions.enact(number, decision, judged=None)  # the cause may pass
            return decision
        if decision.verdict == "promoted" and versions.hold:
            reason = (
                f"version {number} passes the gate, with {decision.evidence}, but the champion "
                f"is held: {versions.hold}. {command('promote', project.file, '--release')} "
                "ends that"
            )
            decision = replace(decision, verdict="held", reason=reason)
        has_champion = champion is not None or decision.verdict == "promoted"
        versions.enact(number, decision, _rules(project, has_champion))
        return replace(decision, version=number)


def is_judged(project: Project, number: int) -> bool:
    """Whether the gate has had its say on that version."""
    versions = Versions.read(project.name, project.state)
    version = versions.numbered(number)
    return version is versions.champion or _is_judged(project, versions, version)


def _is_judged(project: Project, versions: Versions, version: ModelVersion) -> bool:
    verdict = version.tags.get(DECISION)
    if verdict == "replaced" and versions.champion:
        return True
    if verdict == "held" and not versions.hold:
        return False
    return version.tags.get(JUDGED) == _rules(project, versions.champion is not None)


def _rules(project: Project, has_champion: bool) -> str:
    """A version is judged again when these change."""
    return digest([keyed_settings(project.gate), project.metric, has_champion])


def require_comparable(plan: Plan, builder: Builder) -> bool:
    """Scores the champion before any training, which would be wasted if that cannot be done.

    Returns False while the test set does not exist yet.
    """
    project = plan.project
    try:
        champion = Versions.read(project.name, project.state).champion
    except Failure:
        return True  # training goes on without MLflow
    if champion is None or champion.tags[MODEL_KEY] == plan.nodes["model"].key:
        return True
    number = champion.version
    inputs = {name: key for name, key in plan.nodes["evaluate"].inputs.items() if name != "model"}
    scorer = Scorer(project, builder, inputs)
    try:
        model = scorer.registered(champion)
        if not all(project.state.store.find(name, key) for name, key in inputs.items()):
            return False
        scorer.score(model, f"version {number}")
    except Unavailable:
        pass
    except StepDied:
        raise
    except Failure as error:
        cause, _, details = str(error).partition("\n")
        backfill = command("backfill", project.file, "--from", plan.day, "--to", plan.day)
        raise InputError(
            f"nothing is trained, as the result could not be compared with the champion, version "
            f"{number}: {cause}. Give the project another `name` to start afresh. Or train without "
            f"the gate, with {backfill}, and then choose with "
            f"{command('promote', project.file, '--version', 'N')}{details}"
        ) from None
    return True


def _challenge(
    project: Project,
    scorer: Scorer,
    candidate: ModelVersion,
    champion: ModelVersion,
    listener: Listener,
) -> Decision:
    number = int(candidate.version)
    if _newest_data(candidate) < _newest_data(champion):
        dates = f"{candidate.tags[NEWEST_DATA]} against {champion.tags[NEWEST_DATA]}"
        reason = f"version {number} has older data than the champion ({dates})"
        return Decision("refused", f"{reason}. {by_hand(project, number)}", samples=0)
    own = scorer.registered(candidate)
    name = f"the champion, version {champion.version}"
    with _scoring_rival(f"version {champion.version}"):
        theirs = scorer.registered(champion)
        excluded = scorer.seen(own, theirs, scorer.starting_model())
        excluded |= scorer.passed_over(own, theirs, name, excluded)
        rival = scorer.score(theirs, name, excluded)
    scores = scorer.score(own, f"version {number}", excluded)
    judge = Judge(project, number, scores)
    decision = judge.alone()
    if decision.verdict == "promoted":
        decision = judge.against_champion(rival, int(champion.version))
    numbers = int(champion.version), number
    left_out = scorer.seen_among(own, excluded)
    comparison = Comparison(project, numbers, (rival, scores), scorer.folders, left_out)
    try:
        return replace(
            decision, page=_attach(comparison, candidate) if comparison.metrics else None
        )
    except Exception as error:  # a decision is worth more than its page
        listener(Warn(f"the page that compares them could not be made: {brief(error)}"))
        return decision


def _attach(comparison: Comparison, candidate: ModelVersion) -> Page:
    state = comparison.project.state
    file = state.store.note(comparison.project.name, f"comparisons/{candidate.version}/{PAGE}")
    write_atomically(file, comparison.as_page().encode())
    run_id = str(candidate.run_id)
    if not state.tracker.has_run(run_id):
        return Page(file, None)
    state.store.patiently(lambda: state.tracker.client.log_artifact(run_id, str(file)))
    experiment_id = state.tracker.client.get_run(run_id).info.experiment_id
    return Page(
        file, state.tracker.page(f"experiments/{experiment_id}/runs/{run_id}/artifacts/{PAGE}")
    )


def _judge_first(
    project: Project, scorer: Scorer, candidate: ModelVersion, listener: Listener
) -> Decision:
    own = scorer.registered(candidate)
    start = scorer.starting_model()
    excluded = scorer.seen(own, start)
    scores = scorer.score(own, f"version {candidate.version}", excluded)
    judge = Judge(project, int(candidate.version), scores)
    decision = judge.alone()
    if decision.verdict != "promoted" or not starting_point.location_in(project.options):
        return decision
    rival: Scores = scores.of_start()
    if start and project.metric not in rival.metrics:
        try:
            with _scoring_rival("the starting model is no rival, as it cannot be scored"):
                rival = scorer.score(start, "the starting model", excluded)
        except _NoRival as cause:
            listener(Warn(str(cause)))
    return judge.against_start(rival) if project.metric in rival.metrics else decision


@contextmanager
def _scoring_rival(about: str) -> Iterator[None]:
    try:
        yield
    except (Unavailable, StepDied):
        raise
    except Failure as error:
        raise _NoRival(f"{about}: {str(error).splitlines()[0]}") from None


def _newest_data(version: ModelVersion) -> str:
    return str(version.tags[NEWEST_DATA]).removeprefix("undated")

"""Moves the aliases: by the gate's decision on a registered version, or by hand."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ml.engine.base.config import digest, keyed_settings
from ml.engine.base.errors import Failure, InputError, ProjectError, StepDied, Unavailable
from ml.engine.base.files import write_atomically
from ml.engine.base.journal import Listener, Warn
from ml.engine.planning.plan import Plan
from ml.engine.project import starting_point
from ml.engine.project.project import Project
from ml.engine.project.schema import Gate
from ml.engine.running.build import Builder
from ml.engine.running.comparison import Comparison
from ml.engine.running.gate import Decision, Judge, Page, by_hand
from ml.engine.running.registration import Registered, registry_lock
from ml.engine.running.scores import Scorer, Scores
from ml.engine.store.leases import lease
from ml.engine.tracking.client import LONGEST_TAG, brief
from ml.engine.tracking.registry import (
    CHALLENGER,
    CHAMPION,
    DECISION,
    EVALUATE_KEY,
    EXPERIMENT,
    MODEL_KEY,
    NEWEST_DATA,
    aliases,
    versions,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

_PAGE = "comparison.html"


class _NoRival(Exception):
    """The other model cannot be fetched or scored."""


def apply_gate(project: Project, listener: Listener, number: int | None = None) -> Decision:
    """Judges that version, or else the newest that is no experiment."""
    state = project.state
    with registry_lock(project), state.tracker.connected() as client, lease(state.store) as protect:
        known = versions(client, project.name)
        candidates = [n for n, version in known.items() if version.tags[EXPERIMENT] != "true"]
        if not (number or candidates):
            raise InputError(f"{project.name} has no candidate yet; `trainwright run` makes one")
        number = number or max(candidates)
        candidate = _version(project, known, number)
        champion = known.get(aliases(client, project.name).get(CHAMPION, 0))
        judged = _judged_tag(project, champion is not None)
        if champion is candidate:
            if judged not in candidate.tags:  # a crash came between the alias and this tag
                client.set_model_version_tag(project.name, str(number), judged, "it was champion")
            return Decision("unchanged", f"version {number} is the champion already")
        if earlier := candidate.tags.get(judged):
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
            decision = Decision(
                "refused", f"{reason}. {by_hand(number)}", samples=0, version=number
            )
            _tag(client, project, candidate, decision)  # no verdict yet: the cause may pass
            return decision
        _enact(client, project, candidate, decision, champion is not None)
        return replace(decision, version=number)


def set_champion(project: Registered, number: int) -> Decision:
    """Moves the champion by hand. The gate does not move it back."""
    with registry_lock(project), project.state.tracker.connected() as client:
        chosen = _version(project, versions(client, project.name), number)
        former = aliases(client, project.name).get(CHAMPION)
        if former == number:
            return Decision("unchanged", f"version {number} is the champion already")
        if former:
            note = f"it was replaced by hand with version {number}"
            client.set_model_version_tag(project.name, str(former), _judged_tag(project), note)
        instead = f", in place of version {former}" if former else ""
        decision = Decision(
            "promoted", f"version {number} is made champion by hand{instead}", version=number
        )
        _enact(client, project, chosen, decision, bool(former))
        return decision


def is_judged(project: Project, number: int) -> bool:
    """Whether the gate has had its say on that version."""
    with project.state.tracker.connected() as client:
        champion = aliases(client, project.name).get(CHAMPION)
        tags = versions(client, project.name)[number].tags
    return champion == number or _judged_tag(project, champion is not None) in tags


def require_comparable(plan: Plan, builder: Builder) -> bool:
    """Scores the champion before any training, which would be wasted if that cannot be done.

    Returns False while the test set does not exist yet.
    """
    project = plan.project
    try:
        with project.state.tracker.connected() as client:
            number = aliases(client, project.name).get(CHAMPION, 0)
            champion = versions(client, project.name).get(number)
    except Failure:
        return True  # training goes on without MLflow
    if champion is None or champion.tags[MODEL_KEY] == plan.nodes["model"].key:
        return True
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
        raise InputError(
            f"nothing is trained, as the result could not be compared with the champion, version "
            f"{number}: {cause}. Give the project another `name` to start afresh. Or train without "
            f"the gate, with `trainwright backfill FILE --from {plan.day} --to {plan.day}`, and "
            f"then choose with `trainwright promote FILE --version N`{details}"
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
        reason = f"version {number} has older data than the champion ({dates}). {by_hand(number)}"
        return Decision("refused", reason, samples=0)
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
    file = state.store.note(comparison.project.name, f"comparisons/{candidate.version}/{_PAGE}")
    write_atomically(file, comparison.as_page().encode())
    run_id = str(candidate.run_id)
    if not state.tracker.has_run(run_id):
        return Page(file, None)
    state.store.patiently(lambda: state.tracker.client.log_artifact(run_id, str(file)))
    experiment_id = state.tracker.client.get_run(run_id).info.experiment_id
    return Page(
        file, state.tracker.page(f"experiments/{experiment_id}/runs/{run_id}/artifacts/{_PAGE}")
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


def _tag(
    client: MlflowClient, project: Registered, version: ModelVersion, decision: Decision
) -> None:
    name = project.name
    number = str(version.version)
    details = {
        "reason": decision.reason[:LONGEST_TAG],
        "samples": decision.samples,
        "interval": decision.interval and list(decision.interval),
        "page": decision.page and f"runs:/{version.run_id}/{_PAGE}",
        **decision.scores,
    }
    tags = {f"{DECISION}.{key}": value for key, value in details.items() if value is not None}
    for stale in (key for key in version.tags if key.startswith(f"{DECISION}.")):
        client.delete_model_version_tag(name, number, stale)
    for key, value in {DECISION: decision.verdict, **tags}.items():
        client.set_model_version_tag(name, number, key, str(value))


def _enact(
    client: MlflowClient,
    project: Registered,
    version: ModelVersion,
    decision: Decision,
    has_champion: bool,
) -> None:
    """The reasons come before the alias, and the mark last: after a crash it is judged again."""
    name = project.name
    number = str(version.version)
    _tag(client, project, version, decision)
    if decision.verdict == "promoted":
        if aliases(client, name).get(CHALLENGER) == int(number):
            client.delete_registered_model_alias(name, CHALLENGER)
        client.set_registered_model_alias(name, CHAMPION, number)
    elif decision.verdict == "lost":
        client.set_registered_model_alias(name, CHALLENGER, number)
    judged = _judged_tag(project, has_champion or decision.verdict == "promoted")
    client.set_model_version_tag(name, number, judged, decision.reason[:LONGEST_TAG])


def _judged_tag(project: Registered, has_champion: bool = True) -> str:
    """A version is judged once for each setting of the gate, and again if no champion is left."""
    settings = {**keyed_settings(project.gate), "metric": project.metric}
    if project.gate.min_samples == Gate().min_samples:
        del settings["min_samples"]  # so that the tags of release 0.1.0 still count
    return f"trainwright.gate.{digest(settings)}{'' if has_champion else '.first'}"


def _version(project: Registered, known: dict[int, ModelVersion], number: int) -> ModelVersion:
    if number not in known:
        choices = ", ".join(map(str, known)) or "none"
        raise ProjectError(f"{project.name} has no version {number}; it has {choices}")
    return known[number]


def _newest_data(version: ModelVersion) -> str:
    return str(version.tags[NEWEST_DATA]).removeprefix("undated")

"""Puts a registered version through the gate."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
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
from ml.engine.running.contest import Contest, Scorer
from ml.engine.running.gate import Decision, Judge, Page, by_hand, command, lack_of_sample_scores
from ml.engine.running.versions import PAGE, Registrar, Versions
from ml.engine.store.leases import lease
from ml.engine.tracking.client import brief
from ml.engine.tracking.registry import (
    DECISION,
    DISPUTED,
    EVALUATE_KEY,
    JUDGED,
    MODEL_KEY,
    NEWEST_DATA,
    REASON,
    newest_data,
)

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_TOLERATED = 0.2
"""Of its gain, the share that a candidate may risk on the older samples, if the newer look odd."""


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
        if champion is candidate and DECISION not in candidate.tags:
            versions.tag(number, {DECISION: "promoted"})  # a crash came between the alias and this
        if standing := standing_decision(project, versions, number):
            return standing
        evaluation = state.store.find("evaluate", candidate.tags[EVALUATE_KEY])
        if evaluation is None:
            raise InputError(
                f"the evaluation of version {number} is not in this store; run the project again"
            )
        day = date.fromisoformat(evaluation.identity.get("date", str(project.today())))
        builder = Builder(Plan(project, day, ()), listener, protect)
        scorer = Scorer(project, builder, evaluation.inputs)
        try:
            if champion:
                decision = _challenge(scorer, versions, candidate, champion, listener)
            else:
                decision = _judge_first(scorer, candidate, listener)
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
    return standing_decision(project, versions, number) is not None


def standing_decision(project: Project, versions: Versions, number: int) -> Decision | None:
    """What the gate answers without judging that version, if it need not."""
    version = versions.numbered(number)
    if version is versions.champion:
        return Decision("unchanged", f"version {number} is the champion already")
    if _is_judged(project, versions, version):
        earlier = version.tags.get(REASON)
        return Decision("unchanged", f"version {number} was judged before: {earlier}")
    return None


def _is_judged(project: Project, versions: Versions, version: ModelVersion) -> bool:
    verdict = version.tags.get(DECISION)
    if verdict == "replaced" and versions.champion:
        return True
    if verdict == "held" and not versions.hold:
        return False
    return version.tags.get(JUDGED) == _rules(project, versions.champion is not None)


def _rules(project: Project, has_champion: bool) -> str:
    """A version is judged again when these change."""
    written = sorted(project.gate.model_fields_set)
    return digest([keyed_settings(project.gate), written, project.metric, has_champion])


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
    scorer: Scorer,
    versions: Versions,
    candidate: ModelVersion,
    champion: ModelVersion,
    listener: Listener,
) -> Decision:
    project, number = scorer.project, int(candidate.version)
    if newest_data(candidate) < newest_data(champion):
        dates = f"{candidate.tags[NEWEST_DATA]} against {champion.tags[NEWEST_DATA]}"
        reason = f"version {number} has older data than the champion ({dates})"
        return Decision("refused", f"{reason}. {by_hand(project, number)}", samples=0)
    with _scoring_rival(f"version {champion.version}"):
        contest = Contest(scorer, champion, candidate)
        rival, own = contest.scores
        judge = Judge(project, number, own)
        decision = judge.against(rival, int(champion.version))
        if decision.verdict != "refused":
            decision = _check_older_samples(contest, versions, judge, decision)
    comparison = Comparison(contest)
    try:
        page = _attach(comparison, candidate) if comparison.metrics else None
    except Exception as error:  # a decision is worth more than its page
        listener(Warn(f"the page that compares them could not be made: {brief(error)}"))
        return decision
    return replace(decision, page=page)


def _check_older_samples(
    contest: Contest, versions: Versions, judge: Judge, decision: Decision
) -> Decision:
    """Corrupt labels enter the test set too, where they reward the model that has learnt them.

    As sound data dilutes them, their harm fades before that reward does. So they are remembered,
    even from a candidate that has lost anyway, and later ones have to win without them.
    """
    project, (rival, number) = contest.project, contest.numbers
    wins = decision.verdict == "promoted"
    ids = contest.scores[1].ids(project.metric)
    disputes = _disputes(contest, versions, ids)
    disputed = frozenset().union(*disputes.values())
    sound = contest.without(disputed)
    if sound is None:
        return decision
    # The last candidate's test set is the larger one, and tells more exactly which data is meant.
    for since in [*[n for n in versions.candidates if rival < n < number][-1:], rival]:
        older = (ids - disputed) & contest.scorer.tested_by(versions.all[since])
        before = contest.without(ids - older) if older != ids - disputed else None
        if before is None:
            continue
        # No model fits labels that contradict the rest, which shows long before any loss is clear.
        # Harder data looks the same, and passes if its gain far outweighs the worst loss.
        is_at_odds = before.stands_out_from(sound, project.better(project.metric))
        is_at_odds &= before.at_worst < -_TOLERATED * max(sound.gain, 0)
        if before.is_clear_loss and not is_at_odds:
            after = contest.without(older | disputed)
            is_at_odds = sound.gain > 0 or bool(after and after.is_clear_gain)
        if is_at_odds:
            return judge.disputing(decision, before, since, rival)
    if wins and disputed and sound.verdict != "same" and not sound.is_clear_gain:
        return judge.doubting(decision, sound, min(disputes), rival)
    return decision


def _disputes(
    contest: Contest, versions: Versions, ids: frozenset[str]
) -> dict[int, frozenset[str]]:
    """By the version that was refused over them. They end when either side leaves the test set."""
    found = {}
    for number, version in versions.all.items():
        since = versions.all.get(int(version.tags.get(DISPUTED, 0)))
        if since and number < contest.numbers[1]:
            older = ids & contest.scorer.tested_by(since)
            newer = ids & contest.scorer.tested_by(version) - older
            if older and newer:
                found[number] = newer
    return found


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


def _judge_first(scorer: Scorer, candidate: ModelVersion, listener: Listener) -> Decision:
    project, name = scorer.project, f"version {candidate.version}"
    own, start = scorer.registered(candidate), scorer.starting_model()
    excluded = scorer.seen(own, name, start)
    scores = scorer.score(own, name, excluded)
    judge = Judge(project, int(candidate.version), scores)
    if project.recipe._base in project.sources:
        decision = judge.against(scores.of_start("base/"), None, "the base")
    else:
        decision = judge.alone()
    if decision.verdict != "promoted":
        return decision
    if starting_point.location_in(project.options):
        rival = scores.of_start()
        if start and not {project.metric, *(project.gate.guard or ())} <= rival.metrics.keys():
            try:
                with _scoring_rival("the starting model is no rival, as it cannot be scored"):
                    rival = scorer.score(start, "the starting model", excluded)
                    if rival.tested and scores.tested is not None and rival.tested - scores.tested:
                        excluded |= rival.tested - scores.tested  # it found them seen by itself
                        rival = scorer.score(start, "the starting model", excluded)
            except _NoRival as cause:
                listener(Warn(str(cause)))
        if project.metric in rival.metrics:
            return judge.against(rival, None)
    if project.metric not in scores.by_sample and (lack := lack_of_sample_scores(project)):
        reason = f"{decision.reason}. But no later version can replace it: {lack}"
        return replace(decision, reason=reason)
    return decision


@contextmanager
def _scoring_rival(about: str) -> Iterator[None]:
    try:
        yield
    except (Unavailable, StepDied):
        raise
    except Failure as error:
        raise _NoRival(f"{about}: {str(error).splitlines()[0]}") from None

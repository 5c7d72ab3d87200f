"""A sweep: Optuna chooses each trial's settings, and whoever drives it has them built.

The study is stored under a digest of the project's keys and of what is tried. So the same command
carries on where it stopped, and starts anew once the data or another setting has changed.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from itertools import product
from math import prod
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.distributions import CategoricalDistribution, distribution_to_json
from optuna.trial import FrozenTrial, TrialState

from ml.engine.base.config import digest
from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.journal import Validated
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project, load_project
from ml.engine.tracking.client import as_params
from ml.engine.tuning.scores import Ranking, Score
from ml.engine.tuning.spaces import Params, as_overrides, extremes, parse_space, values_of

_TRIALS_FOR_A_RANGE = 10
_LARGEST_GRID = 1000
_RANDOM_TRIALS = 4  # before the sampler goes by the scores so far
_UNPRUNED_TRIALS = 2
_UNPRUNED_PERCENT = 30  # of a run: a higher rate starts worse, and often ends better
_STATUSES = {
    TrialState.COMPLETE: "finished",
    TrialState.PRUNED: "stopped",
    TrialState.FAIL: "failed",
}
_RUN_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_SWEEP, _TRIAL = "trainwright.sweep", "trainwright.trial"


@dataclass(frozen=True)
class Result:
    number: int
    params: Params
    status: str
    score: Score | None
    """For one that was stopped early, at that moment."""
    reason: str = ""

    def as_json(self) -> dict[str, Any]:
        return {
            "trial": self.number,
            "set": values_of(self.params),
            "score": self.score and self.score.value,
            "status": self.status,
            "reason": self.reason,
        }


class Sweep:
    def __init__(
        self,
        project: Project,
        day: date,
        tries: Sequence[str],
        count: int | None,
        metric: str | None,
    ) -> None:
        """Raises `ProjectError` for any value that the project would refuse."""
        self.space = parse_space(tries)
        self._base = Plan(project, day, project.names())
        self.project, self.day = self._base.project, day
        variants = [
            self._plan({key: value}) for key, own in self.space.items() for value in extremes(own)
        ]
        plans = self._base, *variants
        self.changed = _changed_among(plans)
        """The sources and steps that trials do not share."""
        in_all = [name for name in self.changed if all(name in plan.nodes for plan in plans)]
        self.ranking = Ranking.of(self.project, in_all, metric)
        self._grid = self._combinations(count)
        self.count = len(self._grid) if self._grid else count or _TRIALS_FOR_A_RANGE
        space = {key: distribution_to_json(own) for key, own in self.space.items()}
        keys = [self._base.nodes[step].key for step in self.ranking.steps]
        self.name = digest([keys, space, asdict(self.ranking)])[:10]

    @contextmanager
    def opened(self) -> Iterator[None]:
        file = self.project.state.store.note(self.project.name, f"sweeps/{self.name}.db")
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(file.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError("the same sweep is running already") from None
        try:
            optuna.logging.set_verbosity(optuna.logging.ERROR)
            # Scores are stored with the sign that makes higher better.
            self._study = optuna.create_study(
                storage=f"sqlite:///{file}",
                study_name=self.name,
                direction="maximize",
                pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_PERCENT),
                load_if_exists=True,
            )
            for trial in self._study.get_trials(states=[TrialState.RUNNING]):
                self._study.tell(trial.number, state=TrialState.FAIL)
            # One that failed or was cut off before gets another chance.
            self._retried = {t.number for t in self._study.get_trials(states=[TrialState.FAIL])}
            yield
        finally:
            lock.release()

    def results(self) -> list[Result]:
        """In the order of their trials."""
        results = []
        for trial in self._study.get_trials(states=list(_STATUSES)):
            if trial.number not in self._retried:
                notes = trial.user_attrs
                score = Score(**notes["score"]) if "score" in notes else None
                status = _STATUSES[trial.state]
                params = {key: trial.params[key] for key in self.space}
                results.append(
                    Result(notes["number"], params, status, score, notes.get("reason", ""))
                )
        return sorted(results, key=lambda result: result.number)

    def best(self) -> Result | None:
        finished = [result for result in self.results() if result.status == "finished"]
        return max(finished, key=lambda result: signed(result.score), default=None)

    def trials(self) -> Iterator[Trial]:
        """Each has to be ended before the next is asked for."""
        done = {result.number for result in self.results()}
        for number in sorted(set(range(1, self.count + 1)) - done):
            if not self._study.get_trials(states=[TrialState.WAITING]):
                self._study.enqueue_trial(self._fixed(number), {"number": number})
            seed = (self.project.seed + number) % 2**32
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=seed
            )
            yield Trial(self, self._study, self._study.ask(self.space))

    def plan(self, params: Params, last: Sequence[str]) -> Plan:
        """Up to those steps, on the very files that the sweep began with."""
        plan = self._plan(params)
        needed = {name for step in last for name in plan.project.names(step)}
        plan.wanted = [name for name in plan.project.names() if name in needed]
        return plan

    def _plan(self, params: Params) -> Plan:
        base = self.project
        project = load_project(base.file, base.state, [*base.overrides, *as_overrides(params)])
        same = self._base.snapshots if project.sources == base.sources else {}
        return Plan(project, self.day, project.names(), snapshots=same)

    def _fixed(self, number: int) -> dict[str, Any]:
        """The settings that this trial already has. Optuna draws the rest."""
        if self._grid:
            return self._grid[number - 1]
        earlier: list[FrozenTrial] = self._study.get_trials(states=[TrialState.FAIL])
        return next((t.params for t in earlier[::-1] if t.user_attrs["number"] == number), {})

    def _combinations(self, count: int | None) -> list[dict[str, Any]]:
        """Where all are lists: every combination, or a random `count` of them."""
        if not all(isinstance(own, CategoricalDistribution) for own in self.space.values()):
            return []
        lists = [extremes(own) for own in self.space.values()]
        if (size := prod(map(len, lists))) > _LARGEST_GRID:
            raise ProjectError(
                f"these lists make {size:,} combinations, above the limit of {_LARGEST_GRID:,}; "
                "try fewer, or ranges"
            )
        grid = [dict(zip(self.space, values, strict=True)) for values in product(*lists)]
        # Shuffled, so that a larger `count` goes on from a smaller one.
        random.Random(self.project.seed).shuffle(grid)
        return grid[:count]


class Trial:
    def __init__(self, sweep: Sweep, study: optuna.Study, trial: optuna.Trial) -> None:
        self.number: int = trial.user_attrs["number"]
        self.params = {key: trial.params[key] for key in sweep.space}
        self._sweep, self._study, self._trial = sweep, study, trial
        self._last: Score | None = None
        self._percent = -1
        self._is_given_up = False

    def plan(self) -> Plan:
        """Raises `ProjectError` if its settings do not go together."""
        plan = self._sweep.plan(self.params, self._sweep.ranking.steps)
        plan.is_hopeless = self._is_hopeless
        return plan

    def finish(self, outcomes: Mapping[str, Outcome]) -> None:
        records = {name: outcome.record for name, outcome in outcomes.items() if outcome.record}
        if not records.keys() >= set(self._sweep.ranking.steps):
            assert self._last
            self._trial.set_user_attr("score", asdict(self._last))
            self._trial.set_user_attr("reason", f"worse than most at {self._percent}% of its run")
            self._study.tell(self._trial, state=TrialState.PRUNED)
            return
        score = self._sweep.ranking.score(records)
        self._trial.set_user_attr("score", asdict(score))
        self._study.tell(self._trial, signed(score))

    def fail(self, reason: str) -> None:
        self._trial.set_user_attr("reason", reason.splitlines()[0])
        self._study.tell(self._trial, state=TrialState.FAIL)

    def _is_hopeless(self, step: str, event: Validated) -> bool:
        ranking = self._sweep.ranking
        percent = round(100 * event.share)
        if (step,) != ranking.steps or ranking.metric not in (None, event.name):
            return False
        # A step's second `fit` starts again from 0.
        if percent >= 100 or percent <= self._percent or self._is_given_up:
            return False
        self._percent = percent
        self._last = Score(event.value, f"{step}/{event.name}", event.better)
        self._trial.report(signed(self._last), percent)
        self._is_given_up = self._trial.should_prune()
        return self._is_given_up


def log_trials(sweep: Sweep) -> str | None:
    """Gives each trial a run in MLflow, to plot. Returns the address of the experiment's runs."""
    from mlflow.entities import Metric

    project, tracker = sweep.project.name, sweep.project.state.tracker
    with tracker.connected() as client:
        experiment = client.get_experiment_by_name(project)
        ids = [experiment.experiment_id] if experiment else []
        runs = client.search_runs(ids, f"tags.`{_SWEEP}` = '{sweep.name}'") if ids else []
        logged = {run.data.tags[_TRIAL]: run.info for run in runs}
        for result in sweep.results():
            status = _RUN_STATUSES[result.status]
            earlier = logged.get(str(result.number))
            if earlier and earlier.status == status:
                continue
            if earlier:  # of a trial that was cut off or failed, and has been run again
                client.delete_run(earlier.run_id)
            tags = {
                _SWEEP: sweep.name,
                _TRIAL: str(result.number),
                "trainwright.reason": result.reason,
            }
            experiment_id, run_id = tracker.start_run(project, str(sweep.day), "trial", tags)
            ids = [experiment_id]
            params = as_params(values_of(result.params))
            metrics = [Metric("score", result.score.value, 0, 0)] if result.score else []
            client.log_batch(run_id, metrics, params)
            client.update_run(run_id, name=f"sweep {sweep.name[:6]}, trial {result.number}")
            client.set_terminated(run_id, status)
    return tracker.page(f"experiments/{ids[0]}/runs") if ids else None


def _changed_among(plans: Sequence[Plan]) -> set[str]:
    """The sources and steps whose keys differ, or that only some of the plans have."""
    changed = set()
    for name in {name for plan in plans for name in plan.nodes}:
        keys = {plan.nodes[name].key if name in plan.nodes else None for plan in plans}
        if len(keys) > 1:
            changed.add(name)
    return changed


def signed(score: Score | None) -> float:
    """Its value, with the sign that makes higher better."""
    if score is None:
        return float("-inf")
    return score.value if score.better == "higher" else -score.value

"""Scores a candidate and its rival on the same test samples, which neither of them has seen."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ml.engine.base.config import digest
from ml.engine.base.errors import Failure, InputError, StepDied, Unavailable
from ml.engine.base.file_names import (
    INIT_FROM,
    MODEL_MANIFEST,
    SAMPLE_SCORES,
    STEP_RECORD,
    TESTED_ON,
)
from ml.engine.base.process import transferring_a_model
from ml.engine.launch.recipe_copies import ways_to_score
from ml.engine.planning.keys import Node, node_of
from ml.engine.planning.plan import Outcome
from ml.engine.project import starting_point
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import code_of, seen_by
from ml.engine.running.build import Builder
from ml.engine.running.scores import Difference, Scores
from ml.engine.tracking.registry import CODE, EVALUATE_KEY, MODEL_KEY, download

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_ROUNDING = 1e-4


class Scorer:
    """Runs `evaluate` on any model, with a candidate's other inputs."""

    def __init__(self, project: Project, builder: Builder, inputs: Mapping[str, str]) -> None:
        self.project, self._builder, self._inputs = project, builder, inputs
        self._store = project.state.store

    @property
    def folders(self) -> dict[str, Path]:
        """Of `evaluate`'s inputs, besides the model."""
        return {n: self._store.folder(n, key) for n, key in self._inputs.items() if n != "model"}

    def score(self, model: str, name: str, excluded: frozenset[str] = frozenset()) -> Scores:
        outcome = self._evaluate(model, f"the score of {name} is needed", excluded)
        scores = Scores.read(self._store.folder("evaluate", outcome.key), outcome.metrics)
        return scores if scores.tested is None else replace(scores, tested=scores.tested - excluded)

    def seen(self, candidate: str, name: str, *rivals: str | None) -> frozenset[str]:
        """The test samples that any of these models was trained or pretrained on."""
        models = [self._store.folder("model", key) for key in (candidate, *rivals) if key]
        seen = frozenset().union(*map(seen_by, models))
        tested = self.score(candidate, name).tested
        return seen if tested is None else seen & tested

    def tested_by(self, version: ModelVersion) -> frozenset[str]:
        """The ids in the test set that it had when it was registered, as far as they are known."""
        key, tracker = version.tags[EVALUATE_KEY], self.project.state.tracker
        if self._store.find("evaluate", key):
            return Scores.read(self._store.folder("evaluate", key), {}).ids(self.project.metric)
        run_id = str(version.run_id)
        listed = tracker.client.list_artifacts(run_id) if tracker.has_run(run_id) else []
        with TemporaryDirectory() as folder, transferring_a_model():
            for name in {file.path for file in listed} & {TESTED_ON, SAMPLE_SCORES}:
                tracker.client.download_artifacts(run_id, name, folder)
            return Scores.read(Path(folder), {}).ids(self.project.metric)

    def registered(self, version: ModelVersion) -> str:
        """The key of the version's model, which is brought into this store if it is not there."""
        key = version.tags[MODEL_KEY]
        if self._store.find("model", key):
            code = code_of(self._store.folder("model", key))
            if (code and code.digest) != version.tags.get(CODE):  # it was built again since
                key = digest([key, version.tags.get(CODE)])
        with self._store.claim("model", key) as claim:
            if claim.record is None:
                copy = download(self.project.state.tracker, self._store, version)
                shutil.copytree(copy, claim.folder, dirs_exist_ok=True)
                claim.publish()
        if not self.project.is_own_model(self._store.folder("model", key)):
            raise InputError(f"it is a model of another recipe than {self.project.recipe.name}")
        return key

    def starting_model(self) -> str | None:
        """The key of a copy of `options.init_from`, if that is a model of this recipe."""
        location = starting_point.location_in(self.project.options)
        if location is None or not (location / MODEL_MANIFEST).is_file():
            return None
        if not self.project.is_own_model(location):
            return None
        key = self.project.keyed_options[INIT_FROM]
        with self._store.claim("model", key) as claim:
            if claim.record is None:
                # File by file, since `copytree` would pass on that a package is read-only.
                for file in filter(Path.is_file, location.rglob("*")):
                    copy = claim.folder / file.relative_to(location)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
                (claim.folder / STEP_RECORD).unlink(missing_ok=True)
                claim.seal({})
                claim.publish()
        return key

    def _evaluate(self, model: str, why: str, excluded: frozenset[str]) -> Outcome:
        """Where there are two ways to score it, those that work have to agree."""
        inputs = {**self._inputs, "model": model}
        node = node_of(self.project, "evaluate", inputs, self._builder.day, excluded)
        outcomes, failures = [], []
        ways = ways_to_score(self._store.folder("model", model), self.project.code.imported)
        for way in ways:
            if way != ways[0]:
                identity = {**node.identity, "scoring": way}
                node = Node(node.name, digest(identity), identity, excluded)
            try:
                outcomes.append(self._builder.ensure(node, lambda: why, way))
            except (Unavailable, StepDied):
                raise
            except Failure as failure:
                failures.append(failure)
        if not outcomes:
            raise failures[0]
        metric = self.project.metric
        scores = [outcome.metrics[metric] for outcome in outcomes if metric in outcome.metrics]
        if len(scores) == 2 and not math.isclose(*scores, rel_tol=_ROUNDING):
            version = self.project.steps["evaluate"].version + 1
            raise InputError(
                f"the code of both the model and `evaluate` has changed since it was made: its "
                f"{metric} is {scores[0]:.4f} by today's `evaluate`, and {scores[1]:.4f} by its "
                f"own. If today's is right for it, give that Step `version={version}`"
            )
        return outcomes[0]


class Contest:
    """Two versions, scored on the test samples that neither has seen."""

    def __init__(self, scorer: Scorer, first: ModelVersion, second: ModelVersion) -> None:
        self.scorer, self.project = scorer, scorer.project
        self.numbers = int(first.version), int(second.version)
        self._models = [(scorer.registered(v), f"version {v.version}") for v in (first, second)]
        rival, own = self._models
        self._excluded = scorer.seen(*own, rival[0], scorer.starting_model())
        theirs, ours = (scores.tested for scores in self._scores(frozenset()))
        if theirs is not None and ours is not None:
            self._excluded |= theirs ^ ours  # an evaluation may find by itself that some are seen
        self.scores = self._scores(frozenset())
        self.left_out = len(self._excluded & (scorer.score(*own).tested or frozenset()))

    def without(self, ids: frozenset[str]) -> Difference | None:
        """In the deciding metric, on the other samples, if they have a score."""
        metric = self.project.metric
        if ids >= self.scores[1].ids(metric):
            return None
        first, second = (scores.without(ids, metric) for scores in self.scores)
        if first is None or second is None:
            first, second = self._scores(ids)
        if metric not in first.metrics or metric not in second.metrics:
            return None
        return Difference.between(first, second, metric, self.project.better(metric))

    def _scores(self, without: frozenset[str]) -> tuple[Scores, Scores]:
        first, second = (self.scorer.score(*own, self._excluded | without) for own in self._models)
        return first, second

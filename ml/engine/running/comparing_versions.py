"""`compare`: two registered versions on the newest test set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.base.journal import Listener
from ml.engine.planning.plan import Plan
from ml.engine.project.project import Project
from ml.engine.running.build import Builder
from ml.engine.running.comparison import Scorer
from ml.engine.running.contrast import Contrast
from ml.engine.store.leases import lease
from ml.engine.tracking.registry import aliases, versions

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion


def compare_versions(
    project: Project, first: str, second: str, listener_for: Callable[[str], Listener]
) -> Contrast:
    """Each is a number or an alias. Today's test set is built if it has to be."""
    if not project.makes_a_model:
        raise ProjectError(f"{project.file} has no labelled data, so it has no test set")
    old, new = _named(project, first, second)
    needed = [name for name in project.names("evaluate")[:-1] if name in _test_inputs(project)]
    plan = Plan(project, project.today(), needed)
    with lease(project.state.store) as protect:
        for name in needed:
            Builder(plan, listener_for(name), protect).build(name)
        inputs = {n: plan.nodes[n].key for n in project.inputs_of("evaluate") if n != "model"}
        scorer = Scorer(project, Builder(plan, listener_for("evaluate"), protect), inputs)
        contrast = contrast_of(project, scorer, old, new)
    if contrast.samples == 0 or project.metric not in contrast.metrics:
        raise InputError(
            f"no test sample is left that neither version {old.version} nor version "
            f"{new.version} was trained on; add new ones"
        )
    return contrast


def contrast_of(project: Project, scorer: Scorer, old: ModelVersion, new: ModelVersion) -> Contrast:
    keys = scorer.registered(old), scorer.registered(new)
    names = f"version {old.version}", f"version {new.version}"
    excluded = scorer.seen(keys[1], keys[0], scorer.starting_model())
    excluded |= scorer.passed_over(keys[1], keys[0], names[0], excluded)
    excluded |= scorer.passed_over(keys[0], keys[1], names[1], excluded)
    scores = scorer.score(keys[0], names[0], excluded), scorer.score(keys[1], names[1], excluded)
    numbers = int(old.version), int(new.version)
    left_out = scorer.seen_among(keys[1], excluded)
    return Contrast(project, numbers, scores, scorer.folders, left_out)


def _test_inputs(project: Project) -> set[str]:
    inputs = [name for name in project.inputs_of("evaluate") if name != "model"]
    return {needed for name in inputs for needed in project.names(name)}


def _named(project: Project, *names: str) -> list[ModelVersion]:
    known: Mapping[int, ModelVersion] = {}
    numbers: dict[str, int] = {}
    if not project.state.tracker.is_unused:
        with project.state.tracker.connected() as client:
            known, numbers = versions(client, project.name), aliases(client, project.name)
    if not known:
        raise InputError(f"{project.name} has no registered model yet; `trainwright run` makes one")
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

"""What a run would still have to do, registration and promotion included."""

from __future__ import annotations

from datetime import date

from ml.engine.planning.plan import Outcome, plan
from ml.engine.project.project import Project
from ml.engine.running.promotion import judged_tag
from ml.engine.running.registering import find_version, registration
from ml.engine.store.store import Store
from ml.engine.tracking.client import connected
from ml.engine.tracking.registry import CHAMPION, aliases


def full_plan(project: Project, day: date) -> dict[str, Outcome]:
    outcomes = plan(project, Store(), day)
    key = outcomes["model"].key
    return {**outcomes, "register": registration(project, key, find_version(project, key))}


def is_settled(project: Project, outcomes: dict[str, Outcome]) -> bool:
    """Whether all is built, and the gate has had its say on the result."""
    if any(outcome.status == "missing" for outcome in outcomes.values()):
        return False
    version = find_version(project, outcomes["model"].key)
    with connected() as client:
        champion = aliases(client, project.name).get(CHAMPION)
    return bool(
        version and (judged_tag(project) in version.tags or int(version.version) == champion)
    )

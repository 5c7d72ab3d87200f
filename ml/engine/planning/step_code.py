"""Notices that a user's recipe has other code than when a stored output was made."""

from ml.engine.own_code.bundle import MARK
from ml.engine.project.project import Project
from ml.engine.store.store import StepRecord


def outdated(project: Project, record: StepRecord) -> str | None:
    if not (record.code or "").startswith(MARK):
        return None
    step = project.steps[record.step]
    if project.recipe._extension and project.recipe._built_in and not step._extension:
        return None  # it is one of ours
    now = project.code.on_disk()
    if now is None or now.digest == str(record.code).split()[0]:
        return None
    return (
        f"the recipe's code has changed since {record.step} was stored. If that changes its "
        f"output, run with `--force {record.step}`, or give the Step `version={step.version + 1}`"
    )

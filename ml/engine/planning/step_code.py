"""Which of a user's code made a stored output, and which scores a model."""

from dataclasses import dataclass
from pathlib import Path

from ml.engine.launch.job import Scoring
from ml.engine.own_code.bundle import MARK
from ml.engine.own_code.reach import Halves
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import code_of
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


@dataclass(frozen=True)
class Way:
    scoring: Scoring
    code: str | None
    """The digest of each bundle that it runs. A score counts only if its record has the same."""


def ways_to_score(project: Project, model: Path) -> list[Way]:
    """The best first. There are two where it is unclear whether the measure has changed."""
    own, today = code_of(model), project.code.imported
    if own is None:
        return [Way("today", today.digest if today else None)]
    alone = Way("own", own.digest)
    if today is None:
        return [alone]
    if own.digest == today.digest:
        # After an edit during the run, a new process or a late import would get other code.
        on_disk = project.code.on_disk()
        return [Way("today", own.digest) if on_disk and on_disk.digest == own.digest else alone]
    grafted = Way("grafted", f"{today.digest} {own.digest}")
    if own.contents.evaluate_versions != today.contents.evaluate_versions:
        return [grafted]
    old, new = Halves(own), Halves(today)
    if old.measure == new.measure:
        return [alone]
    # `evaluate` may have changed only to suit a new kind of model, as by scaling its inputs.
    return [grafted] if old.model == new.model else [grafted, alone]

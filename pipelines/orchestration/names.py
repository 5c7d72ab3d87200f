"""What Dagster calls a project's groups, ops and jobs, and the tags of its runs."""

from collections.abc import Mapping

from ml.engine.project.project import Project

CHAMPION = "champion"
PREDICTIONS = "predictions"
PARTITION_TAG = "dagster/partition"
PROJECT_TAG = "trainwright/project"
VERSION_TAG = "trainwright/version"
PROMOTE_TAG = "trainwright/promote"
"""On a run that the schedule or a sensor started: the project whose gate is to follow."""
UNATTENDED_TAG = "trainwright/unattended"
"""On one that the inbox's sensor started."""
SWEEP_TAG = "trainwright/sweep"


def is_unattended(tags: Mapping[str, str]) -> bool:
    """Whether a schedule or a sensor started the run that has these tags."""
    return PROMOTE_TAG in tags or UNATTENDED_TAG in tags


def identifier(name: str) -> str:
    """Dagster's groups and jobs take fewer characters than its asset keys."""
    return name.replace("-", "_")


def op_name(project: Project, name: str) -> str:
    return f"{identifier(project.name)}__{name}"


def job_name(project: Project, kind: str) -> str:
    return f"{identifier(project.name)}_{kind}"

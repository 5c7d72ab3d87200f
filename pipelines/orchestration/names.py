"""What Dagster calls a project's groups, ops and jobs."""

from ml.engine.project.project import Project


def identifier(name: str) -> str:
    """Dagster's groups and jobs take fewer characters than its asset keys."""
    return name.replace("-", "_")


def op_name(project: Project, name: str) -> str:
    return f"{identifier(project.name)}__{name}"


def train_job_name(project: Project) -> str:
    return f"{identifier(project.name)}_train"


def promote_job_name(project: Project) -> str:
    return f"{identifier(project.name)}_promote"


def gate_op_name(project: Project) -> str:
    return f"{identifier(project.name)}_gate"

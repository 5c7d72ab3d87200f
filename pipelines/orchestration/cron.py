"""A project's `schedule`, judged by Dagster, which alone knows what it can run."""

from ml.engine.project.project import Project
from ml.engine.project.schema import Schedule


def require_valid_schedule(project: Project) -> None:
    if problem := schedule_problem(project.schedule):
        raise project.document.error(["schedule", "cron"], problem)


def schedule_problem(schedule: Schedule) -> str | None:
    if (cron := schedule.cron) is None:
        return None
    import dagster as dg

    try:
        dg.ScheduleDefinition(
            job_name="any", cron_schedule=cron, execution_timezone=schedule.timezone
        )
    except Exception:  # its cron parser has kinds of its own
        return f"'{cron}' is no cron string that Dagster takes, such as '0 2 * * 0' or '@weekly'"
    return None

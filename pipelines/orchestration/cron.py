"""A project's `schedule`, judged by Dagster, which alone knows what it can run."""

from ml.engine.project.project import Project


def require_valid_schedule(project: Project) -> None:
    if (cron := project.schedule.cron) is None:
        return
    import dagster as dg

    try:
        dg.ScheduleDefinition(
            job_name="any", cron_schedule=cron, execution_timezone=project.schedule.timezone
        )
    except Exception:  # its cron parser has kinds of its own
        problem = f"'{cron}' is no cron string that Dagster takes, such as '0 2 * * 0' or '@weekly'"
        raise project.document.error(["schedule", "cron"], problem) from None

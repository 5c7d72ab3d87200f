"""Dagster: a project's assets, jobs, schedules and sensors, and the instance they run on."""

"""The Dagster definitions of the project files that `TRAINWRIGHT_PROJECTS` names."""

from trainwright import _packages

defs = _packages.import_ours("pipelines.orchestration.definitions").load_definitions()

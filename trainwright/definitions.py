"""The Dagster definitions of the project files that `TRAINWRIGHT_PROJECTS` names."""

from pipelines.orchestration.definitions import load_definitions as _load_definitions

defs = _load_definitions()

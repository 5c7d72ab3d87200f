"""Where state lives, and the defaults that our libraries must see before they are imported."""

from __future__ import annotations

import atexit
import gc
import os
from pathlib import Path

_LIBRARY_DEFAULTS = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow would retry a dead server for four minutes; the outbox makes that needless.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    # torch compiles a CPU kernel for each input size; its usual cache is too small for images.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "4096",
}


def home() -> Path:
    return Path(os.environ.get("TRAINWRIGHT_HOME") or ".trainwright").expanduser().resolve()


def set_library_defaults() -> None:
    for name, value in _LIBRARY_DEFAULTS.items():
        os.environ.setdefault(name, value)


def quicken_imports() -> None:
    """For our own processes: large libraries spend a fifth of their import in the collector."""
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)  # and as long again in its last pass

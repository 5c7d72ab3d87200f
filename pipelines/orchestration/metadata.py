"""What the Dagster UI shows for a finished step."""

import base64
from typing import Any

import dagster as dg

from ml.engine.planning.plan import Outcome
from ml.engine.project.project import Project

_LARGEST_PREVIEW = 300_000  # bytes; each run keeps its own copy in the event log


def metadata_of(outcome: Outcome, project: Project) -> dict[str, Any]:
    """Dagster plots every number in here over the dates."""
    metadata: dict[str, Any] = {"status": outcome.status, "reason": outcome.reason}
    if outcome.run:
        metadata["mlflow"] = dg.MetadataValue.url(project.state.tracker.run_url(*outcome.run))
    metadata |= {name: value for name, value in outcome.metrics.items() if name not in metadata}
    if "rows" in outcome.metrics:
        metadata["dagster/row_count"] = int(outcome.metrics["rows"])
    if outcome.path is None or outcome.record is None:
        return metadata
    metadata["path"] = dg.MetadataValue.path(outcome.path)
    for name in outcome.record.attachments:
        file = outcome.path / name
        if file.suffix == ".md" and file.stat().st_size <= _LARGEST_PREVIEW:
            metadata[name] = dg.MetadataValue.md(file.read_text("utf-8"))
        elif file.suffix == ".png" and file.stat().st_size <= _LARGEST_PREVIEW:
            encoded = base64.b64encode(file.read_bytes()).decode()
            metadata[name] = dg.MetadataValue.md(f"![{name}](data:image/png;base64,{encoded})")
    return metadata

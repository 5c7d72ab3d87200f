"""A project's jobs for training and for promotion. They are apart, so that no backfill promotes."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from ml.engine.project.project import Project
from pipelines.orchestration.champion import as_materialization, decide, evidence_of, news
from pipelines.orchestration.instance import POOL
from pipelines.orchestration.names import CHAMPION, gate_op_name, promote_job_name, train_job_name
from pipelines.orchestration.reporting import tags_of
from pipelines.orchestration.run import RESOURCE


def train_job(project: Project) -> Any:
    tags = project.runtime.tags or {}
    # The engine gives training a process of its own; one more for each step would cost seconds.
    # But a step's own tags are for an executor that starts it elsewhere, so the deployment decides.
    executor = None if tags.keys() - {"run"} else dg.in_process_executor
    return dg.define_asset_job(
        train_job_name(project),
        dg.AssetSelection.assets(*([project.name, name] for name in project.names())),
        description="Builds what the store lacks for a date, and registers the model.",
        run_tags={**tags.get("run", {}), **tags_of(project)},
        executor_def=executor,
    )


def promote_job(defined: Project) -> dg.JobDefinition:
    schema = {
        "version": dg.Field(int, is_required=False, description="Default: the newest candidate."),
        "by_hand": dg.Field(
            bool, default_value=False, description="Skip the gate, as to roll back."
        ),
    }

    @dg.op(
        name=gate_op_name(defined),
        config_schema=schema,
        required_resource_keys={RESOURCE},
        pool=POOL,
        out=dg.Out(dg.Nothing),  # so that the deployment's I/O manager is given nothing to store
    )
    def gate(context: dg.OpExecutionContext) -> Iterator[Any]:
        config = context.op_config
        decision = decide(defined, context, config.get("version"), config["by_hand"])
        evidence = evidence_of(decision)
        with news(defined.name, defined.state, context.instance) as metadata:
            if metadata and CHAMPION not in defined.names():
                # Yielded, since `log_event` would hold it back until the lock has gone.
                yield as_materialization(defined.name, metadata | evidence)
        yield dg.Output(None, metadata=evidence)

    @dg.job(
        name=promote_job_name(defined),
        description="Makes a candidate the champion if it beats the champion.",
        run_tags=tags_of(defined),
        executor_def=dg.in_process_executor,
    )
    def promote() -> None:
        gate()

    return promote


def promote_config(project: Project, version: int | None, by_hand: bool = False) -> dict[str, Any]:
    config: dict[str, Any] = {"by_hand": by_hand}
    if version is not None:
        config["version"] = version
    return {"ops": {gate_op_name(project): {"config": config}}}

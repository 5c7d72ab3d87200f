"""A project's two jobs. Promotion is no asset, so that no backfill can select it."""

from typing import Any

import dagster as dg

from ml.engine.project.project import Project, load_project
from ml.engine.running.promotion import apply_gate, set_champion
from pipelines.orchestration.instance import POOL
from pipelines.orchestration.names import gate_op_name, promote_job_name, train_job_name
from pipelines.orchestration.run import RESOURCE, Run


def train_job(project: Project) -> Any:
    return dg.define_asset_job(
        train_job_name(project),
        dg.AssetSelection.assets(*([project.name, name] for name in project.names())),
        description="Builds what the store lacks for a date, and registers the model.",
        # The engine gives training a process of its own; one more for each step would cost seconds.
        executor_def=dg.in_process_executor,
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
    def gate(context: dg.OpExecutionContext) -> dg.Output[None]:
        run: Run = getattr(context.resources, RESOURCE)
        version = context.op_config.get("version")
        with run.attempt("promote", context.retry_number):
            project = load_project(defined.file, defined.state, run.overrides)
            if context.op_config["by_hand"]:
                decision = set_champion(project, version)
            else:
                decision = apply_gate(project, run.listener("promote", context.log), version)
        context.log.info(decision.reason)
        run.observer.on_result("promote", decision)
        evidence = {"reason": decision.reason, "samples": decision.samples, **decision.scores}
        return dg.Output(None, metadata={"verdict": decision.verdict, **evidence})

    @dg.job(
        name=promote_job_name(defined),
        description="Makes a candidate the champion if it beats the champion.",
        executor_def=dg.in_process_executor,
    )
    def promote() -> None:
        gate()

    return promote


def promote_config(project: Project, version: int | None, by_hand: bool = False) -> dict[str, Any]:
    config = {"by_hand": by_hand, **({} if version is None else {"version": version})}
    return {"ops": {gate_op_name(project): {"config": config}}}

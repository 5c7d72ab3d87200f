"""The `champion` asset. It is materialized once for each move of the alias, whoever moved it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg

from ml.engine.base.errors import ProjectError, Unavailable
from ml.engine.base.process import library_defaults
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.promotion import apply_gate
from ml.engine.running.rollback import set_champion
from ml.engine.serving.champion import find_champion
from pipelines.orchestration.failures import run_links, tags_of
from pipelines.orchestration.instance import POOL
from pipelines.orchestration.names import CHAMPION, identifier, job_name, op_name
from pipelines.orchestration.run import RESOURCE, Run

_BACKFILL_TAG = "dagster/backfill"
_DATA_VERSION_TAG = "dagster/data_version"


def champion_asset(defined: Project) -> dg.AssetsDefinition:
    key = dg.AssetKey([defined.name, CHAMPION])
    spec = dg.AssetSpec(
        key,
        deps=[dg.AssetDep([defined.name, "register"], partition_mapping=dg.LastPartitionMapping())],
        description="The version that is live. Materialize it to apply the gate to the newest one.",
        group_name=identifier(defined.name),
        kinds={"mlflow"},
        skippable=True,
    )

    @dg.multi_asset(
        name=op_name(defined, CHAMPION),
        specs=[spec],
        can_subset=True,
        required_resource_keys={RESOURCE},
        pool=POOL,
    )
    def champion(context: dg.AssetExecutionContext) -> Iterator[Any]:
        if _BACKFILL_TAG in context.run.tags:
            context.log.info("A backfill never promotes. Materialize this asset by itself.")
            return
        decision = decide(defined, context.op_execution_context, None, by_hand=False)
        with news(defined.name, defined.state, context.instance) as metadata:
            if metadata:
                version = dg.DataVersion(str(metadata["version"]))
                yield dg.MaterializeResult(
                    asset_key=key, metadata=metadata | evidence_of(decision), data_version=version
                )
        if not metadata:
            context.log_event(dg.AssetObservation(key, decision.reason, evidence_of(decision)))

    return champion


def decide(
    defined: Project, context: dg.OpExecutionContext, version: int | None, by_hand: bool
) -> Decision:
    """Applies the gate or moves the alias, and tells all who follow the run."""
    run: Run = getattr(context.resources, RESOURCE)
    with run.attempt("promote", defined, context):
        project = load_project(defined.file, defined.state, run.overrides)
        if not by_hand:
            decision = apply_gate(project, run.listener("promote", context.log), version)
        elif version is None:
            raise ProjectError("by_hand needs a version")
        else:
            decision = set_champion(project, version)
    context.log.info(decision.reason)
    Notifier.of(project).decided(decision, run_links(project.state, context.run.run_id))
    run.observer.on_result("promote", decision)
    return decision


def evidence_of(decision: Decision) -> dict[str, Any]:
    evidence: dict[str, Any] = {"verdict": decision.verdict, "reason": decision.reason}
    evidence |= {"samples": decision.samples, **decision.scores}
    if decision.page and decision.page.link:
        evidence["comparison"] = dg.MetadataValue.url(decision.page.link)
    return evidence


@contextmanager
def news(name: str, state: State, instance: dg.DagsterInstance) -> Iterator[dict[str, Any] | None]:
    """The champion's metadata, if Dagster last heard of another. The block reports it."""
    with state.store.project_lock(name, "champion"):
        champion = None
        with suppress(Unavailable), library_defaults():  # the sensor reports it later
            champion = find_champion(name, state)
        if champion is None or champion.version == last_heard_of(name, instance):
            yield None
            return
        metadata: dict[str, Any] = {"version": champion.version, "model": champion.name}
        if page := state.tracker.page(f"models/{name}/versions/{champion.version}"):
            metadata["registered version"] = dg.MetadataValue.url(page)
        yield metadata


def last_heard_of(name: str, instance: dg.DagsterInstance) -> object:
    """The version that Dagster takes to be the champion."""
    event = instance.get_latest_materialization_event(dg.AssetKey([name, CHAMPION]))
    last = event and event.asset_materialization and event.asset_materialization.metadata
    return last["version"].value if last and "version" in last else None


def as_materialization(name: str, metadata: dict[str, Any]) -> dg.AssetMaterialization:
    tags = {_DATA_VERSION_TAG: str(metadata["version"])}
    return dg.AssetMaterialization([name, CHAMPION], metadata=metadata, tags=tags)


def report_champion(name: str, state: State, instance: dg.DagsterInstance) -> int | None:
    """For a move that no run made. Returns the version, if it was news."""
    with news(name, state, instance) as metadata:
        if metadata:
            instance.report_runless_asset_event(as_materialization(name, metadata))
    return metadata["version"] if metadata else None


def champion_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{identifier(project.name)}_champion",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Materializes `champion` when someone has moved the alias in MLflow.",
    )
    def moved(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        version = report_champion(project.name, project.state, context.instance)
        return dg.SkipReason(f"Version {version} is the champion now." if version else "No move.")

    return moved


def promote_job(defined: Project) -> dg.JobDefinition:
    schema = {
        "version": dg.Field(int, is_required=False, description="Default: the newest candidate."),
        "by_hand": dg.Field(
            bool, default_value=False, description="Skip the gate, as to roll back."
        ),
    }

    @dg.op(
        name=job_name(defined, "gate"),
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
            if metadata:
                # Yielded, since `log_event` would hold it back until the lock has gone.
                yield as_materialization(defined.name, metadata | evidence)
        yield dg.Output(None, metadata=evidence)

    @dg.job(
        name=job_name(defined, "promote"),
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
    return {"ops": {job_name(project, "gate"): {"config": config}}}

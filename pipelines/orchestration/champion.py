"""The `champion` asset, and the jobs that move it.

It is materialized each time that the gate is asked, and each time that the alias or the hold
changes, whoever changed it. Its data version is the version that is live.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from ml.engine.base.errors import Unavailable
from ml.engine.base.process import library_defaults
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.running.notices import Notifier
from ml.engine.running.promotion import apply_gate
from ml.engine.running.rollback import release_champion, set_champion
from ml.engine.running.versions import Registrar, Versions
from ml.engine.tracking.registry import REASON
from pipelines.orchestration.failures import run_links, tags_of
from pipelines.orchestration.instance import POOL
from pipelines.orchestration.names import CHAMPION, identifier, job_name, op_name
from pipelines.orchestration.run import RESOURCE, Run

Metadata = dict[str, Any]
_BACKFILL_TAG = "dagster/backfill"


def champion_asset(defined: Project) -> dg.AssetsDefinition:
    key = dg.AssetKey([defined.name, CHAMPION])
    spec = dg.AssetSpec(
        key,
        deps=[dg.AssetDep([defined.name, "register"], partition_mapping=dg.LastPartitionMapping())],
        description="The version that is live. Materialize it to apply the gate to the newest "
        f"candidate. To roll back, launch the job `{job_name(defined, 'rollback')}`.",
        group_name=identifier(defined.name),
        kinds={"mlflow"},
    )
    version = dg.Field(int, is_required=False, description="Default: the newest candidate.")

    @dg.multi_asset(
        name=op_name(defined, CHAMPION),
        specs=[spec],
        config_schema={"version": version},
        required_resource_keys={RESOURCE},
        pool=POOL,
    )
    def champion(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        own = context.op_execution_context
        metadata = _decide(defined, own, lambda: _gate(defined, own))
        live = dg.DataVersion(str(metadata["version"]))
        return dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=live)

    return champion


def champion_jobs(project: Project) -> list[Any]:
    """They are apart from training, so that no backfill promotes."""
    promote = dg.define_asset_job(
        job_name(project, "promote"),
        dg.AssetSelection.assets([project.name, CHAMPION]),
        description="Makes a candidate the champion if it beats the champion.",
        run_tags=tags_of(project),
        executor_def=dg.in_process_executor,
    )
    rollback = _by_hand(
        project,
        "rollback",
        "Makes any version the champion, without the gate, and holds it there.",
        lambda version: set_champion(project, version),
        version=dg.Field(int, description="Its number in MLflow."),
    )
    about = "Ends the hold, so that the gate may move the champion again."
    return [
        promote,
        rollback,
        _by_hand(project, "release", about, lambda: release_champion(project)),
    ]


def version_config(project: Project, kind: str, version: int | None) -> dict[str, Any]:
    """For the job `promote` or `rollback`."""
    op = op_name(project, CHAMPION if kind == "promote" else kind)
    return {"ops": {op: {"config": {"version": version} if version else {}}}}


def champion_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{identifier(project.name)}_champion",
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Materializes `champion` when the alias is moved or deleted in MLflow.",
    )
    def moved(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        is_news = report_champion(project.name, project.state, context.instance)
        return dg.SkipReason("`champion` has changed." if is_news else "No move.")

    return moved


def report_champion(name: str, state: State, instance: dg.DagsterInstance) -> bool:
    """For a change that no run made. Returns whether there was one."""
    with suppress(Unavailable), library_defaults():  # the sensor reports it later
        last = _last_materialization(name, instance)
        known = {label: entry.value for label, entry in last.metadata.items()}
        now = Versions.read(name, state)
        if (known.get("version"), known.get("held")) != (now.aliases.get(CHAMPION), now.hold):
            instance.report_runless_asset_event(_following(last, _standing(name, state)))
            return True
    return False


def _by_hand(
    project: Project, kind: str, about: str, act: Callable[..., Decision], **settings: dg.Field
) -> dg.JobDefinition:
    """It takes no slot in the pool, where a rollback would wait for a training run to end."""

    @dg.op(
        name=op_name(project, kind),
        config_schema=settings,
        required_resource_keys={RESOURCE},
        out={},  # so that the deployment's I/O manager is given nothing to store
    )
    def by_hand(context: dg.OpExecutionContext) -> Iterator[dg.AssetMaterialization]:
        metadata = _decide(project, context, lambda: act(**context.op_config))
        yield _following(_last_materialization(project.name, context.instance), metadata)

    @dg.job(
        name=job_name(project, kind),
        description=about,
        run_tags=tags_of(project),
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        by_hand()

    return job


def _gate(defined: Project, context: dg.OpExecutionContext) -> Decision:
    run: Run = getattr(context.resources, RESOURCE)
    if _BACKFILL_TAG in context.run.tags:
        return Decision("unchanged", "a backfill never promotes; materialize this asset by itself")
    if run.overrides:
        return Decision("unchanged", "a run with overrides is an experiment, and never promotes")
    versions, number = Versions.read(defined.name, defined.state), context.op_config.get("version")
    if versions.all and not (number or versions.candidates):
        return Decision("unchanged", "every version is an experiment, which the gate leaves alone")
    project = load_project(defined.file, defined.state)
    return apply_gate(project, run.listener("promote", context.log), number)


def _decide(
    project: Project, context: dg.OpExecutionContext, act: Callable[[], Decision]
) -> Metadata:
    """Tells all who follow the run of the decision, and gives the champion's metadata after it."""
    run: Run = getattr(context.resources, RESOURCE)
    with run.attempt("promote", project, context):
        decision = act()
        Notifier.of(project).decided(decision, run_links(project.state, context.run.run_id))
        metadata = _standing(project.name, project.state, decision)
    context.log.info(decision.reason)
    run.observer.on_result("promote", decision)
    return metadata


def _standing(name: str, state: State, decision: Decision | None = None) -> Metadata:
    """What is live, and the gate's last word. Without a champion, `version` is None."""
    with Registrar.locked(name, state) as versions:
        number = versions.aliases.get(CHAMPION)
    metadata: Metadata = {"version": number, "model": "none: no version is the champion"}
    if versions.champion:
        metadata["model"] = f"models:/{name}/{number}"
        metadata["chosen"] = versions.champion.tags.get(REASON, "by hand")
        if page := state.tracker.page(f"models/{name}/versions/{number}"):
            metadata["registered version"] = dg.MetadataValue.url(page)
    if versions.hold:
        metadata["held"] = versions.hold
        metadata["to release"] = f"launch the job {identifier(name)}_release"
    if decision and decision.verdict == "unchanged":
        metadata["this run"], decision = decision.reason, None
    if (newest := max(versions.all, default=0)) and newest not in (*versions.candidates, number):
        metadata["experiment"] = f"the gate leaves version {newest} alone, as its run had overrides"
    if last := decision or _last_decision(versions):
        metadata |= {"verdict": last.verdict, "reason": last.reason, **last.scores}
        if last.samples is not None:
            metadata["samples"] = last.samples
        if last.page and last.page.link:
            # As a URL it is so wide that Dagster would cut the reason off.
            metadata["comparison"] = dg.MetadataValue.md(f"[Open it in MLflow]({last.page.link})")
    return metadata


def _last_decision(versions: Versions) -> Decision | None:
    """Once the alias has been deleted, a promotion is no longer true."""
    last = versions.last_decision
    return None if last and last.verdict == "promoted" and not versions.champion else last


def _last_materialization(name: str, instance: dg.DagsterInstance) -> dg.AssetMaterialization:
    key = dg.AssetKey([name, CHAMPION])
    event = instance.get_latest_materialization_event(key)
    return (event and event.asset_materialization) or dg.AssetMaterialization(key)


def _following(last: dg.AssetMaterialization, metadata: Metadata) -> dg.AssetMaterialization:
    """It keeps the tags that say which `register` the gate saw, or it would turn "Unsynced"."""
    tags = {tag: value for tag, value in (last.tags or {}).items() if tag != _BACKFILL_TAG}
    tags["dagster/data_version"] = str(metadata["version"])
    return dg.AssetMaterialization(last.asset_key, metadata=metadata, tags=tags)

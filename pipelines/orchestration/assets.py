"""One factory from any project to Dagster assets.

An asset asks the engine for its step, and reports the key as its data version. Whether work is
needed is never decided from Dagster's event log, so losing that log loses no work.

Steps may run in processes of their own, and a source may wait for an upstream asset. So each
source's asset takes its own snapshot and names it in its metadata, where later steps find it.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any, cast

import dagster as dg

from ml.engine.base.config import digest
from ml.engine.base.errors import GivenUp, ProjectError
from ml.engine.base.journal import CheckResult, Event, Info
from ml.engine.planning.keys import nodes_of
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.planning.snapshot import Snapshots
from ml.engine.planning.warm_start import takes_start
from ml.engine.project.project import Project, load_project
from ml.engine.recipe.recipe import uses_devices
from ml.engine.recipe.runtime import DEBUG_NEEDS_RUN
from ml.engine.running.build import Builder
from ml.engine.running.gate import threshold_breach
from ml.engine.running.promotion import require_comparable
from pipelines.orchestration.failures import tags_of
from pipelines.orchestration.instance import POOL
from pipelines.orchestration.metadata import SNAPSHOT, metadata_of
from pipelines.orchestration.names import (
    CHAMPION,
    PARTITION_TAG,
    PROMOTE_TAG,
    VERSION_TAG,
    identifier,
    job_name,
    op_name,
)
from pipelines.orchestration.run import RESOURCE, Run

QUALITY = "quality"
Checks = dict[str, dict[str, Any]]


def dates_of(project: Project) -> dg.DailyPartitionsDefinition:
    return dg.DailyPartitionsDefinition(
        start_date=str(project.start), timezone=project.schedule.timezone, end_offset=1
    )


def assets_of(project: Project) -> list[dg.AssetsDefinition]:
    variants, dates = project.variants(), dates_of(project)
    assets = {}
    for variant in variants:
        for name, version in _code_versions(variant).items():
            if name not in assets:
                assets[name] = _asset(variant, name, version, _deps(variants, name), dates)
    return list(assets.values())


def _code_versions(project: Project) -> dict[str, str]:
    """Keys made from the settings alone, so that the UI marks what a change reaches as stale."""
    settings = {
        name: digest([entry.model_dump(mode="json", exclude={"deps"}) for entry in entries])
        for name, entries in project.sources.items()
    }
    nodes = nodes_of(project, settings, project.start)
    versions = settings | {name: node.key for name, node in nodes.items()}
    if project.makes_a_model:
        versions["register"] = versions["evaluate"]
    return versions


def train_job(project: Project) -> Any:
    tags = project.runtime.tags or {}
    # The engine gives training a process of its own; one more for each step would cost seconds.
    # But a step's own tags are for an executor that starts it elsewhere, so the deployment decides.
    executor = None if tags.keys() - {"run"} else dg.in_process_executor
    names = dict.fromkeys(name for variant in project.variants() for name in variant.names())
    return dg.define_asset_job(
        job_name(project, "train"),
        dg.AssetSelection.assets(*([project.name, name] for name in names)),
        description="Builds what the store lacks for a date, and registers the model.",
        run_tags={**tags.get("run", {}), **tags_of(project)},
        executor_def=executor,
    )


def _asset(
    project: Project,
    name: str,
    version: str,
    deps: list[dg.AssetDep],
    dates: dg.DailyPartitionsDefinition,
) -> dg.AssetsDefinition:
    key = dg.AssetKey([project.name, name])
    step = project.steps.get(name)
    declared = list(step.checks) if step else []
    if name == "evaluate":
        declared.append(QUALITY)
    kinds = None
    if name == "register":
        kinds = {"mlflow"}
    elif step and step.trains:
        kinds = {"pytorch"}
    spec = dg.AssetSpec(
        key,
        deps=deps,
        description=_description(project, name),
        group_name=identifier(project.name),
        code_version=version,
        partitions_def=dates,
        kinds=kinds,
        skippable=True,
    )

    @dg.multi_asset(
        name=op_name(project, name),
        specs=[spec],
        check_specs=[dg.AssetCheckSpec(check, asset=key) for check in declared],
        can_subset=True,
        op_tags=(project.runtime.tags or {}).get(name),
        required_resource_keys={RESOURCE},
        pool=POOL if step and uses_devices(step) else None,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        run: Run = getattr(context.resources, RESOURCE)
        checks: Checks = {}
        wanted = {check.name for check in context.selected_asset_check_keys}
        try:
            with run.attempt(name, project, context.op_execution_context):
                plan = run.plans.get(project.name) or _plan_for(
                    project, name, run.overrides, context
                )
                try:
                    outcome = _build(plan, name, context, run, checks)
                except GivenUp as stop:  # no failure: Dagster skips what follows
                    run.listener(name, context.log)(Info(f"worse than most trials; {stop}"))
                    return
        except dg.Failure:
            yield from _results(key, checks, wanted, step_failed=True)
            raise
        if outcome:
            run.observer.on_result(name, outcome)
        if key in context.selected_asset_keys:
            unused = {"status": "unused", "reason": "this run's overrides or start leave it out"}
            yield dg.MaterializeResult(
                asset_key=key,
                metadata=metadata_of(name, outcome, plan) if outcome else unused,
                data_version=dg.DataVersion(outcome.key if outcome else "unused"),
            )
        yield from _results(key, checks, wanted, step_failed=False)

    return materialize


def _deps(variants: list[Project], name: str) -> list[dg.AssetDep]:
    having = [variant for variant in variants if name in variant.names()]
    project = having[0]
    if name not in project.sources:
        inputs = [upstream for variant in having for upstream in variant.inputs_of(name)]
        step = project.steps.get(name)
        if project.follows_champion and step and (takes_start(step) or len(having) < len(variants)):
            inputs += variants[0].sources  # their snapshots decide on the start
        return [dg.AssetDep([project.name, upstream]) for upstream in dict.fromkeys(inputs)]
    keys = {key for _, entry in Snapshots(project).entries(name) for key in entry.deps or ()}
    # A date holds the files of all earlier dates, however the upstream asset is partitioned.
    return [
        dg.AssetDep(key.split("/"), partition_mapping=dg.AllPartitionMapping())
        for key in sorted(keys)
    ]


def _plan_for(
    defined: Project, name: str, overrides: tuple[str, ...], context: dg.AssetExecutionContext
) -> Plan:
    project = defined
    if overrides != defined.overrides:
        project = load_project(defined.file, defined.state, overrides)
    if project.follows_champion:
        project = project.starting_from(None)
    if project.runtime.debug:
        raise ProjectError(DEBUG_NEEDS_RUN)
    day = _date_of(project, context)
    taken = _snapshots_of_run(project, context)
    return Plan(project, day, [name], _meets_gate(project, context), taken=taken)


def _date_of(project: Project, context: dg.AssetExecutionContext) -> date:
    """A run that was launched without one is for today, and is filed under that from here on."""
    if not context.has_partition_key:
        # Each step may have a process of its own, and midnight may come between two of them.
        stored = context.instance.get_run_by_id(context.run.run_id) or context.run
        tag = {PARTITION_TAG: stored.tags.get(PARTITION_TAG) or str(project.today())}
        context.instance.add_run_tags(context.run.run_id, tag)
        cast(dict[str, str], context.run.tags).update(tag)
    return date.fromisoformat(context.partition_key)


def _meets_gate(project: Project, context: dg.AssetExecutionContext) -> bool:
    if context.run.tags.get(PROMOTE_TAG) != project.name:
        return False
    if ops := context.run.step_keys_to_execute:  # a rerun may be of only some of them
        return op_name(project, "register") in ops
    selected = context.run.asset_selection or context.job_def.asset_layer.executable_asset_keys
    return dg.AssetKey([project.name, "register"]) in selected


def _snapshots_of_run(project: Project, context: dg.AssetExecutionContext) -> dict[str, Any]:
    sources = {dg.AssetKey([project.name, name]): name for name in project.sources}
    events = context.instance.get_records_for_run(
        context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION
    )
    pointers = {}
    for record in events.records:
        made = record.asset_materialization
        if made and made.asset_key in sources and SNAPSHOT in made.metadata:
            pointers[sources[made.asset_key]] = made.metadata[SNAPSHOT].value
    return pointers


def _build(
    plan: Plan, name: str, context: dg.AssetExecutionContext, run: Run, checks: Checks
) -> Outcome | None:
    """Fills `checks` as it goes, so that they are known even if the step then fails."""
    project = plan.project
    if name not in project.names():
        return None
    log = run.listener(name, context.log)

    def on_event(event: Event) -> None:
        if isinstance(event, CheckResult):
            checks[event.name] = {"passed": event.passed, "message": event.text}
        log(event)

    if plan.needs_comparing and _would_train(plan, name):
        scoring = Builder(plan, run.listener(CHAMPION, context.log), run.protect)
        plan.needs_comparing = not require_comparable(plan, scoring)
    outcome = Builder(plan, on_event, run.protect).build(name)
    checks |= outcome.record.checks if outcome.record else {}
    if name == "evaluate":
        breach = threshold_breach(project, outcome.metrics)
        message = breach or f"{project.metric} is {outcome.metrics[project.metric]:.4f}"
        checks[QUALITY] = {"passed": breach is None, "message": message}
    if name == "register":
        context.instance.add_run_tags(
            context.run.run_id, {VERSION_TAG: str(outcome.metrics["version"])}
        )
    context.log.info(f"{outcome.status}: {outcome.reason}")
    return outcome


def _would_train(plan: Plan, name: str) -> bool:
    step = plan.project.steps.get(name)
    if not (step and step.trains and "evaluate" in plan.nodes):
        return False
    return plan.project.state.store.find(name, plan.nodes[name].key) is None


def _results(
    key: dg.AssetKey, checks: Checks, wanted: set[str], step_failed: bool
) -> Iterator[dg.AssetCheckResult]:
    """None blocks: a blocking check stops only its own run, so the steps and the gate do that."""
    for name in (name for name in checks if name in wanted):
        grave = step_failed or name == QUALITY
        yield dg.AssetCheckResult(
            asset_key=key,
            check_name=name,
            passed=checks[name]["passed"],
            description=checks[name]["message"],
            severity=dg.AssetCheckSeverity.ERROR if grave else dg.AssetCheckSeverity.WARN,
        )


def _description(project: Project, name: str) -> str:
    if name in project.steps:
        return project.steps[name].description or f"The {name} step of {project.recipe.name}."
    if name == "register":
        return f"The model as a version of `{project.name}` in MLflow. `champion` promotes it."
    when = "at its cutoff" if name in project.recipe.pinned else "on this date"
    return f"The files of the source `{name}` {when}, with their hashes."

"""The plan of one asset, made from what Dagster knows of its run.

Steps may run in processes of their own, and a source may wait for an upstream asset. So each
source's asset takes its own snapshot and names it in its metadata, where the run's later steps
find it.
"""

from typing import Any

import dagster as dg

from ml.engine.base.errors import InputError
from ml.engine.planning.plan import Plan
from ml.engine.project.project import Project, load_project
from ml.engine.recipe.runtime import DEBUG_NEEDS_RUN
from pipelines.orchestration.metadata import SNAPSHOT
from pipelines.orchestration.names import PROMOTE_TAG, op_name


def plan_for(
    defined: Project, name: str, overrides: tuple[str, ...], context: dg.AssetExecutionContext
) -> Plan:
    project = defined
    if overrides != defined.overrides:
        project = load_project(defined.file, defined.state, overrides)
    if project.runtime.debug:
        raise InputError(DEBUG_NEEDS_RUN)
    day = context.partition_time_window.start.date()
    taken = _snapshots_of_run(project, context)
    return Plan(project, day, [name], _meets_gate(project, context), taken=taken)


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

"""Waiting for the devices and for MLflow, and trying a dead step again."""

import dagster as dg
import pytest
from dagster._core.execution.plan.active import ActiveExecution

from ml.engine.base.errors import StepDied, Unavailable
from pipelines.orchestration import run
from pipelines.orchestration.instance import POOL, open_instance
from pipelines.orchestration.names import UNATTENDED_TAG
from tests.support import open_project, state, toy_project


def job_of(work):
    @dg.op(pool=POOL, required_resource_keys={run.RESOURCE})
    def train(context):
        work(context)

    @dg.job(resource_defs={run.RESOURCE: run.run_resource(state(), run.Observer())})
    def waiting():
        train()

    return waiting


def test_a_run_that_waits_for_the_devices_sleeps_between_its_claims(monkeypatch):
    def free_the_slot(execution):
        intervals.append(execution.sleep_interval())
        instance.event_log_storage.free_concurrency_slots_for_run(other.run_id)
        sleep(execution)

    waiting = job_of(lambda _: None)
    intervals, sleep = [], ActiveExecution.sleep_til_ready
    monkeypatch.setattr(ActiveExecution, "sleep_til_ready", free_the_slot)
    with open_instance(state().home) as instance:
        other = instance.create_run_for_job(waiting)
        instance.event_log_storage.claim_concurrency_slot(POOL, other.run_id, "train")
        assert waiting.execute_in_process(instance=instance).success
    assert intervals and min(intervals) > 0


@pytest.mark.parametrize(("deaths", "succeeds"), [(2, True), (3, False)])
def test_waiting_for_mlflow_uses_up_none_of_a_dead_steps_tries(
    tmp_path, monkeypatch, deaths, succeeds
):
    def work(context):
        with context.resources.trainwright.attempt("train", project, context):
            if troubles:
                raise troubles.pop(0)("trouble")

    monkeypatch.setattr(run, "_LONGEST_WAIT", 0)
    project = open_project(toy_project(tmp_path))
    troubles = [Unavailable] * 3 + [StepDied] * deaths
    result = job_of(work).execute_in_process(tags={UNATTENDED_TAG: "true"}, raise_on_error=False)
    assert (result.success, troubles) == (succeeds, [])

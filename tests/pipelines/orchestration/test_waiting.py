import dagster as dg
from dagster._core.execution.plan.active import ActiveExecution

from pipelines.orchestration.instance import POOL, open_instance, sleeping_while_waiting
from tests.support import state


def test_a_run_that_waits_for_the_devices_sleeps_between_its_claims(monkeypatch):
    @dg.op(pool=POOL)
    def train():
        pass

    @dg.job
    def waiting():
        train()

    def free_the_slot(execution):
        intervals.append(execution.sleep_interval())
        instance.event_log_storage.free_concurrency_slots_for_run(other.run_id)
        sleep(execution)

    intervals, sleep = [], ActiveExecution.sleep_til_ready
    monkeypatch.setattr(ActiveExecution, "sleep_til_ready", free_the_slot)
    with open_instance(state().home) as instance, sleeping_while_waiting():
        other = instance.create_run_for_job(waiting)
        instance.event_log_storage.claim_concurrency_slot(POOL, other.run_id, "train")
        assert waiting.execute_in_process(instance=instance).success
    assert intervals and min(intervals) > 0

"""What the assets and jobs of one Dagster run share in a process: a lease and an observer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from ml.engine.base.errors import ProjectError, StepDied, Unavailable, explain
from ml.engine.base.journal import Event, Info, Listener, Progress, ProgressLines, Warn
from ml.engine.base.process import library_defaults
from ml.engine.planning.plan import Outcome, Plan
from ml.engine.project.project import Project
from ml.engine.project.state import State
from ml.engine.running.gate import Decision
from ml.engine.store.leases import Protect, lease
from pipelines.orchestration.failures import tags_of
from pipelines.orchestration.instance import alive
from pipelines.orchestration.names import PROJECT_TAG, is_unattended

RESOURCE = "trainwright"
_RETRIES = 2
_WAITS_FOR_MLFLOW = 300
_LONGEST_WAIT = 600  # seconds, which makes two days in all


class Observer:
    """Whoever follows a run besides Dagster. By default, nobody."""

    def on_start(self) -> None:
        pass

    def on_event(self, step: str, event: Event) -> None:
        pass

    def on_result(self, step: str, result: Outcome | Decision) -> None:
        pass

    def on_failure(self, step: str, error: BaseException) -> None:
        pass


@dataclass(frozen=True)
class Run:
    overrides: tuple[str, ...]
    observer: Observer
    protect: Protect
    is_unattended: bool
    plans: dict[str, Plan]
    """By project, if a command of ours started the run. Otherwise each asset makes its own."""

    def listener(self, step: str, log: dg.DagsterLogManager) -> Listener:
        lines = ProgressLines()

        def on_event(event: Event) -> None:
            self.observer.on_event(step, event)
            if isinstance(event, Warn):
                log.warning(event.text)
            elif isinstance(event, Info):
                log.info(event.text)
            elif isinstance(event, Progress) and (line := lines.line(event)):
                log.info(line)

        return on_event

    @contextmanager
    def attempt(
        self, step: str, project: Project, context: dg.OpExecutionContext
    ) -> Iterator[None]:
        """Turns the engine's failures into Dagster's. Only what may pass by itself is retried."""
        if PROJECT_TAG not in context.run.tags:  # it is no job of ours
            context.instance.add_run_tags(context.run.run_id, tags_of(project))
        try:
            self.observer.on_start()
            with library_defaults():
                yield
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError) as stop:
            self.observer.on_failure(step, KeyboardInterrupt(str(stop) or "stopped"))
            raise dg.DagsterExecutionInterruptedError(str(stop)) from None
        except Exception as error:
            failure = explain(error)
            # Dagster logs the whole chain, which may hold a URI's password.
            error.__context__ = None
            deaths, once_more = _deaths(context), context.retry_number + 1
            waits = context.retry_number - deaths
            if isinstance(failure, StepDied) and deaths < _RETRIES:
                self.observer.on_event(step, Warn(f"{failure}. Trying again"))
                raise dg.RetryRequested(once_more, seconds_to_wait=1) from failure
            if (
                isinstance(failure, Unavailable)
                and self.is_unattended
                and waits < _WAITS_FOR_MLFLOW
            ):
                raise dg.RetryRequested(once_more, min(5 * 2**waits, _LONGEST_WAIT)) from failure
            if isinstance(failure, ProjectError) and self.overrides:
                # Dagster would mark every asset of a failed run as failed for its date.
                context.instance.report_run_canceling(context.run, str(failure))
            self.observer.on_failure(step, failure)
            raise dg.Failure(str(failure), allow_retries=False) from None


def _deaths(context: dg.OpExecutionContext) -> int:
    """Dagster counts all retries as one, so waiting for MLflow would use up a dead step's tries."""
    retries = context.instance.get_records_for_run(
        context.run.run_id, of_type=dg.DagsterEventType.STEP_UP_FOR_RETRY
    )
    entries = (record.event_log_entry for record in retries.records)
    own = (each.get_dagster_event() for each in entries if each.step_key == context.op.name)
    errors = (event.step_retry_data.error for event in own)
    return sum(bool(e and e.cause and e.cause.cls_name == StepDied.__name__) for e in errors)


def run_resource(state: State, observer: Observer, *plans: Plan) -> dg.ResourceDefinition:
    about = "Overrides as for --set, such as seed=1. They make the run an experiment."

    @dg.resource(config_schema={"set": dg.Field([str], default_value=[], description=about)})
    def run(context: dg.InitResourceContext) -> Iterator[Run]:
        assert context.instance and context.run
        overrides = tuple(context.resource_config["set"])
        with alive(context.instance, context.run.run_id, state.home), lease(state.store) as protect:
            by_project = {plan.project.name: plan for plan in plans}
            yield Run(overrides, observer, protect, is_unattended(context.run.tags), by_project)

    return run


def run_config(overrides: tuple[str, ...]) -> dict[str, Any]:
    return {"resources": {RESOURCE: {"config": {"set": list(overrides)}}}}

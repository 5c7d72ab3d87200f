"""What the assets and jobs of one run share: its overrides, its lease and its observer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster import DagsterExecutionInterruptedError

from ml.engine.base.errors import Failure, StepDied, explain
from ml.engine.base.journal import Event
from ml.engine.running.build import Listener
from ml.engine.store.leases import Protect, lease
from ml.engine.store.store import Store
from pipelines.orchestration.instance import alive
from pipelines.orchestration.progress import ProgressLines

RESOURCE = "trainwright"
VERSION_TAG = "trainwright/version"
_RETRIES = 2


class Observer:
    """Whoever follows a run besides Dagster. By default, nobody."""

    def hear(self, step: str, event: Event) -> None:
        pass

    def finished(self, step: str, result: Any) -> None:
        """`result` is the step's `Outcome`, or the gate's `Decision`."""

    def failed(self, step: str, error: BaseException) -> None:
        pass


@dataclass(frozen=True)
class Session:
    overrides: list[str]
    observer: Observer
    protect: Protect

    def listener(self, step: str, log: dg.DagsterLogManager) -> Listener:
        lines = ProgressLines()

        def hear(event: Event) -> None:
            self.observer.hear(step, event)
            if event["kind"] == "warning":
                log.warning(event["text"])
            elif event["kind"] == "log":
                log.info(event["text"])
            elif event["kind"] == "progress" and (line := lines.line(event)):
                log.info(line)

        return hear

    @contextmanager
    def attempt(self, step: str, retries_so_far: int) -> Iterator[None]:
        """Turns the engine's failures into Dagster's. Only a step that died is retried."""
        try:
            yield
        except (KeyboardInterrupt, DagsterExecutionInterruptedError) as stop:
            self.observer.failed(step, KeyboardInterrupt(str(stop) or "stopped"))
            raise DagsterExecutionInterruptedError(str(stop)) from None
        except Exception as error:
            failure: Failure = explain(error)
            if isinstance(failure, StepDied) and retries_so_far < _RETRIES:
                self.observer.hear(step, {"kind": "warning", "text": f"{failure}. Trying again"})
                raise dg.RetryRequested(_RETRIES, seconds_to_wait=1) from failure
            self.observer.failed(step, failure)
            raise dg.Failure(str(failure), allow_retries=False) from None


def session_resource(observer: Observer) -> dg.ResourceDefinition:
    about = "Overrides as for --set, such as seed=1. They make the run an experiment."

    @dg.resource(config_schema={"set": dg.Field([str], default_value=[], description=about)})
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        assert context.instance and context.run
        with alive(context.instance, context.run.run_id), lease(Store()) as protect:
            yield Session(context.resource_config["set"], observer, protect)

    return session


def run_config(overrides: tuple[str, ...]) -> dict[str, Any]:
    return {"resources": {RESOURCE: {"config": {"set": list(overrides)}}}}

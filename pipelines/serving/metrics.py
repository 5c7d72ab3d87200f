"""What `/metrics` shows. No label takes a client's text, so their number stays small."""

import math
import time
from collections.abc import Callable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipelines.serving.guards import Queue
from pipelines.serving.pool import Pool

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_MEASURED = ("/predict", "/extract")


def registry_of(pool: Pool, queue: Queue, problem: Callable[[], str | None]) -> CollectorRegistry:
    disable_created_metrics()
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges: list[tuple[str, str, Callable[[], float]]] = [
        ("model_version", "The version that serves.", lambda: pool.version.number or math.nan),
        ("problem", "1 while /health names a problem.", lambda: bool(problem())),
        ("requests_in_progress", "Uploading, waiting or at work.", lambda: queue.requests),
        ("workers", "How many there should be.", lambda: pool.size),
        ("workers_ready", "Those that hold the version that serves.", lambda: pool.ready),
        ("workers_replaced", "Since the start, after crashes and limits.", lambda: pool.replaced),
        ("workers_resident_memory_bytes", "Of all workers.", pool.memory),
    ]
    for name, about, value in gauges:
        Gauge(name, about, namespace="trainwright", registry=registry).set_function(value)
    return registry


class Measuring:
    """Middleware that counts and times the requests for the model."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "trainwright_requests", "By route and status.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "trainwright_request_seconds",
            "From a request's first byte to its answer's.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, started = scope.get("path"), time.monotonic()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.monotonic() - started)
            await send(message)

        await self._app(scope, receive, counting if route in _MEASURED else send)

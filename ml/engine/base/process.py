"""What our processes share: the libraries' defaults, stop signals and background work."""

import atexit
import gc
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ml.engine.base.errors import ProjectError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def require_posix(work: str) -> None:
    """A step's processes are held together by sessions, signals and pipes."""
    if platform.system() == "Windows":
        raise ProjectError(
            f"{work} does not work on Windows itself. Install Trainwright in WSL "
            "(`wsl --install`), and run it there. `extract` and `predict` work here"
        )


@contextmanager
def on_stop_signal(handler: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.signal(number, lambda *_: handler()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


@contextmanager
def interruptible() -> Iterator[None]:
    """A stop signal ends the block with `KeyboardInterrupt`, whatever a library makes of it.

    One that is half imported may raise another error instead, or print it and carry on.
    """
    stopped = threading.Event()

    def stop() -> None:
        stopped.set()
        raise KeyboardInterrupt

    def on_unraisable(lost: Any) -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGTERM]).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, on_unraisable
    try:
        with on_stop_signal(stop):
            yield
    except Exception:
        if stopped.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = usual


_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_LIBRARY_DEFAULTS = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow would retry a dead server for four minutes; the outbox makes that needless.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    _TIMEOUT: "30",
    # torch compiles a CPU kernel for each input size; its usual cache is too small for images.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "4096",
}


def set_library_defaults() -> None:
    for name, value in _LIBRARY_DEFAULTS.items():
        os.environ.setdefault(name, value)


_inside: list[set[str]] = []
"""For each block of `library_defaults` that is running, the variables that are ours to remove."""
_counting = threading.Lock()


@contextmanager
def library_defaults() -> Iterator[None]:
    """For a process that also runs a user's own work, which must not inherit them."""
    with _counting:
        _inside.append(_inside[0] if _inside else _LIBRARY_DEFAULTS.keys() - os.environ.keys())
        set_library_defaults()
    try:
        yield
    finally:
        with _counting:
            ours = _inside.pop()
            for name in () if _inside else ours:
                os.environ.pop(name, None)


@contextmanager
def transferring_a_model() -> Iterator[None]:
    """MLflow has one timeout for all requests, and ours is too short for a large file."""
    earlier = os.environ.setdefault(_TIMEOUT, _LIBRARY_DEFAULTS[_TIMEOUT])
    if earlier == _LIBRARY_DEFAULTS[_TIMEOUT]:
        os.environ[_TIMEOUT] = "3600"
    try:
        yield
    finally:
        os.environ[_TIMEOUT] = earlier


def quicken_imports() -> None:
    """For our own processes: large libraries spend a fifth of their import in the collector."""
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)  # and as long again in its last pass


@contextmanager
def repeatedly(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Runs `action` in the background until the block ends."""
    ended = threading.Event()

    def loop() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

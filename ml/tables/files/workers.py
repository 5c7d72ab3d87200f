"""Processes that each read one document at a time, so that no file can stop or stall the others."""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

import psutil

from ml.cores import free_memory, usable_cores, use_one_thread
from ml.tables import limits

Task = TypeVar("Task", bound=Hashable)
OnPage = Callable[[int, int, int], None]

_POLL = 0.2  # seconds
_AHEAD = 4  # finished tasks for each worker that may wait to be fetched
_MEMORY_EACH = 1_000_000_000


class Stopped(Exception):
    """A task went past a limit, or its process died."""


@dataclass(frozen=True)
class _Outcome:
    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def most_workers(on_a_gpu: bool, bytes_each: int = 0) -> int:
    """One on each core, as far as the memory goes, or one on a GPU."""
    fitting = free_memory() // max(bytes_each, _MEMORY_EACH)
    return 1 if on_a_gpu else max(1, min(usable_cores(), fitting))


class Worker:
    def __init__(self, work: Callable[[Any, OnPage], Any], start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, theirs), daemon=True)
        self._process.start()
        theirs.close()
        self.task: Any = None
        self.progress = 0, 0, 0
        """The page at hand, how many are done, and of how many."""
        self.model_bytes: float = 0
        """Of its memory, what does not count towards the limit."""
        self._watched = psutil.Process(self._process.pid)
        self._heard_at = 0.0

    def memory(self) -> int:
        """In bytes, and 0 once it has ended."""
        try:
            return self._watched.memory_info().rss
        except psutil.Error:
            return 0

    def start(self, task: Any) -> None:
        self.task = task
        self.progress = 0, 0, 0
        self._heard_at = time.monotonic()
        with suppress(OSError):  # it has died, which `outcome` reports
            self.pipe.send(task)

    def run(self, task: Any) -> Any:
        """Raises what the task raised."""
        self.start(task)
        while not (outcome := self.outcome(_POLL)):
            pass
        self.task = None
        return outcome.result()

    def outcome(self, seconds: float = 0) -> _Outcome | None:
        """None while it is at work within the limits. It waits that long for news."""
        try:
            while self.pipe.poll(seconds):
                message, seconds = self.pipe.recv(), 0
                if isinstance(message, _Outcome):
                    return message
                self.progress = message
                self._heard_at = time.monotonic()
            memory = self._watched.memory_info().rss - self.model_bytes
        except (EOFError, OSError, psutil.Error):
            return self._stopped("reading it crashed, or the system had no memory left for it")
        if memory > limits.MAX_WORKER_BYTES:
            limit = limits.MAX_WORKER_BYTES / 1e9
            return self._stopped(f"it needs more memory than the limit of {limit:g} GB")
        if time.monotonic() - self._heard_at > limits.MAX_PAGE_SECONDS:
            return self._stopped(f"it takes longer than the limit of {limits.MAX_PAGE_SECONDS} s")
        return None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()

    def _stopped(self, cause: str) -> _Outcome:
        self.stop()
        page = self.progress[0]
        return _Outcome(error=Stopped(f"page {page}: {cause}" if page else cause))


class Workers(Generic[Task]):
    """They work ahead through the tasks."""

    def __init__(
        self, work: Callable[[Task, OnPage], Any], tasks: Iterable[Task], on_a_gpu: bool = False
    ) -> None:
        # A fork needs no second import of the libraries, but is safe only on Linux, without CUDA.
        self._start_method = "fork" if sys.platform == "linux" and not on_a_gpu else "spawn"
        self._work = work
        self._waiting = deque(tasks)
        self._workers: list[Worker] = []
        self._finished: dict[Task, _Outcome] = {}
        self._most = most_workers(on_a_gpu)

    def result(self, task: Task, show: Callable[[int, int], None]) -> Any:
        """Raises what the task raised. `show` hears how many of its pages are done, of how many."""
        if task not in (*self._finished, *(worker.task for worker in self._workers)):
            with suppress(ValueError):
                self._waiting.remove(task)
            self._waiting.appendleft(task)
        while task not in self._finished:
            self._hand_out(task)
            busy = [worker for worker in self._workers if worker.task is not None]
            wait([worker.pipe for worker in busy], _POLL)
            for worker in busy:
                if outcome := worker.outcome():
                    self._finished[worker.task] = outcome
                    worker.task = None
                elif worker.task == task:
                    show(*worker.progress[1:])
            self._workers = [worker for worker in self._workers if not worker.pipe.closed]
        outcome = self._finished.pop(task)
        self._hand_out(task)
        return outcome.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _hand_out(self, needed: Task) -> None:
        while self._waiting:
            if self._waiting[0] != needed and len(self._finished) >= _AHEAD * self._most:
                return
            idle = next((worker for worker in self._workers if worker.task is None), None)
            if idle is None and len(self._workers) == self._most:
                return
            if idle is None:
                idle = Worker(self._work, self._start_method)
                self._workers.append(idle)
            idle.start(self._waiting.popleft())


def _serve(work: Callable[[Any, OnPage], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    use_one_thread()
    gc.freeze()  # a page makes many tuples, and no cycles
    gc.set_threshold(200_000)
    parent = os.getppid()

    def send(message: Any) -> None:
        if os.getppid() != parent:
            os._exit(1)
        pipe.send(message)

    def attempt(task: Any) -> _Outcome:
        try:
            return _Outcome(work(task, lambda *progress: send(progress)))
        except Exception as error:
            return _Outcome(error=error)

    with suppress(EOFError, ConnectionError):  # a spawned process sees its parent end
        while os.getppid() == parent:
            if pipe.poll(1):
                send(attempt(pipe.recv()))

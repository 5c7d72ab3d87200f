"""The workers, and the version that they hold. Only the event loop's thread may use a `Pool`.

A request gets a worker that holds the current version, so once a switch is made, no request that
begins sees the old one. A worker loads the next version in place, which spares it seconds of
imports, and takes no request meanwhile. So there are always two workers at least.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ml.cores import usable_cores
from ml.engine.base.errors import Failure
from ml.engine.serving.following import Version
from ml.tables.files.workers import Stopped, Worker, most_workers
from pipelines.serving.answers import Answers
from pipelines.serving.messages import Extract, Load, Loaded, Predict, Reply, refusal

_FEWEST = 2
_MOST_KEPT_BYTES = 1_000_000_000
"""A worker that has grown by more is replaced, or the next document would pay for the last."""
_LARGEST_TRIAL = 1_000_000  # bytes of a request
_LARGEST_IN_A_BATCH = 50_000
_SECONDS_TO_RETRY = 5


class _Turn(NamedTuple):
    come: asyncio.Future[Worker | Reply]
    """A worker, or else the answer."""
    small: Predict | None
    """A request that another may take along."""


class Pool:
    def __init__(self, answers: Answers, version: Version) -> None:
        self.version = version
        self.size = 1
        self.replaced = 0
        """How many workers were lost or outgrew their memory."""
        self._answers = answers
        self._holds: dict[Worker, Version | None] = {}
        self._idle: list[Worker] = []
        self._waiting: deque[_Turn] = deque()
        self._preparing: set[asyncio.Task[None]] = set()
        self._failures: dict[object, str] = {}
        """Why each worker that cannot be replaced does not load."""
        self._recent: Predict | None = None
        self._takes_batches = self._is_closed = False
        self._threads = ThreadPoolExecutor(max(_FEWEST, usable_cores()))

    @property
    def problem(self) -> str | None:
        return next(iter(self._failures.values()), None)

    @property
    def is_down(self) -> bool:
        return len(self._failures) == self.size

    @property
    def ready(self) -> int:
        return sum(version == self.version for version in self._holds.values())

    def memory(self) -> int:
        return sum(worker.memory() for worker in self._holds)

    async def start(self) -> None:
        """Raises `Failure`. The first worker shows how many of its size will fit."""
        worker = self._new()
        loaded = await self._load(worker, Load(self.version))
        self.size = max(_FEWEST, most_workers(loaded.on_a_gpu, worker.memory()))
        self._takes_batches = loaded.takes_batches
        self._give(worker)
        for _ in range(self.size - 1):
            self._prepare(self._new())

    async def switch(self, version: Version) -> None:
        """Raises `Failure`, and then the current version goes on."""
        if isinstance(worker := await self._take(first=True), Reply):
            # No worker is left, so nothing is lost: those that are starting try this one.
            self.version, self._takes_batches = version, False
            return
        try:
            loaded = await self._load(worker, Load(version, is_trial=True, recent=self._recent))
            self.version, self._takes_batches = version, loaded.takes_batches
        finally:
            others, self._idle = self._idle, []
            for each in (worker, *others):
                self._give(each)

    async def answer(
        self, task: Predict | Extract, is_abandoned: Callable[[], Awaitable[bool]]
    ) -> Reply:
        has_to_wait = not self._idle
        small = task if isinstance(task, Predict) and len(task.body) < _LARGEST_IN_A_BATCH else None
        if isinstance(worker := await self._take(small), Reply):
            return worker
        try:
            if small and self._takes_batches and self._holds[worker] == self.version:
                reply = await self._with_those_waiting(worker, small)
            elif has_to_wait and await is_abandoned():
                return refusal(499, "the client has gone")
            else:
                reply = await self._run(worker, task)
        except Stopped as cause:
            return refusal(422, cause)
        finally:
            self._give(worker)
        if reply.status == 200 and isinstance(task, Predict) and len(task.body) < _LARGEST_TRIAL:
            self._recent = task
        return reply

    def close(self) -> None:
        self._is_closed = True
        for task in self._preparing:
            task.cancel()
        for worker in self._holds:
            worker.stop()
        self._threads.shutdown()

    async def _with_those_waiting(self, worker: Worker, task: Predict) -> Reply:
        """It never waits for others, so a lone request loses no time."""
        others = [turn for turn in self._waiting if turn.small]
        self._waiting = deque(turn for turn in self._waiting if not turn.small)
        try:
            own, *replies = await self._run(worker, [task, *(turn.small for turn in others)])
        except Stopped as cause:
            own, *replies = [refusal(503, cause)] * (1 + len(others))  # none so small is to blame
        for turn, reply in zip(others, replies, strict=True):
            if not turn.come.done():
                turn.come.set_result(reply)
        return own

    async def _take(self, small: Predict | None = None, first: bool = False) -> Worker | Reply:
        """A reply if another has taken `small` along, or if no worker can be started."""
        while self._idle:
            worker = self._idle.pop()
            if worker.memory():
                return worker
            self._give(worker)  # it died while it had nothing to do
        if self.is_down:
            return refusal(503, self.problem)
        turn = _Turn(asyncio.get_running_loop().create_future(), small)
        self._waiting.insert(0 if first else len(self._waiting), turn)
        return await turn.come

    def _give(self, worker: Worker) -> None:
        """To whoever has waited longest, once it is fit."""
        if self._is_closed:
            return
        if not 0 < worker.memory() < worker.model_bytes + _MOST_KEPT_BYTES:
            self._prepare(self._instead_of(worker))
        elif self._holds[worker] != self.version:
            self._prepare(worker)
        elif not self._hand_over(worker):
            self._idle.append(worker)

    def _hand_over(self, given: Worker | Reply) -> bool:
        while self._waiting:
            if not (come := self._waiting.popleft().come).done():
                come.set_result(given)
                return True
        return False

    def _prepare(self, worker: Worker) -> None:
        task = asyncio.create_task(self._keep_trying(worker))
        self._preparing.add(task)
        task.add_done_callback(self._preparing.discard)

    async def _keep_trying(self, worker: Worker) -> None:
        while True:
            try:
                await self._load(worker, Load(self.version))
                break
            except Failure as cause:
                self._failures[asyncio.current_task()] = f"a worker cannot load the model: {cause}"
            while self.is_down and self._hand_over(refusal(503, self.problem)):
                pass
            await asyncio.sleep(_SECONDS_TO_RETRY)
            worker = self._instead_of(worker)
        self._failures.pop(asyncio.current_task(), None)
        self._give(worker)

    async def _load(self, worker: Worker, task: Load) -> Loaded:
        """A failure ends the worker, since nobody knows what the model's code has done to it."""
        self._holds[worker], worker.model_bytes = None, math.inf
        try:
            loaded: Loaded = await self._run(worker, task)
        except (Failure, Stopped) as cause:
            worker.stop()
            raise Failure(str(cause)) from None
        self._holds[worker], worker.model_bytes = task.version, worker.memory()
        return loaded

    def _run(self, worker: Worker, task: object) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(self._threads, worker.run, task)

    def _new(self) -> Worker:
        """Never a fork, which would inherit the server's threads and its clients' connections."""
        worker = Worker(self._answers, "spawn")
        self._holds[worker] = None
        return worker

    def _instead_of(self, worker: Worker) -> Worker:
        worker.stop()
        del self._holds[worker]
        self.replaced += 1
        return self._new()

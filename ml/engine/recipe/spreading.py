"""Does the same work for many items: on all cores of all nodes, and for each item only once.

The results come in the items' order, so nothing depends on how many took part.
"""

import marshal
import multiprocessing
import os
import signal
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from ml.cores import free_memory, usable_cores, use_one_thread
from ml.engine.base.errors import StepDied
from ml.engine.store.memo import Memo

Item = TypeVar("Item")

_BATCH = 1024  # items that are looked up in the memo together
_CHUNK = 8  # items that a worker takes at once
_FEWEST_TO_FORK = 48  # items
_MOST_THREADS = 4  # for one item; more would only wait for the interpreter
_MEMORY_EACH = 500_000_000  # bytes for each worker
_task: Callable[[int], bytes]
"""In a forked process: what it does for an item's number."""


@dataclass(frozen=True)
class Spreader:
    memo: Memo | None
    share: Callable[[int], range]
    gather: Callable[[Any], list[Any]]
    """This and `share` are those of the step's `Context`."""
    world_size: int
    may_fork: bool

    def map(
        self,
        work: Callable[[Item], Any],
        items: Iterable[Item],
        key: Callable[[Item], str] | None = None,
        still_holds: Callable[[Item, Any], bool] = lambda *_: True,
    ) -> Iterator[tuple[Item, Any]]:
        """Results are plain tuples, lists, strings, bytes and numbers. With `key`, they are kept.

        Every rank calls it with the same items, and gets all the results.
        """
        waiting = iter(items)
        while batch := list(islice(waiting, _BATCH)):
            keys = [key(item) for item in batch] if key else []
            kept = self.gather(self.memo.recall(keys) if self.memo and keys else {})[0]
            known = {n: _unpacked(kept[own]) for n, own in enumerate(keys) if own in kept}
            known = {n: result for n, result in known.items() if still_holds(batch[n], result)}
            fresh = self._done(work, [item for n, item in enumerate(batch) if n not in known])
            learnt = {}
            for number, item in enumerate(batch):
                if number in known:
                    yield item, known.pop(number)
                else:
                    learnt[number] = next(fresh)
                    yield item, _unpacked(learnt[number])
            next(fresh, None)  # which ends its processes
            if self.memo and keys and learnt:
                self.memo.keep({keys[number]: data for number, data in learnt.items()})

    def _done(self, work: Callable[[Item], Any], items: Sequence[Item]) -> Iterator[bytes]:
        def task(number: int) -> bytes:
            return zlib.compress(marshal.dumps(work(items[number])), 1)

        own = _on_all_cores(task, self.share(len(items)), not self.may_fork)
        if self.world_size == 1:
            yield from own
        elif items:
            parts = self.gather(list(own))
            yield from (parts[n % len(parts)][n // len(parts)] for n in range(len(items)))


def each_on_a_core(
    work: Callable[[Item, int], None], items: Sequence[Item], alone: bool
) -> Iterator[Item]:
    """For large items, each given as it is done. With few, `work` is told to use more threads."""
    workers = 1 if alone or sys.platform != "linux" else min(_workers(), len(items))
    threads = max(1, min(_workers() // max(workers, 1), _MOST_THREADS))

    def task(number: int) -> bytes:
        work(items[number], threads)
        return b""

    numbers = range(len(items))
    done = _forked(task, numbers, workers, 1) if workers > 1 else map(task, numbers)
    yield from (item for item, _ in zip(items, done, strict=True))


def _workers() -> int:
    return min(usable_cores(), free_memory() // _MEMORY_EACH)


def _unpacked(data: bytes) -> Any:
    return marshal.loads(zlib.decompress(data))


def _on_all_cores(task: Callable[[int], bytes], numbers: range, alone: bool) -> Iterator[bytes]:
    workers = _workers()
    if not numbers:
        return
    with threadpool_limits(1):  # or sums could differ in their last bits
        if alone or workers < 2 or len(numbers) < _FEWEST_TO_FORK or sys.platform != "linux":
            yield from map(task, numbers)
            return
        yield task(numbers[0])  # what it loads, the workers then have
        yield from _forked(task, numbers[1:], workers, _CHUNK)


def _forked(
    task: Callable[[int], bytes], numbers: range, workers: int, chunk: int
) -> Iterator[bytes]:
    """So that the items need not be sent, nor the libraries imported again."""
    forking = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, forking, _start_worker, (task, os.getpid()))
    try:
        yield from pool.map(_do, numbers, chunksize=chunk)
    except BrokenExecutor:
        raise StepDied("a process that read records was killed, perhaps for memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(task: Callable[[int], bytes], parent: int) -> None:
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    use_one_thread()

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _do(number: int) -> bytes:
    return _task(number)

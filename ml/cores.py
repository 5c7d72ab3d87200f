"""This machine's cores and memory, as far as this process may use them.

A container or a cluster's job is limited by cgroups, which `os` and psutil do not look at. joblib
reads only the outermost one's cores, so the files of both versions are read here.
"""

import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_UNRECLAIMABLE = ("anon", "shmem", "total_rss", "total_shmem")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _cgroups("cpu"):
        with suppress(ValueError):  # it has no quota
            quota, period = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limit for limit in limits if limit > 0)


def free_memory() -> int:
    """In bytes. Cached files count as free."""
    limits = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        with suppress(ValueError):  # it has no limit
            [limit] = map(int, _words(group, "memory.max", "memory.limit_in_bytes"))
            words = _words(group, "memory.stat")
            uses = dict(zip(words[::2], words[1::2], strict=True))
            limits.append(limit - sum(int(uses.get(kind, 0)) for kind in _UNRECLAIMABLE))
    return max(0, min(limits))


def limit_threads() -> None:
    """The libraries that are loaded have a thread for each core of the host, unless told else."""
    from threadpoolctl import ThreadpoolController

    if "OMP_NUM_THREADS" in os.environ:
        return
    cores = usable_cores()
    if (torch := sys.modules.get("torch")) and torch.get_num_threads() > cores:
        torch.set_num_threads(cores)
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(min(arrow.cpu_count(), cores))
    for library in ThreadpoolController().lib_controllers:
        if (library.num_threads or 0) > cores:
            library.set_num_threads(cores)


@contextmanager
def thread_for_each_core() -> Iterator[ThreadPoolExecutor]:
    """torch gets none of its own meanwhile: on small tensors they mostly wait for each other."""
    torch, pool = sys.modules.get("torch"), ThreadPoolExecutor(usable_cores())
    if torch:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        if torch:
            torch.set_num_threads(threads)


def use_one_thread() -> None:
    """For a forked process that has others beside it."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's, and those around it. A container may see its own as the outermost."""
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, place = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, own = _CGROUPS / (controllers and controller), Path(place.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))


def _words(group: Path, *names: str) -> list[str]:
    """Of those of the files that it has, which depends on the version."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return words

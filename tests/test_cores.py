"""On folders laid out as Linux shows a process's cgroups."""

import os
import subprocess
import sys

import pytest

from ml import cores

GB = 10**9
V2 = {
    "cpu.max": "150000 100000",
    "memory.max": GB,
    "memory.stat": "anon 200000000\nfile 700000000\nshmem 100000000",
}
V1 = {
    "cpu/{}cpu.cfs_quota_us": 150000,
    "cpu/{}cpu.cfs_period_us": 100000,
    "memory/{}memory.limit_in_bytes": GB,
    "memory/{}memory.stat": "rss 5\nshmem 0\ntotal_cache 700000000\ntotal_rss 300000000",
}
IN_V1 = "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/"
LIMITED = {
    "a container": ("0::/", V2),
    "a job in a limited slice": (
        "0::/slice/job",
        {f"slice/{name}": text for name, text in V2.items()}
        | {"slice/job/cpu.max": "max 100000", "slice/job/memory.max": "max"},
    ),
    "a container of version 1": (IN_V1, {name.format(""): text for name, text in V1.items()}),
    "a job of version 1": (IN_V1, {name.format("docker/a/"): text for name, text in V1.items()}),
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A host of 64 cores, whose cgroups are given."""

    def lay_out(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "memberships")
    return lay_out


@pytest.mark.parametrize("case", LIMITED)
def test_a_limit_counts_and_cached_files_do_not(host, case):
    host(*LIMITED[case])
    assert (cores.usable_cores(), cores.free_memory()) == (2, 0.7 * GB)


def test_without_a_limit_the_host_counts(host):
    assert cores.usable_cores() == 64, "as where there are no cgroups"
    unlimited = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    host(IN_V1, unlimited | {"memory/memory.limit_in_bytes": 2**63 - 4096})
    assert cores.usable_cores() == 64 and 0 < cores.free_memory() < 2**50


THREADS = """
import numpy, pyarrow, threadpoolctl, torch
from ml import cores
torch.set_num_threads(4), pyarrow.set_cpu_count(4), threadpoolctl.threadpool_limits(4)
cores.usable_cores = lambda: 1
cores.limit_threads()
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(max(torch.get_num_threads(), pyarrow.cpu_count(), *pools))
"""


def test_libraries_get_no_more_threads_than_there_are_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert subprocess.check_output([sys.executable, "-c", THREADS], text=True) == "1\n"

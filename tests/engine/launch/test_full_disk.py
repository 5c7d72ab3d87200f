import subprocess

import pytest

from ml.engine.base.errors import Failure
from ml.engine.store.store import Store
from tests.support import build, texts, toy_project, wait_for


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted without root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_says_so_and_loses_nothing(tmp_path, small_disk, faults):
    from concurrent.futures import ThreadPoolExecutor

    file = toy_project(tmp_path, runtime={}, steps={"train": {"train": {"checkpoint_every": 4}}})
    store, events = Store(small_disk / "store"), []
    faults.order("pause", 10)
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(build, file, "train", store=store)
        faults.paused_at(10)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "ballast").write_bytes(bytes(2**20))
        faults.release(10)
        wait_for(attempt.done, "the step to fail")
    with pytest.raises(Failure, match=r"^the disk is full"):
        attempt.result()

    (small_disk / "ballast").unlink()
    build(file, "train", "runtime.isolate=false", store=store, events=events)
    assert "resuming from step 8" in texts(events)

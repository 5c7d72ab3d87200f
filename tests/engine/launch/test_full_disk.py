import shutil
import subprocess

import pytest

from ml.engine.base.errors import Failure
from ml.engine.store.store import Store
from tests.support import build, texts, toy_project, wait_for, write_rows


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


def test_each_command_names_a_full_disk_and_gc_still_frees_it(
    tmp_path, small_disk, home, cli, monkeypatch
):
    subprocess.run(["mount", "-o", "remount,size=8m", small_disk], check=True)
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(shutil.copytree(home, small_disk / "home")))
    file = toy_project(tmp_path)
    assert cli("run", file).status == 0
    waste = build(file, "train", "seed=1").path
    write_rows(tmp_path / "data/more.csv", range(100, 120))
    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(2**23))
    for arguments in (
        ["init", "ranking", small_disk / "new"],
        ["run", file],
        ["promote", file, "--version", 1],
        ["promote", file, "--hold"],
    ):
        result = cli(*arguments)
        assert result.status == 1 and "disk is full" in result.err, arguments
        assert "Traceback" not in result.err
    assert cli("gc", "--delete").status == 0 and not waste.exists()

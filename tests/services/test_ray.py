"""Ray listens on every interface, so this runs only where loopback is the only one."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
from importlib.util import find_spec

import psutil
import pytest
import torch
from safetensors.torch import load_file

from ml.engine.store.store import Store
from tests.services.s3 import needs_minio
from tests.support import (
    DAY,
    build,
    family,
    free_port,
    living,
    program,
    start,
    texts,
    toy_project,
    wait_for,
)

pytestmark = [
    pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed"),
    pytest.mark.skipif(
        not os.environ.get("TRAINWRIGHT_TEST_RAY"),
        reason="`make test-ray` gives it a network of its own",
    ),
]


@pytest.fixture
def cluster(monkeypatch, faults):
    assert {name for name, stats in psutil.net_if_stats().items() if stats.isup} == {"lo"}
    port = free_port()
    for name, value in {
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "GLOO_SOCKET_IFNAME": "lo",
    }.items():
        monkeypatch.setenv(name, value)
    common = [program("ray"), "start", "--block", "--num-cpus=1", "--disable-usage-stats"]
    common += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    # A short path, as Ray puts its sockets there.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"]
        nodes = [subprocess.Popen([*common, *head])]

        def is_up():
            assert nodes[0].poll() is None, "the head node has ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_up, "the head node")
        ports = ["--min-worker-port=21000", "--max-worker-port=21999"]
        nodes.append(subprocess.Popen([*common, *ports, f"--address=127.0.0.1:{port}"]))
        yield nodes
        for process in living([p for node in nodes for p in family(node.pid)]):
            process.kill()


def test_two_ray_nodes_train_resume_and_leave_nothing_behind(
    tmp_path, cluster, faults, monkeypatch
):
    tuning = {"NCCL_DEBUG": "WARN", "GLOO_LOG_LEVEL": "ERROR", "TORCH_NCCL_BLOCKING_WAIT": "0"}
    for name, value in tuning.items():  # after the cluster has started without them
        monkeypatch.setenv(name, value)
    steps = {"train": {"train": {"checkpoint_every": 4}}}
    file = toy_project(tmp_path, steps=steps, runtime={"launcher": "ray", "nodes": 2})
    local = "runtime={launcher: torchrun, nodes: 1, isolate: false}"
    alone = build(file, "train", local, store=Store(tmp_path / "alone"))

    for rank in (0, 1):
        faults.order("pause", 10, rank)
    command = start("run", file, "--date", DAY, log=tmp_path / "log")
    ranks = [faults.paused_at(10, rank) for rank in (0, 1)]
    homes = {node.pid for node in cluster for rank in ranks if rank in family(node.pid)}
    assert len(homes) == 2
    assert all(tuning.items() <= rank.environ().items() for rank in ranks)
    processes = [*ranks, *(rank.parent() for rank in ranks)]
    command.kill()
    wait_for(lambda: not living(processes), "the ranks and their agents to end", seconds=90)

    events = []
    resumed = build(file, "train", events=events)
    assert "resuming from step 8" in texts(events)
    assert len(json.loads((resumed.path / "seen.json").read_text())) == 2
    weights = [load_file(outcome.path / "weights.safetensors") for outcome in (alone, resumed)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)


@needs_minio
def test_two_ray_nodes_train_sharded_through_a_bucket(tmp_path, s3, cluster):
    file = toy_project(tmp_path, runtime={"launcher": "ray", "nodes": 2, "strategy": "fsdp"})
    local = "runtime={launcher: torchrun, nodes: 1, isolate: false}"
    alone, together = (
        build(file, "train", local, store=Store(tmp_path / "alone")),
        build(file, "train"),
    )
    assert len(json.loads((together.path / "seen.json").read_text())) == 2
    weights = [load_file(outcome.path / "weights.safetensors") for outcome in (alone, together)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)

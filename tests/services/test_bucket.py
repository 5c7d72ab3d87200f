"""The store and the sources in a bucket, on a real server."""

import json
import shutil
import signal
import time
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
import torch
from filelock import Timeout
from safetensors.torch import load_file

from ml.engine.base.errors import InputError, StepDied
from ml.engine.store import bucket_lock
from ml.engine.store.bucket import Bucket
from ml.engine.store.bucket_lock import BucketLock
from ml.engine.store.leases import lease
from ml.engine.store.store import Store
from tests.services.s3 import KEY, SECRET, Gateway, needs_minio
from tests.support import (
    DAY,
    build,
    family,
    listening,
    living,
    start,
    state,
    texts,
    toy_project,
    wait_for,
    write_project,
    write_rows,
)
from trainwright import load_model

pytestmark = needs_minio
OFTEN = {"train": {"dropout": 0.3, "train": {"checkpoint_every": 4}}}
STEPS = {"data", "rows", "train", "model", "evaluate", "register"}


@pytest.fixture
def move(tmp_path, monkeypatch):
    """To a machine with an empty disk."""

    def to(name):
        monkeypatch.setenv("TRAINWRIGHT_HOME", str(tmp_path / name))
        return tmp_path / name

    return to


def project_in(s3, folder, **settings):
    write_rows(folder / "data" / "rows.csv", range(61))
    s3.bucket.upload("rows/rows.csv", folder / "data" / "rows.csv")
    return toy_project(folder, sources={"data": {"path": "s3://team/rows"}}, **settings)


def weights(folder):
    return load_file(folder / "weights.safetensors")


def checkpoints(s3):
    return sorted(name[-13:-5] for name in (s3.bucket / "store/train").list() if ".ckpt" in name)


def test_a_second_machine_builds_nothing_and_loads_the_champion(tmp_path, s3, cli, move, home):
    file = project_in(s3, tmp_path)
    first = cli("run", file, "--date", DAY, "--json")
    assert first.steps("built") == STEPS and first.json["promoted"]
    expected = load_model("models:/toy@champion").predict(0.5)
    shutil.rmtree(home)

    other = move("other")
    second = cli("run", file, "--date", DAY, "--json")
    assert second.steps("cached") == STEPS
    assert not list(other.rglob("rows.csv")) and not list(other.rglob("rows.json"))
    move("third")
    assert load_model("models:/toy@champion").predict(0.5) == expected

    stored = (s3.bucket / "store").list()
    assert any(name.startswith("_artifacts/toy/") and "MLmodel" in name for name in stored)
    assert not [name for name in stored if ".partial" in name or name.endswith(".lock")]
    said = b"".join((s3.bucket / "store").each(Bucket.read, stored))
    said += (first.out + first.err + second.err).encode()
    assert not [each for each in (KEY, SECRET, s3.endpoint) if each.encode() in said]


def test_a_source_has_the_keys_of_its_files_wherever_they_are(tmp_path, s3, move):
    file = project_in(s3, tmp_path)
    s3.bucket.write("rows/.DS_Store", b"clutter")
    s3.bucket.write("rows-old/rows.csv", b"not of this source")
    key = build(file, "rows").key
    for path in ("data", "s3://team/rows/", "s3://team/rows/rows.csv"):
        assert build(file, "rows", f"sources.data={{path: '{path}'}}").key == key

    write_rows(tmp_path / "new.csv", range(61, 70))
    s3.bucket.upload("rows/2026-02-01/new rows [1].csv", tmp_path / "new.csv")
    other = move("other")
    build(file, "data")
    assert [path.name for path in other.rglob("*.csv")] == ["new rows [1].csv"]
    assert build(file, "rows").metrics == {"rows": 70}

    write_rows(tmp_path / "new.csv", range(100, 103))
    s3.bucket.upload("rows/2026-02-01/new rows [1].csv", tmp_path / "new.csv")
    assert build(file, "rows").metrics == {"rows": 64}


def test_two_racing_runs_build_once(tmp_path, s3, faults, move):
    file = project_in(s3, tmp_path)
    faults.order("pause", 10)
    logs = [tmp_path / "first.log", tmp_path / "second.log"]
    first = start("run", file, "--date", DAY, log=logs[0])
    faults.paused_at(10)
    move("other")
    second = start("run", file, "--date", DAY, log=logs[1])
    wait_for(lambda: "waiting for it" in logs[1].read_text(), "the second run to wait")
    faults.release(10)
    assert (first.wait(240), second.wait(240)) == (0, 0)
    assert "training" not in logs[1].read_text()
    assert len(state().tracker.client.search_model_versions()) == 1


def test_a_run_that_loses_its_disk_resumes_to_the_same_weights(
    tmp_path, s3, faults, move, home, monkeypatch
):
    file = project_in(s3, tmp_path, steps=OFTEN)
    whole = build(file, "train", "name=whole", store=Store(tmp_path / "whole"))
    faults.order("pause", 14)
    command = start("run", file, "--date", DAY, log=tmp_path / "log")
    faults.paused_at(14)
    wait_for(lambda: "00000012" in checkpoints(s3), "the checkpoint to go up")
    command.kill()
    command.wait()
    shutil.rmtree(home)

    move("other")
    monkeypatch.setattr(bucket_lock, "EXPIRY", 3.0)
    events = []
    resumed = build(file, "train", events=events)
    assert "resuming from step 12" in texts(events)
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), atol=0, rtol=0)
    assert checkpoints(s3) == []
    client = state().tracker.client
    runs = client.search_runs([client.get_experiment_by_name("toy").experiment_id])
    assert [run.info.run_name for run in runs].count("train") == 1


def test_a_minute_without_the_server_loses_nothing(tmp_path, s3, faults, move, cli):
    file, log = project_in(s3, tmp_path, steps=OFTEN), tmp_path / "log"
    faults.order("pause", 10)
    command = start("run", file, "--date", DAY, log=log)
    faults.paused_at(10)
    s3.kill()
    faults.release(10)
    time.sleep(60)
    assert command.poll() is None and "waiting for it" in log.read_text()
    s3.start()
    assert command.wait(240) == 0, log.read_text()
    assert "resuming" not in log.read_text() and s3.endpoint not in log.read_text()
    move("other")
    assert cli("run", file, "--date", DAY, "--json").steps("cached") == STEPS


def test_two_nodes_train_and_resume_with_no_folder_in_common(tmp_path, s3, faults, monkeypatch):
    """Each node's mount namespace hides every home but its own."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    hide = 'mount -t tmpfs none "$TRAINWRIGHT_HOME" && exec "$@"'
    prefix = f"unshare --mount --map-root-user sh -c '{hide}' node-{{node}}"
    steps = {"train": {"train": {"checkpoint_every": 4}}}
    file = project_in(s3, tmp_path, steps=steps, runtime={"nodes": 2, "prefix": prefix})
    alone = build(file, "train", "runtime={nodes: 1, prefix: null}", store=Store(tmp_path / "one"))

    faults.order("pause", 10, rank=1)
    log = tmp_path / "log"
    command = start("run", file, "--select", "train", "--date", DAY, log=log)
    faults.paused_at(10, rank=1)
    processes = family(command.pid)
    assert listening(processes) == {"127.0.0.1"}
    command.send_signal(signal.SIGTERM)
    wait_for(lambda: any(n.endswith("requests/stop") for n in s3.bucket.list()), "the request")
    time.sleep(3)  # for the nodes to notice it
    faults.release(10, rank=1)
    assert command.wait(120) == 130 and "checkpoint at step 11" in log.read_text()
    wait_for(lambda: not living(processes), "the nodes to end", seconds=30)

    events = []
    together = build(file, "train", events=events)
    assert "resuming from step 11" in texts(events) and "on 2 × cpu" in texts(events)
    torch.testing.assert_close(weights(together.path), weights(alone.path), atol=1e-5, rtol=1e-4)
    first, second = json.loads((together.path / "seen.json").read_text())
    assert first["head"] == second["head"]


def test_a_table_project_runs_from_a_bucket(tmp_path, s3, cli):
    local = write_project(tmp_path / "drawn.yaml", recipe="table", preset="smoke")
    assert cli("check", local, "--export", tmp_path / "tables").status == 0
    (s3.bucket / "tables").upload_all(
        tmp_path / "tables", [file.name for file in (tmp_path / "tables").iterdir()]
    )
    sources = {"tables": [{"path": "s3://team/tables"}, {"synthetic": 12}]}
    file = write_project(tmp_path / "own.yaml", recipe="table", preset="smoke", sources=sources)
    assert cli("check", file, "--json").json["accepted"] == 24
    result = cli("run", file, "--json")
    assert {"corpus", "dataset", "beit", "register"} <= result.steps("built")
    assert cli("status", file, "--json").json["champion"]["version"] == 1


def test_gc_frees_the_bucket_but_not_what_another_machine_is_using(tmp_path, s3, cli, move):
    file = project_in(s3, tmp_path)
    assert cli("run", file, "--date", DAY).status == 0
    by_the_gate = cli("gc", "--delete", "--json").json["items"]
    assert [item["step"] for item in by_the_gate] == ["evaluate"]
    unused, used = (build(file, "train", f"seed={seed}").key for seed in (1, 2))
    with lease(state().store) as protect:
        protect([("train", used)])
        move("other")
        freed = cli("gc", "--delete", "--json").json
    assert [item["path"] for item in freed["items"]] == [f"s3://team/store/train/{unused}"]
    assert not (s3.bucket / "store/train" / unused).list()
    assert state().store.find("train", used)
    assert cli("run", file, "--date", DAY, "--json").steps("cached") == STEPS


def test_a_claim_lasts_while_it_is_renewed_and_a_lost_one_says_so(tmp_path, s3, monkeypatch):
    monkeypatch.setattr(bucket_lock, "EXPIRY", 2.0)
    first, second = (BucketLock(s3.bucket, "job.lock", tmp_path / name) for name in "ab")
    with first:
        time.sleep(3)
        with pytest.raises(Timeout):
            second.acquire(blocking=False)
        with first._renewing:  # as if its machine slept
            second.acquire(poll_interval=0.1)
        with pytest.raises(StepDied, match="taken over"):
            first.confirm()
    second.confirm()
    second.release()
    assert not s3.bucket.list()


def test_a_busy_server_is_waited_for_and_no_neighbour_is_listed(s3, monkeypatch):
    monkeypatch.setattr("ml.engine.store.bucket._answered", set())
    gateway, store = Gateway(s3, monkeypatch), s3.bucket / "store"
    gateway.refusals = [(400, "ThrottlingException")] * 3
    assert store.list() == {} and not gateway.refusals
    gateway.refusals = [(409, "ConditionalRequestConflict")] * 2
    store.swap("a", b"first", None)
    assert store.read("a") == b"first" and not gateway.refusals
    gateway.refusals = [(403, "AccessDenied")]
    with pytest.raises(InputError, match="AccessDenied"):
        store.write("a", b"second")
    queries = [parse_qs(urlsplit(path).query) for path in gateway.paths]
    assert {query["prefix"][0] for query in queries if "prefix" in query} == {"store/"}
    gateway.shutdown()


@pytest.mark.parametrize("versioning", ["Enabled", "Suspended"])
def test_a_claim_leaves_no_versions_behind(tmp_path, s3, versioning):
    client = boto3.Session().client("s3")
    client.put_bucket_versioning(Bucket="team", VersioningConfiguration={"Status": versioning})
    for name in "ab":
        with BucketLock(s3.bucket, "job.lock", tmp_path / name) as lock:
            for _ in range(5):
                lock.confirm()
            assert len(client.list_object_versions(Bucket="team")["Versions"]) == 1
        assert "Versions" not in client.list_object_versions(Bucket="team")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("TRAINWRIGHT_STORE", "s3://absent/store", "s3://absent does not exist"),
        ("TRAINWRIGHT_STORE", f"s3://{KEY}:{SECRET}@team", "like s3://bucket/folder"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "refuses the request"),
        ("AWS_ENDPOINT_URL", None, "does not answer"),
    ],
)
def test_a_wrong_setting_is_named_at_once(tmp_path, s3, monkeypatch, variable, value, cause):
    file, log = toy_project(tmp_path), tmp_path / "log"
    if value is None:
        s3.kill()
    else:
        monkeypatch.setenv(variable, value)
    assert start("run", file, log=log).wait(120) in (1, 2)
    said = " ".join(log.read_text().split())
    assert cause in said
    assert not [each for each in ("Traceback", SECRET, s3.endpoint) if each in said]

"""torchrun for one machine: `python -m ml.engine.launch.agent ATTEMPT`.

Agents meet through a file in the store, which every machine can see. So nobody has to know an
address in advance, and no port is open to the network on a single machine.

With the store in a bucket, the arguments are a mailbox and the node's number. Each torchrun then
knows only its own machine, and the ranks find each other.
"""

import json
import logging
import os
import socket
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from ml.cores import usable_cores
from ml.engine.base.errors import Failure, InputError
from ml.engine.base.file_names import ATTEMPTS
from ml.engine.base.process import quicken_imports, repeatedly
from ml.engine.launch.attempt import Attempt, Report, describe_death, hold_lifeline
from ml.engine.launch.job import Job
from ml.engine.launch.mailbox import SECONDS_BETWEEN_LOOKS, NodesEnd
from ml.engine.store.bucket import Bucket
from ml.engine.store.bucket_store import Mirror, home_folder, open_store
from ml.engine.store.sources import Scanner
from ml.engine.store.store import if_free, remove

_MEETING = "meeting.json"
_SECONDS_APART = 10
"""A rank that ends this long after the first is not blamed: after 30 seconds, torchrun kills it."""


def main(place: str, node: str | None = None) -> int:
    hold_lifeline()
    if node is None:
        return run_ranks(Attempt(Path(place)))
    return _take_part(place, int(node))


def run_ranks(attempt: Attempt) -> int:
    runtime = attempt.job.runtime
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // runtime.devices)))
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    if runtime.nodes == 1:
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")

    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    # The ranks report their own ends; torchrun's account adds only exit codes.
    logging.disable(logging.ERROR)
    arguments = [
        f"--nnodes={1 if attempt.job.store else runtime.nodes}",
        f"--nproc-per-node={runtime.devices}",
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint={attempt.folder / 'agents'}",
        f"--rdzv-conf=store_type=file,join_timeout={runtime.ddp.timeout_minutes * 60}",
        "--rdzv-id=trainwright",
        "--no-python",
    ]
    try:
        run.run(run.parse_args([*arguments, *attempt.command("worker")]))
    except ChildFailedError as failure:
        _report_death(attempt, failure.failures)
        return 1
    except SignalException as signalled:
        return 128 + signalled.sigval
    return 0


def _report_death(attempt: Attempt, failures: dict[int, Any]) -> None:
    """Reports for the first rank that ended without a word. `failures` are in torchrun's order."""
    reported = {report.rank for report in attempt.reports()}
    first = min(failure.timestamp for failure in failures.values())
    for number, failure in failures.items():
        rank = attempt.job.first_rank + number
        if rank not in reported and failure.timestamp - first < _SECONDS_APART:
            attempt.report(Report(rank, "died", describe_death(f"rank {rank}", failure.exitcode)))
            return


def _take_part(address: str, node: int) -> int:
    """For a node that shares no folder with the others."""
    box = Bucket.at(address)
    box.expect()
    home = home_folder()
    with _own_folder(home / "nodes") as folder, ExitStack() as stack:
        post = NodesEnd(box, node, folder)
        try:
            job = post.receive_job()
        except Failure as error:
            print(f"node {node}: {error}", file=sys.stderr)
            return 1
        try:
            job.fetch(open_store(job.store, home), Scanner(home))
            unfinished = Bucket.at(address.rpartition(f"/{ATTEMPTS}/")[0])
            mirror = Mirror(job.output, unfinished, with_logs=False)
            mirror.restore()
            if job.runtime.nodes > 1:
                job.meeting = stack.enter_context(_meeting(box, job))
        except InputError as error:
            post.report(Report(job.first_rank, "bad input", f"on node {node}: {error}"))
            return 1
        attempt = Attempt.create(folder / "attempt", job)
        exchanging = repeatedly(lambda: post.try_exchange(attempt, job), SECONDS_BETWEEN_LOOKS)
        with mirror.following(), exchanging:
            status = run_ranks(attempt)
        reports = attempt.reports()
        if status:
            mirror.flush()
        post.finish(job, reports)
    # A failed node ends the others, which after a stop must first send their checkpoints.
    return 0 if {report.ending for report in reports} == {"stopped"} else status


@contextmanager
def _own_folder(parent: Path) -> Iterator[Path]:
    """A folder that lasts as long as the block. Those that killed agents left are removed first."""
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob("*/"):
        with if_free(FileLock(f"{other}.lock")) as has_ended:
            if has_ended:
                remove(other)
                remove(Path(f"{other}.lock"))
    folder = parent / uuid.uuid4().hex[:8]
    with FileLock(f"{folder}.lock"):
        try:
            yield folder
        finally:
            remove(folder)
            remove(Path(f"{folder}.lock"))


@contextmanager
def _meeting(box: Bucket, job: Job) -> Iterator[tuple[str, int]]:
    """Node 0 opens a port for the ranks, on one address only, and tells the others which."""
    patience = timedelta(minutes=job.runtime.ddp.timeout_minutes)
    if job.node == 0:
        from torch.distributed import TCPStore

        listener = socket.create_server((_own_address(), 0))
        host, port = listener.getsockname()
        server = TCPStore(
            host,
            port,
            is_master=True,
            timeout=patience,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )
        box.write(_MEETING, json.dumps([host, port]).encode())
        yield host, port
        del server
        return
    deadline = time.monotonic() + patience.total_seconds()
    while not (told := box.read(_MEETING)):
        if time.monotonic() > deadline:
            raise InputError("node 0 did not start in time; see runtime.ddp.timeout_minutes")
        time.sleep(SECONDS_BETWEEN_LOOKS / 2)
    host, port = json.loads(told)
    yield host, port


def _own_address() -> str:
    """This machine's IPv4 address, chosen as gloo chooses its own."""
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    for address in psutil.net_if_addrs().get(interface, ()):
        if address.family == socket.AF_INET:
            return address.address
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        raise InputError("its host name has no address; set GLOO_SOCKET_IFNAME") from None


if __name__ == "__main__":
    quicken_imports()
    os._exit(main(*sys.argv[1:]))

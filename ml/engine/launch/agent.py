"""torchrun for one machine: `python -m ml.engine.launch.agent ATTEMPT`.

Agents meet through a file in the store, which every machine can see. So nobody has to know an
address in advance, and no port is open to the network on a single machine.

With the store in a bucket, the arguments are a mailbox and the node's number. Each torchrun then
knows only its own machine, and the ranks find each other.
"""

import logging
import os
import sys
from pathlib import Path
from typing import Any

from ml.cores import usable_cores
from ml.engine.base.process import quicken_imports
from ml.engine.launch.attempt import Attempt, Report, describe_death, hold_lifeline
from ml.engine.launch.node import take_part

_SECONDS_APART = 10
"""A rank that ends this long after the first is not blamed: after 30 seconds, torchrun kills it."""


def main(place: str, node: str | None = None) -> int:
    hold_lifeline()
    if node is None:
        return run_ranks(Attempt(Path(place)))
    return take_part(place, int(node), run_ranks)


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


if __name__ == "__main__":
    quicken_imports()
    os._exit(main(*sys.argv[1:]))

"""One rank of a step: `python -m ml.engine.launch.worker ATTEMPT`."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

from ml.engine.base.errors import InputError, Interrupted, explain
from ml.engine.base.process import on_stop_signal, quicken_imports, set_library_defaults
from ml.engine.launch.attempt import Attempt, Report, hold_lifeline
from ml.engine.launch.job import Job
from ml.engine.recipe.runtime import choose_device

_LONGEST_MESSAGE = 4000


def main(attempt: Attempt) -> int:
    job = attempt.job
    rank = job.first_rank + int(os.environ["RANK"]) if job.runtime.needs_agents else 0
    if job.meeting:  # for Lightning
        place = {"RANK": rank, "WORLD_SIZE": job.runtime.world_size, "GROUP_RANK": job.node}
        os.environ.update({name: str(value) for name, value in place.items()})
    told = False

    def pass_on_stop() -> None:
        nonlocal told
        if not told and attempt.stop_file.exists():
            told = True
            os.kill(os.getpid(), signal.SIGTERM)

    def stop() -> None:  # `fit` puts a gentler handler in its place while it trains
        raise Interrupted("stopped while it was not training")

    try:
        with on_stop_signal(stop):
            hold_lifeline(pass_on_stop)
            _join_ranks(attempt, job, rank)
            metrics = job.execute(rank, job.runtime.world_size)
            _leave_ranks(job)
        attempt.report(Report(rank, "done", metrics=metrics))
        return 0
    except KeyboardInterrupt as interruption:
        attempt.report(Report(rank, "stopped", str(interruption)))
        return 128 + signal.SIGTERM
    except Exception as error:
        text = str(explain(error))
        if len(text) > _LONGEST_MESSAGE:
            print(text, file=sys.stderr)
            text = f"{text[: _LONGEST_MESSAGE // 2]}\n[…]\n{text[-_LONGEST_MESSAGE // 2 :]}"
        if isinstance(error, InputError):
            attempt.report(Report(rank, "bad input", text))
        else:
            is_echo = job.runtime.world_size > 1 and _lost_a_peer(error)
            attempt.report(Report(rank, "lost a peer" if is_echo else "failed", text))
        return 1


def _join_ranks(attempt: Attempt, job: Job, rank: int) -> None:
    """Ranks meet through a file if they can: torch's own store would listen on every interface."""
    if job.runtime.world_size == 1:
        return
    import torch

    device = choose_device(job.runtime)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    timeout = timedelta(minutes=job.runtime.ddp.timeout_minutes)
    meeting: torch.distributed.Store
    if job.meeting:
        meeting = torch.distributed.TCPStore(*job.meeting, timeout=timeout)
    else:
        meeting = torch.distributed.FileStore(str(attempt.folder / "ranks"), job.runtime.world_size)
    torch.distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=meeting,
        rank=rank,
        world_size=job.runtime.world_size,
        timeout=timeout,
    )


def _leave_ranks(job: Job) -> None:
    if job.runtime.world_size > 1:
        import torch

        torch.distributed.barrier()


def _lost_a_peer(error: Exception) -> bool:
    """An error of torch's own transport, which is usually the echo of another rank's end."""
    from torch.distributed import DistNetworkError

    names_transport = "gloo/transport" in str(error) or "ncclRemoteError" in str(error)
    return isinstance(error, DistNetworkError) or (
        isinstance(error, RuntimeError) and names_transport
    )


if __name__ == "__main__":
    set_library_defaults()
    quicken_imports()
    status = main(Attempt(Path(sys.argv[1])))
    sys.stdout.flush()
    sys.stderr.flush()
    # An orderly exit can wait for ever on a rank that has gone.
    os._exit(status)

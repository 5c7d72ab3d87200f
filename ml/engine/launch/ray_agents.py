"""Starts the agents on a Ray cluster: `python -m ml.engine.launch.ray_agents ATTEMPT`.

Each agent is the child of a Ray task, and its lifeline is a pipe from that task. Ray ends the tasks
when this process ends, so the chain holds across machines.
"""

import logging
import os
import sys
from pathlib import Path

from ml.engine.base.errors import InputError, explain
from ml.engine.base.process import set_library_defaults
from ml.engine.launch.attempt import Attempt, Report, command, hold_lifeline
from ml.engine.launch.mailbox import agents_arguments

_PASSED_ON = ("NCCL_", "TORCH_NCCL_", "GLOO_")
"""A Ray task has its node's variables. Those that begin so are taken from this process."""


def agent_variables() -> dict[str, str]:
    passed = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
    return {**passed, "OMP_NUM_THREADS": "1"}  # one core is reserved for each rank


def run_agents(attempt: Attempt) -> int:
    set_library_defaults()
    try:
        import ray
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
    except ModuleNotFoundError as error:
        raise explain(error) from None
    try:
        ray.init(os.environ.get("RAY_ADDRESS", "auto"), logging_level=logging.ERROR)
    except ConnectionError as error:
        raise InputError(f"no Ray cluster was found; set RAY_ADDRESS ({error})") from None

    runtime = attempt.job.runtime
    has_gpus = runtime.accelerator != "cpu" and "GPU" in ray.cluster_resources()
    gpus = runtime.devices if has_gpus or runtime.accelerator == "cuda" else 0
    bundle = {"CPU": float(runtime.devices)}
    if gpus:
        bundle["GPU"] = float(gpus)
    group = ray.util.placement_group([bundle] * runtime.nodes, strategy="STRICT_SPREAD")
    if not group.wait(10):
        print(f"waiting for {runtime.nodes} Ray nodes with {bundle} free", file=sys.stderr)
    if not group.wait(runtime.ddp.timeout_minutes * 60):
        raise InputError(f"the Ray cluster had no {runtime.nodes} nodes free with {bundle} each")

    variables = agent_variables()

    @ray.remote(num_cpus=runtime.devices, num_gpus=gpus, max_retries=0)
    def agent(arguments: list[str]) -> int:
        import subprocess

        environment = {**os.environ, **variables}
        with subprocess.Popen(
            command("agent", *arguments),
            stdin=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        ) as process:
            return process.wait()

    running = [
        agent.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, node)).remote(
            agents_arguments(attempt, node)
        )
        for node in range(runtime.nodes)
    ]
    while running:
        ended, running = ray.wait(running)
        if status := ray.get(ended[0]):
            return status
    return 0


def main(attempt: Attempt) -> int:
    hold_lifeline()
    try:
        return run_agents(attempt)
    except InputError as error:
        attempt.report(Report(0, "bad input", str(error)))
        return 1


if __name__ == "__main__":
    os._exit(main(Attempt(Path(sys.argv[1]))))

"""Tries training on one GPU, in under eight minutes: `python benchmarks/gpu.py [--smoke]`.

The recipes' own steps train every network through `fit`, in bf16, on made-up data:

1. At the `demo` size, beside the same steps on the CPU in 32 bits. The losses must agree.
2. One is killed and resumed. It must end with the weights of a run that was left alone.
3. At the size of the GPU presets, one micro-batch to a step, for the samples a second.

It runs from a checkout that is not installed, without Dagster, MLflow or a network. `--smoke` does
the first two at the smallest size, on the CPU if there is no GPU. docs/scaling.md has the rest.
"""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ["HF_HUB_OFFLINE"] = "1"

import torch
from safetensors.torch import load_file

import ml.engine.training.fit  # noqa: F401  Imported once, before the forks.
from ml.cores import limit_threads
from ml.engine import Context, SourceFiles
from ml.engine.base.file_names import JOURNAL, WEIGHTS, WORK
from ml.engine.base.journal import Info, Metrics, read_from
from ml.engine.planning.snapshot import Snapshots
from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.recipe.references import resolve
from ml.engine.recipe.runtime import Runtime, choose_device
from ml.engine.training.batches import seed_globals

SECONDS = 450
"""A part that is still running then is stopped, and counts as failed."""
LARGEST_GAP = 0.1
"""Between two losses, as a share of the CPU's. Dropout and noise differ between the devices."""


def projects(smoke: bool) -> dict[str, tuple[str | None, dict[str, Any]]]:
    """Each one's preset to time, and its file with only as much data as a few steps need."""
    simple = {"tables": [{"synthetic": 12 if smoke else 100, "simple": True}]}
    tables = simple if smoke else {"tables": [{"synthetic": 100}]}
    pages = {"pages": [{"synthetic": 12 if smoke else 40}]}
    texts = {"texts": [{"synthetic": 60 if smoke else 2000}]}
    unitable = {"options": {"architecture": "unitable"}}
    drawn = {"steps": {"cell": {"drawn": 40 if smoke else 1000}}}
    alone: dict[str, Any] = {
        name: {"train": {"max_steps": 0}} for name in ("structure", "cell", "detector")
    }
    alone["layout"] = {"drawn": 4 if smoke else 200}
    layout = {"options": {"init_from": "ready"}, "steps": alone}
    return {
        "grid": ("gpu", {"recipe": "table", "sources": tables | pages, **drawn}),
        "layout": ("gpu", {"recipe": "table", "sources": simple, **layout}),
        "unitable": ("base", {"recipe": "table", "sources": simple, **unitable}),
        "ranking": ("base", {"recipe": "ranking", "sources": {"rows": [{"synthetic": 2000}]}}),
        "text": ("base", {"recipe": "text", "sources": texts | {"encoder": {"untrained": True}}}),
        "lm": ("base", {"recipe": "lm", "sources": texts}),
        "semantic": (None, {"recipe": "lm", "sources": texts, "options": {"mode": "semantic"}}),
        "flow": ("base", {"recipe": "flow"}),
    }


@dataclass
class Trial:
    """One project's steps, run in this process. Each has a folder of its name."""

    name: str
    preset: str
    smoke: bool
    folder: Path

    def __post_init__(self) -> None:
        file = self.folder / "project.yaml"
        file.write_text(json.dumps(projects(self.smoke)[self.name][1] | {"preset": self.preset}))
        self.project: Project = load_project(file, State.from_environment())
        self.steps = 4 if self.smoke else 20
        kind = "auto" if self.smoke else "cuda"
        own = {"accelerator": kind, "devices": 1, "precision": "bf16"}
        self.runtime = self.project.runtime.model_copy(update=own)

    def networks(self) -> Iterator[str]:
        """Yields each step that trains, once the steps that it reads have run."""
        project = self.project
        training = [name for name, step in project.steps.items() if step.trains]
        training = [name for name in training if project.configs[name].train.max_steps != 0]
        needed = {name for step in training for name in project.names(step)}
        for name in (name for name in project.steps if name in needed):
            if name in training:
                yield name
            elif not (self.folder / name).exists():
                self.run(name, name, self.runtime)
                if name == "pretrained" and self.preset == "base":
                    enlarge_encoder(self.folder / name)

    def run(self, name: str, output: str, runtime: Runtime, kind: type[Context] = Context) -> None:
        project, step = self.project, self.project.steps[name]
        config = project.configs[name]
        if step.trains:
            size = config.train.micro_batch_size or config.train.batch_size
            half = self.steps // 2
            brief = {"max_steps": self.steps, "epochs": None, "batch_size": size}
            brief |= {"validate_every": self.steps, "val_batches": 1, "log_every": half}
            if kind is Doomed:
                brief["checkpoint_every"] = half
            config = config.model_copy(update={"train": config.train.model_copy(update=brief)})
        entries = Snapshots(project).entries
        context = kind(
            self.folder / output,
            {each: self.folder / each for each in step.inputs if each in project.steps},
            {
                each: [SourceFiles(own, entry, self.folder, {}) for own, entry in entries(each)]
                for each in step.inputs
                if each in project.sources
            },
            {option: getattr(project.options, option) for option in step.options},
            runtime,
            _seed=project.seed,
        )
        (context.output / WORK).mkdir(parents=True, exist_ok=True)
        function = resolve(step.run)
        limit_threads()
        seed_globals(project.seed)
        function(config, context)

    def events(self, output: str) -> list[Any]:
        return read_from(self.folder / output / WORK / JOURNAL, 0)[0]

    def second_half(self, output: str) -> dict[str, float]:
        """The means of its later steps, when the kernels are warm."""
        points = (event.values for event in self.events(output) if isinstance(event, Metrics))
        return [values for values in points if "samples_per_second" in values][-1]

    def report(self, network: str, text: str) -> None:
        print(f"{self.name + '/' + network:20} {self.preset:6} {text}", flush=True)


class Doomed(Context):
    """Its process gets `kill -9` at the first point on its curves after a checkpoint."""

    def log_metrics(self, values: Any, step: int | None = None) -> None:
        if list(self.output.glob("*.ckpt")):
            os.kill(os.getpid(), signal.SIGKILL)
        super().log_metrics(values, step)


def enlarge_encoder(folder: Path) -> None:
    """Random weights of BERT-base's size, in place of those that the preset would download."""
    import transformers

    small = transformers.AutoConfig.from_pretrained(folder)
    kept = {name: getattr(small, name) for name in ("vocab_size", "pad_token_id", "max_tokens")}
    transformers.BertModel(transformers.BertConfig(**kept)).save_pretrained(folder)


def speed(values: dict[str, float]) -> str:
    return (
        f"{values['samples_per_second']:10,.1f} samples/s, {values['data_wait_share']:4.0%} of "
        f"the time waiting for data, {values['peak_memory_mb']:,.0f} MB"
    )


def name_device(smoke: bool) -> None:
    device = choose_device(Runtime(accelerator="auto" if smoke else "cuda"))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU, and no GPU"
    print(f"torch {torch.__version__} on {name}", flush=True)


def compare(trial: Trial) -> None:
    gaps = []
    for name in trial.networks():
        trial.run(name, name, trial.runtime)
        trial.run(name, f"{name} on the CPU", Runtime(accelerator="cpu"))
        found = trial.second_half(name)
        loss, exact = found["train_loss"], trial.second_half(f"{name} on the CPU")["train_loss"]
        gaps.append(abs(loss / exact - 1))
        trial.report(
            name, f"loss {loss:8.4f}, CPU {exact:8.4f}, gap {gaps[-1]:5.1%} {speed(found)}"
        )
    if max(gaps) > LARGEST_GAP:
        sys.exit(f"a loss of {trial.name} is more than {LARGEST_GAP:.0%} from the CPU's")


def train_exactly(trial: Trial, output: str, kind: type[Context] = Context) -> None:
    runtime = trial.runtime.model_copy(update={"deterministic": True})
    trial.run(next(trial.networks()), output, runtime, kind)


def resume(trial: Trial) -> None:
    """This process leaves the GPU to those that it forks."""
    endings = [
        apart(partial(train_exactly, trial, *how), SECONDS, own_group=False)
        for how in (["whole"], ["killed", Doomed], ["killed"])
    ]
    if endings != [0, -signal.SIGKILL, 0]:
        sys.exit(f"the whole, the killed and the resumed run ended with {endings}")
    said = [event.text for event in trial.events("killed") if isinstance(event, Info)]
    [resumed] = [text for text in said if text.startswith("resuming")]
    whole, killed = (load_file(trial.folder / each / WEIGHTS) for each in ("whole", "killed"))
    gap = max(float((whole[name] - killed[name]).abs().max()) for name in whole)
    trial.report("killed", f"{resumed} of {trial.steps}; the weights differ by {gap:g}")
    if gap:
        sys.exit("the resumed run ended with other weights")


def time_steps(trial: Trial) -> None:
    for name in trial.networks():
        trial.run(name, name, trial.runtime)
        trial.report(name, speed(trial.second_half(name)))


def apart(work: Callable[[], None], seconds: float, own_group: bool = True) -> int | None:
    """In a process of its own, so that an error of CUDA's ends no other part. Gives its status."""

    def main() -> None:
        if own_group:
            os.setpgid(0, 0)
        work()

    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    try:
        process.join(seconds)
        return process.exitcode
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its data loaders


def run_part(
    work: Callable[[Trial], None], name: str, preset: str, smoke: bool, seconds: float
) -> int | None:
    with TemporaryDirectory() as folder:
        return apart(lambda: work(Trial(name, preset, smoke, Path(folder))), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--smoke", action="store_true", help="the smallest size, on any device")
    smoke = parser.parse_args().smoke
    started = time.monotonic()
    if apart(partial(name_device, smoke), 60) != 0:
        sys.exit("there is no GPU to try; --smoke runs on the CPU")
    small, cases = "smoke" if smoke else "demo", projects(smoke)
    parts = [*((compare, name, small) for name in cases), (resume, "lm", small)]
    if not smoke:
        parts += [(time_steps, name, preset) for name, (preset, _) in cases.items() if preset]
    failed = []
    for work, name, preset in parts:
        left = SECONDS - (time.monotonic() - started)
        # One that hangs leaves the others some time.
        status = run_part(work, name, preset, smoke, min(left, SECONDS / 3)) if left > 0 else None
        if status != 0:
            failed.append(f"{work.__name__} {name}" + (" (out of time)" if status is None else ""))
    seconds = time.monotonic() - started
    print(f"{len(parts) - len(failed)} of {len(parts)} parts passed, in {seconds:.0f} s")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

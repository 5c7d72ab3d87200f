"""Checkpoints that a crash cannot tear, and a fall back for one that is torn all the same."""

import io
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.plugins import TorchCheckpointIO

from ml.engine.base.file_names import CHECKPOINTS, WORK
from ml.engine.base.files import write_atomically
from ml.engine.recipe.context import Context
from ml.engine.training.tensors import with_shards, write_shard

Checkpoint = dict[str, Any]
OWN_STATE = "trainwright"
_SHARDS = "shards"


@dataclass
class TrainingState:
    """What a resume must remember besides the weights and the optimizer."""

    step: int = 0
    """Finished global batches. Lightning's `global_step` counts every optimizer's steps."""
    epoch: int = 0
    step_in_epoch: int = 0
    position: Any = None
    """Of a stream: where to read on from."""
    finished: bool = False

    best_step: int | None = None
    best: dict[str, float] = field(default_factory=dict)
    since_gain: int = 0
    halvings: int = 0
    validation_batches: int = 0

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "TrainingState":
        return cls(**{each.name: checkpoint[OWN_STATE][each.name] for each in fields(cls)})


def switches_of(module: LightningModule) -> dict[str, Any]:
    """What hooks may have changed and a `state_dict` lacks. A manual step may leave gradients."""
    parameters = dict(module.named_parameters())
    is_manual = not module.automatic_optimization
    return {
        "training": {name: part.training for name, part in module.named_modules()},
        "requires_grad": {name: each.requires_grad for name, each in parameters.items()},
        "gradients": {n: p.grad for n, p in parameters.items() if is_manual and p.grad is not None},
    }


def restore_switches(module: LightningModule, saved: dict[str, Any]) -> None:
    for name, part in module.named_modules():
        part.training = saved["training"].get(name, part.training)
    for name, parameter in module.named_parameters():
        parameter.requires_grad = saved["requires_grad"].get(name, parameter.requires_grad)
        if name in saved["gradients"]:
            parameter.grad = saved["gradients"][name].to(parameter.device)


class Checkpoints(TorchCheckpointIO):
    """The engine's own. One that a user's callback asks for is left to Lightning."""

    def __init__(self, context: Context, keep: int, prefix: str) -> None:
        """A step's first fit has no `prefix`. Each later one has its own folder of that name."""
        super().__init__()
        self._context = context
        self._keep = keep
        self._work = context.output / WORK / prefix
        self._folder = self._work if prefix else context.output
        self._work.mkdir(parents=True, exist_ok=True)
        self._loaded: Checkpoint = {}
        self._has_saved = False

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:08}.ckpt"

    def best_weights(self, step: int) -> Path:
        """Beside the checkpoints, each of which names the step that was best at its time."""
        return self._work / f"best-{step:08}.safetensors"

    def newest_whole(
        self, complete: Callable[[Checkpoint], None], lazily: bool = False
    ) -> Checkpoint | None:
        """With `lazily`, a tensor that was saved in shards is left there, as `SavedRows`."""
        for file in reversed(self._files()):
            try:
                with zipfile.ZipFile(file) as archive:
                    if damaged := archive.testzip():
                        raise ValueError(f"{damaged} fails its checksum")
                checkpoint = torch.load(file, map_location="cpu", weights_only=True)
                best = TrainingState.of(checkpoint).best_step
                if best is not None and not self.best_weights(best).exists():
                    raise ValueError(f"the best weights, of step {best}, are gone")
                if names := checkpoint.pop(_SHARDS, None):
                    files = [self._work / _SHARDS / name for name in names]
                    checkpoint = with_shards(checkpoint, files, lazily)
                complete(checkpoint)
            except Exception as error:
                self._context.warn(f"passing over the damaged checkpoint {file.name}: {error}")
                continue
            self._loaded = checkpoint
            self._forget_bests_after(checkpoint[OWN_STATE]["step"])
            return checkpoint
        self._forget_bests_after(-1)
        return None

    def save_shard(self, checkpoint: Checkpoint) -> Checkpoint:
        """Every rank calls it. Returns the rest, for rank 0 to save."""
        folder = self._work / _SHARDS
        step = f"step-{checkpoint[OWN_STATE]['step']:08}"
        # A new name each time, so that shards of two attempts are never taken together.
        name = f"{step}-{self._context.rank}-{uuid.uuid4().hex[:8]}.safetensors"
        rest = write_shard(checkpoint, folder / name)
        names = self._context.gather(name)
        if self._context._keeps_folder:
            step_of = {file: file.name[: len(step)] for file in folder.glob("step-*")}
            earlier = sorted({own for own in step_of.values() if own < step})
            kept = earlier[-(self._keep - 1) :]  # this step is the last of those to keep
            for file, own in step_of.items():
                if own not in kept and file.name not in names:
                    file.unlink()
        return {**rest, _SHARDS: names}

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        if OWN_STATE not in checkpoint:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        # The step rebuilds its module itself, and a `Path` here would not load without pickle.
        checkpoint.pop("hyper_parameters", None)
        checkpoint.pop("datamodule_hyper_parameters", None)
        # Through memory, because torch hides a full disk behind an error of its own.
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(Path(path), buffer.getbuffer())
        if not self._has_saved:
            self._has_saved = True
            self._warn_if_unloadable(path)
        # Any later file is a damaged one from before the resume.
        kept = [file for file in self._files() if file <= Path(path)][-self._keep :]
        for file in set(self._files()) - set(kept):
            file.unlink(missing_ok=True)
        oldest = self.best_weights(int(kept[0].stem.removeprefix("step-")))
        bests = [file for file in self._bests() if file <= oldest]
        for file in bests[:-1]:  # the oldest checkpoint still names the last of them
            file.unlink()

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> Checkpoint:
        loaded, self._loaded = self._loaded, {}
        return loaded

    def _warn_if_unloadable(self, path: Path) -> None:
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
            self._context.warn(
                f"this run could not be resumed, as a state_dict holds {', '.join(sorted(unsafe))}"
                ": keep it to tensors, numbers, strings, lists and dicts"
            )

    def _forget_bests_after(self, step: int) -> None:
        """They belong to steps that are about to be redone, perhaps with another outcome."""
        for file in self._bests():
            if self._context.rank == 0 and file > self.best_weights(step):
                file.unlink()

    def _bests(self) -> list[Path]:
        return sorted(self._work.glob("best-*.safetensors"))

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(CHECKPOINTS))

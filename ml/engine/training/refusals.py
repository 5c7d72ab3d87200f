"""The parts of Lightning that `fit` cannot honour. Each is refused by name, before any step."""

from collections.abc import Iterable, Mapping, Sized
from inspect import signature
from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch import callbacks
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from ml.engine.base.errors import InputError
from ml.engine.recipe.runtime import Runtime

_CALLBACKS: dict[type[Callback], str] = {
    callbacks.BatchSizeFinder: "set train.batch_size and train.micro_batch_size",
    callbacks.GradientAccumulationScheduler: "set train.batch_size and train.micro_batch_size",
    callbacks.LearningRateFinder: "set train.lr",
    callbacks.ModelPruning: "prune the module after fit",
    callbacks.StochasticWeightAveraging: "set train.ema, or use WeightAveraging",
}


def refuse_callbacks(given: Iterable[Callback]) -> None:
    for callback in given:
        for kind, instead in _CALLBACKS.items():
            if isinstance(callback, kind):
                raise _refusal(f"the callback {kind.__name__}", instead)


def refuse_module(module: Any, accumulation: int, has_start: bool) -> None:
    if not isinstance(module, LightningModule):
        raise _refusal(
            f"a {type(module).__name__} that is no lightning.LightningModule",
            "import from lightning, and not from pytorch_lightning",
        )
    for step in (module.training_step, module.validation_step):
        if "dataloader_iter" in signature(step).parameters:
            raise _refusal("a step that takes dataloader_iter", "let it take a batch")
    if accumulation > 1 and not module.automatic_optimization:
        raise _refusal(
            "train.micro_batch_size with manual optimization",
            "unset it, and accumulate in training_step",
        )
    if has_start and is_overridden("configure_model", module):
        raise _refusal("start_from with configure_model", "load the weights in configure_model")


def refuse_for_sharding(module: Any, given: Iterable[Callback], runtime: Runtime) -> None:
    if not module.automatic_optimization:
        raise _refusal("fsdp with manual optimization", "use ddp")
    if runtime.precision == "fp16":
        raise _refusal("fsdp with fp16", "set runtime.precision to bf16")
    if any(isinstance(callback, callbacks.WeightAveraging) for callback in given):
        raise _refusal("fsdp with the callback WeightAveraging", "set train.ema")


def refuse_data(given: Any, name: str) -> None:
    if isinstance(given, DataLoader):
        _refuse_loader(given, name)
    elif isinstance(given, CombinedLoader) or _holds_loaders(given):
        raise _refusal(f"several DataLoaders as {name}", "join their data sets into one")
    elif not isinstance(given, IterableDataset | Sized):
        raise _refusal(
            f"{type(given).__name__} as {name}",
            "pass a data set with a length and an index, an IterableDataset, a DataLoader or a "
            "LightningDataModule",
        )


def _holds_loaders(given: Any) -> bool:
    parts = list(given.values()) if isinstance(given, Mapping) else given
    return isinstance(parts, list | tuple) and any(isinstance(p, DataLoader) for p in parts[:1])


def _refuse_loader(loader: DataLoader[Any], name: str) -> None:
    if type(loader).__iter__ is not DataLoader.__iter__:
        raise _refusal(f"a {type(loader).__name__} as {name}", "use a plain DataLoader")
    if loader.batch_size is None or type(loader.batch_sampler) is not BatchSampler:
        raise _refusal(
            f"a batch_sampler, or batch_size=None, in {name}",
            "give single samples, which fit puts in batches of train.batch_size",
        )
    if isinstance(loader.sampler, DistributedSampler):
        raise _refusal(f"a DistributedSampler in {name}", "fit divides each batch among the ranks")
    if not isinstance(loader.dataset, IterableDataset) and not isinstance(loader.sampler, Sized):
        raise _refusal(f"a sampler without a length in {name}", "give it a __len__")


def _refusal(what: str, instead: str) -> InputError:
    return InputError(f"fit does not support {what}: {instead}")

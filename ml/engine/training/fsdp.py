"""`runtime.strategy: fsdp`: each rank holds a part of the weights, gradients and optimizer state.

A large block of the network is made whole only while it runs, which all ranks must do together.
The rest is whole for the length of a step, and everything is for a validation, in which the ranks
go their own ways. Afterwards the module is a plain one again.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
from lightning.fabric.utilities.device_dtype_mixin import _update_properties
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.distributed._composable_state import _module_state_mapping
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from ml.engine.base.errors import InputError
from ml.engine.training.checkpoints import OWN_STATE, Checkpoints
from ml.engine.training.tensors import SavedRows, divided_like, mapped, whole

_LARGE_BLOCK = 250_000  # parameters
_WITHOUT_FORWARD = (nn.ModuleList, nn.ModuleDict)
_CONTAINERS = (*_WITHOUT_FORWARD, nn.Sequential)


class Shards(DDPStrategy):
    """Lightning's own for FSDP2 needs code in each module, and one folder for all ranks."""

    def __init__(self, checkpoints: Checkpoints, has_unused_parameters: bool) -> None:
        super().__init__()
        self._checkpoints = checkpoints
        self._has_unused_parameters = has_unused_parameters
        self._units: list[Any] = []
        """The blocks, and then the step."""

    def model_to_device(self) -> None:
        """Each part goes there as it is cut off."""

    def configure_ddp(self) -> None:
        module = self.lightning_module
        assert module is not None
        self._plain = _Plain(module)
        for name, parameter in module.named_parameters():
            if parameter.ndim == 0:
                raise InputError(f"fsdp cannot divide the scalar {name}: give it the shape (1,)")
            parameter.data = parameter.data.contiguous()
        mesh = init_device_mesh(self.root_device.type, (self.world_size,))
        for unit in [*_large_blocks(module), _Step(module)]:
            self._units.append(fully_shard(unit, mesh=mesh))
            self._plain.free_divided()
        if self._has_unused_parameters:
            self._units[-1].set_reduce_scatter_unused_params(True)
        _update_properties(module, device=self.root_device)

    def training_step(self, *arguments: Any, **named: Any) -> Any:
        with self.precision_plugin.train_step_context():
            try:
                return self._units[-1](*arguments, **named)
            except RuntimeError as error:
                if "mixed torch.Tensor and DTensor" not in str(error):
                    raise
                raise InputError(
                    "with fsdp, the weights of a large block in a ModuleList or a Sequential can "
                    "be used only by calling that block. Do so, or use ddp"
                ) from None

    @contextmanager
    def made_whole(self) -> Iterator[None]:
        for block in self._units[:-1]:
            block.set_reshard_after_forward(False, recurse=False)
        self.gather_weights()
        yield
        for unit in self._units:
            unit.reshard()
        for block in self._units[:-1]:
            block.set_reshard_after_forward(True, recurse=False)

    def gather_weights(self) -> None:
        for unit in self._units:
            unit.unshard()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: Any, storage_options: Any = None
    ) -> None:
        if OWN_STATE in checkpoint:
            checkpoint = self._checkpoints.save_shard(checkpoint)
        else:  # a user's callback asks for it
            checkpoint = mapped(checkpoint, whole)
        super().save_checkpoint(checkpoint, filepath, storage_options)

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        """The module is still whole, and is filled one tensor at a time."""
        assert self.lightning_module is not None
        own, saved = self.lightning_module.state_dict(), checkpoint["state_dict"]
        for name, values in saved.items():
            if isinstance(values, SavedRows):
                saved[name] = own[name].copy_(values[:])
        super().load_model_state_dict(checkpoint, strict)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        for optimizer, saved in zip(self.optimizers, checkpoint["optimizer_states"], strict=True):
            parameters = [each for group in optimizer.param_groups for each in group["params"]]
            for number, state in saved["state"].items():
                for name, values in state.items():
                    if getattr(values, "shape", None) == parameters[number].shape:
                        state[name] = divided_like(parameters[number], values)
        super().load_optimizer_state_dict(checkpoint)

    def teardown(self) -> None:
        """The parts stay where they are until `release`."""

    def release(self) -> None:
        """Leaves a plain module on the CPU, whose weights have yet to be loaded."""
        for optimizer in self.optimizers:
            optimizer.state.clear()
        self._units.clear()
        self._plain.restore()


class _Step(nn.Module):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, *arguments: Any, **named: Any) -> Any:
        return self.module.training_step(*arguments, **named)


class _Plain:
    """What it takes to undo `fully_shard`, which torch has no way to do."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._shapes = {parameter: parameter.shape for parameter in module.parameters()}
        self._parts = [
            (part, type(part), {n: copy(v) for n, v in vars(part).items() if _is_torchs(n)})
            for part in module.modules()
        ]

    def free_divided(self) -> None:
        for parameter in self._shapes.keys() - set(self._module.parameters()):
            parameter.data = parameter.new_empty(0)

    def restore(self) -> None:
        for parameter, shape in self._shapes.items():
            parameter.data = torch.empty(shape, dtype=parameter.dtype)
        for part, kind, attributes in self._parts:
            part.__class__ = kind
            _module_state_mapping.pop(part, None)
            for name in [name for name in vars(part) if "fsdp" in name or "composable" in name]:
                del vars(part)[name]
            vars(part).update(attributes)
        self._module.cpu()


def _is_torchs(attribute: str) -> bool:
    return attribute == "_parameters" or (attribute.startswith("_") and "_hooks" in attribute)


def _size(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters())


def _large_blocks(module: nn.Module) -> list[nn.Module]:
    """The innermost large members of lists, unless they share weights with something else.

    Members that are a small part of a block, as its adapters are, do not take its place.
    """
    uses = Counter(each for _, each in module.named_parameters(remove_duplicate=False))

    def within(part: nn.Module) -> Iterator[nn.Module]:
        for child in part.children():
            parameters = list(child.parameters())
            is_member = isinstance(part, _CONTAINERS) and not isinstance(child, _WITHOUT_FORWARD)
            is_own = all(uses[each] == 1 for each in parameters)
            inner = list(within(child))
            is_large = _size(child) >= max(_LARGE_BLOCK, 4 * sum(map(_size, inner)))
            yield from [child] if is_member and is_large and is_own else inner

    return list(within(module))

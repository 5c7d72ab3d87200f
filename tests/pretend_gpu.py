"""A GPU for machines that have none: CUDA's rules on placement, enforced on CPU tensors.

A tensor is on this GPU when its storage carries a mark, which views and parameters thus share.
Kernels, memory and NCCL are not simulated, and autograd's backward pass runs unchecked.
"""

from contextlib import contextmanager

import pytest
import torch
from lightning.pytorch.accelerators import CUDAAccelerator
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from ml.engine import Context
from ml.engine.training import batches

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_TAKE_NO_CPU_SCALAR = {"cat", "stack"}
_CPU_ONLY = {"numpy", "__array__", "pin_memory", "_reorder_linear_weight", "_linear_pointwise"}
# From the documentation of `torch.use_deterministic_algorithms`.
_NO_DETERMINISTIC_GRADIENT = {
    *("ctc_loss", "grid_sample", "avg_pool3d"),
    *("adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool2d"),
}


class CudaWouldFail(RuntimeError):
    pass


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.backward_passes = self.pinned = self.operations = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name in ("__get__", "__set__"):
            return _attribute(function, args)
        if name in ("to", "cuda", "cpu", "type_as"):
            return _moved(name, *args, **kwargs)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)

        tensors = _tensors((args, kwargs))
        is_gpu = any(map(_on_gpu, tensors))
        if kwargs.get("device") is not None:
            is_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if is_gpu else kwargs["device"]
            if name in ("as_tensor", "asarray"):
                return _placed(function(*args, **kwargs), is_gpu)
        elif name in ("__getitem__", "__setitem__"):
            _check_indexing(*args)
            is_gpu = _on_gpu(args[0])
        elif is_gpu and name not in _MAY_MIX:
            _check_same_device(name, _tensors(args[:2]) if name == "ctc_loss" else tensors)
        if is_gpu:
            _check_kernel(name, tensors, kwargs)
            self.operations += 1
            self.backward_passes += name == "backward"
        if name == "pin_memory":
            self.pinned += 1
            return _pinned(args[0])

        result = function(*args, **kwargs)
        if is_gpu:
            given = {id(tensor.untyped_storage()) for tensor in tensors}
            for tensor in _tensors(result):
                if id(tensor.untyped_storage()) not in given:
                    _mark(tensor)
        return result


@contextmanager
def pretend_gpu():
    """Steps that run in this process get that GPU as their device."""

    def loader(*arguments, **options):
        # torch pins only where it finds a real GPU.
        if options.pop("pin_memory"):
            options["collate_fn"] = pin_memory
        return DataLoader(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Context, "device", GPU)
        patch.setattr(batches, "DataLoader", loader)
        patch.setattr(torch.cuda, "max_memory_allocated", lambda _: 0)
        patch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
        patch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda _: [0]))
        for hook in ("setup", "setup_device", "teardown"):
            patch.setattr(CUDAAccelerator, hook, lambda *_: None)
        with PretendGpu() as gpu:
            yield gpu


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_gpu")


def _mark(tensor):
    tensor.untyped_storage().is_on_gpu = True
    return tensor


def _placed(tensor, is_gpu):
    if _on_gpu(tensor) == is_gpu:
        return tensor
    return _mark(tensor.clone()) if is_gpu else tensor.clone()


def _attribute(function, args):
    result = function(*args)
    if not _on_gpu(args[0]):
        return result
    name = getattr(function.__self__, "__name__", None)
    if name == "grad" and result is not None:  # autograd made it, unseen
        return _mark(result)
    return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, result)


def _moved(method, tensor, *args, copy=False, **kwargs):
    if method in ("cuda", "cpu"):
        return _placed(tensor, method == "cuda")
    if args and isinstance(args[0], torch.Tensor):
        return _placed(tensor.to(args[0].dtype), _on_gpu(args[0]))
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
    is_gpu = _on_gpu(tensor) if device is None else device.type == "cuda"
    copy = copy or is_gpu != _on_gpu(tensor)
    result = tensor.to(dtype=dtype, memory_format=layout or torch.preserve_format, copy=copy)
    return _mark(result) if is_gpu else result


def _pinned(tensor):
    """As torch does it: a copy with the same strides, which fails if elements share memory."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)


def _check_indexing(tensor, index, value=None):
    indices = [part for part in _tensors(index) if part.ndim]
    if not _on_gpu(tensor) and any(map(_on_gpu, indices)):
        raise CudaWouldFail("a CPU tensor has an index on the GPU")
    if indices and isinstance(value, torch.Tensor):  # with plain slices it is a copy
        _check_same_device("index_put_", [tensor, value])


def _check_same_device(name, tensors):
    """A CPU scalar may join GPU tensors, unless the result is written to it."""
    on_cpu = [tensor for tensor in tensors if not _on_gpu(tensor)]
    if len(on_cpu) in (0, len(tensors)):
        return
    writes_to_cpu = name.endswith("_") and not name.startswith("_") and not _on_gpu(tensors[0])
    if writes_to_cpu or name in _TAKE_NO_CPU_SCALAR or any(tensor.ndim for tensor in on_cpu):
        raise CudaWouldFail(f"{name} got tensors on two devices")


def _check_kernel(name, tensors, kwargs):
    if name in _CPU_ONLY:
        raise CudaWouldFail(f"{name} takes only CPU tensors")
    if kwargs.get("generator") is not None:
        raise CudaWouldFail(f"{name} draws on the GPU from a CPU generator")
    if kwargs.get("enable_gqa") and tensors[0].dtype == torch.float32:
        raise CudaWouldFail("grouped attention in 32 bits keeps every score in memory")
    if torch.are_deterministic_algorithms_enabled():
        has_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
        is_smooth = name == "interpolate" and not kwargs["mode"].startswith("nearest")
        if has_gradient and (is_smooth or name in _NO_DETERMINISTIC_GRADIENT):
            raise CudaWouldFail(f"{name} has no deterministic gradient")
        if name == "cumsum" and tensors[0].is_floating_point():
            raise CudaWouldFail("cumsum is not deterministic")

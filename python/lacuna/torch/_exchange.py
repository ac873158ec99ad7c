"""Tensors to and from the extension, and what differs between versions of PyTorch."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _native
from .._basics import SCALARS, check_int32, fail

_F = TypeVar("_F", bound=Callable[..., Any])

# The C functions behind torch.utils.dlpack and torch.cuda, whose Python wrappers would cost more
# than a small layer does.
_C: Any = torch._C
receive: Callable[[object], Tensor] = _C._from_dlpack
_HAS_GPU = _native.backend != "cpu" and hasattr(_C, "_cuda_getCurrentRawStream")


def _allocate(size: int, stream: int) -> Any:
    if not torch.cuda._initialized:
        torch.cuda._lazy_init()  # type: ignore[no-untyped-call]
    return _C._cuda_cudaCachingAllocator_raw_alloc(size, stream)


def _find_shim() -> list[int] | None:
    """The addresses that native/shim.hpp describes, if this PyTorch has those functions."""
    names = (
        "get_current_cuda_stream",
        *(f"cuda_caching_allocator_raw_{own}" for own in ("alloc", "delete")),
    )
    try:
        library = ctypes.CDLL("libtorch_cuda.so", os.RTLD_NOLOAD | os.RTLD_LAZY)
        functions = [library[f"aoti_torch_{name}"] for name in names]
    except (OSError, AttributeError):
        return None
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]


if _HAS_GPU:
    _native.attach(
        torch.get_num_threads,
        torch.cuda.current_device,
        _C._cuda_getCurrentRawStream,
        _allocate,
        _C._cuda_cudaCachingAllocator_raw_delete,
        _find_shim(),
    )
else:
    _native.attach(torch.get_num_threads, lambda: 0, None, None, None, None)


def share(tensor: Tensor) -> object:
    """A DLPack capsule of the same memory, unless the tensor is not row-major."""
    if not (_HAS_GPU and tensor.is_cuda) and not tensor.is_cpu:
        fail(
            "torch",
            f"got a tensor on {tensor.device}, but this package was built for {_native.backend}; "
            "for a GPU, install it again with Kokkos_ROOT set to a Kokkos for that GPU",
        )
    tensor = tensor.contiguous()
    if tensor.is_neg() or not tensor.data_ptr():
        tensor = _in_memory(tensor)
    return _C._to_dlpack(tensor)


def _in_memory(tensor: Tensor) -> Tensor:
    """PyTorch may only note that a tensor is negated, or that a gradient is all zeros."""
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    if tensor.numel() and not tensor.data_ptr():
        fail("torch", f"got a {type(tensor).__name__} of {list(tensor.shape)} that has no memory")
    return tensor.resolve_neg()


SCALAR_TYPES = [getattr(torch, name) for name in SCALARS]
_ELEMENT_TYPES = [*SCALAR_TYPES, torch.int32, torch.int16]
_LEAST_POOLED_VALUES = 2**18


def new_empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """PyTorch returns large blocks of the CPU to the system, and then pays for each page again."""
    dtype = dtype or like.dtype
    is_large = like.is_cpu and math.prod(shape) >= _LEAST_POOLED_VALUES
    if not is_large or type(like) is not Tensor or dtype not in _ELEMENT_TYPES:
        return like.new_empty(shape, dtype=dtype)
    return receive(_native.allocate_on_host(shape, _ELEMENT_TYPES.index(dtype)))


_native.attach_tensors(torch, share, new_empty)


def applier(function: Any) -> Callable[..., Tensor]:
    """An autograd function's `apply`, without the Python wrapper that only functorch needs."""
    bare = super(torch.autograd.Function, function).apply  # type: ignore[misc,unused-ignore]
    is_transformed = _C._are_functorch_transforms_active
    return lambda *arguments: (function.apply if is_transformed() else bare)(*arguments)


def share_as(operation: str, given: Any, dtype: str) -> object:
    """The same after a conversion within integers or within reals."""
    tensor = torch.as_tensor(given)
    is_neither = tensor.dtype == torch.bool or tensor.is_complex()
    if is_neither or tensor.is_floating_point() == (dtype == "int32"):
        what = "integers" if dtype == "int32" else "floating-point values"
        fail(operation, f"got a tensor of {tensor.dtype}, expected {what}")
    if dtype == "int32" and tensor.dtype != torch.int32 and tensor.element_size() > 2:
        ends = torch.stack(tensor.long().aminmax()).tolist() if tensor.numel() else []
        check_int32(operation, "indices", *ends)
    return share(tensor.to(getattr(torch, dtype)))


def place_of(device: torch.device) -> int:
    if device.type == "cpu":
        return -1
    return torch.cuda.current_device() if device.index is None else device.index


def sum_type(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype == torch.float64 else torch.float32


if hasattr(torch, "get_autocast_dtype"):

    def autocast_type(x: Tensor) -> torch.dtype | None:
        if x.is_cuda:  # naming the device costs more than the question
            return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else None
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None

else:

    def autocast_type(x: Tensor) -> torch.dtype | None:
        if x.is_cuda:
            return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None


is_compiling: Callable[[], bool] = getattr(
    torch.compiler, "is_compiling", getattr(torch._utils, "is_compiling", bool)
)


def _swap_frame_hook() -> object:
    hook = _C._dynamo.eval_frame.set_eval_frame(None)
    _C._dynamo.eval_frame.set_eval_frame(hook)
    return hook


_frame_hook: Callable[[], object] = getattr(
    _C._dynamo.eval_frame, "get_eval_frame_callback", _swap_frame_hook
)


def is_eager() -> bool:
    """Whether torch.compile is known to be off, so that opaque() would only cost time."""
    return not is_compiling() and _frame_hook() is None


def opaque(function: _F) -> _F:
    """Keeps torch.compile out of a function, whose row counts depend on the data."""
    disabled: _F = torch.compiler.disable(function)  # type: ignore[no-untyped-call,unused-ignore]
    return disabled

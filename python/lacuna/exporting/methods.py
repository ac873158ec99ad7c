"""Watches the methods of tensors whose effect never reaches PyTorch's dispatcher."""

from __future__ import annotations

import builtins
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .counts import Count, key_of
from .recorder import Recorder
from .values import Foreign, Traced, Value

_READERS = ("numpy", "tolist", "__array__")
_MEASURES = ("shape", "size", "__len__", "numel", "nelement")
_RESHAPES = ("view", "reshape", "expand")
# Each gives as many parts as its axis allows. The number is the place of that axis's argument.
_SPLITS = {"unbind": 1, "split": 2, "chunk": 2, "unsafe_split": 2, "unsafe_chunk": 2}
# Any other result that holds no tensor may tell something about the frame.
_HARMLESS_RESULTS = (type(None), bool, str, torch.dtype, torch.device, torch.layout)
_HARMLESS_NAMES = (
    "dim",
    "ndim",
    "ndimension",
    "element_size",
    "itemsize",
    "get_device",
    "_version",
    "__hash__",
    "names",
    "__dir__",
)
# Modules whose functions only pass a call on.
_RELAYS = ("torch.overrides", "torch._tensor", "torch.utils._device", __name__)

_python_len = builtins.len
_lock = threading.Lock()
_exports: list[None] = []


def _len(thing: Any, /) -> Any:
    is_tensor = isinstance(thing, Tensor)
    return thing.__len__() if is_tensor else _python_len(thing)


@contextmanager
def counted_len() -> Iterator[None]:
    """Python's own `len` would turn a Count into an int. This one gives the same otherwise."""
    with _lock:
        _exports.append(None)
        builtins.len = _len
    try:
        yield
    finally:
        with _lock:
            _exports.pop()
            builtins.len = _len if _exports else _python_len


def _is_called_by_network() -> bool:
    frame: Any = sys._getframe()
    while frame.f_globals.get("__name__") in _RELAYS:
        frame = frame.f_back
    return not frame.f_globals.get("__name__", "").startswith("lacuna.")


def _without_counts(given: Any, found: list[Any]) -> Any:
    """Adds every number and count in it to `found`."""
    if type(given) in (tuple, list, torch.Size):
        return type(given)([_without_counts(part, found) for part in given])
    if type(given) is dict:
        return {key: _without_counts(part, found) for key, part in given.items()}
    if type(given) is slice:
        return slice(*_without_counts([given.start, given.stop, given.step], found))
    if isinstance(given, (Count, int)):
        found.append(given)
    return given.number if isinstance(given, Count) else given


def _holds_tensors(result: Any) -> bool:
    parts = result if isinstance(result, (tuple, list)) else [result]
    return any(isinstance(part, Tensor) for part in parts)


class MethodWatcher(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        recorder, name = self._recorder, getattr(func, "__name__", "")
        numbers: list[Any] = []
        args, kwargs = _without_counts((args, kwargs or {}), numbers)
        x = args[0] if args else kwargs.get("input")
        value = recorder.value_of(x)
        if name in _READERS and isinstance(value, Traced):
            recorder.refuse(Foreign(recorder.layer(), "reads values of the frame into Python"))
        is_reshaped = name in _RESHAPES and value is not None and numbers
        if is_reshaped and key_of(numbers[0]) == (recorder.counts.subject_of(value, x), 1):
            del numbers[0]  # the tensor keeps its own rows
        if any(isinstance(number, Count) and number.is_free() for number in numbers):
            return self._call_with_count(func, args, kwargs)
        result = func(*args, **kwargs)
        if name == "__getitem__" and value is not None and not isinstance(value, Foreign):
            # PyTorch skips a slice that ends beyond the rows of this frame.
            first = args[1][0] if isinstance(args[1], tuple) and args[1] else args[1]
            if isinstance(first, slice) and first.stop is not None:
                recorder.bind(result, Foreign(recorder.layer(), "picks rows by their number"))
        if name in ("__get__", "__set__"):
            is_assigned, name = name == "__set__", getattr(func.__self__, "__name__", "")
            if is_assigned and name == "data" and any(recorder.value_of(own) for own in args):
                recorder.bind(x, Foreign(recorder.layer(), "assigns to a tensor's data"))
        if value is None or not _is_called_by_network():
            return result
        if name in _MEASURES:
            return self._measure(name, x, value, [*args[1:], kwargs.get("dim")][0])
        if name in _SPLITS:
            axis = [*args[_SPLITS[name] :], kwargs.get("dim", 0)][0] % x.dim()
            if recorder.counts.subject_of(value, x, axis) is not None:
                recorder.refuse(Foreign(recorder.layer(), "splits a tensor by its number of rows"))
        is_harmless = isinstance(result, _HARMLESS_RESULTS) or name in _HARMLESS_NAMES
        if not is_harmless and not _holds_tensors(result) and result is not NotImplemented:
            reason = f"reads values of the frame into Python, by {name}"
            recorder.refuse(Foreign(recorder.layer(), reason))
        return result

    def _call_with_count(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        recorder = self._recorder
        recorder.cause = cause = recorder.counts.misuse()
        try:
            result = func(*args, **kwargs)
        finally:
            recorder.cause = None
        if result is not None and not _holds_tensors(result):
            recorder.refuse(cause)
        if isinstance(result, Tensor):
            recorder.bind(result, cause)
        return result

    def _measure(self, name: str, x: Tensor, value: Value, axis: int | None) -> Any:
        counts = self._recorder.counts
        shape = [
            counts.count(size, counts.subject_of(value, x, i)) for i, size in enumerate(x.shape)
        ]
        if name in ("shape", "size"):
            return torch.Size(shape) if axis is None else shape[axis]
        if name == "__len__":
            return shape[0]
        product: Any = 1
        for size in shape:
            product = size * product
        return product

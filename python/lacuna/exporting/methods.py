"""Watches the methods of tensors whose effect never reaches PyTorch's dispatcher."""

from __future__ import annotations

from typing import Any

from torch.overrides import TorchFunctionMode

from .recorder import Recorder
from .values import Foreign, Traced

_READERS = ("numpy", "tolist", "__array__")


class MethodWatcher(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        recorder, name = self._recorder, getattr(func, "__name__", "")
        value = recorder.value_of(args[0]) if args else None
        if name in _READERS and isinstance(value, Traced):
            recorder.refuse(Foreign(recorder.layer(), "reads values of the frame into Python"))
        result = func(*args, **(kwargs or {}))
        if name == "__getitem__" and value is not None and not isinstance(value, Foreign):
            # PyTorch skips a slice that ends beyond the rows of this frame.
            first = args[1][0] if isinstance(args[1], tuple) and args[1] else args[1]
            if isinstance(first, slice) and first.stop is not None:
                recorder.bind(result, Foreign(recorder.layer(), "picks rows by their number"))
        sets_data = name == "__set__" and getattr(func.__self__, "__name__", "") == "data"
        if sets_data and any(recorder.value_of(own) for own in args):
            recorder.bind(args[0], Foreign(recorder.layer(), "assigns to a tensor's data"))
        return result

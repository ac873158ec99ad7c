"""Reentrant checkpointing follows plain tensors only, and would cut the graph at a sparse one."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from .._basics import fail

# Newer versions flatten the arguments of a checkpoint, which lets a sparse tensor notice it.
FLATTENS_ARGUMENTS: bool = torch.__version__ >= "2.6"

_C: Any = torch._C


def _holds(given: object, kind: type) -> bool:
    if isinstance(given, (tuple, list, dict)):
        parts = given.values() if isinstance(given, dict) else given
        return any(_holds(part, kind) for part in parts)
    return isinstance(given, kind)


def refuse_reentrant_checkpoint(kind: type) -> None:
    """Raises if such a checkpoint is running, and has an object of that class as an argument."""
    # Only inference mode and the forward pass of an autograd.Function switch this off.
    if _C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled():
        return
    frame = inspect.currentframe()
    while frame is not None:
        is_checkpoint = frame.f_globals.get("__name__") == "torch.utils.checkpoint"
        if is_checkpoint and frame.f_code.co_name == "forward":
            own = frame.f_locals
            if "run_function" in own and _holds(own.get("args"), kind):
                fail(
                    "checkpoint",
                    f"got a {kind.__name__} in a reentrant checkpoint, which would lose its "
                    "gradients; pass use_reentrant=False",
                )
        frame = frame.f_back

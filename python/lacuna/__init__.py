"""Sparse voxel convolution.

`lacuna.torch` and `lacuna.spconv` are the two interfaces for PyTorch. `Engine` runs an exported
model, and needs no PyTorch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._native import Error, FileError, InvalidArgument, OutOfMemory, backend
from ._native import version as __version__
from .engine import Engine, Output

if TYPE_CHECKING:
    from .exporting import export
    from .weights import convert_weights

__all__ = [
    "Engine",
    "Error",
    "FileError",
    "InvalidArgument",
    "OutOfMemory",
    "Output",
    "__version__",
    "backend",
    "convert_weights",
    "export",
]

_NEEDS_TORCH = {"export": ".exporting", "convert_weights": ".weights"}


def __getattr__(name: str) -> Any:
    if name not in _NEEDS_TORCH:
        raise AttributeError(f"module 'lacuna' has no attribute '{name}'")
    return getattr(importlib.import_module(_NEEDS_TORCH[name], __name__), name)

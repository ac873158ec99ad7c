"""The library's table of operations, and the hook by which an export sees them run."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .. import _native
from .._basics import BOUNDARIES

if TYPE_CHECKING:
    from ..exporting.recorder import Recorder


class _Export(threading.local):
    recorder: Recorder | None = None


export = _Export()


@lru_cache(maxsize=4096, typed=True)
def operation(name: str, /, **attributes: Any) -> _native.Op:
    """An attribute is text, a number or a tuple of numbers, and None leaves it at its default."""
    return _native.Op(
        name,
        {
            key: value if isinstance(value, (str, tuple)) else (value + 0,)
            for key, value in attributes.items()
            if value is not None
        },
    )


def domain_attributes(axes: list[tuple[int, int]]) -> dict[str, Any]:
    boundaries = {f"boundary{axis}": BOUNDARIES[kind] for axis, (kind, _) in enumerate(axes)}
    return {"axes": len(axes), "extents": tuple(extent for _, extent in axes), **boundaries}

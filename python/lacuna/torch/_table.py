"""The library's table of operations, and the hook by which an export sees them run."""

from __future__ import annotations

import sys
import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .. import _native
from .._basics import BOUNDARIES

if TYPE_CHECKING:
    from ..exporting.recorder import Recorder
    from .sets import CoordinateSet


class _Export(threading.local):
    recorder: Recorder | None = None


export = _Export()


def count_of(cells: CoordinateSet, is_batch_size: bool) -> int:
    """For `rows` and `batch_size`. An export follows what the network's own code does with it."""
    if export.recorder is not None:
        caller: Any = sys._getframe(2)
        if caller.f_code.co_name == "batch_size" and caller.f_globals["__name__"].startswith(
            "lacuna."
        ):
            caller = caller.f_back
        if not caller.f_globals.get("__name__", "").startswith("lacuna."):
            count: int = export.recorder.count_of(cells, is_batch_size)
            return count
    return cells.handle.batch_size if is_batch_size else cells.handle.rows


def size_for_set(size: Any, is_batch_size: bool = True) -> Any:
    """A size that the network's code gives for a set, which may come from count_of()."""
    return size if export.recorder is None else export.recorder.size_for_set(size, is_batch_size)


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

"""What the parts with and without PyTorch share."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence, Sized
from typing import Any, NoReturn, Optional, Union

import numpy as np

from ._native import InvalidArgument

Extents = Sequence[Optional[int]]
Periodic = Union[bool, Sequence[bool]]

SCALARS = ("float64", "float32", "float16", "bfloat16")
BOUNDARIES = ("unbounded", "bounded", "periodic")


def fail(operation: str, message: str) -> NoReturn:
    raise InvalidArgument(f"lacuna::{operation}: {message}")


def check_choice(operation: str, what: str, given: object, choices: Sequence[object]) -> None:
    if given not in choices:
        fail(operation, f"got the {what} {given!r}, expected one of {list(choices)}")


def check_int32(operation: str, what: str, *values: int) -> None:
    for value in values:
        if not -(2**31) <= value < 2**31:
            fail(operation, f"got {value} in the {what}, expected numbers within int32")


def whole(operation: str, what: str, value: Any) -> int:
    """An integer of any library, which must lie within int32."""
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None:
        fail(operation, f"got {value!r} in the {what}, expected whole numbers")
    check_int32(operation, what, number)
    return number


def axes_of(operation: str, extents: Extents, periodic: Periodic) -> list[tuple[int, int]]:
    """For each axis its index in BOUNDARIES and its extent. An extent of None is unbounded."""
    if not isinstance(extents, Sized):
        fail(operation, f"got the spatial_shape {extents!r}, expected an extent for each axis")
    wraps = list(periodic) if isinstance(periodic, Iterable) else [periodic] * len(extents)
    if len(wraps) != len(extents):
        fail(operation, f"got {len(wraps)} values for periodic, expected {len(extents)}")
    if any(wrap and extent is None for wrap, extent in zip(wraps, extents)):
        fail(operation, "got a periodic axis without an extent; give a spatial_shape")
    return [
        (0, 0) if size is None else (2 if wrap else 1, whole(operation, "spatial_shape", size))
        for size, wrap in zip(extents, wraps)
    ]


class _Capsule:
    """NumPy takes a DLPack capsule only from an object that offers it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def to_numpy(capsule: object) -> Any:
    # Without the copy, the array would be read-only.
    return np.from_dlpack(_Capsule(capsule)).copy()  # type: ignore[arg-type,unused-ignore]

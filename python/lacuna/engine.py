"""Runs a model file on frame after frame."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _native
from ._basics import SCALARS, Extents, Periodic, axes_of, check_choice, check_int32, fail, to_numpy


class Output(NamedTuple):
    """One result of a frame. Dense grids and lists, such as pooled samples, have no coordinates."""

    values: Any
    coordinates: Any


def encoded_path(operation: str, path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:  # the library would open what comes before it
        fail(operation, f"got the path {path!r}, expected one without a null character")
    return encoded


def _is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _counts(what: str, given: Any, allows_none: bool = False) -> list[Any]:
    counts: list[Any] = list(given) if np.ndim(given) == 1 else [""]
    kinds = (int, np.integer, type(None)) if allows_none else (int, np.integer)
    if not all(isinstance(own, kinds) for own in counts):
        fail("Engine", f"got {given!r} for {what}, expected a sequence of whole numbers")
    check_int32("Engine", what, *(own for own in counts if own is not None))
    return counts


class Engine:
    """A model that `export`, `save_onnx` or one of libspconv's exporters wrote.

    It runs on the GPU if the package was built for one, in float32 unless `dtype` or `int8` says
    otherwise. `grids` has the extents of each input's grid, and `channels` its width; both default
    to what the file says. `pointwise` is needed only for a file of libspconv's that has 1x1x1
    convolutions.

    A file has a 1D or 2D grid as one of three axes, whose first have the extent 1. With `grids` of
    fewer axes, the coordinates that go in and come out have only those.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | _native.Model,
        *,
        dtype: object = None,
        batch_size: int = 1,
        grids: Sequence[Extents] = (),
        periodic: Periodic = False,
        channels: Sequence[int] = (),
        int8: bool = False,
        allow_tf32: bool = False,
        pointwise: Literal["spconv", "as_shaped"] | None = None,
    ) -> None:
        if dtype is None:
            dtype = "float16" if int8 else "float32"
        self.dtype: str = getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
        check_choice("Engine", "dtype", self.dtype, SCALARS)
        check_choice("Engine", "pointwise", pointwise, (None, "spconv", "as_shaped"))
        if not isinstance(batch_size, (int, np.integer)):
            fail("Engine", f"got the batch_size {batch_size!r}, expected a whole number")
        check_int32("Engine", "batch_size", batch_size)
        widths = _counts("channels", channels)
        axes = [axes_of("Engine", _counts("each of grids", own, True), periodic) for own in grids]
        if periodic is not False and not axes:
            fail("Engine", "got periodic without grids, expected both")
        if isinstance(path, _native.Model):
            self._model = path
        else:
            is_as_shaped = None if pointwise is None else pointwise == "as_shaped"
            self._model = _native.load_model(encoded_path("Engine", path), is_as_shaped)
        if int8 and not self._model.has_ranges():
            fail("Engine", "got int8 for a model without ranges; lacuna calibrate adds them")
        self._inputs = self._model.inputs()
        ranks = {min(len(own), 3) for own, given in zip(axes, self._inputs) if not given.is_list}
        if len(ranks) > 1 or 0 in ranks:
            fail("Engine", f"got grids of {[len(own) for own in axes]} axes, expected equal counts")
        self._added_axes = 3 - min(ranks, default=3)
        axes = [axes_of("Engine", [1] * (3 - len(own)), False) + own for own in axes]
        scalar = SCALARS.index(self.dtype)
        self._engine = _native.Engine(
            self._model, scalar, axes, widths, batch_size, bool(int8), bool(allow_tf32)
        )

    @property
    def input_names(self) -> list[str]:
        return [given.name for given in self._inputs]

    @property
    def output_names(self) -> list[str]:
        return self._model.output_names()

    def summary(self) -> str:
        return self._model.summary()

    def run(self, *arrays: Any) -> list[Output]:
        """Takes the features and then the coordinates of each input; a list has only features.

        They are NumPy arrays or torch tensors. The results are new ones, of the kind and on the
        device of the first. Of repeated coordinates, the first row counts.
        """
        expected = sum(1 if given.is_list else 2 for given in self._inputs)
        if len(arrays) != expected:
            fail(
                "Engine",
                f"got {len(arrays)} arrays, expected {expected}: the features and then the "
                f"coordinates of each input in {self.input_names}",
            )
        take: Any = to_numpy
        if _is_torch(arrays[0]):
            from .torch._exchange import receive

            take = receive
        elif self.dtype == "bfloat16":
            fail("Engine", "NumPy has no bfloat16; pass torch tensors, or choose another dtype")
        remaining = iter(arrays)
        frame = []
        for given in self._inputs:
            features = _shared(next(remaining), self.dtype)
            cells = None if given.is_list else _shared(self._widened(next(remaining)), "int32")
            frame.append((cells, features))
        return [
            Output(take(values), None if cells is None else self._narrowed(take(cells)))
            for cells, values in self._engine.run(frame)
        ]

    __call__ = run

    def _widened(self, cells: Any) -> Any:
        added = self._added_axes
        if not added:
            return cells
        cells = cells if _is_torch(cells) else np.asarray(cells)
        if tuple(cells.shape[1:]) != (4 - added,):
            fail("Engine", f"got coordinates of {list(cells.shape)}, expected [N, {4 - added}]")
        wide = cells[:, [0] * added + list(range(4 - added))]
        wide[:, 1 : 1 + added] = 0
        return wide

    def _narrowed(self, cells: Any) -> Any:
        return cells[:, [0, *range(1 + self._added_axes, 4)]] if self._added_axes else cells


def _shared(given: Any, dtype: str) -> object:
    """What the extension can read: coordinates as int32, or features in the engine's type."""
    is_index = dtype == "int32"
    if _is_torch(given):
        from .torch._exchange import share_as

        if str(given.layout) != "torch.strided":
            fail("Engine", f"got a tensor of the layout {given.layout}, expected a plain one")
        return share_as("Engine", given.detach(), dtype)
    array = np.asarray(given)
    if dtype == "bfloat16":
        fail("Engine", "NumPy has no bfloat16; pass torch tensors, or choose another dtype")
    if array.dtype.kind not in ("iu" if is_index else "f"):
        what = "integer coordinates" if is_index else "floating-point features"
        fail("Engine", f"got a {type(given).__name__} of {array.dtype}, expected {what}")
    if is_index and array.size and array.dtype != np.int32:
        check_int32("Engine", "coordinates", int(array.min()), int(array.max()))
    return np.require(array, dtype, ["C", "A", "W"])

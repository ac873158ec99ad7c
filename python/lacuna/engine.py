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
    """One result of a frame. A dense one has no coordinates."""

    values: Any
    coordinates: Any


def _is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


class Engine:
    """A model that `export`, `save_onnx` or one of libspconv's exporters wrote.

    It runs on the GPU if the package was built for one. `grids` has the extents of each input's
    grid, and `channels` its width; both default to what the file says. `pointwise` is needed only
    for a file of libspconv's that has 1x1x1 convolutions.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | _native.Model,
        *,
        dtype: object = "float32",
        batch_size: int = 1,
        grids: Sequence[Extents] = (),
        periodic: Periodic = False,
        channels: Sequence[int] = (),
        int8: bool = False,
        allow_tf32: bool = False,
        pointwise: Literal["spconv", "as_shaped"] | None = None,
    ) -> None:
        self.dtype: str = getattr(dtype, "__name__", str(dtype).removeprefix("torch."))
        check_choice("Engine", "dtype", self.dtype, SCALARS)
        check_choice("Engine", "pointwise", pointwise, (None, "spconv", "as_shaped"))
        if periodic is not False and not grids:
            fail("Engine", "got periodic without grids, expected both")
        if isinstance(path, _native.Model):
            self._model = path
        else:
            is_as_shaped = None if pointwise is None else pointwise == "as_shaped"
            self._model = _native.load_model(os.fsencode(path), is_as_shaped)
        if int8 and not self._model.has_ranges():
            fail("Engine", "got int8 for a model without ranges; lacuna calibrate adds them")
        self._inputs = self._model.inputs()
        axes = [axes_of("Engine", grid, periodic) for grid in grids]
        scalar = SCALARS.index(self.dtype)
        self._engine = _native.Engine(
            self._model, scalar, axes, channels, batch_size, int8, allow_tf32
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
        """Takes the features and then the coordinates of each input, or only the features of a list.

        They are NumPy arrays or torch tensors, and the results are of the same kind. Of repeated
        coordinates, the first row counts.
        """
        expected = sum(1 if given.is_list else 2 for given in self._inputs)
        if len(arrays) != expected:
            fail(
                "Engine",
                f"got {len(arrays)} arrays, expected {expected}: the features and then the "
                f"coordinates of each input in {self.input_names}",
            )
        if _is_torch(arrays[0]):
            from .torch._exchange import receive, share_as

            def send(array: Any, is_index: bool) -> object:
                return share_as("Engine", array, "int32" if is_index else self.dtype)

            take: Any = receive
        else:
            send, take = self._from_numpy, to_numpy  # type: ignore[assignment]
        remaining = iter(arrays)
        frame = []
        for given in self._inputs:
            features = send(next(remaining), False)
            frame.append((None if given.is_list else send(next(remaining), True), features))
        return [
            Output(take(values), None if cells is None else take(cells))
            for cells, values in self._engine.run(frame)
        ]

    __call__ = run

    def _from_numpy(self, given: Any, is_index: bool) -> object:
        array = np.asarray(given)
        if self.dtype == "bfloat16":
            fail("Engine", "NumPy has no bfloat16; pass torch tensors, or choose another dtype")
        if array.dtype.kind not in ("iu" if is_index else "f"):
            what = "integer coordinates" if is_index else "floating-point features"
            fail("Engine", f"got an array of {array.dtype}, expected {what}")
        if is_index and array.size:
            check_int32("Engine", "coordinates", int(array.min()), int(array.max()))
        return np.require(array, "int32" if is_index else self.dtype, "CAW")

"""From spconv's `indices`, a tensor that callers may change, to Lacuna's immutable sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._basics import fail
from ..._native import InvalidArgument
from ...torch._table import export, size_for_set
from ...torch.sets import CoordinateSet, grid_for
from ._repeats import Repeats


def padded(values: Sequence[int], filler: int) -> tuple[int, ...]:
    """A grid of one or two axes is one of three, whose first have the extent 1."""
    return (filler,) * (3 - len(values)) + tuple(values)


class Sites:
    """The rows of a tensor at one moment: their distinct cells, and which rows repeat one."""

    __slots__ = ("_pickled", "batch_size", "cells", "repeats", "spatial_shape")

    def __init__(self, cells: CoordinateSet, axes: int, repeats: Repeats | None = None) -> None:
        self.cells, self.repeats = cells, repeats
        self.spatial_shape = [extent for _, extent in cells.handle.axes[-axes:]]
        self.batch_size = cells.handle.batch_size

    @staticmethod
    def of(indices: Tensor, shape: Sequence[int], batch_size: int, *tags: Any) -> Sites:
        axes = len(shape)
        if not torch.is_tensor(indices):
            fail("SparseConvTensor", f"got indices of {type(indices)}, expected a tensor")
        if indices.dim() != 2 or indices.shape[1] != axes + 1 or not 1 <= axes <= 4:
            fail(
                "SparseConvTensor",
                f"got indices of {list(indices.shape)} and the spatial_shape {list(shape)}, "
                "expected 1 to 4 axes, and a column for the sample and for each axis",
            )
        rows = indices
        if axes < 3:
            zeros = indices.new_zeros(len(indices), 3 - axes)
            rows = torch.cat([indices[:, :1], zeros, indices[:, 1:]], 1)
            if export.recorder is not None:
                export.recorder.note_copy(indices, rows)
        extents = padded(shape, 1)
        stride, refinement = tags or (1, 1)
        try:
            cells = CoordinateSet(rows, extents, batch_size, stride=stride, refinement=refinement)
            return Sites(cells, axes)
        except InvalidArgument:
            pass  # if the cause is not a repeated cell, Repeats finds it again
        repeats = Repeats(rows, grid_for(rows, extents, batch_size, False, stride, refinement))
        return Sites(repeats.sums.output, axes, repeats)

    def indices(self) -> Tensor:
        """A new tensor."""
        rows = self.cells.coordinates() if self.repeats is None else self.repeats.rows.clone()
        axes = len(self.spatial_shape)
        if axes >= 3:
            return rows
        narrow = torch.cat([rows[:, :1], rows[:, -axes:]], 1)
        if export.recorder is not None:
            export.recorder.note_copy(rows, narrow)
        return narrow

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        tags = self.cells.stride, self.cells.handle.refinement
        if not hasattr(self, "_pickled"):  # kept, as in CoordinateSet
            self._pickled = self.indices()
        return Sites.of, (self._pickled, self.spatial_shape, self.batch_size, *tags)


class Indices:
    """The tensor and its sites, each made from the other when it is first needed."""

    __slots__ = ("_sites", "_version", "tensor")

    def __init__(self, tensor: Tensor | None, sites: Sites | None = None) -> None:
        self.tensor, self._sites, self._version = tensor, sites, -1

    def get(self) -> Tensor:
        if self.tensor is None:
            assert self._sites is not None
            with torch.inference_mode(False):  # so that it counts its versions
                self.tensor = self._sites.indices()
            self._version = self.tensor._version
        return self.tensor

    def resolve(self, shape: Sequence[int], batch_size: int) -> tuple[Indices, Sites]:
        """The sites as they are now, and the indices for a result that keeps them."""
        sites, tensor = self._sites, self.tensor
        if type(batch_size) is not int:
            batch_size = size_for_set(batch_size)
        if (
            sites is not None
            and (tensor is None or tensor._version == self._version)
            and sites.spatial_shape == [*shape]  # code may have assigned an array
            and sites.batch_size == batch_size
        ):
            return self, sites
        tensor = self.get()
        sites = Sites.of(tensor, [int(extent) for extent in shape], int(batch_size))
        if tensor.is_inference():  # a write to it would go unnoticed, so nothing is kept
            return Indices(None, sites), sites
        self._sites, self._version = sites, tensor._version
        return self, sites

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return Indices, (self.get(),)

"""The active cells of a grid, and maps from the rows of one set to those of another."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._basics import Extents, Periodic, axes_of, fail, whole
from ._exchange import opaque, place_of, receive, share, share_as
from ._table import count_of, export, operation, size_for_set
from .geometry import Geometry, Size, per_axis


class CoordinateSet:
    """Distinct rows of (batch, a0, a1, a2), or with a fourth axis, in the order given.

    A set is immutable, and caches its kernel maps. Without a `spatial_shape`, or where that has
    None, an axis is unbounded. `batch_size` defaults to the largest batch index plus one. A cell is
    `stride / refinement` voxels of the network's input wide.
    """

    __slots__ = ("_derived", "_pickled", "device", "handle")
    handle: _native.Handle
    device: torch.device
    _derived: dict[Geometry, CoordinateSet]
    _pickled: Tensor

    @opaque
    def __init__(
        self,
        coordinates: Tensor,
        spatial_shape: Extents | None = None,
        batch_size: int | None = None,
        *,
        periodic: Periodic = False,
        stride: Size = 1,
        refinement: Size = 1,
    ) -> None:
        grid = grid_for(coordinates, spatial_shape, batch_size, periodic, stride, refinement)
        cells = share_as("CoordinateSet", coordinates, "int32")
        self._hold(_native.make_set(cells, grid), coordinates.device)
        if export.recorder is not None:
            export.recorder.note_new_set(self, coordinates)

    def _hold(self, handle: _native.Handle, device: torch.device) -> None:
        self.handle, self.device, self._derived = handle, device, {}

    @staticmethod
    def of(handle: _native.Handle, device: torch.device) -> CoordinateSet:
        made = CoordinateSet.__new__(CoordinateSet)
        made._hold(handle, device)
        return made

    @opaque
    def coordinates(self) -> Tensor:
        """A new int32 tensor of the rows."""
        cells = receive(_native.coordinates_of(self.handle))
        if export.recorder is not None:
            export.recorder.note_coordinates(cells, self)
        return cells

    @property
    def spatial_shape(self) -> tuple[int | None, ...]:
        return tuple(extent if kind else None for kind, extent in self.handle.axes)

    @property
    def periodic(self) -> tuple[bool, ...]:
        return tuple(kind == 2 for kind, _ in self.handle.axes)

    @property
    def rows(self) -> int:
        return count_of(self, False)

    @property
    def batch_size(self) -> int:
        return count_of(self, True)

    @property
    def stride(self) -> tuple[int, ...]:
        return tuple(self.handle.stride)

    @property
    def is_list(self) -> bool:
        """Whether its rows have no place on a grid, as points and pooled samples have none."""
        return self.handle.is_list

    def output(self, geometry: Geometry) -> CoordinateSet:
        """The cells that a convolution or a pooling with this geometry gives."""
        if geometry.keeps_cells():
            return self
        made = self._derived.get(geometry)
        return self._derive(geometry) if made is None or export.recorder is not None else made

    @opaque
    def _derive(self, geometry: Geometry) -> CoordinateSet:
        made = self._derived[geometry] = derive_set(_output_op(geometry), self)
        return made

    def with_rows(self, coordinates: Tensor, batch_size: int) -> CoordinateSet:
        """A new set on the same grid and level."""
        return CoordinateSet(
            coordinates,
            self.spatial_shape,
            batch_size,
            periodic=self.periodic,
            stride=self.stride,
            refinement=self.handle.refinement,
        )

    def is_same(self, other: CoordinateSet) -> bool:
        """Whether the rows of both line up. Sets that were made separately do not count."""
        if export.recorder is not None:
            return export.recorder.are_always_same(self, other)
        return self.handle.identity == other.handle.identity

    @opaque
    def to(self, device: torch.device | str) -> CoordinateSet:
        placed = torch.empty(0, device=device).device
        if placed == self.device:
            return self
        return _rebuild(self.coordinates().to(placed), *self._settings())

    def _settings(self) -> tuple[Any, ...]:
        tags = self.stride, self.handle.refinement
        return self.is_list, self.spatial_shape, self.batch_size, self.periodic, *tags

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        # A process that is being spawned gets this tensor's shared memory only if it still lives.
        if not hasattr(self, "_pickled"):
            self._pickled = self.coordinates()
        return _rebuild, (self._pickled, *self._settings())

    def __deepcopy__(self, memo: object) -> CoordinateSet:
        return self

    def __repr__(self) -> str:
        grid = "a list" if self.is_list else f"spatial_shape={self.spatial_shape}"
        return f"CoordinateSet({self.rows} rows, {grid}, batch_size={self.batch_size})"


@lru_cache(maxsize=4096)
def _output_op(geometry: Geometry) -> _native.Op:
    return geometry.op("OutputCoords")


def _rebuild(cells: Tensor, is_list: bool, *settings: Any) -> CoordinateSet:
    shape, batch_size, periodic, stride, refinement = settings
    if is_list:
        return (sample_list if batch_size > 1 else row_list)(len(cells), cells.device)
    return CoordinateSet(
        cells, shape, batch_size, periodic=periodic, stride=stride, refinement=refinement
    )


def grid_for(
    coordinates: Tensor,
    spatial_shape: Extents | None,
    batch_size: int | None,
    periodic: Periodic = False,
    stride: Size = 1,
    refinement: Size = 1,
) -> _native.Grid:
    if not torch.is_tensor(coordinates) or coordinates.shape[1:] not in ((4,), (5,)):
        given = list(coordinates.shape) if torch.is_tensor(coordinates) else type(coordinates)
        fail("CoordinateSet", f"got coordinates of {given}, expected a tensor of [N, 4] or [N, 5]")
    count = coordinates.shape[1] - 1
    extents = [None] * count if spatial_shape is None else spatial_shape
    if not hasattr(extents, "__len__") or len(extents) != count:
        fail("CoordinateSet", f"got the spatial_shape {extents}, expected {count} axes")
    if coordinates.is_floating_point() or coordinates.is_complex():
        fail("CoordinateSet", f"got coordinates of {coordinates.dtype}, expected integers")
    if batch_size is None:
        batch_size = max(int(coordinates[:, 0].max()) + 1, 1) if len(coordinates) else 1
    tags = per_axis("stride", stride, count), per_axis("refinement", refinement, count)
    samples = whole("CoordinateSet", "batch size", size_for_set(batch_size))
    return _native.Grid(axes_of("CoordinateSet", extents, periodic), samples, *tags)


@opaque
def row_list(rows: int, device: torch.device | str = "cpu") -> CoordinateSet:
    """The set for rows that have no place on a grid, such as points."""
    return _list_of(whole("row_list", "number of rows", size_for_set(rows, False)), False, device)


@opaque
def sample_list(batch_size: int, device: torch.device | str = "cpu") -> CoordinateSet:
    """The set with one row for each sample, on which global pooling ends."""
    return _list_of(whole("sample_list", "batch size", size_for_set(batch_size)), True, device)


def _list_of(rows: int, is_of_samples: bool, device: torch.device | str) -> CoordinateSet:
    if torch.device(device).type not in ("cpu", "cuda"):
        fail("row_list", f"got the device {device}, expected a CPU or a GPU")
    place = place_of(torch.device(device))
    placed = torch.device("cpu") if place < 0 else torch.device("cuda", place)
    return CoordinateSet.of(_native.make_list(rows, is_of_samples, place), placed)


class RowMap:
    """Says which rows of `input` make up each row of `output`, and with what weights."""

    __slots__ = ("_transposed", "handle", "input", "output")

    def __init__(
        self, handle: _native.Handle, source: CoordinateSet, target: CoordinateSet | None = None
    ) -> None:
        self.handle = handle
        self.input = source
        self.output = target or CoordinateSet.of(handle, source.device)
        self._transposed: RowMap | None = None

    @opaque
    def transposed(self) -> RowMap:
        """The adjoint, from `output` to `input`."""
        if self._transposed is None:
            op = operation("TransposeMap")
            self._transposed = derive_map(op, [self], self.output, self.input)
        return self._transposed


def _derive(op: _native.Op, inputs: list[Any]) -> _native.Handle:
    """Each input is a set, a map or a cloud, or else a pair of features and their set."""
    return op.derive(
        [
            (share(given[0]), given[1].handle) if isinstance(given, tuple) else (None, given.handle)
            for given in inputs
        ]
    )


def derive_set(op: _native.Op, *inputs: CoordinateSet) -> CoordinateSet:
    made = CoordinateSet.of(_derive(op, list(inputs)), inputs[0].device)
    if export.recorder is not None:
        export.recorder.record(op, inputs, made)
    return made


def derive_map(
    op: _native.Op, inputs: list[Any], source: CoordinateSet, target: CoordinateSet | None = None
) -> RowMap:
    made = RowMap(_derive(op, inputs), source, target)
    if export.recorder is not None:
        export.recorder.record(op, inputs, made, *(() if target else (made.output,)))
    return made


def group_rows(coordinates: Tensor, grid: _native.Grid) -> dict[str, RowMap]:
    """Maps from the rows to their distinct cells, which take the first, the sum or the mean."""
    handles = _native.group_rows(share_as("CoordinateSet", coordinates, "int32"), grid)
    rows = row_list(len(coordinates), coordinates.device)
    cells = CoordinateSet.of(handles[0], coordinates.device)
    return {how: RowMap(made, rows, cells) for how, made in zip(("first", "sum", "mean"), handles)}

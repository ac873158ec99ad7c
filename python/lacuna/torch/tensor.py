"""A set of cells with a row of features for each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils import _pytree

from .._basics import Extents, Periodic, check_choice, fail
from ._checkpoint import refuse_reentrant_checkpoint
from ._exchange import is_compiling, opaque
from ._levels import Levels
from ._operations import remap_features, remap_max_features, scatter_dense, write_dense
from ._table import export
from .geometry import Geometry, Size
from .sets import CoordinateSet, _rebuild, grid_for, group_rows

Repeats = Literal["error", "first", "sum", "mean", "max"]


def _arithmetic(name: str, is_reflected: bool = False) -> Callable[[Any, Any], SparseTensor]:
    def method(self: SparseTensor, other: Any) -> SparseTensor:
        from . import arithmetic

        if not isinstance(other, (SparseTensor, Tensor, Real)):
            return NotImplemented  # type: ignore[no-any-return]
        result: SparseTensor = getattr(arithmetic, name)(
            *((other, self) if is_reflected else (self, other))
        )
        return result

    return method


# DistributedDataParallel looks for the tensors of a result only in containers and dataclasses.
@dataclass(init=False, repr=False, eq=False)
class SparseTensor:
    """Features of [N, C] on coordinates of [N, 4], or [N, 5], whose first column is the sample.

    The other arguments are those of `CoordinateSet`, and such a set may take the place of the
    coordinates. `repeats` says how to merge rows that have the same coordinate. `coords` and
    `levels` are there for `dataclasses.replace`.
    """

    __slots__ = ("coords", "features", "levels")
    features: Tensor
    coords: CoordinateSet
    levels: Levels

    @opaque
    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | CoordinateSet | None = None,
        spatial_shape: Extents | None = None,
        batch_size: int | None = None,
        *,
        periodic: Periodic = False,
        stride: Size = 1,
        repeats: Repeats = "error",
        coords: CoordinateSet | None = None,
        levels: Levels = (),
    ) -> None:
        if coordinates is None:
            coordinates = coords
        if coordinates is None:
            fail("SparseTensor", "got no coordinates")
        check_choice("SparseTensor", "repeats", repeats, ("error", "first", "sum", "mean", "max"))
        if isinstance(coordinates, CoordinateSet):
            if spatial_shape is not None or batch_size is not None or periodic or stride != 1:
                fail("SparseTensor", "got both a CoordinateSet and the settings for a new one")
            coords = coordinates
        elif repeats == "error":
            coords = CoordinateSet(
                coordinates, spatial_shape, batch_size, periodic=periodic, stride=stride
            )
        else:
            grid = grid_for(coordinates, spatial_shape, batch_size, periodic, stride)
            rows = group_rows(coordinates, grid)["sum" if repeats == "max" else repeats]
            merge = remap_max_features if repeats == "max" else remap_features
            features, coords = merge(_checked(features, rows.input), rows), rows.output
        self.features, self.coords, self.levels = _checked(features, coords), coords, levels

    @staticmethod
    def on(features: Tensor, coords: CoordinateSet, levels: Levels = ()) -> SparseTensor:
        """For features that are known to fit."""
        made = object.__new__(SparseTensor)
        made.features, made.coords, made.levels = features, coords, levels
        return made

    def with_features(self, features: Tensor) -> SparseTensor:
        """Other features, of any width, on the same cells."""
        if not is_compiling():  # a compiled check would hold for one row count only
            _checked(features, self.coords)
        return SparseTensor.on(features, self.coords, self.levels)

    replace = with_features

    @property
    def coordinates(self) -> Tensor:
        """A copy."""
        return self.coords.coordinates()

    C = coordinates

    @property
    def F(self) -> Tensor:
        return self.features

    @property
    def spatial_shape(self) -> tuple[int | None, ...]:
        return self.coords.spatial_shape

    @property
    def batch_size(self) -> int:
        return self.coords.batch_size

    @property
    def channels(self) -> int:
        return self.features.shape[1]

    @property
    def dtype(self) -> torch.dtype:
        return self.features.dtype

    @property
    def device(self) -> torch.device:
        return self.features.device

    def to(self, *arguments: Any, **options: Any) -> SparseTensor:
        """As `Tensor.to`. On another device the cells are a new set."""
        features = self.features.to(*arguments, **options)
        levels = tuple((geometry, cells.to(features.device)) for geometry, cells in self.levels)
        return SparseTensor.on(features, self.coords.to(features.device), levels)

    def cpu(self) -> SparseTensor:
        return self.to("cpu")

    def cuda(self) -> SparseTensor:
        return self.to("cuda")

    def pin_memory(self) -> SparseTensor:
        return self.with_features(self.features.pin_memory())

    def bfloat16(self) -> SparseTensor:
        return self.to(torch.bfloat16)

    def half(self) -> SparseTensor:
        return self.to(torch.float16)

    def float(self) -> SparseTensor:
        return self.to(torch.float32)

    def double(self) -> SparseTensor:
        return self.to(torch.float64)

    def detach(self) -> SparseTensor:
        return self.with_features(self.features.detach())

    @opaque
    def dense(self, channels_first: bool = True) -> Tensor:
        """The whole grid, as [batch, channels, *spatial_shape], with zeros in inactive cells."""
        extents = [extent for extent in self.spatial_shape if extent is not None]
        if len(extents) != len(self.spatial_shape):
            fail("dense", "got an unbounded grid, expected a tensor with a spatial_shape")
        dense = write_dense(self.features, self.coords, extents, channels_first)
        if dense is None:
            shape = (self.batch_size, *extents)
            dense = scatter_dense(self.features, self.coordinates, shape, channels_first)
        if export.recorder is not None:
            export.recorder.record_dense(self.features, self.coords, dense, channels_first)
        return dense

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return _restore, (self.features, self.coords, self.levels)

    def __repr__(self) -> str:
        return f"SparseTensor({self.channels} channels of {self.dtype} on {self.coords})"

    def __bool__(self) -> bool:
        raise TypeError("a SparseTensor has no truth value; test its features")

    def __neg__(self) -> SparseTensor:
        return self.with_features(-self.features)

    def __abs__(self) -> SparseTensor:
        return self.with_features(self.features.abs())

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __pow__, __rpow__ = _arithmetic("power"), _arithmetic("power", True)
    __lt__, __le__ = _arithmetic("is_less"), _arithmetic("is_less_equal")
    __gt__, __ge__ = _arithmetic("is_greater"), _arithmetic("is_greater_equal")
    __eq__ = _arithmetic("is_equal")  # type: ignore[assignment]
    __ne__ = _arithmetic("is_not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __array_ufunc__ = None  # NumPy would apply an operator to each of its elements in turn


def _checked(features: Tensor, coords: CoordinateSet) -> Tensor:
    if not torch.is_tensor(features) or features.dim() != 2 or len(features) != coords.handle.rows:
        given = list(features.shape) if torch.is_tensor(features) else type(features)
        fail("SparseTensor", f"got features of {given}, expected [{coords.rows}, channels]")
    if features.device != coords.device:
        fail("SparseTensor", f"got features on {features.device} and cells on {coords.device}")
    return features


def _restore(features: Tensor, coords: CoordinateSet, levels: Levels) -> SparseTensor:
    return SparseTensor(features, coords, levels=levels)


def _flatten(x: SparseTensor) -> tuple[list[Tensor], tuple[CoordinateSet, Levels]]:
    if not is_compiling():
        refuse_reentrant_checkpoint(SparseTensor)
    return [x.features], (x.coords, x.levels)


def _unflatten(leaves: Any, context: tuple[CoordinateSet, Levels]) -> SparseTensor:
    (features,) = leaves
    return SparseTensor.on(features, *context)


# This is how DistributedDataParallel hooks a result, and how a checkpoint finds the GPU whose
# random numbers it must repeat.
_register: Any = getattr(_pytree, "register_pytree_node", None) or _pytree._register_pytree_node
_register(SparseTensor, _flatten, _unflatten)

if hasattr(torch.serialization, "add_safe_globals"):
    torch.serialization.add_safe_globals([Geometry, _rebuild, _restore])

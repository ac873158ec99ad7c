"""Between points and voxels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

from torch import Tensor

from .. import _native
from .._basics import Extents, Periodic, axes_of, check_choice, fail, whole
from ._arguments import check_type, public
from ._exchange import share_as
from ._operations import remap_features, remap_max_features
from ._table import domain_attributes, export, operation, size_for_set
from .maps import Interpolation
from .sets import CoordinateSet, derive_map, row_list
from .tensor import SparseTensor


def _three(what: str, given: float | Sequence[float]) -> tuple[float, ...]:
    own: Any = given
    values = tuple(own) if hasattr(own, "__len__") and getattr(own, "ndim", 1) != 0 else (own,) * 3
    if len(values) != 3:
        fail("point_cloud", f"got {len(values)} values for the {what}, expected one or three")
    return tuple(float(value) for value in values)


class PointCloud:
    """Says which voxel each point lies in: `floor((position - origin) / voxel_size)`, in float64.

    The positions are the first three columns. `batches` has each point's sample. Points that are
    not finite, or lie outside a bounded axis, belong to no voxel.
    """

    @public
    def __init__(
        self,
        positions: Tensor,
        voxel_size: float | Sequence[float],
        origin: float | Sequence[float] = 0,
        spatial_shape: Extents = (None, None, None),
        *,
        periodic: Periodic = False,
        batches: Tensor | None = None,
        batch_size: int | None = None,
    ) -> None:
        check_type("point_cloud", "positions", positions, "Tensor")
        check_type("point_cloud", "batches", batches, "Tensor | None")
        sizes, corner = _three("voxel size", voxel_size), _three("origin", origin)
        axes = axes_of("point_cloud", spatial_shape, periodic)
        if len(axes) != 3:
            fail("point_cloud", f"got a spatial_shape of {len(axes)} axes, expected 3")
        if batch_size is None:
            batch_size = 1 if batches is None or not len(batches) else int(batches.max()) + 1
        self.handle = _native.make_cloud(
            share_as("point_cloud", positions.detach(), "float64"),
            None if batches is None else share_as("point_cloud", batches, "int32"),
            _native.Grid(
                axes, whole("point_cloud", "batch size", size_for_set(batch_size)), [], []
            ),
            sizes,
            corner,
        )
        self.voxels = CoordinateSet.of(self.handle, positions.device)
        self.points = row_list(len(positions), positions.device)
        if export.recorder is not None and batches is None:
            op = operation("PointCloud", voxel_size=sizes, origin=corner, **domain_attributes(axes))
            export.recorder.record(op, [(positions, self.points)], self, self.voxels)


point_cloud = PointCloud


@public
def voxelize(
    features: Tensor, cloud: PointCloud, reduction: Literal["mean", "sum", "max", "first"] = "mean"
) -> SparseTensor:
    """Merges the features of the points in each voxel."""
    check_choice("voxelize", "reduction", reduction, ("mean", "sum", "max", "first"))
    op = operation("ToVoxels", reduction=reduction)
    rows = derive_map(op, [cloud], cloud.points, cloud.voxels)
    merge = remap_max_features if reduction == "max" else remap_features
    return SparseTensor.on(merge(features, rows), cloud.voxels)


@public
def devoxelize(
    x: SparseTensor, cloud: PointCloud, interpolation: Interpolation = "nearest"
) -> Tensor:
    """Reads `x`, which may be coarser or finer than the voxels, at each point."""
    check_choice("devoxelize", "interpolation", interpolation, get_args(Interpolation))
    op = operation("ToPoints", interpolation=interpolation)
    return remap_features(x.features, derive_map(op, [cloud, x.coords], x.coords, cloud.points))

"""Operations that move rows: pooling, resampling, choosing rows and moving cells."""

from __future__ import annotations

from typing import Literal, get_args

import torch
from torch import Tensor

from .._basics import Extents, Periodic, axes_of, check_choice, fail, whole
from ._arguments import check_type, public
from ._levels import Levels, levels_above
from ._operations import remap_features, remap_max_features
from ._table import domain_attributes, operation
from .geometry import Geometry, Size, per_axis
from .sets import CoordinateSet, RowMap, derive_map, derive_set
from .tensor import Repeats, SparseTensor

Divisor = Literal["none", "active", "window"]
Interpolation = Literal["nearest", "trilinear", "trilinear_zeros"]


def levels_after(x: SparseTensor, geometry: Geometry, target: CoordinateSet) -> Levels:
    """What a later inverse layer needs to know, once `x` has gone to `target`."""
    if geometry.keeps_cells():
        return x.levels
    if geometry.is_inverse or geometry.kind == "transposed":
        return levels_above(x.levels, x.coords, target)
    return x.levels if target is x.coords else (*x.levels, (geometry, x.coords))


def last_level(layer: str, x: SparseTensor) -> tuple[Geometry, CoordinateSet]:
    if not isinstance(x, SparseTensor):
        check_type(layer, "x", x, "SparseTensor")
    if not x.levels:
        fail(
            layer,
            "got a tensor that no strided layer made, or that combines tensors from different "
            "finer cells, so there is nothing to undo; use convolve or unpool with a target",
        )
    return x.levels[-1]


def check_grids(operation: str, *sets: CoordinateSet) -> None:
    for own in sets:
        if own.is_list:
            fail(operation, f"got {own}, expected cells on a grid")


@public
def remap(x: SparseTensor, rows: RowMap, background: float = 0) -> SparseTensor:
    """Each row of `rows.output` becomes the weighted sum of its rows of `x`, or `background`."""
    if not x.coords.is_same(rows.input):
        fail("remap", "got a tensor on another set than the input of the map")
    return SparseTensor.on(remap_features(x.features, rows, background), rows.output, x.levels)


@public
def remap_max(x: SparseTensor, rows: RowMap, initial: float | None = None) -> SparseTensor:
    """The maximum instead, in which `initial` takes part if it is given."""
    if not x.coords.is_same(rows.input):
        fail("remap_max", "got a tensor on another set than the input of the map")
    return SparseTensor.on(remap_max_features(x.features, rows, initial), rows.output, x.levels)


@public
def window_map(
    source: CoordinateSet, geometry: Geometry, target: CoordinateSet, divisor: Divisor = "none"
) -> RowMap:
    """Each row of `target` sums its window of `source`."""
    check_choice("pool", "divisor", divisor, get_args(Divisor))
    check_grids("pool", source, target)
    return derive_map(geometry.op("WindowMap", divisor=divisor), [source, target], source, target)


def _pooled(x: SparseTensor, geometry: Geometry, y: SparseTensor) -> SparseTensor:
    return SparseTensor.on(y.features, y.coords, levels_after(x, geometry, y.coords))


@public
def max_pool(x: SparseTensor, geometry: Geometry, initial: float | None = None) -> SparseTensor:
    """The maximum of the active inputs. `initial=0` gives spconv's, which is never negative."""
    rows = window_map(x.coords, geometry, x.coords.output(geometry))
    return _pooled(x, geometry, remap_max(x, rows, initial))


@public
def average_pool(x: SparseTensor, geometry: Geometry, divisor: Divisor = "active") -> SparseTensor:
    rows = window_map(x.coords, geometry, x.coords.output(geometry), divisor)
    return _pooled(x, geometry, remap(x, rows))


@public
def sum_pool(x: SparseTensor, geometry: Geometry) -> SparseTensor:
    return average_pool(x, geometry, "none")


@public
def unpool(
    x: SparseTensor, geometry: Geometry, target: CoordinateSet, divisor: Divisor = "active"
) -> SparseTensor:
    """Undoes the striding of `geometry`: each row of `target` gets the mean of its windows."""
    check_type("unpool", "geometry", geometry, "Geometry")
    inverse = geometry.inverse()
    return _pooled(x, inverse, remap(x, window_map(x.coords, inverse, target, divisor)))


@public
def downsample(x: SparseTensor, factor: Size) -> SparseTensor:
    """Each cell `floor(position / factor)` gets the mean of its active cells."""
    axes = len(x.spatial_shape)
    return average_pool(x, Geometry.strided(factor, factor, support="floor", axes=axes))


def _require_three_axes(operation: str, x: SparseTensor, way_out: str) -> None:
    if len(x.spatial_shape) != 3:
        fail(operation, f"got a grid of four axes, expected three; {way_out}")


@public
def upsample(
    x: SparseTensor,
    factor: Size,
    target: CoordinateSet | None = None,
    interpolation: Interpolation = "nearest",
) -> SparseTensor:
    """Onto `target`, whose cells are `factor` times finer, or onto all such cells within `x`'s."""
    _require_three_axes("upsample", x, "F.unpool takes four")
    geometry = Geometry.transposed(factor, factor)
    fine = x.coords.output(geometry) if target is None else target
    check_choice("upsample", "interpolation", interpolation, get_args(Interpolation))
    check_grids("upsample", x.coords, fine)
    op = operation("UpsamplingMap", factor=geometry.stride, interpolation=interpolation)
    return _pooled(x, geometry, remap(x, derive_map(op, [x.coords, fine], x.coords, fine)))


@public
def sample_map(source: CoordinateSet, divisor: Divisor = "none") -> RowMap:
    """One row for each sample, which sums or averages it."""
    check_choice("sample_map", "divisor", divisor, get_args(Divisor))
    return derive_map(operation("SampleMap", divisor=divisor), [source], source)


def _without_levels(x: SparseTensor) -> SparseTensor:
    return SparseTensor.on(x.features, x.coords)


@public
def global_sum_pool(x: SparseTensor) -> SparseTensor:
    """The global pools give one row for each sample, and zeros for an empty one."""
    return _without_levels(remap(x, sample_map(x.coords)))


@public
def global_average_pool(x: SparseTensor) -> SparseTensor:
    return _without_levels(remap(x, sample_map(x.coords, "active")))


@public
def global_max_pool(x: SparseTensor) -> SparseTensor:
    return _without_levels(remap_max(x, sample_map(x.coords)))


@public
def broadcast(pooled: SparseTensor | Tensor, target: CoordinateSet) -> SparseTensor:
    """Gives each row of `target` the row of its sample."""
    if isinstance(pooled, SparseTensor) and not pooled.coords.is_list:
        fail("broadcast", f"got {pooled}, expected one row for each sample, as a global pool gives")
    features = pooled.features if isinstance(pooled, SparseTensor) else pooled
    return SparseTensor.on(remap_features(features, sample_map(target).transposed()), target)


@public
def reindex(x: SparseTensor, target: CoordinateSet, background: float = 0) -> SparseTensor:
    """`x` on the rows of `target`, with `background` where it has none."""
    if x.coords.is_same(target):
        return x
    rows = derive_map(operation("ReindexMap"), [x.coords, target], x.coords, target)
    return remap(x, rows, background)


@public
def surround(
    x: SparseTensor, geometry: Geometry, target: CoordinateSet, background: float
) -> SparseTensor:
    """`x` on every cell that `target` reads, with `background` in those that it lacks."""
    return reindex(x, derive_set(geometry.op("WindowCoords"), x.coords, target), background)


@public
def with_coords(x: SparseTensor, coords: CoordinateSet) -> SparseTensor:
    """The same features, row for row, on another set."""
    check_type("with_coords", "coords", coords, "CoordinateSet")
    return SparseTensor(x.features, coords)


def _one_channel(x: SparseTensor, given: SparseTensor | Tensor) -> tuple[Tensor, CoordinateSet]:
    values = reindex(given, x.coords).features if isinstance(given, SparseTensor) else given
    values = values.unsqueeze(1) if values.dim() == 1 else values
    return values if values.is_floating_point() else values.to(torch.float64), x.coords


@public
def prune(x: SparseTensor, keep: SparseTensor | Tensor) -> SparseTensor:
    """The rows where `keep`, which has one value for each, is not zero."""
    return remap(x, derive_map(operation("PruneMap"), [_one_channel(x, keep)], x.coords))


@public
def top_k(x: SparseTensor, scores: SparseTensor | Tensor, k: int) -> SparseTensor:
    """The `k` rows of each sample with the highest scores, in their old order."""
    op = operation("TopKMap", k=whole("top_k", "k", k))
    return remap(x, derive_map(op, [_one_channel(x, scores)], x.coords))


@public
def crop(x: SparseTensor, low: Size, high: Size) -> SparseTensor:
    """The rows with `low <= position < high`."""
    check_grids("crop", x.coords)
    _require_three_axes("crop", x, "F.prune takes four")
    op = operation("CropMap", low=per_axis("low", low), high=per_axis("high", high))
    return remap(x, derive_map(op, [x.coords], x.coords))


@public
def remap_coords(
    x: SparseTensor,
    scale: Size = 1,
    divisor: Size = 1,
    shift: Size = 0,
    *,
    dropped_axis: int | None = None,
    spatial_shape: Extents | None = None,
    periodic: Periodic = False,
    repeats: Repeats = "sum",
) -> SparseTensor:
    """Moves each position `p` to `floor(p * scale / divisor) + shift`, and merges what coincides.

    A cell that leaves a bounded axis is dropped; to keep it, give a larger `spatial_shape`.
    """
    check_choice("remap_coords", "repeats", repeats, get_args(Repeats))
    axes = len(x.spatial_shape)
    if dropped_axis is not None:
        check_choice("remap_coords", "axis", dropped_axis, range(axes))
        dropped_axis = int(dropped_axis)
    grid = {}
    if spatial_shape is not None:
        grid = domain_attributes(axes_of("remap_coords", spatial_shape, periodic))
    elif periodic is not False:
        fail("remap_coords", "got periodic without a spatial_shape, expected both or neither")
    op = operation(
        "RemappingMap",
        scale=(*per_axis("scale", scale, axes), 1)[:4],
        divisor=(*per_axis("divisor", divisor, axes), 1)[:4],
        shift=(*per_axis("shift", shift, axes), 0)[:4],
        drops_axis=dropped_axis is not None,
        dropped_axis=dropped_axis,
        repeats=repeats,
        **grid,
    )
    merge = remap_max if repeats == "max" else remap
    return _without_levels(merge(x, derive_map(op, [x.coords], x.coords)))


@public
def scale_coords(x: SparseTensor, factor: Size) -> SparseTensor:
    return remap_coords(x, scale=factor)


@public
def shift_coords(x: SparseTensor, shift: Size) -> SparseTensor:
    return remap_coords(x, shift=shift)


@public
def drop_axis(x: SparseTensor, axis: int, repeats: Repeats = "sum") -> SparseTensor:
    """Merges the cells that differ only on `axis`. Of three axes, it keeps an extent of 1."""
    return remap_coords(x, dropped_axis=axis, repeats=repeats)

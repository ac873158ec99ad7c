"""Operations that move rows: pooling, resampling, choosing rows and moving cells."""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

from .._basics import Extents, Periodic, axes_of, fail
from ._exchange import opaque
from ._operations import remap_features, remap_max_features
from ._table import domain_attributes, operation
from .geometry import Geometry, Size, per_axis
from .sets import CoordinateSet, RowMap, derive_map, derive_set
from .tensor import Levels, Repeats, SparseTensor

Divisor = Literal["none", "active", "window"]
Interpolation = Literal["nearest", "trilinear", "trilinear_zeros"]


def levels_after(x: SparseTensor, geometry: Geometry, target: CoordinateSet) -> Levels:
    """What a later inverse layer needs to know, once `x` has gone to `target`."""
    if geometry.keeps_cells():
        return x.levels
    if geometry.is_inverse or geometry.kind == "transposed":
        return x.levels[:-1] if x.levels and x.levels[-1][1].stride == target.stride else ()
    return (*x.levels, (geometry, x.coords))


def last_level(layer: str, x: SparseTensor) -> tuple[Geometry, CoordinateSet]:
    if not x.levels:
        fail(layer, "got a tensor that no strided layer made, so there is nothing to undo")
    return x.levels[-1]


@opaque
def remap(x: SparseTensor, rows: RowMap, background: float = 0) -> SparseTensor:
    """Each row of `rows.output` becomes the weighted sum of its rows of `x`, or `background`."""
    if not x.coords.is_same(rows.input):
        fail("remap", "got a tensor on another set than the input of the map")
    return SparseTensor.on(remap_features(x.features, rows, background), rows.output, x.levels)


@opaque
def remap_max(x: SparseTensor, rows: RowMap, initial: float | None = None) -> SparseTensor:
    """The maximum instead, in which `initial` takes part if it is given."""
    if not x.coords.is_same(rows.input):
        fail("remap_max", "got a tensor on another set than the input of the map")
    return SparseTensor.on(remap_max_features(x.features, rows, initial), rows.output, x.levels)


@opaque
def window_map(
    source: CoordinateSet, geometry: Geometry, target: CoordinateSet, divisor: Divisor = "none"
) -> RowMap:
    """Each row of `target` sums its window of `source`."""
    return derive_map(geometry.op("WindowMap", divisor=divisor), [source, target], source, target)


def _pooled(x: SparseTensor, geometry: Geometry, y: SparseTensor) -> SparseTensor:
    return SparseTensor.on(y.features, y.coords, levels_after(x, geometry, y.coords))


@opaque
def max_pool(x: SparseTensor, geometry: Geometry, initial: float | None = None) -> SparseTensor:
    """The maximum of the active inputs. `initial=0` gives spconv's, which is never negative."""
    rows = window_map(x.coords, geometry, x.coords.output(geometry))
    return _pooled(x, geometry, remap_max(x, rows, initial))


@opaque
def average_pool(x: SparseTensor, geometry: Geometry, divisor: Divisor = "active") -> SparseTensor:
    rows = window_map(x.coords, geometry, x.coords.output(geometry), divisor)
    return _pooled(x, geometry, remap(x, rows))


def sum_pool(x: SparseTensor, geometry: Geometry) -> SparseTensor:
    return average_pool(x, geometry, "none")


@opaque
def unpool(
    x: SparseTensor, geometry: Geometry, target: CoordinateSet, divisor: Divisor = "active"
) -> SparseTensor:
    """Undoes the striding of `geometry`: each row of `target` gets the mean of its windows."""
    inverse = geometry.inverse()
    return _pooled(x, inverse, remap(x, window_map(x.coords, inverse, target, divisor)))


@opaque
def downsample(x: SparseTensor, factor: Size) -> SparseTensor:
    """Each cell `floor(position / factor)` gets the mean of its active cells."""
    return average_pool(x, Geometry.strided(factor, factor, support="floor"))


@opaque
def upsample(
    x: SparseTensor,
    factor: Size,
    target: CoordinateSet | None = None,
    interpolation: Interpolation = "nearest",
) -> SparseTensor:
    """Onto `target`, whose cells are `factor` times finer, or onto all such cells within `x`'s."""
    geometry = Geometry.transposed(factor, factor)
    fine = target or x.coords.output(geometry)
    op = operation("UpsamplingMap", factor=geometry.stride, interpolation=interpolation)
    return _pooled(x, geometry, remap(x, derive_map(op, [x.coords, fine], x.coords, fine)))


@opaque
def sample_map(source: CoordinateSet, divisor: Divisor = "none") -> RowMap:
    """One row for each sample, which sums or averages it."""
    return derive_map(operation("SampleMap", divisor=divisor), [source], source)


def global_sum_pool(x: SparseTensor) -> SparseTensor:
    """The global pools give one row for each sample, and zeros for an empty one."""
    return remap(x, sample_map(x.coords))


def global_average_pool(x: SparseTensor) -> SparseTensor:
    return remap(x, sample_map(x.coords, "active"))


def global_max_pool(x: SparseTensor) -> SparseTensor:
    return remap_max(x, sample_map(x.coords))


@opaque
def broadcast(pooled: SparseTensor | Tensor, target: CoordinateSet) -> SparseTensor:
    """Gives each row of `target` the row of its sample."""
    features = pooled.features if isinstance(pooled, SparseTensor) else pooled
    return SparseTensor.on(remap_features(features, sample_map(target).transposed()), target)


@opaque
def reindex(x: SparseTensor, target: CoordinateSet, background: float = 0) -> SparseTensor:
    """`x` on the rows of `target`, with `background` where it has none."""
    if x.coords.is_same(target):
        return x
    rows = derive_map(operation("ReindexMap"), [x.coords, target], x.coords, target)
    return remap(x, rows, background)


@opaque
def surround(
    x: SparseTensor, geometry: Geometry, target: CoordinateSet, background: float
) -> SparseTensor:
    """`x` on every cell that `target` reads, with `background` in those that it lacks."""
    return reindex(x, derive_set(geometry.op("WindowCoords"), x.coords, target), background)


def with_coords(x: SparseTensor, coords: CoordinateSet) -> SparseTensor:
    """The same features, row for row, on another set."""
    return SparseTensor(x.features, coords)


def _one_channel(x: SparseTensor, given: SparseTensor | Tensor) -> tuple[Tensor, CoordinateSet]:
    values = reindex(given, x.coords).features if isinstance(given, SparseTensor) else given
    values = values.unsqueeze(1) if values.dim() == 1 else values
    return values if values.is_floating_point() else values.to(torch.float64), x.coords


@opaque
def prune(x: SparseTensor, keep: SparseTensor | Tensor) -> SparseTensor:
    """The rows where `keep`, which has one value for each, is not zero."""
    return remap(x, derive_map(operation("PruneMap"), [_one_channel(x, keep)], x.coords))


@opaque
def top_k(x: SparseTensor, scores: SparseTensor | Tensor, k: int) -> SparseTensor:
    """The `k` rows of each sample with the highest scores, in their old order."""
    return remap(x, derive_map(operation("TopKMap", k=k), [_one_channel(x, scores)], x.coords))


@opaque
def crop(x: SparseTensor, low: Size, high: Size) -> SparseTensor:
    """The rows with `low <= position < high`."""
    op = operation("CropMap", low=per_axis("low", low), high=per_axis("high", high))
    return remap(x, derive_map(op, [x.coords], x.coords))


@opaque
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
    axes = len(x.spatial_shape)
    grid = {}
    if spatial_shape is not None:
        grid = domain_attributes(axes_of("remap_coords", spatial_shape, periodic))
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
    y = (remap_max if repeats == "max" else remap)(x, derive_map(op, [x.coords], x.coords))
    return SparseTensor.on(y.features, y.coords)


def scale_coords(x: SparseTensor, factor: Size) -> SparseTensor:
    return remap_coords(x, scale=factor)


def shift_coords(x: SparseTensor, shift: Size) -> SparseTensor:
    return remap_coords(x, shift=shift)


def drop_axis(x: SparseTensor, axis: int, repeats: Repeats = "sum") -> SparseTensor:
    """Merges the cells that differ only on `axis`. Of three axes, it keeps an extent of 1."""
    return remap_coords(x, dropped_axis=axis, repeats=repeats)

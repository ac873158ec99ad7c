"""Making tensors, and putting batches together and taking them apart."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._basics import Periodic, fail, whole
from ._arguments import check_type, public
from .maps import check_grids
from .tensor import SparseTensor


@public
def randn(
    spatial_shape: Sequence[int],
    batch_size: int = 1,
    channels: int = 1,
    nnz: int = 100,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
    *,
    periodic: Periodic = False,
    generator: torch.Generator | None = None,
) -> SparseTensor:
    """Normal features on `nnz` distinct cells, drawn from all samples by the CPU's generator."""
    shape = [whole("randn", "shape", size) for size in (batch_size, *spatial_shape)]
    cells = math.prod(shape)
    if min(shape) < 1 or not 0 <= nnz <= cells:
        fail("randn", f"got {nnz} cells for a batch of {shape}, expected 0 to {cells}")
    if 2 * nnz >= cells:
        numbers = torch.randperm(cells, generator=generator)[:nnz]
        coordinates = torch.stack(
            [numbers // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)], 1
        )
    else:
        coordinates = torch.empty((0, len(shape)), dtype=torch.int64)
        while len(coordinates) < nnz:
            drawn = [torch.randint(size, (nnz,), generator=generator) for size in shape]
            coordinates = torch.unique(torch.cat([coordinates, torch.stack(drawn, 1)]), dim=0)
        coordinates = coordinates[torch.randperm(len(coordinates), generator=generator)[:nnz]]
    features = torch.randn((nnz, channels), dtype=dtype, generator=generator)
    return SparseTensor(
        features.to(device), coordinates.to(device), spatial_shape, batch_size, periodic=periodic
    )


@public
def from_dense(dense: Tensor, channels_first: bool = True) -> SparseTensor:
    """The cells of [batch, channels, *extents] that have any channel other than zero."""
    if dense.dim() not in (5, 6):
        fail("from_dense", f"got {list(dense.shape)}, expected a batch, channels and 3 or 4 axes")
    last = dense.movedim(1, -1) if channels_first else dense
    is_active = (last != 0).any(-1)
    return SparseTensor(last[is_active], is_active.nonzero(), last.shape[1:-1], len(last))


def _check_grid(operation: str, x: SparseTensor) -> None:
    check_type(operation, "a tensor", x, "SparseTensor")
    check_grids(operation, x.coords)


@public
def collate(parts: Sequence[SparseTensor]) -> SparseTensor:
    """One batch of the samples of all parts, which must lie on the same grid."""
    for part in parts:
        _check_grid("collate", part)
    handles = [part.coords.handle for part in parts]
    if len({str((own.axes, own.stride, own.refinement)) for own in handles}) != 1:
        fail("collate", f"got {list(parts)}, expected one or more tensors on the same grid")
    rows, batch_size = [], 0
    for part in parts:
        rows.append(part.coordinates)
        rows[-1][:, 0] += batch_size
        batch_size += part.batch_size
    features = torch.cat([part.features for part in parts])
    return SparseTensor(features, parts[0].coords.with_rows(torch.cat(rows), batch_size))


@public
def sample(x: SparseTensor, index: int) -> SparseTensor:
    """One sample of a batch, as a batch of one."""
    _check_grid("sample", x)
    if not 0 <= whole("sample", "index", index) < x.batch_size:
        fail("sample", f"got the index {index}, expected 0 to {x.batch_size - 1}")
    coordinates = x.coordinates
    is_own = coordinates[:, 0] == index
    coordinates[:, 0] = 0
    return SparseTensor(x.features[is_own], x.coords.with_rows(coordinates[is_own], 1))

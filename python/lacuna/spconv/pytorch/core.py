"""spconv's sparse tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...torch._exchange import opaque
from ...torch._operations import scatter_dense, write_dense
from ...torch._table import export
from ...torch.geometry import Geometry, Size, per_axis
from ._sites import Indices, Sites


def expand_nd(ndim: int, val: Size) -> list[int]:
    return list(per_axis("size", val, ndim))


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros with `updates` at `indices`, whose last axis runs over the first axes of `shape`."""
    positions = indices.long().unbind(-1)
    values = updates.reshape(*indices.shape[:-1], *shape[len(positions) :])
    return updates.new_zeros(tuple(shape)).index_put_(positions, values)


class IndiceData(NamedTuple):
    """What a layer leaves under its `indice_key`, for an inverse layer to undo."""

    geometry: Geometry
    source: Sites
    target: Sites

    @property
    def is_subm(self) -> bool:
        return self.geometry.keeps_cells()

    @property
    def indices(self) -> Tensor:
        return self.source.indices()

    @property
    def out_indices(self) -> Tensor:
        return self.target.indices()

    @property
    def spatial_shape(self) -> list[int]:
        return list(self.source.spatial_shape)

    @property
    def out_spatial_shape(self) -> list[int]:
        return list(self.target.spatial_shape)


class _IndiceDict(dict[Any, IndiceData]):
    """It knows its tensor's sites, so that one built from its indices and this keeps the maps."""

    owner: Indices | None = None


class SparseConvTensor:
    """Features of [N, C] on int32 indices of [N, 1 + axes], whose first column is the sample.

    It checks nothing until a layer needs its cells, so it can also just hold tensors.
    """

    thrust_allocator: Any = None
    int8_scale: Any = None
    _timer: Any = None
    _features: Tensor
    _indices: Indices

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: object = None,
    ) -> None:
        known = getattr(indice_dict, "owner", None)
        self._features = features
        self._indices = known if known is not None and known.tensor is indices else Indices(indices)
        if indice_dict is None:
            indice_dict = _IndiceDict()
            indice_dict.owner = self._indices
        self.indice_dict = indice_dict
        self.spatial_shape = [int(extent) for extent in spatial_shape]
        self.batch_size = batch_size
        self.grid = torch.empty(0) if grid is None else grid
        self.voxel_num = voxel_num
        self.benchmark = benchmark
        self.benchmark_record: dict[str, Any] = {}
        self.force_algo = force_algo

    @classmethod
    def from_dense(cls, x: Tensor) -> SparseConvTensor:
        """The cells of [batch, *extents, channels] that have any channel other than zero."""
        is_active = (x != 0).any(-1)
        return cls(x[is_active], is_active.nonzero().int().contiguous(), x.shape[1:-1], len(x))

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, _: Tensor) -> None:
        raise ValueError("features cannot be assigned; write x = x.replace_feature(features)")

    @property
    def indices(self) -> Tensor:
        tensor = self._indices.tensor
        return _make_indices(self._indices) if tensor is None else tensor

    @indices.setter
    def indices(self, tensor: Tensor) -> None:
        if tensor is not self._indices.tensor:
            self._indices = Indices(tensor)

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        return self._features.is_quantized

    def dequantize(self) -> SparseConvTensor:
        return self.replace_feature(self._features.dequantize())

    def replace_feature(self, feature: Tensor) -> SparseConvTensor:
        made = object.__new__(SparseConvTensor)
        made.__dict__ = self.__dict__.copy()
        made._features = feature
        made.spatial_shape = list(self.spatial_shape)
        return made

    def shadow_copy(self) -> SparseConvTensor:
        return self.replace_feature(self._features)

    def select_by_index(self, valid_indices: Tensor) -> SparseConvTensor:
        rows = self._features[valid_indices], self.indices[valid_indices]
        return SparseConvTensor(*rows, self.spatial_shape, self.batch_size)

    def find_indice_pair(self, key: object) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    def _sites(self) -> Sites:
        return self._indices.resolve(self.spatial_shape, self.batch_size)[1]

    def _result(
        self, features: Tensor, indices: Indices, sites: Sites, key: object, data: IndiceData | None
    ) -> SparseConvTensor:
        """The output of a layer, which leaves `data` under its key unless that is None."""
        made = object.__new__(SparseConvTensor)
        made.__dict__ = self.__dict__.copy()
        made._features, made._indices = features, indices
        made.spatial_shape = [*sites.spatial_shape]
        if data is not None or getattr(self.indice_dict, "owner", None) is not indices:
            made.indice_dict = known = _IndiceDict(self.indice_dict)
            known.owner = indices
            if data is not None:
                known[key] = data
        return made

    @opaque
    def dense(self, channels_first: bool = True) -> Tensor:
        """[batch, channels, *spatial_shape]. Of rows that share a cell, the last one counts."""
        sites, features, dense = self._sites(), self._features, None
        if sites.repeats is None:
            dense = write_dense(features, sites.cells, sites.spatial_shape, channels_first)
        if dense is None:
            cells = self.indices
            if sites.repeats is not None and len(features) == len(cells):
                rows = sites.repeats.last_rows()
                features, cells = features[rows], cells[rows]
            shape = (sites.batch_size, *sites.spatial_shape)
            dense = scatter_dense(features, cells, shape, channels_first)
        if export.recorder is not None:
            export.recorder.record_dense(features, sites.cells, dense, channels_first)
        return dense

    def minus(self) -> SparseConvTensor:
        return self.replace_feature(-self._features)

    def __add__(self, other: SparseConvTensor | Tensor) -> SparseConvTensor:
        """Row by row."""
        term = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self._features + term)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"


_make_indices = opaque(Indices.get)

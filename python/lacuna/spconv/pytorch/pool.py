"""spconv's pooling layers."""

from __future__ import annotations

from torch import Tensor

from ...torch._exchange import opaque
from ...torch._operations import remap_features, remap_max_features
from ...torch.geometry import Size
from ...torch.maps import sample_map, window_map
from ...torch.sets import RowMap
from ..core import ConvAlgo
from ._sites import Sites
from ._window import WindowLayer
from .core import SparseConvTensor
from .modules import SparseModule


def _maximum(x: Tensor, sites: Sites, rows: RowMap, initial: float | None) -> Tensor:
    cells = x if sites.repeats is None else remap_max_features(x, sites.repeats.sums)
    return remap_max_features(cells, rows, initial)


def _mean(x: Tensor, sites: Sites, means: RowMap) -> Tensor:
    if sites.repeats is None:
        return remap_features(x, means)
    # The mean over cells of their sums, over that of their numbers of rows.
    sums, counts = (
        remap_features(sites.repeats.to_cells(values), means)
        for values in (x, x.new_ones(len(x), 1))
    )
    return sums / counts.clamp(min=1)


class _Pooling(WindowLayer):
    _is_mean: bool

    def __init__(
        self,
        ndim: int,
        kernel_size: Size = 3,
        stride: Size | None = 1,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = kernel_size, kernel_size if stride is None else stride, padding, dilation, 0
        super().__init__(ndim, sizes, subm, False, indice_key, algo, record_voxel_count, name)

    @opaque
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        geometry = self._geometry()
        source, target, indices, data = self._route(input, geometry)
        rows = window_map(
            source.cells, geometry, target.cells, "active" if self._is_mean else "none"
        )
        x = input.features
        y = _mean(x, source, rows) if self._is_mean else _maximum(x, source, rows, 0)
        y = y if target.repeats is None else target.repeats.to_rows(y)
        return input._result(y, indices, target, self.indice_key, data)

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "algo")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class SparseMaxPool(_Pooling):
    """The result is never below zero, as in spconv, on which trained weights depend."""

    _is_mean = False


class SparseAvgPool(_Pooling):
    """The mean of the active rows of each window."""

    _is_mean = True


class _WithAxes(_Pooling):
    _axes: int

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(self._axes, *window, indice_key, False, algo, record_voxel_count, name)


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Gives a plain tensor of [batch, channels], with zeros for an empty sample."""

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    @opaque
    def forward(self, input: SparseConvTensor) -> Tensor:
        x, sites = input.features, input._sites()
        rows = sample_map(sites.cells, "active" if self.is_mean else "none")
        return _mean(x, sites, rows) if self.is_mean else _maximum(x, sites, rows, None)


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)


class SparseMaxPool1d(_WithAxes, SparseMaxPool):
    _axes = 1


class SparseMaxPool2d(_WithAxes, SparseMaxPool):
    _axes = 2


class SparseMaxPool3d(_WithAxes, SparseMaxPool):
    _axes = 3


class SparseMaxPool4d(_WithAxes, SparseMaxPool):
    _axes = 4


class SparseAvgPool1d(_WithAxes, SparseAvgPool):
    _axes = 1


class SparseAvgPool2d(_WithAxes, SparseAvgPool):
    _axes = 2


class SparseAvgPool3d(_WithAxes, SparseAvgPool):
    _axes = 3


class SparseAvgPool4d(_WithAxes, SparseAvgPool):
    _axes = 4


ALL_POOL_LAYERS = {SparseMaxPool, SparseAvgPool, *_WithAxes.__subclasses__()}

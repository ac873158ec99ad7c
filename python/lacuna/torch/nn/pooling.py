"""Pooling and resampling. See the functions of the same names."""

from __future__ import annotations

from typing import Literal

from torch import nn

from ..._basics import check_choice
from .. import maps
from ..geometry import Geometry, Size
from ..sets import CoordinateSet
from ..tensor import SparseTensor


class _Pooling(nn.Module):
    """The stride defaults to the kernel size."""

    axes = 3
    mode = "max"

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        support: Literal["reached", "floor"] = "reached",
    ) -> None:
        super().__init__()
        step = kernel_size if stride is None else stride
        self.geometry = Geometry.strided(
            kernel_size, step, padding, dilation, support=support, axes=self.axes
        )

    def forward(self, x: SparseTensor) -> SparseTensor:
        if self.mode == "max":
            return maps.max_pool(x, self.geometry)
        return maps.average_pool(x, self.geometry, "active" if self.mode == "avg" else "none")

    def extra_repr(self) -> str:
        return f"kernel_size={self.geometry.kernel}, stride={self.geometry.stride}"


class MaxPool3D(_Pooling):
    """The maximum of the active cells of each window."""


class AvgPool3D(_Pooling):
    """The mean of the active cells of each window."""

    mode = "avg"


class SumPool3D(_Pooling):
    mode = "sum"


class MaxPool4D(MaxPool3D):
    axes = 4


class AvgPool4D(AvgPool3D):
    axes = 4


class SumPool4D(SumPool3D):
    axes = 4


class SparsePooling(_Pooling):
    """MaxPool3D or AvgPool3D, with SparseTriton's arguments."""

    def __init__(
        self, kernel_size: Size, mode: str = "avg", stride: Size = 1, padding: Size = 0
    ) -> None:
        check_choice(type(self).__name__, "mode", mode, ("avg", "max"))
        super().__init__(kernel_size, stride, padding)
        self.mode = mode


class Downsample(_Pooling):
    """Each cell `floor(position / scale_factor)` gets the mean of its active cells."""

    def __init__(self, scale_factor: Size, mode: str = "avg") -> None:
        check_choice(type(self).__name__, "mode", mode, ("avg", "max"))
        super().__init__(scale_factor, support="floor")
        self.mode = mode


class SparseDownsample(Downsample):
    """As in SparseTriton, it takes the maximum by default."""

    def __init__(self, scale_factor: Size, mode: str = "max") -> None:
        super().__init__(scale_factor, mode)


class Upsample(nn.Module):
    """Onto `target`, or onto all the finer cells within the active ones."""

    def __init__(self, scale_factor: Size, interpolation: maps.Interpolation = "nearest") -> None:
        super().__init__()
        self.scale_factor, self.interpolation = scale_factor, interpolation

    def forward(self, x: SparseTensor, target: CoordinateSet | None = None) -> SparseTensor:
        return maps.upsample(x, self.scale_factor, target, self.interpolation)


class Unpool3D(nn.Module):
    """Back onto the cells from before the last strided layer."""

    def forward(self, x: SparseTensor) -> SparseTensor:
        return maps.unpool(x, *maps.last_level(type(self).__name__, x))


class Unpool4D(Unpool3D): ...


class GlobalSumPool(nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        return maps.global_sum_pool(x)


class GlobalAvgPool(nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        return maps.global_average_pool(x)


class GlobalMaxPool(nn.Module):
    def forward(self, x: SparseTensor) -> SparseTensor:
        return maps.global_max_pool(x)

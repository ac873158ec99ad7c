"""Convolutions. A `weight` is [out, *kernel, in / groups], and starts as PyTorch's does."""

from __future__ import annotations

import math
from typing import Any, Literal

import torch
from torch import Tensor

from ..._basics import check_choice, fail, whole
from .._arguments import check_type
from .._convolution import ALGORITHMS
from .._exchange import opaque
from ..geometry import Geometry, Size
from ..layers import Algorithm, convolve
from ..maps import last_level
from ..sets import CoordinateSet
from ..tensor import SparseTensor


class Convolution(torch.nn.Module):
    """Any geometry. The other layers pass their further options to this; see `convolve`."""

    axes = 3
    bias: Tensor | None
    mask: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        geometry: Geometry,
        bias: bool = True,
        *,
        groups: int = 1,
        background: float = 0,
        algorithm: Algorithm = "automatic",
        allow_tf32: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        check_type(name, "geometry", geometry, "Geometry")
        check_choice(name, "algorithm", algorithm, ALGORITHMS)
        in_channels, out_channels, groups = (
            whole(name, "channels and groups", own) for own in (in_channels, out_channels, groups)
        )
        if (
            min(in_channels, out_channels, groups) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            fail(
                name,
                f"got {in_channels} and {out_channels} channels in {groups} groups, expected "
                "positive numbers, and groups that divide both",
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.geometry, self.background = geometry, background
        self.algorithm, self.allow_tf32 = algorithm, allow_tf32
        shape = (out_channels, *geometry.kernel, in_channels // groups)
        self.weight = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        shifts = torch.nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.register_parameter("bias", shifts)
        self.register_buffer("mask", None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        channels = self.out_channels if self.geometry.kind == "transposed" else self.in_channels
        bound = (math.prod(self.geometry.kernel) * channels / self.groups) ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, x: SparseTensor, target: CoordinateSet | None = None) -> SparseTensor:
        """With a `target`, it convolves onto those cells."""
        return self._convolve(x, self.geometry, target)

    def _convolve(
        self, x: SparseTensor, geometry: Geometry, target: CoordinateSet | None
    ) -> SparseTensor:
        mask = self.mask
        return convolve(
            x,
            self.weight if mask is None else self.weight * mask,
            geometry,
            self.bias,
            target=target,
            groups=self.groups,
            background=self.background,
            algorithm=self.algorithm,
            allow_tf32=self.allow_tf32,
        )

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.geometry.kernel}, "
            f"stride={self.geometry.stride}, groups={self.groups}, bias={self.bias is not None}"
        )


class SubMConv3D(Convolution):
    """Onto the input's own cells."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        *,
        dilation: Size = 1,
        **options: Any,
    ) -> None:
        geometry = Geometry.submanifold(kernel_size, dilation, axes=self.axes)
        super().__init__(in_channels, out_channels, geometry, **options)


class SparseConv3D(Convolution):
    """Onto every cell that an input reaches, or with `support="floor"` as MinkowskiEngine does."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        support: Literal["reached", "floor"] = "reached",
        **options: Any,
    ) -> None:
        geometry = Geometry.strided(
            kernel_size, stride, padding, dilation, support=support, axes=self.axes
        )
        super().__init__(in_channels, out_channels, geometry, **options)


class SparseConvTransposed3D(Convolution):
    """Onto every cell that it reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        *,
        output_padding: Size = 0,
        dilation: Size = 1,
        **options: Any,
    ) -> None:
        geometry = Geometry.transposed(
            kernel_size, stride, padding, output_padding, dilation, axes=self.axes
        )
        super().__init__(in_channels, out_channels, geometry, **options)


class SparseInverseConv3D(Convolution):
    """Undoes the last strided convolution or pooling, which must have this kernel size."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: Size, **options: Any):
        geometry = Geometry.strided(kernel_size, axes=self.axes)
        super().__init__(in_channels, out_channels, geometry, **options)

    @opaque
    def forward(self, x: SparseTensor, target: CoordinateSet | None = None) -> SparseTensor:
        geometry, fine = last_level(type(self).__name__, x)
        if geometry.kernel != self.geometry.kernel:
            fail(
                type(self).__name__,
                f"has the kernel size {self.geometry.kernel}, expected {geometry.kernel} as in the "
                "layer that it undoes",
            )
        return self._convolve(x, geometry.inverse(), fine if target is None else target)


class SubMConv4D(SubMConv3D):
    axes = 4


class SparseConv4D(SparseConv3D):
    axes = 4


class SparseConvTransposed4D(SparseConvTransposed3D):
    axes = 4


class SparseInverseConv4D(SparseInverseConv3D):
    axes = 4

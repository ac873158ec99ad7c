"""The usual blocks, whose parameters have the names that they have in C++."""

from __future__ import annotations

from torch import nn

from ..geometry import Geometry, Size, per_axis
from ..tensor import SparseTensor
from .convolutions import Convolution, SubMConv3D
from .norms import BatchNorm
from .rowwise import ReLU, Sequential


class ConvBlock(Sequential):
    """A convolution without bias, batch norm and ReLU. With a stride of 1 it keeps the cells."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        dilation: Size = 1,
    ) -> None:
        geometry = Geometry.submanifold(kernel_size, dilation)
        if per_axis("stride", stride) != (1, 1, 1):
            padding = [d * (k - 1) // 2 for k, d in zip(geometry.kernel, geometry.dilation)]
            geometry = Geometry.strided(kernel_size, stride, padding, dilation)
        convolution = Convolution(in_channels, out_channels, geometry, bias=False)
        super().__init__(convolution, BatchNorm(out_channels), ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """`relu(x + bn2(conv2(relu(bn1(conv1(x))))))`, with submanifold convolutions.

    Where the width changes, `x` first passes through a 1x1x1 convolution and a batch norm.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size = 3, *, dilation: Size = 1
    ) -> None:
        super().__init__()
        self.conv1 = SubMConv3D(
            in_channels, out_channels, kernel_size, dilation=dilation, bias=False
        )
        self.bn1 = BatchNorm(out_channels)
        self.conv2 = SubMConv3D(
            out_channels, out_channels, kernel_size, dilation=dilation, bias=False
        )
        self.bn2 = BatchNorm(out_channels)
        self.relu = ReLU(inplace=True)
        self.downsample = Sequential()
        if in_channels != out_channels:
            self.downsample.append(SubMConv3D(in_channels, out_channels, 1, bias=False))
            self.downsample.append(BatchNorm(out_channels))

    def forward(self, x: SparseTensor) -> SparseTensor:
        # The norms get the features, since PyTorch's convert_sync_batchnorm makes them plain ones.
        branch = self.conv1(x)
        branch = self.conv2(branch.with_features(self.relu(self.bn1(branch.features))))
        branch = branch.with_features(self.bn2(branch.features))
        y: SparseTensor = self.relu(branch + self.downsample(x))
        return y

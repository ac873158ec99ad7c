"""Modules on sparse tensors, under the names that they have in C++."""

from .blocks import ConvBlock, ResidualBlock
from .convolutions import (
    Convolution,
    SparseConv3D,
    SparseConv4D,
    SparseConvTransposed3D,
    SparseConvTransposed4D,
    SparseInverseConv3D,
    SparseInverseConv4D,
    SubMConv3D,
    SubMConv4D,
)
from .norms import (
    BatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    RMSNorm,
    RowGroupNorm,
    SyncBatchNorm,
)
from .pooling import (
    AvgPool3D,
    AvgPool4D,
    Downsample,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalSumPool,
    MaxPool3D,
    MaxPool4D,
    SparseDownsample,
    SparsePooling,
    SumPool3D,
    SumPool4D,
    Unpool3D,
    Unpool4D,
    Upsample,
)
from .rowwise import (
    GELU,
    Dropout,
    LeakyReLU,
    Linear,
    OnFeatures,
    ReLU,
    Sequential,
    Sigmoid,
    SiLU,
    Softplus,
    Tanh,
)

# SparseTriton's names
SparseBatchNorm = BatchNorm
SparseConvBlock = ConvBlock
SparseLayerNorm = LayerNorm
SparseLinear = Linear
SparseResBlock = ResidualBlock
SparseUpsample = Upsample

__all__ = [
    "GELU",
    "AvgPool3D",
    "AvgPool4D",
    "BatchNorm",
    "ConvBlock",
    "Convolution",
    "Downsample",
    "Dropout",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalSumPool",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool3D",
    "MaxPool4D",
    "OnFeatures",
    "RMSNorm",
    "ReLU",
    "ResidualBlock",
    "RowGroupNorm",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softplus",
    "SparseBatchNorm",
    "SparseConv3D",
    "SparseConv4D",
    "SparseConvBlock",
    "SparseConvTransposed3D",
    "SparseConvTransposed4D",
    "SparseDownsample",
    "SparseInverseConv3D",
    "SparseInverseConv4D",
    "SparseLayerNorm",
    "SparseLinear",
    "SparsePooling",
    "SparseResBlock",
    "SparseUpsample",
    "SubMConv3D",
    "SubMConv4D",
    "SumPool3D",
    "SumPool4D",
    "SyncBatchNorm",
    "Tanh",
    "Unpool3D",
    "Unpool4D",
    "Upsample",
]

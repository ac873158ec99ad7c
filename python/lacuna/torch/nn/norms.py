"""Normalisation. Only active cells take part."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from ..._basics import fail
from ..layers import Norm, normalize
from ..tensor import SparseTensor
from .rowwise import OnFeatures


class BatchNorm(OnFeatures, nn.BatchNorm1d):
    """Over all rows of all samples."""


class SyncBatchNorm(OnFeatures, nn.SyncBatchNorm):
    """The same over all processes. `convert_sync_batchnorm` makes these from BatchNorms."""

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: object = None) -> nn.Module:
        sparse = {name for name, own in module.named_modules() if isinstance(own, OnFeatures)}
        convert: Any = super().convert_sync_batchnorm
        converted: nn.Module = convert(module, process_group)
        for name, layer in converted.named_modules():
            if name in sparse and type(layer) is nn.SyncBatchNorm:
                layer.__class__ = cls
        return converted


class LayerNorm(OnFeatures, nn.LayerNorm):
    """Over the channels of each row."""


class RowGroupNorm(OnFeatures, nn.GroupNorm):
    """Over groups of channels of each row, as PyTorch's GroupNorm is on [rows, channels]."""


class _Normalization(nn.Module):
    weight: torch.Tensor | None
    bias: torch.Tensor | None

    def __init__(self, kind: Norm, channels: int, groups: int, eps: float, affine: bool) -> None:
        super().__init__()
        if min(channels, groups) < 1 or channels % groups:
            fail(
                type(self).__name__,
                f"got {channels} channels in {groups} groups, expected groups that divide them",
            )
        self.kind, self.channels, self.groups, self.eps = kind, channels, groups, eps
        has_bias = affine and kind != "rms"
        self.register_parameter("weight", nn.Parameter(torch.ones(channels)) if affine else None)
        self.register_parameter("bias", nn.Parameter(torch.zeros(channels)) if has_bias else None)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return normalize(x, self.kind, self.weight, self.bias, groups=self.groups, eps=self.eps)

    def extra_repr(self) -> str:
        return f"{self.channels}, groups={self.groups}, eps={self.eps}"


class InstanceNorm(_Normalization):
    """Each channel over the rows of one sample."""

    def __init__(self, num_features: int, eps: float = 1e-5, affine: bool = False) -> None:
        super().__init__("instance", num_features, 1, eps, affine)


class GroupNorm(_Normalization):
    """Each group of channels over the rows of one sample, as PyTorch's is on a dense grid."""

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True):
        super().__init__("group", num_channels, num_groups, eps, affine)


class RMSNorm(_Normalization):
    """Over the channels of each row, with the mean taken as zero."""

    def __init__(self, channels: int, eps: float = 1e-5, affine: bool = True) -> None:
        super().__init__("rms", channels, 1, eps, affine)

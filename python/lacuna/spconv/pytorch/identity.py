"""Layers that compute nothing."""

from __future__ import annotations

from typing import Any

import torch

from .core import SparseConvTensor
from .modules import SparseModule


class Identity(torch.nn.Identity):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: Any) -> Any:
        x.grid = None
        return x

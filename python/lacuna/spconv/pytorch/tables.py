"""Layers that take or give a list of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch

from ..._basics import fail
from ...torch._table import size_for_set
from .core import SparseConvTensor
from .functional import sparse_add
from .modules import SparseModule


class _Table(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _features(self, parts: Sequence[SparseConvTensor]) -> list[torch.Tensor]:
        forms = [
            (list(x.spatial_shape), int(size_for_set(x.batch_size)), len(x.features)) for x in parts
        ]
        if not forms or forms.count(forms[0]) != len(forms):
            fail(
                type(self).__name__,
                f"got the grids, batch sizes and rows {forms}, expected equal ones",
            )
        return [x.features for x in parts]


class JoinTable(_Table):
    """Concatenates the channels, row by row."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        features = torch.cat(self._features(input), 1)
        return input[0].replace_feature(features)


class AddTable(_Table):
    """Adds row by row."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        features = reduce(torch.add, self._features(input))
        return input[0].replace_feature(features)


class AddTableMisaligned(_Table):
    """Adds cell by cell."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives its input to each of its layers, and returns their results."""

    def add(self, module: torch.nn.Module) -> ConcatTable:
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [layer(input) for layer in self._modules.values() if layer is not None]

    def input_spatial_size(self, out_size: Any) -> Any:
        first: Any = self._modules["0"]
        return first.input_spatial_size(out_size)

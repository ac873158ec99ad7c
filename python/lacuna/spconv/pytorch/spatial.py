"""Layers that change the cells alone."""

from __future__ import annotations

from ...torch._exchange import opaque
from ...torch._operations import remap_features
from ._sites import Indices, Sites
from .core import SparseConvTensor
from .modules import SparseModule


class RemoveDuplicate(SparseModule):
    """Keeps the first row of each cell."""

    @opaque
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        given = x._sites()
        if given.repeats is None:
            return x
        sites = Sites(given.cells, len(given.spatial_shape))
        features = remap_features(x.features, given.repeats.firsts)
        y = x._result(features, Indices(None, sites), sites, None, None)
        y.indice_dict.clear()
        return y

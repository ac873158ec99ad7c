"""Sums of tensors whose rows differ."""

from __future__ import annotations

from ..._basics import fail
from ...torch._exchange import opaque
from ...torch._table import size_for_set
from ...torch.arithmetic import add
from ...torch.maps import with_coords
from ...torch.tensor import SparseTensor
from ._sites import Indices, Sites
from .core import SparseConvTensor


def _merged(x: SparseConvTensor) -> SparseTensor:
    sites = x._sites()
    features = x.features if sites.repeats is None else sites.repeats.to_cells(x.features)
    return SparseTensor(features, sites.cells)


@opaque
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum, cell by cell. If one tensor has all the cells, it keeps its rows and indice_dict."""
    if (
        len(
            {
                (tuple(x.spatial_shape), int(size_for_set(x.batch_size)), x.features.shape[1])
                for x in tens
            }
        )
        != 1
    ):
        fail("sparse_add", "expected one or more tensors of equal grids, batch sizes and channels")
    largest = max(range(len(tens)), key=lambda index: len(tens[index].features))
    first = tens[largest]
    total = _merged(first)
    for x in tens[:largest] + tens[largest + 1 :]:
        term = _merged(x)
        own, wanted = term.coords.handle, total.coords.handle
        if (own.stride, own.refinement) != (wanted.stride, wanted.refinement):
            # spconv has no stride tags, so they must not stand in the way.
            term = with_coords(term, total.coords.with_rows(term.coordinates, term.batch_size))
        total = add(total, term)
    sites = Sites(total.coords, len(first.spatial_shape))
    y = first._result(total.features, Indices(None, sites), sites, None, None)
    if total.coords.rows != len(first.features) or first._sites().repeats is not None:
        y.indice_dict.clear()
    return y


sparse_add_hash_based = sparse_add

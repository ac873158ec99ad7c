"""Lacuna's own interface for PyTorch."""

from . import batched, functional, nn, structured
from .creation import collate, from_dense, randn, sample
from .geometry import Geometry
from .points import PointCloud
from .sets import CoordinateSet, RowMap, row_list, sample_list
from .tensor import SparseTensor

__all__ = [
    "CoordinateSet",
    "Geometry",
    "PointCloud",
    "RowMap",
    "SparseTensor",
    "batched",
    "collate",
    "from_dense",
    "functional",
    "nn",
    "randn",
    "row_list",
    "sample",
    "sample_list",
    "structured",
]

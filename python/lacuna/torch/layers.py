"""Convolution and normalisation, as functions."""

from __future__ import annotations

from typing import Literal, get_args

import torch
from torch import Tensor

from .._basics import check_choice, whole
from . import _checkpoint
from ._arguments import check_types, public
from ._convolution import convolve_features, kernels_for
from ._exchange import opaque, sum_type
from ._operations import compute
from ._table import operation
from .arithmetic import features_of
from .geometry import Geometry
from .maps import levels_after, surround
from .sets import CoordinateSet
from .tensor import SparseTensor

Algorithm = Literal["automatic", "precomputed", "on_the_fly"]
Norm = Literal["batch", "instance", "group", "layer", "rms", "row_group"]


@opaque
def convolve(
    x: SparseTensor,
    weight: Tensor,
    geometry: Geometry,
    bias: Tensor | None = None,
    *,
    target: CoordinateSet | None = None,
    groups: int = 1,
    background: float = 0,
    algorithm: Algorithm = "automatic",
    allow_tf32: bool = False,
) -> SparseTensor:
    """Convolves onto `target`, or onto the cells that the geometry gives.

    `weight` is [out, *kernel, in / groups]. `background` is the value of inactive cells. The
    algorithm "on_the_fly" stores no kernel map, and gives the same bits. `allow_tf32` lets tensor
    cores keep only 10 mantissa bits of float32 operands.
    """
    if not _checkpoint.FLATTENS_ARGUMENTS:
        _checkpoint.refuse_reentrant_checkpoint(SparseTensor)
    try:  # `public` would cost a call
        onto = x.coords.output(geometry) if target is None else target
        given = surround(x, geometry, onto, background) if background else x
        kernels = kernels_for(geometry, groups, algorithm, allow_tf32)
        features = convolve_features(kernels, given.features, given.coords, weight, bias, onto)
    except (AttributeError, TypeError):
        check_types(convolve, locals())
        raise
    return SparseTensor.on(features, onto, levels_after(x, geometry, onto))


def linear(x: SparseTensor, weight: Tensor, bias: Tensor | None = None) -> SparseTensor:
    y = torch.nn.functional.linear(features_of("linear", x), weight, bias)
    return x.with_features(y)


@public
def normalize(
    x: SparseTensor,
    kind: Norm,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int = 1,
    eps: float = 1e-5,
) -> SparseTensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, by the statistics of `x`.

    They are those of a channel over all rows ("batch"), of a channel or a group over the rows of a
    sample ("instance", "group"), or of one row ("layer", "rms", "row_group").
    """
    check_choice("normalize", "kind", kind, get_args(Norm))
    count = whole("normalize", "groups", groups)
    op = operation("Normalize", kind=kind, epsilon=float(eps), groups=count)
    wide = sum_type(x.dtype)
    rows = [None if row is None else (row.to(wide).reshape(1, -1), None) for row in (weight, bias)]
    return x.with_features(compute(op, [(x.features, x.coords), *rows, None, None]))

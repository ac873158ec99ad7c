"""Arithmetic on the features, which PyTorch does once the rows line up.

An operand may be a sparse tensor, a number, or a plain tensor that broadcasts against the features.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, Union

import torch
from torch import Tensor
from torch.nn import functional

from .._basics import check_choice, fail
from ._exchange import opaque, sum_type
from ._table import operation
from .maps import broadcast, reindex
from .sets import CoordinateSet, derive_set
from .tensor import SparseTensor

Join = Literal["inner", "left", "right", "outer"]
Operand = Union[SparseTensor, Tensor, float]
Total = Literal["sum", "mean", "channel_sums", "channel_means"]


@opaque
def join_coords(left: CoordinateSet, right: CoordinateSet, join: Join) -> CoordinateSet:
    check_choice("join", "join", join, ("inner", "left", "right", "outer"))
    if join == "left" or left.is_same(right):
        return left
    return right if join == "right" else derive_set(operation("JoinCoords", kind=join), left, right)


@opaque
def _join(parts: Sequence[SparseTensor], join: Join) -> list[SparseTensor]:
    grids = [part.coords for part in parts if not part.coords.is_list]
    coords = grids[0] if grids else max((part.coords for part in parts), key=lambda own: own.rows)
    for other in grids[1:]:
        coords = join_coords(coords, other, join)
    levels = max((part.levels for part in parts if not (grids and part.coords.is_list)), key=len)

    def placed(part: SparseTensor) -> Tensor:
        own = part.coords
        if not own.is_list:
            return reindex(part, coords).features
        if own.is_same(coords) or own.rows == 1 != coords.batch_size:
            return part.features
        if own.rows == own.batch_size == coords.batch_size:
            return part.features if coords.is_list else broadcast(part, coords).features
        fail("join", f"got tensors on {coords} and {own}, whose rows do not line up")

    return [SparseTensor.on(placed(part), coords, levels) for part in parts]


def _lined_up(operands: Sequence[Operand], join: Join) -> tuple[SparseTensor, list[Any]]:
    """A tensor on the cells of the result, and each operand as PyTorch can take it."""
    parts = [operand for operand in operands if isinstance(operand, SparseTensor)]
    if not parts:
        fail("arithmetic", "got no SparseTensor among the operands")
    if any(part.coords is not parts[0].coords for part in parts):
        parts = _join(parts, join)
    remaining = iter(parts)
    values = [
        next(remaining).features if isinstance(own, SparseTensor) else own for own in operands
    ]
    return parts[0], values


def _binary(function: Callable[[Any, Any], Tensor], default: Join) -> Callable[..., SparseTensor]:
    def apply(a: Operand, b: Operand, join: Join = default) -> SparseTensor:
        """On different sets the result has the cells of `join`, and a missing cell counts as 0."""
        x, (first, second) = _lined_up((a, b), join)
        y = function(first, second)
        return x.with_features(y.to(x.dtype) if y.dtype == torch.bool else y)

    return apply


def _extremum(function: Callable[..., Tensor], bound: str) -> Callable[[Any, Any], Tensor]:
    def apply(a: Any, b: Any) -> Tensor:
        if torch.is_tensor(a) and torch.is_tensor(b):
            return function(a, b)
        tensor, number = (a, b) if torch.is_tensor(a) else (b, a)
        return torch.clamp(tensor, **{bound: number})

    return apply


add = _binary(operator.add, "outer")
subtract = _binary(operator.sub, "outer")
multiply = _binary(operator.mul, "inner")
divide = _binary(operator.truediv, "inner")
power = _binary(operator.pow, "inner")
minimum = _binary(_extremum(torch.minimum, "max"), "inner")
maximum = _binary(_extremum(torch.maximum, "min"), "inner")
is_less = _binary(operator.lt, "inner")
is_less_equal = _binary(operator.le, "inner")
is_greater = _binary(operator.gt, "inner")
is_greater_equal = _binary(operator.ge, "inner")
is_equal = _binary(operator.eq, "inner")
is_not_equal = _binary(operator.ne, "inner")


def where(mask: SparseTensor | Tensor, a: Operand, b: Operand) -> SparseTensor:
    """`a` where the mask is not zero, and `b` elsewhere."""
    x, (chosen, first, second) = _lined_up((mask, a, b), "inner")
    y = torch.where(chosen != 0, first, second)
    return x.with_features(
        y if torch.is_tensor(first) or torch.is_tensor(second) else y.to(x.dtype)
    )


def concatenate(parts: Sequence[SparseTensor], join: Join = "inner") -> SparseTensor:
    """The channels of all parts, side by side."""
    x, values = _lined_up(parts, join)
    return x.with_features(torch.cat(values, 1))


def _on_features(function: Callable[..., Tensor], **fixed: Any) -> Callable[..., SparseTensor]:
    def apply(x: SparseTensor, *arguments: Any, **options: Any) -> SparseTensor:
        """PyTorch's function of this name, on the features."""
        return x.with_features(function(x.features, *arguments, **fixed, **options))

    return apply


negate = _on_features(torch.neg)
sqrt = _on_features(torch.sqrt)
exp = _on_features(torch.exp)
log = _on_features(torch.log)
abs = _on_features(torch.abs)
clamp = _on_features(torch.clamp)
relu = _on_features(functional.relu)
leaky_relu = _on_features(functional.leaky_relu)
sigmoid = _on_features(torch.sigmoid)
tanh = _on_features(torch.tanh)
silu = _on_features(functional.silu)
gelu = _on_features(functional.gelu)
softplus = _on_features(functional.softplus)
dropout = _on_features(functional.dropout)
softmax = _on_features(torch.softmax, dim=1)
log_softmax = _on_features(torch.log_softmax, dim=1)
sum_over_channels = _on_features(torch.sum, dim=1, keepdim=True)
mean_over_channels = _on_features(torch.mean, dim=1, keepdim=True)


def scale(x: SparseTensor, factor: float, offset: float = 0) -> SparseTensor:
    return x.with_features(x.features * factor + offset)


def convert(x: SparseTensor, dtype: torch.dtype) -> SparseTensor:
    return x.with_features(x.features.to(dtype))


def channel_range(x: SparseTensor, first: int, count: int) -> SparseTensor:
    return x.with_features(x.features.narrow(1, first, count))


def total(x: SparseTensor, kind: Total = "sum") -> Tensor:
    """A single number or one for each channel, summed in at least float32. No rows give zero."""
    check_choice("total", "kind", kind, ("sum", "mean", "channel_sums", "channel_means"))
    reduce = torch.mean if "mean" in kind and len(x.features) else torch.sum
    axes = (0,) if kind.startswith("channel") else (0, 1)
    return reduce(x.features, dim=axes, dtype=sum_type(x.dtype))


def dot(a: SparseTensor, b: SparseTensor, kind: Total = "sum") -> Tensor:
    return total(multiply(convert(a, sum_type(a.dtype)), b), kind)


def spread(values: Tensor, coords: CoordinateSet, channels: int) -> SparseTensor:
    """The same number, or the same row, in every cell. It is the adjoint of a sum."""
    return SparseTensor(values.expand(coords.rows, channels).clone(), coords)


def scale_by(x: SparseTensor, factors: Tensor) -> SparseTensor:
    return x.with_features((x.features * factors).to(x.dtype))


def l2_norm(x: SparseTensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x.features, dtype=sum_type(x.dtype))
    return norm


def mse_loss(a: SparseTensor, b: SparseTensor) -> Tensor:
    difference = subtract(a, b)
    return dot(difference, difference, "mean")


def l1_loss(a: SparseTensor, b: SparseTensor) -> Tensor:
    return total(abs(subtract(a, b)), "mean")


def cross_entropy(
    logits: SparseTensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = -1
) -> Tensor:
    """The weighted mean over the rows whose label is not `ignore_index`, or zero if none is."""
    wide = logits.features.to(sum_type(logits.dtype))
    classes = labels.long()
    weights = wide.new_ones(logits.channels) if weight is None else weight.to(wide.dtype)
    losses = functional.cross_entropy(
        wide, classes, weights, ignore_index=ignore_index, reduction="none"
    )
    counts = classes != ignore_index
    divisor = (weights[classes * counts] * counts).sum()
    return losses.sum() / torch.where(divisor == 0, 1, divisor)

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
from ._arguments import check_type, public
from ._exchange import opaque, sum_type
from ._levels import common_levels
from ._table import operation
from .maps import broadcast, reindex
from .sets import CoordinateSet, derive_set
from .tensor import SparseTensor

Join = Literal["inner", "left", "right", "outer"]
Operand = Union[SparseTensor, Tensor, float]
Total = Literal["sum", "mean", "channel_sums", "channel_means"]

_JOINS = ("inner", "left", "right", "outer")


def features_of(function: str, x: SparseTensor) -> Tensor:
    if not isinstance(x, SparseTensor):
        check_type(function, "x", x, "SparseTensor")
    return x.features


@public
def join_coords(left: CoordinateSet, right: CoordinateSet, join: Join) -> CoordinateSet:
    check_choice("join", "join", join, _JOINS)
    if join == "left" or left.is_same(right):
        return left
    return right if join == "right" else derive_set(operation("JoinCoords", kind=join), left, right)


@opaque
def _join(parts: Sequence[SparseTensor], join: Join) -> list[SparseTensor]:
    grids = [part.coords for part in parts if not part.coords.is_list]
    coords = (
        grids[0] if grids else max((own.coords for own in parts), key=lambda own: own.rows != 1)
    )
    for other in grids[1:]:
        coords = join_coords(coords, other, join)
    levels = common_levels([part.levels for part in parts])

    def placed(part: SparseTensor) -> Tensor:
        own = part.coords
        if not own.is_list:
            return reindex(part, coords).features
        if coords.is_list and (own.rows, own.batch_size) == (coords.rows, coords.batch_size):
            return part.features
        if own.rows == 1 != coords.batch_size:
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
    if join not in _JOINS:
        check_choice("join", "join", join, _JOINS)
    first = parts[0]
    if any(part.coords is not first.coords for part in parts):
        parts = _join(parts, join)
    elif any(part.levels is not first.levels for part in parts):
        levels = common_levels([part.levels for part in parts])
        parts[0] = SparseTensor.on(first.features, first.coords, levels)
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
    if not torch.is_tensor(first) and not torch.is_tensor(second):
        first = x.features.new_full((), first)  # two numbers would be rounded to float32
    return x.with_features(torch.where(chosen != 0, first, second))


def concatenate(parts: Sequence[SparseTensor], join: Join = "inner") -> SparseTensor:
    """The channels of all parts, side by side."""
    x, values = _lined_up(parts, join)
    for own in values:
        check_type("concatenate", "a part", own, "SparseTensor | Tensor")
    if any(own.shape[0] != x.features.shape[0] for own in values):
        values = [own.expand(x.coords.rows, -1) for own in values]  # a single row
    return x.with_features(torch.cat(values, 1))


def _on_features(function: Callable[..., Tensor], **fixed: Any) -> Callable[..., SparseTensor]:
    name = function.__name__

    def apply(x: SparseTensor, *arguments: Any, **options: Any) -> SparseTensor:
        """PyTorch's function of this name, on the features."""
        y = function(features_of(name, x), *arguments, **fixed, **options)
        return x.with_features(y)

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
    y = features_of("scale", x) * factor + offset
    return x.with_features(y)


def convert(x: SparseTensor, dtype: torch.dtype) -> SparseTensor:
    y = features_of("convert", x).to(dtype)
    return x.with_features(y)


def channel_range(x: SparseTensor, first: int, count: int) -> SparseTensor:
    y = features_of("channel_range", x).narrow(1, first, count)
    return x.with_features(y)


def total(x: SparseTensor, kind: Total = "sum") -> Tensor:
    """A single number or one for each channel, summed in at least float32. No rows give zero."""
    check_choice("total", "kind", kind, ("sum", "mean", "channel_sums", "channel_means"))
    features = features_of("total", x)
    reduce = torch.mean if "mean" in kind and features.shape[0] else torch.sum
    axes = (0,) if kind.startswith("channel") else (0, 1)
    return reduce(features, dim=axes, dtype=sum_type(x.dtype))


def dot(a: SparseTensor, b: SparseTensor, kind: Total = "sum") -> Tensor:
    return total(multiply(convert(a, sum_type(features_of("dot", a).dtype)), b), kind)


@public
def spread(values: Tensor, coords: CoordinateSet, channels: int) -> SparseTensor:
    """The same number, or the same row, in every cell. It is the adjoint of a sum."""
    return SparseTensor(values.expand(coords.rows, channels).clone(), coords)


def scale_by(x: SparseTensor, factors: Tensor) -> SparseTensor:
    y = features_of("scale_by", x) * factors
    return x.with_features(y.to(x.dtype))


def l2_norm(x: SparseTensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(features_of("l2_norm", x), dtype=sum_type(x.dtype))
    return norm


def mse_loss(a: SparseTensor, b: SparseTensor) -> Tensor:
    difference = subtract(a, b)
    return dot(difference, difference, "mean")


def l1_loss(a: SparseTensor, b: SparseTensor) -> Tensor:
    return total(abs(subtract(a, b)), "mean")


@opaque
def _classes_of(logits: SparseTensor, labels: SparseTensor | Tensor, ignore_index: int) -> Tensor:
    """They are checked here, because on a GPU a bad label would end all further work on it."""
    if isinstance(labels, SparseTensor):
        labels = reindex(labels.double(), logits.coords, ignore_index).features
    rows, count = logits.features.shape
    if labels.shape not in ((rows,), (rows, 1)):
        fail("cross_entropy", f"got labels of {list(labels.shape)}, expected [{rows}]")
    given = labels.detach().flatten()
    classes = given.long()
    is_bad = (classes != given) | (((classes < 0) | (classes >= count)) & (classes != ignore_index))
    if is_bad.any():
        fail(
            "cross_entropy",
            f"got the label {given[is_bad][0].item()}, expected 0 to {count - 1} or {ignore_index}",
        )
    return classes


def cross_entropy(
    logits: SparseTensor,
    labels: SparseTensor | Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -1,
) -> Tensor:
    """The weighted mean over the rows whose label is not `ignore_index`, or zero if none is."""
    wide = features_of("cross_entropy", logits).to(sum_type(logits.dtype))
    check_type("cross_entropy", "labels", labels, "SparseTensor | Tensor")
    check_type("cross_entropy", "weight", weight, "Tensor | None")
    classes = _classes_of(logits, labels, ignore_index)
    weights = wide.new_ones(logits.channels) if weight is None else weight.to(wide.dtype)
    losses = functional.cross_entropy(
        wide, classes, weights, ignore_index=ignore_index, reduction="none"
    )
    counts = classes != ignore_index
    divisor = (weights[classes * counts] * counts).sum()
    return losses.sum() / torch.where(divisor == 0, 1, divisor)


# Pickle finds a function by its name, and a module may hold one of these as its activation.
for _name, _made in list(globals().items()):
    if getattr(_made, "__qualname__", "").endswith(".<locals>.apply"):
        _made.__name__ = _made.__qualname__ = _name

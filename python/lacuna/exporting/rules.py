"""Which of the library's operations stand for each of PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..torch._exchange import sum_type
from .builder import Builder, Term
from .shapes import SHAPE_RULES, translate_cells
from .values import Cells, Traced, Unsupported, Value

if TYPE_CHECKING:
    from .recorder import Recorder

# Each rule gets a Builder and then PyTorch's arguments, with the defaults filled in.
Rule = Callable[..., Any]


def _activation(kind: str) -> Rule:
    return lambda b, x, *_: b.activate(b.node(x), kind)


def _binary(kind: str) -> Rule:
    return lambda b, x, y: b.combine(kind, b.operand(x), b.operand(y))


def _power(exponent: float) -> Rule:
    return lambda b, x: b.op("Elementary", b.node(x), function="power", exponent=exponent)


def _filled(b: Builder, x: Tensor, value: float) -> int:
    number = float(bool(value) if b.gives_mask() else value)
    return b.where(b.node(x), number, number)


def _truth(b: Builder, x: Any) -> Term:
    term = b.operand(x)
    return float(bool(term)) if isinstance(term, float) else b.combine("not_equal", term, 0.0)


def _logical(kind: str) -> Callable[[Builder, Any, Any], int]:
    return lambda b, x, y: b.combine(kind, _truth(b, x), _truth(b, y))


_either = _logical("maximum")


def _add(b: Builder, x: Any, y: Any, alpha: float = 1, kind: str = "add") -> int:
    if b.gives_mask():
        return _either(b, x, y)
    term = b.operand(y)
    if alpha != 1:
        term = term * alpha if isinstance(term, float) else b.scale(term, alpha)
    return b.combine(kind, b.operand(x), term)


def _divide(b: Builder, x: Any, y: Any, rounding: str | None = None) -> int:
    if rounding is not None:
        raise Unsupported("divides with rounding")
    return b.combine("divide", b.operand(x), b.operand(y))


def _clamp(b: Builder, x: Tensor, low: Any = None, high: Any = None) -> int:
    node = b.node(x)
    node = node if low is None else b.combine("maximum", node, b.operand(low))
    return node if high is None else b.combine("minimum", node, b.operand(high))


def _where(b: Builder, mask: Any, x: Any, y: Any) -> int:
    return b.where(b.node(mask), b.operand(x), b.operand(y))


def _gelu(b: Builder, x: Tensor, approximate: str = "none") -> int:
    node = b.node(x)
    if approximate == "none":
        return b.activate(node, "gelu")
    # (1 + tanh(u)) / 2 is sigmoid(2 u).
    factor = 2 * math.sqrt(2 / math.pi)
    square = b.combine("multiply", node, node)
    inner = b.combine("multiply", node, b.scale(square, 0.044715 * factor, factor))
    return b.combine("multiply", node, b.activate(inner, "sigmoid"))


def _softplus(b: Builder, x: Tensor, beta: float, threshold: float) -> int:
    if threshold < 20:
        raise Unsupported("uses softplus with a threshold below 20")
    if beta == 1:
        return b.activate(b.node(x), "softplus")
    return b.scale(b.activate(b.scale(b.node(x), beta), "softplus"), 1 / beta)


def _elu(b: Builder, x: Tensor, alpha: float, scale: float, input_scale: float) -> int:
    node = b.node(x)
    grown = b.op(
        "Elementary", b.scale(b.combine("minimum", node, 0.0), input_scale), function="exp"
    )
    negative = b.scale(grown, alpha * scale, -alpha * scale)
    return b.combine("add", b.scale(b.activate(node, "relu"), scale), negative)


def _hardsigmoid(b: Builder, x: Tensor) -> int:
    return b.op("Elementary", b.scale(b.node(x), 1 / 6, 0.5), function="clamp", low=0.0, high=1.0)


def _mish(b: Builder, x: Tensor) -> int:
    return b.combine("multiply", b.node(x), b.activate(b.activate(b.node(x), "softplus"), "tanh"))


def _prelu(b: Builder, x: Tensor, slopes: Tensor) -> int:
    scaled = b.combine("multiply", b.node(x), b.operand(slopes))
    return b.where(b.combine("greater", b.node(x), 0.0), b.node(x), scaled)


def _addmm(b: Builder, bias: Tensor, x: Tensor, matrix: Tensor, beta: float, alpha: float) -> int:
    if beta != 1 or alpha != 1 or bias.shape != matrix.shape[1:]:
        raise Unsupported("uses addmm as no linear layer does")
    return b.linear(b.matrix(x), matrix, bias)


def _batch_norm(b: Builder, x: Tensor, weight: Any, bias: Any, *rest: Any) -> int:
    if len(rest) < 4 or rest[0] is None or rest[2] is True:
        raise Unsupported("normalises by the statistics of each batch, expected running ones")
    return b.normalize(x, "batch", rest[-1], weight, bias, rest[0], rest[1])


def _row_norm(kind: str) -> Rule:
    def rule(b: Builder, x: Tensor, shape: Sequence[int], weight: Any, *rest: Any) -> int:
        if len(shape) != 1:
            raise Unsupported("normalises over more than the channels")
        epsilon = torch.finfo(sum_type(x.dtype)).eps if rest[-1] is None else rest[-1]
        return b.normalize(x, kind, epsilon, weight, rest[0] if kind == "layer" else None)

    return rule


def _group_norm(b: Builder, x: Tensor, weight: Any, bias: Any, *rest: Any) -> int:
    return b.normalize(x, "row_group", rest[-1], weight, bias, groups=rest[-2])


def _softmax(is_log: bool) -> Rule:
    def rule(b: Builder, x: Tensor, dim: int, *_: Any) -> int:
        if dim % 2 != 1:
            raise Unsupported("takes a softmax over rows, expected one over channels")
        return b.op("Softmax", b.matrix(x), is_log=is_log)

    return rule


def _vector_norm(b: Builder, x: Tensor, order: float, dims: Any, *_: Any) -> Traced:
    if order != 2:
        raise Unsupported("takes a norm other than the Euclidean one")
    sums = b.reduce(x, b.combine("multiply", b.node(x), b.node(x)), dims, False)
    return sums._replace(node=b.op("Elementary", sums.node, function="power", exponent=0.5))


def _reduce(is_mean: bool) -> Rule:
    return lambda b, x, dims=None, *_: b.reduce(x, b.node(x), dims, is_mean)


_COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}

RULES: dict[str, Rule] = {
    **SHAPE_RULES,
    **{kind: _activation(kind) for kind in ("relu", "sigmoid", "tanh", "silu", "abs")},
    **{name: _binary(kind) for name, kind in _COMPARISONS.items()},
    "eq": _binary("equal"),
    "ne": _binary("not_equal"),
    **dict.fromkeys(("logical_and", "bitwise_and"), _logical("minimum")),
    **dict.fromkeys(("logical_or", "bitwise_or"), _either),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), _logical("not_equal")),
    **dict.fromkeys(("logical_not", "bitwise_not"), lambda b, x: _binary("equal")(b, x, 0)),
    "mul": _binary("multiply"),
    "pow": _binary("power"),
    "minimum": _binary("minimum"),
    "maximum": _binary("maximum"),
    "add": _add,
    "sub": lambda b, x, y, alpha=1: _add(b, x, y, alpha, "subtract"),
    "rsub": lambda b, x, y, alpha=1: _add(b, y, x, alpha, "subtract"),
    "div": _divide,
    "neg": lambda b, x: b.scale(b.node(x), -1),
    "sqrt": _power(0.5),
    "rsqrt": _power(-0.5),
    "reciprocal": _power(-1.0),
    "exp": lambda b, x: b.op("Elementary", b.node(x), function="exp"),
    "log": lambda b, x: b.op("Elementary", b.node(x), function="log"),
    "clamp": _clamp,
    "hardtanh": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda b, x, high: _clamp(b, x, None, high),
    "where": _where,
    "masked_fill": lambda b, x, mask, value: _where(b, mask, value, x),
    "zeros_like": lambda b, x, *_: _filled(b, x, 0),
    "ones_like": lambda b, x, *_: _filled(b, x, 1),
    "full_like": lambda b, x, value, *_: _filled(b, x, value),
    "leaky_relu": lambda b, x, slope: b.activate(b.node(x), "leaky_relu", slope),
    "gelu": _gelu,
    "softplus": _softplus,
    "elu": _elu,
    "celu": lambda b, x, alpha: _elu(b, x, alpha, 1, 1 / alpha),
    "mish": _mish,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda b, x: b.combine("multiply", b.node(x), _hardsigmoid(b, x)),
    "_prelu_kernel": _prelu,
    "mm": lambda b, x, matrix: b.linear(b.matrix(x), matrix, None),
    "addmm": _addmm,
    "native_batch_norm": _batch_norm,
    "cudnn_batch_norm": _batch_norm,
    "miopen_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_layer_norm": _row_norm("layer"),
    "_fused_rms_norm": _row_norm("rms"),
    "native_group_norm": _group_norm,
    "_softmax": _softmax(False),
    "_log_softmax": _softmax(True),
    "sum": _reduce(False),
    "mean": _reduce(True),
    "linalg_vector_norm": _vector_norm,
}


def translate(
    recorder: Recorder, func: Any, arguments: list[Any], outputs: list[Tensor]
) -> list[Value]:
    """The values of the first outputs. A rule that returns a bare node keeps its inputs' layout."""
    name = func.overloadpacket.__name__.removesuffix("_")
    # After a change of shape in place, the shape from before is lost.
    if not outputs or (torch.Tag.inplace_view in func.tags and name != "detach"):
        raise Unsupported(f"uses {func}, which a model file cannot hold")
    builder = Builder(recorder, outputs)
    if isinstance(cells := recorder.value_of(arguments[0]), Cells):
        return [translate_cells(name, cells, arguments, outputs[0])]
    if name not in RULES or any(own.is_out for own in func._schema.arguments):
        raise Unsupported(f"uses {func}, which a model file cannot hold")
    # A choice between two whole numbers is the same in floating point.
    if not outputs[0].is_floating_point() and not builder.gives_mask() and name != "where":
        raise Unsupported("turns features into integers")
    made = RULES[name](builder, *arguments)
    return (
        made
        if isinstance(made, list)
        else [builder.placed(made) if isinstance(made, int) else made]
    )

"""Convolution on plain tensors of features, with derivatives of any order.

The sum of `upstream * convolution(x, weights)` is linear in each of its three factors. Its
derivative by any one is a kernel of the other two, whose own derivatives are the same kernels.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _native
from .._basics import check_choice, fail, whole
from .._native import Layer
from ._arguments import check_type
from ._exchange import applier, autocast_type, sum_type
from ._table import export
from .geometry import Geometry
from .sets import CoordinateSet

ALGORITHMS = ("automatic", "precomputed", "on_the_fly")


class Kernels(NamedTuple):
    op: _native.Op
    native: _native.Convolution


@lru_cache(maxsize=4096)
def kernels_for(geometry: Geometry, groups: int, algorithm: str, allow_tf32: bool) -> Kernels:
    check_choice("convolve", "algorithm", algorithm, ALGORITHMS)
    op = geometry.op("Convolve", groups=whole("convolve", "groups", groups))
    return Kernels(op, _native.Convolution(op, ALGORITHMS.index(algorithm), bool(allow_tf32)))


def bias_gradient(upstream: Tensor) -> Tensor:
    return upstream.contiguous().sum(0, dtype=sum_type(upstream.dtype))


def recorded_gradients(
    layer: Layer, upstream: Tensor, x: Tensor, weights: Tensor, wants_x: bool, wants_weights: bool
) -> tuple[Tensor | None, Tensor | None]:
    """Of the features and the weights, with derivatives of their own."""
    return (
        _input_gradient(layer, upstream, weights, x.shape[1]) if wants_x else None,
        _weight_gradient(layer, x, upstream, weights.shape) if wants_weights else None,
    )


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x, weights)
        return layer.output(x, weights, bias, None)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weights = ctx.saved_tensors
        _, wants_x, wants_weights, wants_bias = ctx.needs_input_grad
        if torch.is_grad_enabled():
            found = recorded_gradients(ctx.layer, upstream, x, weights, wants_x, wants_weights)
        else:
            found = ctx.layer.backward(
                upstream, x, weights, None, None, wants_x, wants_weights, False
            )
        return None, found[0], found[1], bias_gradient(upstream) if wants_bias else None


class _InputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, y: Tensor, weights: Tensor, channels: int) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(y, weights)
        return layer.input_gradient(y, weights, channels)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        y, weights = ctx.saved_tensors
        _, wants_y, wants_weights, _ = ctx.needs_input_grad
        return (
            None,
            recorded_output(ctx.layer, upstream, weights, None) if wants_y else None,
            _weight_gradient(ctx.layer, upstream, y, weights.shape) if wants_weights else None,
            None,
        )


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, y: Tensor, shape: torch.Size) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x, y)
        return layer.weight_gradient(x, y, shape)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, wants_x, wants_y, _ = ctx.needs_input_grad
        return (
            None,
            _input_gradient(ctx.layer, y, upstream, x.shape[1]) if wants_x else None,
            recorded_output(ctx.layer, x, upstream, None) if wants_y else None,
            None,
        )


recorded_output = applier(_Output)
_input_gradient = applier(_InputGradient)
_weight_gradient = applier(_WeightGradient)


def is_recorded(*tensors: Tensor | None) -> bool:
    """Whether autograd must see an operation on these."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0  # those derivatives must be refused, and not dropped


def prepare(
    kernels: Kernels,
    x: Tensor,
    source: CoordinateSet,
    weights: Tensor,
    bias: Tensor | None,
    target: CoordinateSet,
) -> tuple[Layer, Tensor, Tensor, Tensor | None]:
    """The layer, and its operands in types that its kernels take."""
    dtype, own = x.dtype, weights.dtype
    if dtype is not torch.float64 and (wanted := autocast_type(x)) is not None:
        if dtype is not wanted and dtype.is_floating_point:
            x = x.to(wanted)
        dtype = wanted
        if own is not dtype and own is not torch.float32:
            weights = weights.to(dtype)
    elif own is not dtype and (own is not torch.float32 or dtype.itemsize != 2):
        check_type("convolve", "weight", weights, "Tensor")
        fail("convolve", f"got features of {dtype} and weights of {own}, expected one type")
    if bias is not None and bias.dtype is not dtype and bias.dtype is not sum_type(dtype):
        bias = bias.to(dtype)
    return Layer(kernels.native, source.handle, target.handle), x, weights, bias


def convolve_features(
    kernels: Kernels,
    x: Tensor,
    source: CoordinateSet,
    weights: Tensor,
    bias: Tensor | None,
    target: CoordinateSet,
) -> Tensor:
    """`weights` is [out, *kernel, in / groups]. Half features may have float32 parameters."""
    layer, x, weights, bias = prepare(kernels, x, source, weights, bias, target)
    if is_recorded(x, weights, bias):
        y = recorded_output(layer, x, weights, bias)
    else:
        y = layer.output(x, weights, bias, None)
    if export.recorder is not None:
        lines = weights.reshape(-1, weights.shape[-1]), None
        shifts = None if bias is None else (bias, None)
        export.recorder.record(kernels.op, [(x, source), lines, target, shifts, None], y)
    return y

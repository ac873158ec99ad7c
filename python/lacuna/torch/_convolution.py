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
from ._arguments import check_type
from ._exchange import autocast_type, receive, share, share_new, sum_type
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


class _Layer(NamedTuple):
    native: _native.Convolution
    input: CoordinateSet
    target: CoordinateSet
    weight_shape: torch.Size

    def output(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        y = x.new_empty(self.target.rows, self.weight_shape[0])
        shifts = None if bias is None else share(bias)
        self.native.output(
            share(x), self.input.handle, share(weights), shifts, self.target.handle, share_new(y)
        )
        return y

    def input_gradient(self, upstream: Tensor, weights: Tensor) -> Tensor:
        return receive(
            self.native.input_gradient(
                share(upstream), self.target.handle, share(weights), self.input.handle
            )
        )

    def weight_gradient(self, x: Tensor, upstream: Tensor) -> Tensor:
        sums = self.native.weight_gradient(
            share(x), self.input.handle, share(upstream), self.target.handle
        )
        return receive(sums).view(self.weight_shape)


class _Output(torch.autograd.Function):
    """It rounds the parameters itself, so that their gradients keep the precision of their sums."""

    @staticmethod
    def forward(ctx: Any, layer: _Layer, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        rounded = weights.to(x.dtype)
        ctx.layer = layer
        ctx.save_for_backward(x, weights, None if rounded is weights else rounded)
        return layer.output(x, rounded, None if bias is None else bias.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weights, rounded = ctx.saved_tensors
        layer, (_, wants_x, wants_weights, wants_bias) = ctx.layer, ctx.needs_input_grad
        upstream = upstream.contiguous()
        for_x = for_weights = for_bias = None
        if torch.is_grad_enabled():
            for_x = _input_gradient(layer, upstream, weights) if wants_x else None
            for_weights = _weight_gradient(layer, x, upstream) if wants_weights else None
        else:
            if wants_x:
                for_x = layer.input_gradient(upstream, weights if rounded is None else rounded)
            if wants_weights:
                for_weights = layer.weight_gradient(x, upstream)
        if wants_bias:
            for_bias = upstream.sum(0, dtype=sum_type(upstream.dtype))
        return None, for_x, for_weights, for_bias


class _InputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: _Layer, y: Tensor, weights: Tensor) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(y, weights)
        return layer.input_gradient(y, weights.to(y.dtype))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        y, weights = ctx.saved_tensors
        _, wants_y, wants_weights = ctx.needs_input_grad
        return (
            None,
            _output(ctx.layer, upstream, weights, None) if wants_y else None,
            _weight_gradient(ctx.layer, upstream, y) if wants_weights else None,
        )


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: _Layer, x: Tensor, y: Tensor) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x, y)
        return layer.weight_gradient(x, y).detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, wants_x, wants_y = ctx.needs_input_grad
        return (
            None,
            _input_gradient(ctx.layer, y, upstream) if wants_x else None,
            _output(ctx.layer, x, upstream, None) if wants_y else None,
        )


_output: Any = _Output.apply
_input_gradient: Any = _InputGradient.apply
_weight_gradient: Any = _WeightGradient.apply


def convolve_features(
    kernels: Kernels,
    x: Tensor,
    source: CoordinateSet,
    weights: Tensor,
    bias: Tensor | None,
    target: CoordinateSet,
) -> Tensor:
    """`weights` is [out, *kernel, in / groups]. Half features may have float32 parameters."""
    dtype = x.dtype
    if dtype is not torch.float64 and (wanted := autocast_type(x)) is not None:
        x, dtype = x.to(wanted) if x.is_floating_point() else x, wanted
    elif weights.dtype is not dtype and (weights.dtype is not torch.float32 or dtype.itemsize != 2):
        check_type("convolve", "weight", weights, "Tensor")
        fail(
            "convolve", f"got features of {dtype} and weights of {weights.dtype}, expected one type"
        )
    shape = weights.shape
    if len(shape) < 2:
        fail("convolve", f"got weights of shape {list(shape)}, expected [out, *kernel, in]")
    layer = _Layer(kernels.native, source, target, shape)
    y: Tensor
    is_recorded = torch.is_grad_enabled() and (
        x.requires_grad or weights.requires_grad or (bias is not None and bias.requires_grad)
    )
    # Forward-mode derivatives are refused there, and would be dropped in silence below.
    if is_recorded or forward_ad._current_level >= 0:
        y = _output(layer, x, weights, bias)
    elif weights.dtype is dtype and (bias is None or bias.dtype is dtype):
        y = layer.output(x, weights, bias)
    else:
        y = layer.output(x, weights.to(dtype), None if bias is None else bias.to(dtype))
    if export.recorder is not None:
        lines = weights.reshape(-1, shape[-1]), None
        shifts = None if bias is None else (bias, None)
        export.recorder.record(kernels.op, [(x, source), lines, target, shifts, None], y)
    return y

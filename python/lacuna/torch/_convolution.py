"""Convolution on plain tensors of features, with derivatives of any order.

The sum of `upstream * convolution(x, weights)` is linear in each of its three factors. Its
derivative by any one is a kernel of the other two, whose own derivatives are the same kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _native
from .._basics import check_choice, fail, whole
from ._arguments import check_type
from ._exchange import applier, autocast_type, new_empty, sum_type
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


class Layer(NamedTuple):
    """A convolution between two sets. Its kernels round float32 parameters for half features, so
    that their gradients keep the precision of their sums."""

    native: _native.Convolution
    input: _native.Handle
    target: _native.Handle
    weight_shape: torch.Size

    def output(self, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        native, source, target, shape = self
        y = new_empty(x, target.rows, shape[0])
        native.output(x, source, weights, bias, target, y)
        return y

    def recorded_output(self, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        return _output(self, x, weights, bias)

    def input_gradient(self, upstream: Tensor, weights: Tensor, channels: int) -> Tensor:
        gradient = new_empty(upstream, self.input.rows, channels)
        self.native.gradients(None, self.input, weights, upstream, self.target, gradient, None)
        return gradient

    def weight_gradient(self, x: Tensor, upstream: Tensor) -> Tensor:
        gradient = self._room_for_weights(x)
        self.native.gradients(x, self.input, None, upstream, self.target, None, gradient)
        return gradient

    def _room_for_weights(self, x: Tensor) -> Tensor:
        return x.new_empty(self.weight_shape, dtype=sum_type(x.dtype))

    def gradients(
        self, upstream: Tensor, x: Tensor, weights: Tensor, wanted: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        """Of the features, the weights and the bias."""
        wants_x, wants_weights, wants_bias = wanted
        if torch.is_grad_enabled():
            for_x = _input_gradient(self, upstream, weights, x.shape[1]) if wants_x else None
            for_weights = _weight_gradient(self, x, upstream) if wants_weights else None
        else:
            native, source, target, _ = self
            for_x = new_empty(upstream, source.rows, x.size(1)) if wants_x else None
            for_weights = self._room_for_weights(x) if wants_weights else None
            native.gradients(x, source, weights, upstream, target, for_x, for_weights)
        for_bias = upstream.sum(0, dtype=sum_type(upstream.dtype)) if wants_bias else None
        return for_x, for_weights, for_bias


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x, weights)
        return layer.output(x, weights, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[1:]
        return None, *ctx.layer.gradients(upstream.contiguous(), *ctx.saved_tensors, wanted)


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
            _output(ctx.layer, upstream, weights, None) if wants_y else None,
            _weight_gradient(ctx.layer, upstream, y) if wants_weights else None,
            None,
        )


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Layer, x: Tensor, y: Tensor) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(x, y)
        return layer.weight_gradient(x, y)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, wants_x, wants_y = ctx.needs_input_grad
        return (
            None,
            _input_gradient(ctx.layer, y, upstream, x.shape[1]) if wants_x else None,
            _output(ctx.layer, x, upstream, None) if wants_y else None,
        )


_output = applier(_Output)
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
    shape = weights.shape
    if len(shape) < 2:
        fail("convolve", f"got weights of shape {list(shape)}, expected [out, *kernel, in]")
    return Layer(kernels.native, source.handle, target.handle, shape), x, weights, bias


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
        y = _output(layer, x, weights, bias)
    else:
        y = layer.output(x, weights, bias)
    if export.recorder is not None:
        lines = weights.reshape(-1, weights.shape[-1]), None
        shifts = None if bias is None else (bias, None)
        export.recorder.record(kernels.op, [(x, source), lines, target, shifts, None], y)
    return y

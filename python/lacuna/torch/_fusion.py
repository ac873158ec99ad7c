"""A convolution, PyTorch's batch norm and a ReLU as one step, where nothing could tell them apart.

An eager network waits for the host, and PyTorch's two modules take longer there than a convolution.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import _native
from .._native import BatchNorm, Layer
from ._convolution import bias_gradient, is_recorded, recorded_gradients, recorded_output
from ._exchange import applier, sum_type

_C: Any = torch._C
_GLOBAL_HOOKS = [
    getattr(nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]

# For each part of a block, the classes that may play it, and the `forward` that each was written with.
_Players = dict[type, Callable[..., Any]]
CONVOLUTIONS: _Players = {}
NORMS: _Players = {}
RELUS: _Players = {}
_PARTS = CONVOLUTIONS, NORMS, RELUS


def register(part: _Players, *classes: type[nn.Module]) -> None:
    """Subclasses do not inherit the part."""
    part.update({own: own.forward for own in classes})


register(NORMS, nn.BatchNorm1d)
register(RELUS, nn.ReLU)


def block_length(layers: list[Any], first: int) -> int:
    """How many layers from `first` on may run as one: 3 with a ReLU, 2 without, or else 0."""
    length = _native.block_length(layers, first, _PARTS)
    is_watched = length and (
        any(_GLOBAL_HOOKS) or _C._len_torch_dispatch_stack() or _C._is_torch_function_mode_enabled()
    )
    return 0 if is_watched else length


class _Block(torch.autograd.Function):
    """It keeps the convolution's output `z`, from which it also finds where the ReLU gave zero."""

    @staticmethod
    def forward(
        ctx: Any,
        layer: Layer,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        scale: Tensor,
        shift: Tensor,
        norm: BatchNorm,
    ) -> Tensor:
        y, kept = layer.forward(x, weights, bias, norm, ctx.needs_input_grad[1])
        ctx.rest = layer, bias, norm
        ctx.save_for_backward(x, weights, scale, kept)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weights, scale, kept = ctx.saved_tensors
        layer, bias, norm = ctx.rest
        _, wants_x, wants_weights, wants_bias, _, _, _ = ctx.needs_input_grad
        if torch.is_grad_enabled():
            again = recorded_output(layer, x, weights, bias)
            z, statistics = _unpack(kept, again)
            z = z + (again - again.detach())
            for_z, for_scale, for_shift = _recorded_gradients(upstream, z, scale, statistics, norm)
            for_x, for_weights = recorded_gradients(
                layer, for_z, x, weights, wants_x, wants_weights
            )
        else:
            for_x, for_weights, for_z, for_scale, for_shift = layer.backward(
                upstream, x, weights, kept, norm, wants_x, wants_weights, wants_bias
            )
        for_bias = bias_gradient(for_z) if wants_bias else None
        return None, for_x, for_weights, for_bias, for_scale, for_shift, None


def _unpack(kept: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """`z`, and for each channel the mean, the gain, the gain times the weight, and the bias."""
    wide = sum_type(like.dtype)
    z = kept[-like.numel() * like.element_size() // 2 :].view(like.dtype).view_as(like)
    return z, kept[: 4 * like.shape[1] * wide.itemsize // 2].view(wide).view(4, -1)


def _recorded_gradients(
    upstream: Tensor, z: Tensor, scale: Tensor, statistics: Tensor, norm: BatchNorm
) -> tuple[Tensor, Tensor, Tensor]:
    """The norm's gradients from PyTorch's operations, which have derivatives of their own."""
    mean, gain, factor, shift = statistics
    g, wide = upstream.to(mean.dtype), z.to(mean.dtype)
    if norm.is_rectified:
        g = g.masked_fill(((wide - mean) * factor + shift).to(z.dtype) <= 0, 0)
    if norm.is_training:
        mean, gain = wide.mean(0), (wide.var(0, unbiased=False) + norm.epsilon).rsqrt()
    standard = (wide - mean) * gain
    for_scale, for_shift = (g * standard).sum(0), g.sum(0)
    if norm.is_training:
        g = g - (for_shift + standard * for_scale) / len(z)
    return (g * (gain * scale)).to(z.dtype), for_scale, for_shift


_block = applier(_Block)


def run_block(
    layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None, module: Any, is_rectified: bool
) -> Tensor | None:
    """None, with nothing done, if the norm `module` must run by itself."""
    norm = _native.norm_of(module, x, is_rectified)
    if norm is None:
        return None
    parameters = module._parameters
    scale, shift = parameters["weight"], parameters["bias"]
    if is_recorded(weights, x, bias, scale, shift):
        return _block(layer, x, weights, bias, scale, shift, norm)
    return layer.output(x, weights, bias, norm)

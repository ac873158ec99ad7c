"""A convolution, PyTorch's batch norm and a ReLU as one step, where nothing could tell them apart.

An eager network waits for the host, and PyTorch's two modules take longer there than a convolution.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _native
from ._convolution import Layer, is_recorded
from ._exchange import applier, new_empty, sum_type

_C: Any = torch._C
_GLOBAL_HOOKS = [
    getattr(nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]

# For each class that may be fused, its part in a block and the `forward` that it was written with.
_PARTS: dict[type, tuple[str, Callable[..., Any]]] = {}


def register(part: str, *classes: type[nn.Module]) -> None:
    """The part is "convolution", "norm" or "relu". Subclasses do not inherit it."""
    _PARTS.update({own: (part, own.forward) for own in classes})


register("norm", nn.BatchNorm1d)
register("relu", nn.ReLU)


def _plays(module: nn.Module, part: str) -> bool:
    """Whether calling it would do just what its class was written to do."""
    if _PARTS.get(type(module)) != (part, type(module).forward):
        return False
    own = module.__dict__
    return not (
        own["_forward_hooks"]
        or own["_forward_pre_hooks"]
        or own["_backward_hooks"]
        or own["_backward_pre_hooks"]
        or "forward" in own
        or "_compiled_call_impl" in own
    )


def block_length(layers: list[Any], first: int) -> int:
    """How many layers from `first` on may run as one: 3 with a ReLU, 2 without, or else 0."""
    if (
        first + 1 >= len(layers)
        or type(layers[first]) not in _PARTS
        or type(layers[first + 1]) not in _PARTS
        or not (_plays(layers[first], "convolution") and _plays(layers[first + 1], "norm"))
        or any(_GLOBAL_HOOKS)
        or _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
    ):
        return 0
    is_known = first + 2 < len(layers) and type(layers[first + 2]) in _PARTS
    return 3 if is_known and _plays(layers[first + 2], "relu") else 2


class _Settings(NamedTuple):
    """In the order of the extension's arguments."""

    mean: Tensor
    variance: Tensor
    epsilon: float
    is_rectified: bool
    batches: Tensor | None  # only in training
    momentum: float


def _settings_of(norm: Any, is_rectified: bool, x: Tensor) -> _Settings | None:
    """None unless it is the usual norm, with weights and running statistics of a fitting type."""
    parameters, buffers = norm._parameters, norm._buffers
    weight, bias = parameters.get("weight"), parameters.get("bias")
    mean, variance = buffers.get("running_mean"), buffers.get("running_var")
    if type(weight) is not nn.Parameter or type(x) is not Tensor or not norm.eps > 0:
        return None
    if bias is None or mean is None or variance is None:
        return None
    dtype = weight.dtype
    if not (dtype is bias.dtype is mean.dtype is variance.dtype):
        return None
    if dtype is not x.dtype and dtype is not sum_type(x.dtype):
        return None
    if not norm.training:
        return _Settings(mean, variance, norm.eps, is_rectified, None, 0.0)
    batches = buffers.get("num_batches_tracked")
    if batches is None or batches.dtype is not torch.int64 or batches.is_cuda != x.is_cuda:
        return None
    if norm.momentum is None or not norm.track_running_stats:
        return None
    if not (mean.is_contiguous() and variance.is_contiguous()):  # a copy would take the update
        return None
    return _Settings(mean, variance, norm.eps, is_rectified, batches, norm.momentum)


def _room_for_statistics(z: Tensor) -> Tensor:
    """For each channel the mean, the gain, the gain times the weight, and the bias."""
    return z.new_empty(4, z.shape[1], dtype=sum_type(z.dtype))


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
        settings: _Settings,
    ) -> Tensor:
        z = layer.output(x, weights, bias)
        y, saved = new_empty(z, *z.shape), _room_for_statistics(z)
        _native.batch_norm(z, scale, shift, *settings, saved, y)
        ctx.rest = layer, bias, settings
        ctx.save_for_backward(x, weights, scale, z, saved)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weights, scale, z, saved = ctx.saved_tensors
        layer, bias, settings = ctx.rest
        if torch.is_grad_enabled():
            again = layer.recorded_output(x, weights, bias)
            z = z + (again - again.detach())
            for_z, for_scale, for_shift = _recorded_gradients(upstream, z, scale, saved, settings)
        else:
            rows, channels = z.shape
            for_z = new_empty(z, rows, channels)
            for_scale, for_shift = saved.new_empty(channels), saved.new_empty(channels)
            is_training = settings.batches is not None
            _native.batch_norm_gradients(
                upstream, z, saved, is_training, settings.is_rectified, for_z, for_scale, for_shift
            )
        of_layer = layer.gradients(for_z, x, weights, ctx.needs_input_grad[1:4])
        return None, *of_layer, for_scale, for_shift, None


def _recorded_gradients(
    upstream: Tensor, z: Tensor, scale: Tensor, saved: Tensor, settings: _Settings
) -> tuple[Tensor, Tensor, Tensor]:
    """The norm's gradients from PyTorch's operations, which have derivatives of their own."""
    mean, gain, factor, shift = saved
    g, wide = upstream.to(saved.dtype), z.to(saved.dtype)
    if settings.is_rectified:
        g = g.masked_fill(((wide - mean) * factor + shift).to(z.dtype) <= 0, 0)
    if settings.batches is not None:
        mean, gain = wide.mean(0), (wide.var(0, unbiased=False) + settings.epsilon).rsqrt()
    standard = (wide - mean) * gain
    for_scale, for_shift = (g * standard).sum(0), g.sum(0)
    if settings.batches is not None:
        g = g - (for_shift + standard * for_scale) / len(z)
    return (g * (gain * scale)).to(z.dtype), for_scale, for_shift


_block = applier(_Block)


def run_block(
    layer: Layer, x: Tensor, weights: Tensor, bias: Tensor | None, norm: Any, is_rectified: bool
) -> Tensor | None:
    """None, with nothing done, if the norm must run by itself."""
    settings = _settings_of(norm, is_rectified, x) if layer.target.rows > 1 else None
    if settings is None:
        return None
    scale, shift = norm._parameters["weight"], norm._parameters["bias"]
    if is_recorded(x, weights, bias, scale, shift):
        return _block(layer, x, weights, bias, scale, shift, settings)
    y = layer.output(x, weights, bias)
    saved = None if settings.batches is None else _room_for_statistics(y)
    _native.batch_norm(y, scale, shift, *settings, saved, y)
    return y

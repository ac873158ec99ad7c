"""Operations of the table on plain tensors of features, with their derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional, Union

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .. import _native
from .._basics import fail
from ._convolution import is_recorded
from ._exchange import SCALAR_TYPES, new_empty, receive, share, sum_type
from ._table import export, operation
from .sets import CoordinateSet, RowMap

# Features and their set, which is None for parameters; a map; or an input that is left out.
Operand = Union[tuple[Tensor, Optional[CoordinateSet]], RowMap, None]


class _Remap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: RowMap, op: _native.Op) -> Tensor:
        ctx.rows = rows
        return receive(op.compute([(share(x), rows.input.handle), (None, rows.handle)]))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return remap_features(upstream, ctx.rows.transposed()), None, None


def remap_features(x: Tensor, rows: RowMap, background: float = 0.0) -> Tensor:
    op = operation("Remap", background=float(background))
    y: Tensor = _Remap.apply(x, rows, op)  # type: ignore[no-untyped-call]
    if export.recorder is not None:
        export.recorder.record(op, [(x, rows.input), rows], y)
    return y


def remap_max_features(x: Tensor, rows: RowMap, initial: float | None = None) -> Tensor:
    op = operation("RemapMax", initial=None if initial is None else float(initial))
    return compute(op, [(x, rows.input), rows])


class _Call(NamedTuple):
    """An operation with all its inputs but the tensors."""

    op: _native.Op
    handles: list[_native.Handle | None]
    is_tensor: list[bool]

    def inputs(self, tensors: Sequence[Tensor]) -> list[tuple[object, _native.Handle | None]]:
        remaining = iter(tensors)
        return [
            (share(next(remaining)) if is_tensor else None, handle)
            for is_tensor, handle in zip(self.is_tensor, self.handles)
        ]

    def gradients(self, values: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
        """The last of `values` is the upstream gradient. Halves are differentiated in float32."""
        wide = sum_type(values[0].dtype)
        *tensors, upstream = (value.to(wide) for value in values)
        found = self.op.differentiate(
            self.inputs(tensors), share(upstream), [share(value.to(wide)) for value in directions]
        )
        return [receive(gradient).to(value.dtype) for gradient, value in zip(found, values)]


class _Compute(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> Tensor:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        return receive(call.op.compute(call.inputs(tensors)))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        apply: Any = _Gradients.apply
        return None, *apply(ctx.call, *ctx.saved_tensors, upstream)


class _Gradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *values: Tensor) -> tuple[Tensor, ...]:
        ctx.call = call
        ctx.save_for_backward(*values)
        return tuple(call.gradients(values, []))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *directions: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.call.gradients(ctx.saved_tensors, directions)


def compute(op: _native.Op, operands: Sequence[Operand]) -> Tensor:
    """Runs any operation that gives a tensor, with first and second derivatives."""
    places = [given[1] if isinstance(given, tuple) else given for given in operands]
    call = _Call(
        op,
        [None if place is None else place.handle for place in places],
        [isinstance(given, tuple) for given in operands],
    )
    tensors = [given[0] for given in operands if isinstance(given, tuple)]
    y: Tensor = _Compute.apply(call, *tensors)  # type: ignore[no-untyped-call]
    if export.recorder is not None:
        export.recorder.record(op, operands, y)
    return y


def write_dense(
    x: Tensor, cells: CoordinateSet, extents: Sequence[int], channels_first: bool
) -> Tensor | None:
    """The quick way to a dense grid of up to three axes. None if scatter_dense() is needed."""
    handle = cells.handle
    if len(extents) > 3 or type(x) is not Tensor or x.dtype not in SCALAR_TYPES or is_recorded(x):
        return None
    if x.dim() != 2 or not x.numel() or x.shape[0] != handle.rows or x.device != cells.device:
        return None
    inner = (x.shape[1], *extents) if channels_first else (*extents, x.shape[1])
    dense = new_empty(x, (handle.batch_size, *inner))
    _native.write_dense(x, handle, bool(channels_first), dense)
    return dense


def scatter_dense(x: Tensor, cells: Tensor, shape: Sequence[int], channels_first: bool) -> Tensor:
    """`shape` has the batch size and the extents. The cells must be distinct, and lie within it."""
    if x.dim() != 2 or len(x) != len(cells):
        fail("dense", f"got features of {list(x.shape)}, expected {len(cells)} rows of channels")
    batch, *extents = shape
    channels = x.shape[1]
    dense = x.new_zeros((batch, channels, *extents) if channels_first else (*shape, channels))
    (dense.movedim(1, -1) if channels_first else dense)[cells.long().unbind(1)] = x
    return dense

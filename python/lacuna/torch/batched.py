"""Arrays of small sparse matrices of one size, in float32 or float64, with their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from .. import _native
from .._basics import fail, whole
from ._arguments import check_type, public
from ._exchange import opaque, receive, share, share_as
from ._table import export


class _Multilinear(torch.autograd.Function):
    """A function that is linear in each tensor, and whose rules are made of such functions."""

    @staticmethod
    def forward(ctx: Any, result: object, rules: Any, *tensors: Tensor) -> Tensor:
        ctx.rules = rules
        ctx.save_for_backward(*tensors)
        return receive(result)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        wanted = zip(ctx.rules, ctx.needs_input_grad[2:])
        return None, None, *(rule(upstream, *tensors) if wants else None for rule, wants in wanted)


def _recorded(result: object, tensors: Sequence[Tensor], *rules: Callable[..., Tensor]) -> Tensor:
    """Each rule gets the upstream gradient and all the tensors."""
    values: Tensor = _Multilinear.apply(result, rules, *tensors)  # type: ignore[no-untyped-call]
    return _noted(values, tensors)


def _noted(values: Tensor, sources: Sequence[Tensor]) -> Tensor:
    if export.recorder is not None:
        export.recorder.note_foreign(sources, values, "uses batched matrices, which no model holds")
    return values


def _batch_shape(
    operation: str, shape: Sequence[int], block: Sequence[int], shared: bool
) -> _native.BatchShape:
    if len(shape) != 3 or not isinstance(block, Sequence) or len(block) != 2:
        fail(operation, f"got the shape {shape} and the block {block}, expected 3 and 2 numbers")
    sizes = [whole(operation, "shape and block", size) for size in (*shape, *block)]
    return _native.BatchShape(sizes[:3], sizes[3:], bool(shared))


class Matrices:
    """A pattern, and its values as [stored blocks, scalars of a block].

    Make one with `from_dense` or `from_triplets`, and then put values that need a gradient on it
    with `with_values`.
    """

    def __init__(self, pattern: _native.Pattern, values: Tensor) -> None:
        self.pattern = pattern
        self.values = values

    @staticmethod
    @public
    def from_dense(dense: Tensor, block: Sequence[int] = (1, 1), shared: bool = False) -> Matrices:
        """Stores the blocks of [matrices, rows, columns] that are not all zero."""
        if dense.dim() != 3:
            fail("from_dense", f"got {list(dense.shape)}, expected [matrices, rows, columns]")
        shape = _batch_shape("from_dense", dense.shape, block, shared)
        pattern, values = _native.matrices_from_dense(shape, share(dense))
        rule: Any = lambda g, _: Matrices(pattern, g).to_dense()
        return Matrices(pattern, _recorded(values, [dense], rule))

    @staticmethod
    @public
    def from_triplets(
        shape: Sequence[int], indices: Tensor, values: Tensor, block: Sequence[int] = (1, 1)
    ) -> Matrices:
        """`indices` is [N, 3]: matrix, row and column. Repeats are summed."""
        if values.requires_grad and torch.is_grad_enabled():
            fail("from_triplets", "has no gradient; detach the values, and then use with_values")
        pattern, sums = _native.matrices_from_triplets(
            _batch_shape("from_triplets", shape, block, False),
            share_as("from_triplets", indices, "int32"),
            share(values),
        )
        return Matrices(pattern, _noted(receive(sums), [indices, values]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pattern.shape)

    def with_values(self, values: Tensor) -> Matrices:
        check_type("with_values", "values", values, "Tensor")
        if values.shape != self.values.shape:
            fail("with_values", f"got {list(values.shape)}, expected {list(self.values.shape)}")
        return Matrices(self.pattern, values)

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        # A pattern has no other way out than through its dense form.
        count = len(self.values)
        numbers = torch.arange(1, count + 1, dtype=torch.float64, device=self.values.device)
        dense = Matrices(self.pattern, numbers[:, None].expand(self.values.shape)).to_dense()
        rows, columns = block = tuple(self.pattern.block)
        corners = dense[:, ::rows, ::columns]
        indices = corners.nonzero() * torch.tensor([1, rows, columns], device=dense.device)
        return _restore, (self.shape, block, indices, corners[corners != 0].long() - 1, self.values)

    def _shared(self) -> tuple[_native.Pattern, object]:
        return self.pattern, share(self.values)

    @public
    def to_dense(self) -> Tensor:
        own = self.pattern
        rule: Any = lambda g, _: _read_dense(g, own)
        return _recorded(_native.matrices_to_dense(self._shared()), [self.values], rule)

    @public
    def with_pattern(self, pattern: _native.Pattern) -> Matrices:
        """What `pattern` lacks is dropped, and what this lacks is zero."""
        own = self.pattern
        _, values = _native.with_pattern(self._shared(), pattern)
        rule: Any = lambda g, _: Matrices(pattern, g).with_pattern(own).values
        return Matrices(pattern, _recorded(values, [self.values], rule))

    @public
    def transpose(self) -> Matrices:
        own = self.pattern
        pattern, values = _native.transpose_matrices(self._shared())
        rule: Any = lambda g, _: Matrices(pattern, g).transpose().with_pattern(own).values
        return Matrices(pattern, _recorded(values, [self.values], rule))

    @public
    def __add__(self, other: Matrices) -> Matrices:
        union, _ = _native.add_matrices(self._shared(), other._shared())
        return Matrices(union, self.with_pattern(union).values + other.with_pattern(union).values)

    def __neg__(self) -> Matrices:
        return self.with_values(-self.values)

    def __sub__(self, other: Matrices) -> Matrices:
        return self + -other

    def __mul__(self, factor: float | Tensor) -> Matrices:
        return self.with_values(self.values * factor)

    __rmul__ = __mul__

    @overload
    def __matmul__(self, other: Matrices) -> Matrices: ...
    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    def __matmul__(self, other: Matrices | Tensor) -> Matrices | Tensor:
        """A dense operand is [matrices, columns] or [matrices, columns, width]."""
        if isinstance(other, Matrices):
            return _product(self, other, None)
        check_type("multiply", "other", other, "Matrices | Tensor")
        count, rows, columns = self.shape
        if other.dim() not in (2, 3) or other.shape[:2] != (count, columns):
            fail("multiply", f"got {list(other.shape)}, expected [{count}, {columns}] or a width")
        stacked = (other if other.dim() == 3 else other.unsqueeze(2)).flatten(0, 1)
        return _times_dense(self, stacked).view(count, rows, *other.shape[2:])


def _restore(
    shape: Sequence[int], block: Sequence[int], indices: Tensor, order: Tensor, values: Tensor
) -> Matrices:
    """`order` has the row of `values` for the block at each of `indices`."""
    numbered = Matrices.from_triplets(shape, indices, order.double() + 1, block)
    rows = numbered.values.sum(1).long() - 1
    is_in_order = torch.equal(rows, torch.arange(len(values), device=rows.device))
    return numbered.with_values(values if is_in_order else values[rows])


def _read_dense(dense: Tensor, pattern: _native.Pattern) -> Tensor:
    """The adjoint of `to_dense`. Unlike `from_dense`, it has a derivative at blocks of zeros."""
    stored = Matrices.from_dense(dense.detach(), pattern.block)
    _, values = _native.with_pattern(stored._shared(), pattern)
    return _recorded(values, [dense], lambda g, _: Matrices(pattern, g).to_dense())


@opaque
def _product(a: Matrices, b: Matrices, target: _native.Pattern | None) -> Matrices:
    pattern, values = _native.multiply_matrices(a._shared(), b._shared(), target)
    left, right = a.pattern, b.pattern

    def for_a(g: Tensor, _: Tensor, y: Tensor) -> Tensor:
        return _product(Matrices(pattern, g), Matrices(right, y).transpose(), left).values

    def for_b(g: Tensor, x: Tensor, _: Tensor) -> Tensor:
        return _product(Matrices(left, x).transpose(), Matrices(pattern, g), right).values

    return Matrices(pattern, _recorded(values, [a.values, b.values], for_a, for_b))


@opaque
def _times_dense(a: Matrices, x: Tensor) -> Tensor:
    pattern = a.pattern
    return _recorded(
        _native.multiply_dense(a._shared(), share(x)),
        [a.values, x],
        lambda g, _, dense: _outer_product(g, dense, pattern),
        lambda g, values, _: _times_dense(Matrices(pattern, values).transpose(), g),
    )


def _outer_product(left: Tensor, right: Tensor, pattern: _native.Pattern) -> Tensor:
    return _recorded(
        _native.outer_product(share(left), share(right), pattern)[1],
        [left, right],
        lambda g, _, second: _times_dense(Matrices(pattern, g), second),
        lambda g, first, _: _times_dense(Matrices(pattern, g).transpose(), first),
    )

"""The rules for operations that only copy, reshape, slice or index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .builder import Builder
from .values import Cells, Traced, Unsupported

_COPIES = ("clone", "detach", "alias", "_to_copy", "lift_fresh")
_RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze")
_TO_THE_END = 2**62  # PyTorch gives at least this for a slice with no end


def _takes_all(start: int | None, end: int | None, step: int) -> bool:
    return not start and step == 1 and (end is None or end > _TO_THE_END)


def translate_cells(name: str, cells: Cells, arguments: list[Any], y: Tensor) -> Cells:
    """Coordinates may be copied, and their first column may choose each row's sample."""
    x, *rest = arguments
    if name in _COPIES and not y.is_floating_point() and y.dtype.itemsize >= 4:
        return cells
    if name == "slice" and _takes_all(*rest[1:]):
        return cells
    if name == "select" and x.dim() == 2 and rest in ([1, 0], [-1, 0]):
        return Cells(cells.node, True)
    raise Unsupported("computes with the coordinates of cells")


def _copy(b: Builder, x: Tensor, *_: Any) -> Traced:
    value = b.traced(x)
    if b.gives_mask() and x.is_floating_point():
        return value._replace(node=b.combine("not_equal", b.node(x), 0.0))
    return value


def _reshape(b: Builder, x: Tensor, *_: Any) -> Traced:
    value, shape = b.traced(x), b.outputs[0].shape
    if shape == x.shape:
        return value
    starts_with_batch = value.layout == "dense" and value.batch_axis == 0
    if starts_with_batch and shape and shape[0] == b.recorder.batch_size:
        return Traced(b.op("RearrangeDense", value.node, dims=(-1, *shape[1:])), "dense")
    if value.layout in ("row", "number") and len(shape) == 2 and shape[0] == 1:
        return Traced(value.node)
    if (
        value.layout in ("matrix", "column", "groups")
        and 1 <= len(shape) <= 3
        and shape[0] == len(x)
    ):
        return Traced(
            value.node, "column" if len(shape) == 1 else "matrix" if len(shape) == 2 else "groups"
        )
    raise Unsupported(f"reshapes {list(x.shape)} to {list(shape)}, which moves rows")


def _permute(b: Builder, x: Tensor, order: Sequence[int]) -> Traced:
    value = b.traced(x)
    if value.layout != "dense":
        raise Unsupported("transposes features")
    dims = tuple(axis % x.dim() for axis in order)
    node = b.op("RearrangeDense", value.node, is_transpose=True, dims=dims)
    return Traced(node, "dense", dims.index(value.batch_axis))


def _transpose(b: Builder, x: Tensor, first: int = 0, second: int = -1) -> Traced:
    order = list(range(x.dim()))
    if order:
        order[first], order[second] = order[second], order[first]
    return _permute(b, x, order)


def _expand(b: Builder, x: Tensor, *_: Any) -> Traced:
    y = b.outputs[0]
    if y.shape == x.shape:
        return b.traced(x)
    if x.dim() != 2 or y.dim() != 2 or len(y) != len(x):
        raise Unsupported("repeats rows; leave that to broadcasting")
    return Traced(b.combine("multiply", b.matrix(x), b.operand(y.new_ones(y.shape[1]))))


def _channels(b: Builder, x: Tensor, dim: int, first: int, count: int) -> int:
    node = b.matrix(x)
    if dim % 2 != 1 or count < 1:
        raise Unsupported("picks rows by their number, expected one or more channels")
    return b.op("ChannelRange", node, first=first, count=count)


def _slice(b: Builder, x: Tensor, dim: int, start: Any, end: Any, step: int) -> Traced:
    if _takes_all(start, end, step):
        return b.traced(x)
    if step != 1:
        raise Unsupported("slices with a step")
    chosen = range(x.shape[dim])[start:end]
    return Traced(_channels(b, x, dim, chosen.start, len(chosen)))


def _select(b: Builder, x: Tensor, dim: int, index: int) -> Traced:
    return Traced(_channels(b, x, dim, index % max(x.shape[dim], 1), 1), "column")


def _split(b: Builder, x: Tensor, _: Any, dim: int) -> list[Traced]:
    counts = [part.shape[dim] for part in b.outputs]
    return [Traced(_channels(b, x, dim, sum(counts[:i]), count)) for i, count in enumerate(counts)]


def _concatenate(b: Builder, parts: Sequence[Tensor], dim: int) -> Traced:
    has_rows = all(b.traced(part).layout != "row" for part in parts)
    if b.outputs[0].dim() != 2 or dim % 2 != 1 or not has_rows:
        raise Unsupported("concatenates rows, expected channels")
    return Traced(b.lined_up("StackChannels", *(b.node(part) for part in parts)))


def _index(b: Builder, x: Tensor, indices: Sequence[Tensor | None]) -> Traced:
    """As in `pooled[indices[:, 0]]`."""
    cells = b.recorder.value_of(indices[0]) if len(indices) == 1 else None
    pooled = b.matrix(x)
    if not (
        isinstance(cells, Cells) and cells.is_batch_column and b.recorder.graph.is_list(pooled)
    ):
        raise Unsupported("picks rows by an index, expected pooled rows by each row's sample")
    samples = b.op("SampleMap", cells.node, divisor="none")
    pooled = b.recorder.on_list(pooled, samples)
    return Traced(b.op("Remap", pooled, b.op("TransposeMap", samples)))


SHAPE_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_COPIES, _copy),
    **dict.fromkeys(_RESHAPES, _reshape),
    "permute": _permute,
    "transpose": _transpose,
    "t": _transpose,
    "expand": _expand,
    "slice": _slice,
    "select": _select,
    "unbind": lambda b, x, dim: [_select(b, x, dim, index) for index in range(x.shape[dim])],
    "split": _split,
    "split_with_sizes": _split,
    "cat": _concatenate,
    "stack": _concatenate,
    "index": _index,
    "index_select": lambda b, x, dim, index: _index(b, x, [None] * (dim % 2) + [index]),
}

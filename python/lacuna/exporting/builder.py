"""Adds the nodes for one operation of PyTorch, and checks that its operands' rows line up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Union

import torch
from torch import Tensor

from ..torch._table import operation
from ..torch.geometry import Geometry
from .values import Layout, Traced, Unsupported

if TYPE_CHECKING:
    from .recorder import Recorder

# A node, which is an int, or a plain number, which is a float.
Term = Union[int, float]


class Builder:
    def __init__(self, recorder: Recorder, outputs: list[Tensor]) -> None:
        self.recorder, self.outputs = recorder, outputs
        self._layouts: set[Layout] = set()  # of the operands
        self._constant_shapes: list[torch.Size] = []

    def gives_mask(self) -> bool:
        return self.outputs[0].dtype == torch.bool

    def traced(self, x: Any) -> Traced:
        value = self.recorder.value_of(x)
        if not isinstance(value, Traced):
            raise Unsupported("has a constant or coordinates where a model needs features")
        return value

    def node(self, x: Tensor) -> int:
        value = self.traced(x)
        if value.layout == "dense":
            raise Unsupported("computes on a dense grid, with which a model has to end")
        self._layouts.add(value.layout)
        return value.node

    def matrix(self, x: Tensor) -> int:
        if self.traced(x).layout != "matrix":
            raise Unsupported(f"gets a tensor of {list(x.shape)}, expected [rows, channels]")
        return self.node(x)

    def operand(self, x: Any) -> Term:
        if not isinstance(x, Tensor):
            return float(x)
        if self.recorder.value_of(x) is not None:
            return self.node(x)
        if x.dim() > 2 or (x.dim() == 2 and len(x) != 1):
            raise Unsupported(f"uses a constant of {list(x.shape)}, expected one number or one row")
        self._constant_shapes.append(x.shape)
        return self.recorder.constant(x)

    def placed(self, node: int) -> Traced:
        """With the layout that broadcasting the operands gives."""
        layouts = self._layouts - {"number"} or {"number"}
        has_row = any(shape.numel() > 1 for shape in self._constant_shapes)
        rank = self.outputs[0].dim()
        if rank == 2 and layouts <= {"matrix", "row", "number"}:
            return Traced(node)
        if rank == 1 and layouts == {"column"} and not has_row:
            return Traced(node, "column")
        if rank < 2 and layouts <= {"row", "number"}:
            return Traced(node, "row" if rank else "number")
        raise Unsupported("broadcasts or reshapes in a way that mixes rows with channels")

    def op(self, name: str, *inputs: int, **attributes: Any) -> int:
        # One NaN for all, since the table finds an equal operation by its attributes.
        plain = {
            key: math.nan if isinstance(value, float) and math.isnan(value) else value
            for key, value in attributes.items()
        }
        return self.recorder.add(operation(name, **plain), *inputs)

    def lined_up(self, name: str, *inputs: int, **attributes: Any) -> int:
        graph = self.recorder.graph
        grids = {graph.set_of(node) for node in inputs if node >= 0 and not graph.is_list(node)}
        if len(grids) > 1:
            raise Unsupported("combines, row by row, the features of different sets of cells")
        pooled = [node for node in inputs if node >= 0 and self.recorder.is_pooled(node)]
        if pooled and not grids:
            inputs = tuple(self.recorder.on_list(node, pooled[0]) for node in inputs)
        return self.op(name, *inputs, **attributes)

    def activate(self, node: int, kind: str, slope: float = 0) -> int:
        return self.op("Activate", node, activation=kind, slope=float(slope))

    def scale(self, node: int, factor: float, offset: float = 0) -> int:
        return self.op("Scale", node, factor=float(factor), offset=float(offset))

    def combine(self, kind: str, x: Term, y: Term) -> int:
        if isinstance(x, int) and isinstance(y, int):
            return self.lined_up("Combine", x, y, operation=kind)
        is_first = isinstance(x, float)
        number, node = (x, int(y)) if is_first else (y, int(x))
        if kind == "power" and not is_first:
            return self.op("Elementary", node, function="power", exponent=number)
        return self.op(
            "CombineNumber", node, operation=kind, number=number, is_number_first=is_first
        )

    def where(self, mask: int, x: Term, y: Term) -> int:
        nodes = [term if isinstance(term, int) else -1 for term in (x, y)]
        first, second = (term if isinstance(term, float) else None for term in (x, y))
        return self.lined_up("Where", mask, *nodes, first_number=first, second_number=second)

    def _row(self, values: Tensor | None, is_weight: bool = True) -> int:
        return -1 if values is None else self.recorder.constant(values, is_weight)

    def linear(self, node: int, matrix: Tensor, bias: Tensor | None, is_weight: bool = True) -> int:
        """`matrix` is [in, out]."""
        if self.recorder.value_of(matrix) is not None:
            raise Unsupported("multiplies two matrices that both depend on the input")
        weights = self._row(matrix.t(), is_weight)
        op = Geometry.submanifold(1).op("Convolve")
        return self.recorder.add(op, node, weights, node, self._row(bias), -1)

    def normalize(
        self, x: Tensor, kind: str, epsilon: float, *rows: Tensor | None, groups: int = 1
    ) -> int:
        """`rows` are the weight and the bias, and then any mean and variance."""
        nodes = [self._row(row, index < 2) for index, row in enumerate((*rows, None, None)[:4])]
        return self.op(
            "Normalize", self.matrix(x), *nodes, kind=kind, epsilon=float(epsilon), groups=groups
        )

    def reduce(self, x: Tensor, node: int, dims: Sequence[int] | None, is_mean: bool) -> Traced:
        """Sums or averages `node`, which has the shape of `x`."""
        layout, rank = self.traced(x).layout, self.outputs[0].dim()
        axes = {axis % max(x.dim(), 1) for axis in dims} if dims else set(range(x.dim()))
        if layout == "groups" and axes == {2} and rank == 2:
            members = torch.eye(x.shape[1], dtype=torch.float64).repeat_interleave(x.shape[2], 0)
            return Traced(self.linear(node, members / (x.shape[2] if is_mean else 1), None, False))
        if layout == "matrix" and axes == {1}:
            sums = self.op("SumChannels", node, is_mean=is_mean)
            return Traced(sums, "matrix" if rank == 2 else "column")
        if layout == "groups":
            raise Unsupported("sums over other axes than the last of [rows, groups, channels]")
        kind = "mean" if is_mean else "sum"
        by_channel = layout == "matrix" and axes == {0}
        layouts: tuple[Layout, ...] = ("number", "row", "matrix")
        return Traced(
            self.op("Total", node, kind=f"channel_{kind}s" if by_channel else kind), layouts[rank]
        )

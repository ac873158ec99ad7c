"""Which input cell each output cell reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Union

from .. import _native
from .._basics import check_choice, fail, whole
from ._table import operation

Size = Union[int, Sequence[int]]


def per_axis(what: str, size: Size, axes: int = 3) -> tuple[int, ...]:
    given: Any = size
    is_single = not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0
    values = tuple(whole("Geometry", what, own) for own in ([given] * axes if is_single else given))
    if len(values) != axes:
        fail("Geometry", f"got the {what} {list(values)}, expected one number or {axes}")
    return values


class Geometry(NamedTuple):
    """On each axis, `input = output * stride - padding + tap * dilation`, as in PyTorch.

    Make one with `submanifold`, `strided` or `transposed`. It has three axes, or four.
    """

    kind: str
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    output_padding: tuple[int, ...]
    dilation: tuple[int, ...]
    is_inverse: bool = False

    @staticmethod
    def submanifold(kernel_size: Size = 3, dilation: Size = 1, *, axes: int = 3) -> Geometry:
        """The output has the cells of the input."""
        return _checked("submanifold", axes, kernel_size, 1, 0, 0, dilation)

    @staticmethod
    def strided(
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        support: Literal["reached", "floor"] = "reached",
        axes: int = 3,
    ) -> Geometry:
        """The output has every cell that an input reaches, or else `floor(input / stride)`."""
        check_choice("Geometry", "support", support, ("reached", "floor"))
        kind = "strided" if support == "reached" else "floor"
        return _checked(kind, axes, kernel_size, stride, padding, 0, dilation)

    @staticmethod
    def transposed(
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        *,
        axes: int = 3,
    ) -> Geometry:
        """Transposed convolution, onto every cell that it reaches."""
        return _checked("transposed", axes, kernel_size, stride, padding, output_padding, dilation)

    def inverse(self) -> Geometry:
        """The same pairs of cells, with input and output swapped."""
        return self._replace(is_inverse=not self.is_inverse)

    def keeps_cells(self) -> bool:
        return self.kind == "submanifold"

    def op(self, name: str, **more: Any) -> _native.Op:
        """The operation of that name in the table, with this geometry."""
        return operation(
            name,
            geometry=self.kind,
            axes=len(self.kernel),
            kernel=self.kernel,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
            dilation=self.dilation,
            inverse=self.is_inverse,
            **more,
        )


def _checked(kind: str, axes: int, *sizes: Size) -> Geometry:
    check_choice("Geometry", "number of axes", axes, (3, 4))
    names = ("kernel size", "stride", "padding", "output padding", "dilation")
    kernel, stride, padding, extra, dilation = (
        per_axis(name, size, axes) for name, size in zip(names, sizes)
    )
    geometry = Geometry(kind, kernel, stride, padding, extra, dilation)
    geometry.op("OutputCoords")  # the library refuses what makes no sense
    return geometry

"""What an export knows about a tensor that depends on the inputs. Any other is a constant."""

from __future__ import annotations

from typing import Literal, NamedTuple, Union

# How a value of the graph, which is always [rows, channels], appears in PyTorch: as that matrix,
# as [rows] for one channel, as [channels] or [] for a total, or as [rows, groups, channels of one].
Layout = Literal["matrix", "column", "row", "number", "groups", "dense"]


class Traced(NamedTuple):
    node: int
    layout: Layout = "matrix"
    batch_axis: int = 0  # of a dense grid


class Cells(NamedTuple):
    """The coordinates of a set, or only their first column."""

    node: int
    is_batch_column: bool = False


class Foreign(NamedTuple):
    """No graph can make it. That is a fault only if an output depends on it."""

    layer: str
    reason: str


Value = Union[Traced, Cells, Foreign]


class Unsupported(Exception):
    """The result of an operation is foreign. The message follows the layer's name."""

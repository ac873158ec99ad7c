"""The strided layers that led to a tensor, which inverse layers undo from the last to the first."""

from __future__ import annotations

from collections.abc import Sequence

from .geometry import Geometry
from .sets import CoordinateSet

# The geometry of each such layer, and the set from before it.
Levels = tuple[tuple[Geometry, CoordinateSet], ...]


def _have_equal_tags(a: CoordinateSet, b: CoordinateSet) -> bool:
    return a is b or (a.stride, a.handle.refinement) == (b.stride, b.handle.refinement)


def levels_above(levels: Levels, source: CoordinateSet, target: CoordinateSet) -> Levels:
    """Those that are left once a transposed or an inverse layer has gone to `target`."""
    for index in range(len(levels) - 1, -1, -1):
        if _have_equal_tags(levels[index][1], target):
            return levels[:index]
    return levels if _have_equal_tags(source, target) else ()


def common_levels(histories: Sequence[Levels]) -> Levels:
    """For a result of several tensors: the longest history, back to where it has a rival.

    If equally long ones came from different cells, an inverse layer could return to either.
    """
    longest, start = histories[0], 0
    for other in histories:
        if len(other) > len(longest):
            longest = other
    for other in histories:
        if other is not longest and len(other) == len(longest):
            for index in range(start, len(other)):
                ours, theirs = longest[index][1], other[index][1]
                if ours is not theirs and not ours.is_same(theirs):
                    start = index + 1
    return longest[start:]

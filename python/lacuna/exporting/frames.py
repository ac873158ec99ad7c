"""The frames on which an export runs a module, and the outputs among what the module returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .._basics import fail
from ..spconv.pytorch.core import SparseConvTensor
from ..torch.sets import CoordinateSet
from ..torch.tensor import SparseTensor

# The example as it is, with a third fewer rows, or with twice the samples and rows.
Change = Literal["none", "thinned", "doubled"]


class Port(NamedTuple):
    """An input or an output: what the module sees, its values, and the cells of a sparse one."""

    name: str
    given: Any
    features: Tensor
    cells: CoordinateSet | None


def _port(name: str, given: Any) -> Port:
    if isinstance(given, Tensor):
        return Port(name, given, given, None)
    if isinstance(given, SparseTensor):
        return Port(name, given, given.features, given.coords)
    sites = given._sites()
    if sites.repeats is not None:
        fail("export", f"got repeated cells in '{name}', which an engine would leave out")
    return Port(name, given, given.features, sites.cells)


def check_examples(examples: tuple[Any, ...]) -> None:
    if not examples:
        fail("export", "got no example")
    for example in examples:
        is_sparse = isinstance(example, (SparseTensor, SparseConvTensor))
        features = example.features if is_sparse else example
        if not isinstance(features, Tensor) or features.dim() != 2 or not features.numel():
            shape = f" of {list(features.shape)}" if isinstance(features, Tensor) else ""
            fail(
                "export",
                f"got a {type(example).__name__}{shape} as an example, expected a sparse or plain "
                "tensor with rows of channels, or a tuple of them",
            )
        if not features.is_floating_point() or features.element_size() < 2:
            fail("export", f"got features of {features.dtype}, expected floating-point ones")
        if isinstance(example, SparseTensor) and example.coords.is_list:
            fail("export", "got an example on a list, expected its features as a plain tensor")
        if isinstance(example, SparseConvTensor) and len(example.indices) != len(features):
            fail("export", f"got {len(features)} rows of features on {len(example.indices)} cells")


def make_frame(examples: tuple[Any, ...], change: Change) -> list[Port]:
    """Copies of the examples, which the module may write to."""
    has_grid = not all(isinstance(example, Tensor) for example in examples)
    frame: list[Port] = []
    made: dict[object, Any] = {}
    for index, example in enumerate(examples):
        given: Any = example if isinstance(example, Tensor) else example.features
        # A list beside a grid may have a row for each sample.
        is_thinned = change == "thinned" and not (has_grid and given is example)
        rows = torch.arange(len(given), device=given.device)
        rows = rows[rows % 3 != 1] if is_thinned else rows
        given = given[rows] * (0.875 if change == "thinned" else 1)
        given = torch.cat([given, given * 0.75]) if change == "doubled" else given
        if not isinstance(example, Tensor):
            is_own = isinstance(example, SparseTensor)
            cells = (example.coordinates if is_own else example.indices)[rows]
            batch_size = int(example.batch_size)
            if change == "doubled":
                cells = cells.repeat(2, 1)
                cells[len(rows) :, 0] += batch_size
                batch_size *= 2
            if is_own:
                key: object = example.coords.handle.identity
                coords = example.coords.with_rows(cells, batch_size)
                given = SparseTensor(given, made.setdefault(key, coords))
            else:
                own = SparseConvTensor(given, cells, example.spatial_shape, batch_size)
                key = id(example.indices), tuple(example.spatial_shape), batch_size
                given = made.setdefault(key, own).replace_feature(given)
        frame.append(_port(f"input{index}" if len(examples) > 1 else "input", given))
    return frame


def outputs_of(result: Any, name: str = "") -> Iterator[Port]:
    if isinstance(result, (Tensor, SparseTensor, SparseConvTensor)):
        yield _port(name or "output", result)
    elif isinstance(result, Mapping) or hasattr(result, "_asdict"):
        for key, part in (result if isinstance(result, Mapping) else result._asdict()).items():
            yield from outputs_of(part, f"{name}.{key}" if name else str(key))
    elif isinstance(result, (tuple, list)):
        for index, part in enumerate(result):
            yield from outputs_of(part, f"{name}.{index}" if name else f"output{index}")
    elif result is not None:
        fail(
            "export",
            f"the module returns a {type(result).__name__} as '{name or 'output'}', expected only "
            "tensors",
        )

"""Checks that a model stands for its module on other frames than the example."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _native
from .._basics import fail
from ..engine import Engine, Output
from .frames import Port
from .recorder import Recorder, Step

# How far the model may be from the module, as a share of an output's largest value. Folded batch
# norms round differently.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.2}
_CAUSES = "such as a row count, the batch size, a value read into Python or a random number"


def _is_same(a: Step, b: Step) -> bool:
    if isinstance(a.content, Tensor) and isinstance(b.content, Tensor):
        x, y = a.content, b.content
        return x.shape == y.shape and torch.allclose(x, y, 0, 0, equal_nan=True)
    return a.content is b.content and a.inputs == b.inputs


def _first_difference(first: Recorder, second: Recorder) -> tuple[Step, Step] | None:
    """Among the steps of `first` on which an output depends."""
    needed = {node for _, node in first.outputs}
    for node, step in reversed(first.steps.items()):
        if node in needed:
            needed.update(step.inputs)
    for node, step in first.steps.items():
        other = second.steps.get(node)
        if node in needed and other is not None and not _is_same(step, other):
            return step, other
    return None


def check_same_numbers(first: Recorder, second: Recorder, what: str) -> None:
    """Finds a number that was taken for a constant, however little it changes these outputs.

    Graphs of another form may still mean the same, so those are judged by their results.
    """
    forms = [[step.inputs for step in own.steps.values()] for own in (first, second)]
    if forms[0] == forms[1] and (steps := _first_difference(first, second)) is not None:
        fail("export", f"{steps[0].layer} uses something that changes on {what}, {_CAUSES}")


def _order_of(cells: Tensor) -> Tensor:
    order: Tensor = torch.unique(cells, dim=0, return_inverse=True)[1].argsort()
    return order


def _matches(result: Output, wanted: Port, is_dense: bool, tolerance: float) -> bool:
    got, values = result.values.cpu().double(), wanted.features.cpu().double()
    if got.numel() != values.numel() or (is_dense and got.shape[1:] != values.shape[1:]):
        return False
    if not got.numel():
        return True
    values = values.reshape(got.shape)
    if wanted.cells is not None and not wanted.cells.is_list:
        own, cells = result.coordinates.cpu(), wanted.cells.coordinates().cpu()
        if not torch.equal(own, cells):  # a sum of sparse tensors may order its rows by their sizes
            mine, theirs = _order_of(own), _order_of(cells)
            if not torch.equal(own[mine], cells[theirs]):
                return False
            got, values = got[mine], values[theirs]
    largest = float(values.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(got, values, 0, tolerance * largest, equal_nan=True)


def find_mismatch(
    model: _native.Model,
    frame: list[Port],
    wanted: list[Port],
    first: Recorder,
    second: Recorder,
    what: str,
) -> str | None:
    """`first` recorded the model, and `second` the module on this frame."""
    arrays = []
    for own in frame:
        arrays += [own.features] if own.cells is None else [own.features, own.cells.coordinates()]
    batch_size = max(1 if own.cells is None else own.cells.batch_size for own in frame)
    results = Engine(model, dtype=frame[0].features.dtype, batch_size=batch_size).run(*arrays)
    # A model has one scalar type, and so leaves out any rounding to a narrower one.
    tolerance = max(_TOLERANCES.get(dtype, 0) for dtype in first.dtypes)
    if frame[0].features.is_cuda:  # there PyTorch's hardswish has a float32 sixth even in float64
        tolerance = max(tolerance, 1e-6)
    for index, (name, node) in enumerate(first.outputs):
        is_dense = first.layouts[name] == "dense"
        if len(wanted) == len(results) and _matches(
            results[index], wanted[index], is_dense, tolerance
        ):
            continue
        steps = _first_difference(first, second)
        return (
            f"the output '{name}' of the model differs from the module's on {what}: "
            f"{(steps[0] if steps else first.steps[node]).layer} may depend on something that a "
            f"model cannot follow, {_CAUSES}"
        )
    return None

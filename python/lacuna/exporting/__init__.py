"""From a PyTorch network to a model file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from .._basics import fail
from ..engine import Engine
from ..spconv.pytorch.core import SparseConvTensor
from ..torch import _table
from ..torch.sets import CoordinateSet
from ..torch.tensor import SparseTensor
from .recorder import Recorder
from .values import Foreign, Traced

# How far the model may be from the network, as a share of an output's largest value. Folded batch
# norms round differently, and a number that was taken for a constant is off by far more.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.2}


class _Input(NamedTuple):
    given: Any
    features: Tensor
    cells: CoordinateSet | None


def export(module: torch.nn.Module, example: Any, path: str | os.PathLike[str]) -> None:
    """Writes what `module`, in evaluation mode, does to `example` as a model file.

    The example is a sparse tensor of either interface, a plain [N, C] tensor such as points, or a
    tuple of those. The module may return such tensors or dense grids, alone or in tuples, lists and
    dicts. Before anything is written, the model must match the module on the example and on a
    second frame.
    """
    for name, layer in module.named_modules():
        if layer.training:
            fail(
                "export", f"got {repr(name) if name else 'a module'} in training mode; call eval()"
            )
    examples = example if isinstance(example, tuple) else (example,)
    with torch.inference_mode(False), torch.no_grad():
        frames = [_make_frame(examples, is_changed) for is_changed in (False, True, False)]
        first = frames[0][0].features
        if first.dtype not in _TOLERANCES:
            fail("export", f"got features of {first.dtype}, expected floating-point ones")
        with torch.autocast(first.device.type, enabled=False):
            model = _record(module, frames.pop())
            batch_size = max(1 if own.cells is None else own.cells.batch_size for own in frames[0])
            engine = Engine(model, dtype=first.dtype, batch_size=batch_size)
            for frame, what in zip(frames, ("the example", "a frame with other cells and values")):
                _compare(module, engine, frame, what)
    model.save(os.fsencode(path))


def _make_frame(examples: tuple[Any, ...], is_changed: bool) -> list[_Input]:
    """Copies of the examples, which the module may write to."""
    has_grid = not all(isinstance(example, Tensor) for example in examples)
    frame, made = [], {}
    for example in examples:
        is_sparse = isinstance(example, (SparseTensor, SparseConvTensor))
        features = example.features if is_sparse else example
        if not isinstance(features, Tensor) or features.dim() != 2 or not len(features):
            fail(
                "export",
                f"got the example {example!r:.80}, expected a tensor with rows of channels",
            )
        rows = torch.arange(len(features), device=features.device)
        if is_changed and (is_sparse or not has_grid):
            rows = rows[rows % 3 != 1]
        features = features[rows] * (0.875 if is_changed else 1)
        if isinstance(example, SparseTensor):
            key: object = example.coords.handle.identity
            if key not in made:
                made[key] = example.coords.with_rows(example.coordinates[rows], example.batch_size)
            frame.append(_Input(SparseTensor(features, made[key]), features, made[key]))
        elif isinstance(example, SparseConvTensor):
            grid = example.spatial_shape, example.batch_size
            own: Any = SparseConvTensor(features, example.indices[rows], *grid)
            own = made.setdefault(id(example.indices), own).replace_feature(features)
            if own._sites().repeats is not None:
                fail(
                    "export", "got an example with repeated cells, which an engine would leave out"
                )
            frame.append(_Input(own, features, own._sites().cells))
        else:
            frame.append(_Input(features, features, None))
    return frame


def _outputs_of(result: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(result, (SparseTensor, SparseConvTensor)):
        yield name or "output", result.features
    elif isinstance(result, Tensor):
        yield name or "output", result
    elif isinstance(result, Mapping):
        for key, part in result.items():
            yield from _outputs_of(part, f"{name}.{key}" if name else str(key))
    elif isinstance(result, (tuple, list)):
        for index, part in enumerate(result):
            yield from _outputs_of(part, f"{name or 'output'}{'.' if name else ''}{index}")
    elif result is not None:
        fail("export", f"the module returns a {type(result).__name__} as {name or 'its result'}")


def _sparse_results(result: Any) -> Iterator[SparseTensor | SparseConvTensor]:
    if isinstance(result, (SparseTensor, SparseConvTensor)):
        yield result
    elif isinstance(result, (Mapping, tuple, list)):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _sparse_results(part)


def _record(module: torch.nn.Module, frame: list[_Input]) -> _native.Model:
    recorder = Recorder(module, frame[0].features.dtype)
    for index, own in enumerate(frame):
        recorder.add_input(f"input{index}" if len(frame) > 1 else "input", own.features, own.cells)
        if isinstance(own.given, SparseConvTensor) and own.cells is not None:
            recorder.note_coordinates(own.given.indices, own.cells)

    def leave(*_: object) -> None:
        recorder.layers.pop()

    with ExitStack() as stack:
        for path, layer in module.named_modules():
            place = path, type(layer).__name__
            enter: Any = lambda *_, place=place: recorder.layers.append(place)
            stack.enter_context(layer.register_forward_pre_hook(enter))
            stack.enter_context(layer.register_forward_hook(leave))
        _table.export.recorder = recorder
        stack.callback(setattr, _table.export, "recorder", None)
        stack.enter_context(recorder)
        result = module(*(own.given for own in frame))
        for x in _sparse_results(result):
            recorder.check_output(
                x.features, x.coords if isinstance(x, SparseTensor) else x._sites().cells
            )

    outputs = []
    for name, tensor in _outputs_of(result):
        value = recorder.value_of(tensor)
        if isinstance(value, Foreign):
            recorder.refuse(value)
        if not isinstance(value, Traced):
            fail("export", f"the output '{name}' does not depend on the features of an input")
        if any(value.node == node for _, node in outputs) or value.node < len(frame):
            value = Traced(recorder.add(_table.operation("Scale"), value.node))  # it needs a name
        outputs.append((name, value.node))
    if not outputs:
        fail("export", "the module returns no tensor")
    return recorder.graph.finish(outputs)


def _compare(module: torch.nn.Module, engine: Engine, frame: list[_Input], what: str) -> None:
    arrays = []
    for own in frame:
        arrays += [own.features] if own.cells is None else [own.features, own.cells.coordinates()]
    results = engine.run(*arrays)
    wanted = list(_outputs_of(module(*(own.given for own in frame))))
    tolerance = _TOLERANCES[frame[0].features.dtype]
    for index, name in enumerate(engine.output_names):
        got = results[index].values.double().flatten()
        values = wanted[index][1].double().flatten() if len(wanted) == len(results) else None
        if values is not None and values.shape == got.shape:
            largest = float(values.nan_to_num(0, 0, 0).abs().max()) if len(got) else 0
            if torch.allclose(got, values, 0, tolerance * largest, equal_nan=True):
                continue
        fail(
            "export",
            f"the output '{name}' of the model differs from the module's on {what}. The module may "
            "use random numbers, or take a row count or a value of the frame into Python",
        )

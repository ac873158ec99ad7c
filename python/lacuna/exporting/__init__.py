"""From a PyTorch network to a model file."""

from __future__ import annotations

import copy
import os
from contextlib import ExitStack
from typing import Any

import torch

from .._basics import fail
from .._native import Model
from ..engine import encoded_path
from ..spconv.pytorch.core import SparseConvTensor
from ..torch import _table
from .branches import check_branches
from .checks import check_same_numbers, find_mismatch
from .frames import Change, Port, check_examples, make_frame, outputs_of
from .methods import MethodWatcher, counted_len
from .recorder import Recorder

_FRAMES: dict[Change, str] = {
    "none": "the example",
    "thinned": "a frame with fewer rows",
    "doubled": "a larger batch",
}


def export(module: torch.nn.Module, example: Any, path: str | os.PathLike[str]) -> None:
    """Writes what `module`, in evaluation mode, does to `example` as a model file.

    The example is a sparse tensor of either interface, a plain [N, C] tensor such as points, or a
    tuple of those. The module may return such tensors or dense grids, alone or in tuples, lists and
    dicts. Before anything is written, the model must match the module on the example, on a frame
    with fewer rows and, if the module takes one, on a larger batch.
    """
    destination = encoded_path("export", path)
    if not isinstance(module, torch.nn.Module):
        fail("export", f"got a {type(module).__name__}, expected a torch.nn.Module")
    for name, layer in module.named_modules():
        if layer.training:
            fail(
                "export", f"got {repr(name) if name else 'a module'} in training mode; call eval()"
            )
    examples = example if isinstance(example, tuple) else (example,)
    check_examples(examples)
    with torch.inference_mode(False), torch.no_grad():
        model, mismatch = _make_model(module, examples)
        if mismatch is not None and not _matches_in_float64(module, examples):
            fail("export", mismatch)
    model.save(destination)


def _make_model(module: torch.nn.Module, examples: tuple[Any, ...]) -> tuple[Model, str | None]:
    """With the first way in which its results differ from the module's."""
    frame = make_frame(examples, "none")
    with torch.autocast(frame[0].features.device.type, enabled=False):
        module(*(own.given for own in frame))  # so that its own errors come as they are
        recorded = _record(module, make_frame(examples, "none"))
        check_branches(recorded, lambda branch: _run(module, make_frame(examples, "none"), branch))
        model, mismatch = recorded.graph.finish(recorded.outputs), None
        for change, what in _FRAMES.items():
            frame = make_frame(examples, change)
            try:
                wanted = list(outputs_of(module(*(own.given for own in frame))))
            except Exception as error:  # noqa: BLE001
                if change == "doubled":
                    continue  # it is written for one batch size, so there is nothing to match
                fail("export", f"the module runs on the example, but not on {what}: {error}")
            again = _record(module, make_frame(examples, change))
            check_same_numbers(recorded, again, what)
            frame = make_frame(examples, change)
            mismatch = mismatch or find_mismatch(model, frame, wanted, recorded, again, what)
        module(*(own.given for own in make_frame(examples, "none")))  # so that it keeps no Count
    return model, mismatch


def _matches_in_float64(module: torch.nn.Module, examples: tuple[Any, ...]) -> bool:
    """Rounding can tip a comparison, and so change a result by any amount."""
    wide = tuple(
        own.replace_feature(own.features.double())
        if isinstance(own, SparseConvTensor)
        else own.double()
        for own in examples
    )
    try:
        return _make_model(copy.deepcopy(module).double(), wide)[1] is None
    except Exception:  # noqa: BLE001
        return False


def _run(module: torch.nn.Module, frame: list[Port], recorder: Recorder) -> list[Port]:
    for own in frame:
        recorder.add_input(own.name, own.features, own.cells)
        if isinstance(own.given, SparseConvTensor) and own.cells is not None:
            recorder.note_coordinates(own.given.indices, own.cells)
            own.given.batch_size = recorder.count_of(own.cells, True)

    def leave(*_: object) -> None:
        recorder.layers.pop()

    with ExitStack() as stack:
        for path, layer in module.named_modules():
            if layer is not module:
                place = path, type(layer).__name__
                enter: Any = lambda *_, place=place: recorder.layers.append(place)
                stack.enter_context(layer.register_forward_pre_hook(enter, prepend=True))
                stack.enter_context(layer.register_forward_hook(leave))
        _table.export.recorder = recorder
        stack.callback(setattr, _table.export, "recorder", None)
        stack.callback(setattr, recorder.counts, "is_open", False)
        stack.enter_context(counted_len())
        stack.enter_context(recorder)
        stack.enter_context(MethodWatcher(recorder))
        outputs = list(outputs_of(module(*(own.given for own in frame))))
    if recorder.refusal is not None:
        recorder.refuse(recorder.refusal)
    return outputs


def _record(module: torch.nn.Module, frame: list[Port]) -> Recorder:
    """The module has run on such a frame before, so any error now comes from recording it."""
    recorder = Recorder(module, frame[0].features.dtype)
    try:
        outputs = _run(module, frame, recorder)
    except (RuntimeError, TypeError, ValueError, AttributeError) as error:
        if recorder.refusal is not None:
            recorder.refuse(recorder.refusal)
        if str(error).startswith("lacuna::export"):
            raise
        fail("export", f"{recorder.layer()} does what a model file cannot hold: {error}")
    if not outputs:
        fail("export", "the module returns no tensor")
    for own in outputs:
        if any(own.name == other.name for other in frame) or own.name in dict(recorder.outputs):
            fail("export", f"got the output name '{own.name}', which is taken; choose another key")
        recorder.add_output(own.name, own.features, own.cells)
    return recorder

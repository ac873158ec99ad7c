"""Runs a module down each branch that it takes on a row count or the batch size.

A model holds one graph, so every branch must make that graph, or else reject the frame. A branch
for a set without rows may do anything to the features of that set.
"""

from __future__ import annotations

import dis
import hashlib
from collections import deque
from collections.abc import Callable, Hashable

from torch import Tensor

from .._basics import fail
from .._native import Error
from .frames import Port
from .recorder import Recorder

_MOST_BRANCHES = 200
_EMPTY = -2


class _Meanings:
    """Gives equal numbers to the values of two recordings that are equal on one branch."""

    def __init__(self, branch: Recorder, digests: dict[int, tuple[Tensor, bytes]]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._empty: set[int] = set()
        self._digests = digests
        self.of_branch = self.of(branch, branch.counts.empty_sets())

    def _content(self, content: object) -> Hashable:
        if not isinstance(content, Tensor):
            return content
        if id(content) not in self._digests:
            digest = hashlib.sha256(content.reshape(-1).numpy().data).digest()
            self._digests[id(content)] = content, digest
        return content.shape, self._digests[id(content)][1]

    def of(self, recorder: Recorder, empty_sets: set[int]) -> dict[int, int]:
        found: dict[int, int] = {}
        for node, step in recorder.steps.items():
            is_constant = isinstance(step.content, Tensor)
            cells = node if is_constant else recorder.graph.set_of(node)
            inputs = tuple(found.get(own, -1) for own in step.inputs)
            place = node if not inputs and not is_constant else found.get(cells)
            key = self._content(step.content), inputs, place
            number = self._numbers.setdefault(key, len(self._numbers))
            sources = recorder.sources_of(node) if cells == node else [cells]
            if node in empty_sets:
                self._empty.add(number)
            is_derived = bool(sources) and all(found.get(own) == _EMPTY for own in sources)
            is_empty = (number in self._empty or is_derived) and node not in recorder.dense_nodes
            found[node] = _EMPTY if is_empty else number
        return found


def _is_guard(error: Exception, branch: Recorder) -> bool:
    """Whether the module raised it straight after a comparison, as an `assert` does."""
    place = error.__traceback__
    while place is not None and place.tb_next is not None:
        place = place.tb_next
    if place is None or isinstance(error, Error) or not branch.counts.has_just_compared:
        return False
    return place.tb_frame.f_code.co_code[place.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def _agrees(
    model: Recorder,
    branch: Recorder,
    run: Callable[[Recorder], list[Port]],
    digests: dict[int, tuple[Tensor, bytes]],
) -> bool:
    try:
        for name, _, features, cells in run(branch):
            subject = branch.counts.subject_of(branch.value_of(cells), cells)
            if features.numel() and branch.counts.range_of(subject)[1]:
                branch.add_output(name, features, cells)
    except Exception as error:  # noqa: BLE001
        if _is_guard(error, branch):
            return True
        # The frame's real rows may have caused it, which is harmless if no output has any rows.
        branch.outputs.clear()
    meanings = _Meanings(branch, digests)
    wanted = meanings.of(model, set())

    def with_rows(recorder: Recorder, numbers: dict[int, int]) -> dict[str, int]:
        return {name: numbers[node] for name, node in recorder.outputs if numbers[node] != _EMPTY}

    return with_rows(model, wanted) == with_rows(branch, meanings.of_branch)


def check_branches(model: Recorder, run: Callable[[Recorder], list[Port]]) -> None:
    """`run` applies the module to the example under a recorder, as it did under `model`."""
    waiting: deque[list[bool]] = deque()
    digests: dict[int, tuple[Tensor, bytes]] = {}

    def add_alternatives(recorder: Recorder, first: int) -> None:
        answers = [choice.answer for choice in recorder.counts.choices]
        waiting.extend([*answers[:i], not answers[i]] for i in range(first, len(answers)))

    add_alternatives(model, 0)
    tried = 0
    while waiting:
        forced, tried = waiting.popleft(), tried + 1
        branch = model.another(forced)
        is_right = _agrees(model, branch, run, digests)
        choices = branch.counts.choices[: len(forced)]
        layer = choices[-1].layer if choices else branch.layer()
        if not is_right:
            fail(
                "export",
                f"{layer} branches on a row count or the batch size, and a model holds only one "
                "branch",
            )
        add_alternatives(branch, len(forced))
        if tried + len(waiting) > _MOST_BRANCHES:
            fail(
                "export",
                f"{layer} and others compare row counts in more than {_MOST_BRANCHES} ways, which "
                "are too many to check",
            )

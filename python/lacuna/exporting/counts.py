"""Row counts and batch sizes as the network's own code sees them during an export.

They differ from frame to frame, so none may become a plain number. Comparing one is allowed, since
the export then tries both answers.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch

from .values import Cells, Foreign, Traced, Value

if TYPE_CHECKING:
    from .recorder import Recorder

# What a count counts: this, the node of a set, or a tuple for anything less plain.
SAMPLES = "samples"


class Choice(NamedTuple):
    """The answer to a comparison that other frames may answer differently."""

    layer: str
    answer: bool


class Counts:
    """What one recording has assumed. Its first choices get the `forced` answers."""

    def __init__(self, recorder: Recorder, forced: Sequence[bool]) -> None:
        self.recorder: Recorder = weakref.proxy(recorder)  # a cycle would keep all its tensors
        self._forced = forced
        self.choices: list[Choice] = []
        self.is_open = True
        self.has_just_compared = False
        self._ranges: dict[Hashable, tuple[float, float]] = {SAMPLES: (1, math.inf)}
        self._answers: dict[Hashable, bool] = {}

    def subject_of(self, value: Value | None, thing: object, axis: int = 0) -> Hashable | None:
        """What this axis of a tensor or a set counts, or None if it is the same in all frames."""
        if not isinstance(value, (Traced, Cells)):
            return "extent", id(thing), axis
        if isinstance(value, Traced) and value.layout in ("row", "number", "dense"):
            return SAMPLES if value.layout == "dense" and axis == value.batch_axis else None
        if axis != 0 or self.recorder.is_total(value.node):
            return None
        is_pooled = self.recorder.is_pooled(value.node)
        return SAMPLES if is_pooled else self.recorder.graph.set_of(value.node)

    def count(self, number: int, subject: Hashable | None) -> Any:
        return number if subject is None else Count(number, self, subject)

    def empty_sets(self) -> set[int]:
        return {own for own, (_, most) in self._ranges.items() if isinstance(own, int) and not most}

    def range_of(self, subject: Hashable) -> tuple[float, float]:
        if isinstance(subject, int) and self._is_empty(subject, self.empty_sets(), {}):
            return 0, 0
        return self._ranges.get(subject, (0, math.inf))

    def _is_empty(self, node: int, given: set[int], known: dict[int, bool]) -> bool:
        if given and node not in known:
            sources = self.recorder.sources_of(node)
            is_derived = bool(sources) and all(self._is_empty(own, given, known) for own in sources)
            known[node] = node in given or is_derived
        return known.get(node, False)

    def _choose(self, real: bool) -> bool:
        index = len(self.choices)
        answer = self._forced[index] if index < len(self._forced) else bool(real)
        self.choices.append(Choice(self.recorder.layer(), answer))
        return answer

    def _is_at_least(self, count: Count, bound: int) -> bool:
        """Whether what `count` counts, without its factor, reaches `bound`."""
        least, most = self.range_of(count.subject)
        if not least < bound <= most:
            return least >= bound
        answer = self._choose(count.number >= bound * count.factor)
        self._ranges[count.subject] = (bound, most) if answer else (least, bound - 1)
        return answer

    def compare(self, relation: Callable[[Any, Any], bool], count: Count, other: Any) -> bool:
        self.has_just_compared = True
        if count.key() == key_of(other):
            return relation(0, 0)
        if isinstance(other, Count) or not count.factor or not math.isfinite(other):
            question = relation, count.key(), key_of(other)
            if question not in self._answers:
                self._answers[question] = self._choose(relation(count.number, number_of(other)))
            return self._answers[question]
        bound = other / count.factor
        # Only the questions are asked whose answers matter to this relation.
        below, equal, above = (relation(own, 0) for own in (-1, 0, 1))
        if below != equal and not self._is_at_least(count, math.ceil(bound)):
            return below
        return (
            above if equal != above and self._is_at_least(count, math.floor(bound) + 1) else equal
        )

    def is_fixed(self, count: Count) -> bool:
        """As it is after `assert x.batch_size == 1`."""
        least, most = self.range_of(count.subject)
        return least == most and bool(count.factor) and count.number == least * count.factor

    def misuse(self) -> Foreign:
        reason = "uses a row count or the batch size as a number, which changes from frame to frame"
        return Foreign(self.recorder.layer(), reason)


class Count(torch.SymInt):
    """It is no int, whose value Python could read unnoticed, but PyTorch takes it for a size.

    It is `factor` times its subject. A factor of 0 stands for any other result of arithmetic.
    """

    __array_ufunc__ = None

    def __init__(self, number: Any, counts: Counts, subject: Hashable, factor: int = 1) -> None:
        self.number, self.counts, self.subject, self.factor = number, counts, subject, factor

    def key(self) -> Hashable:
        return self.subject, self.factor

    def is_free(self) -> bool:
        return self.counts.is_open and not self.counts.is_fixed(self)

    def plain(self) -> Any:
        if self.is_free():
            self.counts.recorder.refuse(self.counts.misuse())
        return self.number

    def __index__(self) -> int:
        return operator.index(self.plain())

    def __int__(self) -> int:
        return int(self.plain())

    def __float__(self) -> float:
        return float(self.plain())

    def __hash__(self) -> int:
        if self.is_free():  # code that caches by shape, as einops does, expects this of a SymInt
            raise TypeError("a row count or a batch size cannot be a key")
        return hash(self.number)

    @property
    def node(self) -> NoReturn:
        """Whatever else PyTorch does with a size starts here."""
        self.counts.recorder.refuse(self.counts.misuse())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __repr__(self) -> str:
        return repr(self.number)

    def __format__(self, form: str) -> str:
        return format(self.number, form)

    def __deepcopy__(self, memo: object) -> Count:
        return self


def number_of(given: Any) -> Any:
    return given.number if isinstance(given, Count) else given


def key_of(given: Any) -> Any:
    return given.key() if isinstance(given, Count) else given


def _comparison(relation: Callable[[Any, Any], bool]) -> Callable[[Count, Any], Any]:
    def method(self: Count, other: Any) -> Any:
        if not isinstance(other, (Count, Real)):
            return NotImplemented
        if not self.counts.is_open:
            return relation(self.number, number_of(other))
        return self.counts.compare(relation, self, other)

    return method


def _arithmetic(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Count, *others: Any) -> Any:
        if not all(isinstance(other, (Count, Real)) for other in others):
            return NotImplemented
        terms = (*others, self) if is_reflected else (self, *others)
        number = function(*map(number_of, terms))
        if not any(isinstance(term, Count) and term.is_free() for term in terms):
            return number
        if self.factor and others and type(others[0]) is int and others[0] > 0:
            divides = function is operator.floordiv and not is_reflected
            if function is operator.mul or (divides and self.factor % others[0] == 0):
                return Count(number, self.counts, self.subject, function(self.factor, others[0]))
        return Count(number, self.counts, (function, *map(key_of, terms)), 0)

    return method


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
_UNARY: list[Any] = [operator.neg, operator.pos, abs, round, math.floor, math.ceil, math.trunc]

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Count, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name in _BINARY.split():
    setattr(Count, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__")))
    setattr(Count, f"__r{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), True))
for _function in _UNARY:
    setattr(Count, f"__{_function.__name__}__", _arithmetic(_function))

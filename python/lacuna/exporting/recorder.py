"""Watches a forward pass, and writes what it sees into a graph of the library's operations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from .. import _native
from .._basics import SCALARS, fail
from ..torch._exchange import share
from ..torch._table import domain_attributes, operation
from ..torch.sets import CoordinateSet
from .counts import SAMPLES, Count, Counts
from .rules import translate
from .values import Cells, Foreign, Layout, Traced, Unsupported, Value

# These take only a type and a device from their tensor.
_FACTORIES = ("new_zeros", "new_ones", "new_full")


class Step(NamedTuple):
    """A node of the graph, as far as two recordings are compared."""

    layer: str
    content: _native.Op | Tensor  # equal operations are one object
    inputs: tuple[int, ...] = ()


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_flatten(tree)[0] if isinstance(leaf, Tensor)]


def _place_of(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class Recorder(TorchDispatchMode):
    """PyTorch reports its operations through the dispatcher, and ours call `record`."""

    def __init__(
        self, module: torch.nn.Module, dtype: torch.dtype, forced: Sequence[bool] = ()
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call,unused-ignore]
        self.graph = _native.Graph(SCALARS.index(str(dtype).removeprefix("torch.")))
        self.steps: dict[int, Step] = {}
        self.outputs: list[tuple[str, int]] = []
        self.layouts: dict[str, Layout] = {}  # of the outputs
        self.dtypes = {dtype}  # of all traced tensors
        self.dense_nodes: set[int] = set()
        self.batch_size = 1
        self.counts = Counts(self, forced)
        self.cause: Foreign | None = None  # while it is set, all results are foreign
        self.refusal: Foreign | None = None  # kept, in case the module catches the exception
        self._subject = module, dtype
        self.layers = [("", type(module).__name__)]  # path and class of each that is running
        self._known: dict[int, tuple[object, Value]] = {}  # holding them keeps their ids apart
        self._sets: dict[int, CoordinateSet] = {}
        self._constants: dict[object, tuple[Tensor, int]] = {}
        self._input_count = 0
        self._names: set[str] = set()
        self._uses: Counter[str] = Counter()
        self._copies: list[Tensor] = []  # held so that their addresses stay theirs
        state = [*module.named_parameters(), *module.named_buffers()]
        self._owners = {name.rpartition(".")[0] for name, own in state if own.dim() > 1}
        self._state = {(own.data_ptr(), own.numel()): (name, own) for name, own in state}

    def another(self, forced: Sequence[bool]) -> Recorder:
        """For the same module, whose first comparisons of counts get these answers."""
        return Recorder(*self._subject, forced)

    def layer(self) -> str:
        path, kind = self.layers[-1]
        return f"the layer '{path}' ({kind})" if path else f"the module ({kind})"

    def refuse(self, cause: Foreign) -> NoReturn:
        self.refusal = self.refusal or cause
        fail("export", f"{cause.layer} {cause.reason}")

    def value_of(self, thing: object) -> Value | None:
        known = self._known.get(id(thing))
        return None if known is None else known[1]

    def bind(self, thing: object, value: Value) -> None:
        self._known[id(thing)] = thing, value
        if isinstance(thing, Tensor) and isinstance(value, Traced):
            self.dtypes.add(thing.dtype)
            if value.layout == "dense":
                self.dense_nodes.add(value.node)
        if isinstance(thing, CoordinateSet) and isinstance(value, Traced):
            self._sets.setdefault(self.graph.set_of(value.node), thing)

    def _content_of(self, node: int) -> object:
        return None if node < 0 else self.steps[node].content

    def add(self, op: _native.Op, *inputs: int, name: str | None = None) -> int:
        stem = name or self.layers[-1][0] or "forward"
        # A file names a convolution's parameters after its node, so that gets the bare name.
        is_weighted = len(inputs) == 5 and isinstance(self._content_of(inputs[1]), Tensor)
        label = stem
        if stem in self._names or (stem in self._owners and not is_weighted and name is None):
            self._uses[stem] += 1
            label = f"{stem}#{self._uses[stem]}"
        self._names.add(label)
        try:
            node = self.graph.add(op, inputs, label)
        except _native.InvalidArgument as error:
            raise Unsupported(f"does what a model file cannot hold: {error}") from error
        self.steps.setdefault(node, Step(self.layer(), op, inputs))  # equal sets share a node
        return node

    def add_input(self, name: str, features: Tensor, cells: CoordinateSet | None) -> None:
        shared = self.value_of(cells)
        settings: dict[str, Any] = {"is_list": True, **domain_attributes([(0, 0)] * 3)}
        if cells is not None:
            self.batch_size = cells.batch_size
            settings = domain_attributes(cells.handle.axes)
            settings["stride"] = (*cells.stride, 1)[:4]
            settings["refinement"] = (*cells.handle.refinement, 1)[:4]
            settings["cells_of"] = shared.node if isinstance(shared, Traced) else None
        node = self.add(operation("Input", channels=features.shape[1], **settings), name=name)
        self._input_count += 1
        self.bind(features, Traced(node))
        if cells is not None and shared is None:
            self.bind(cells, Traced(node))

    def constant(self, values: Tensor, is_weight: bool = False) -> int:
        """A matrix, or a single row. A layer's weights can be trained after loading."""
        if self.value_of(values) is not None:
            raise Unsupported("has weights that depend on the input")
        key = _place_of(values), 0 if values.is_inference() else values._version
        if key not in self._constants:
            name, own = self._state.get((values.data_ptr(), values.numel()), ("", None))
            matrix = values.detach().to("cpu", torch.float64, copy=True)
            node = self.graph.add_constant(
                share(matrix if matrix.dim() == 2 else matrix.reshape(1, -1)),
                "" if name in self._names else name,
                is_weight if own is None else own.requires_grad or is_weight,
            )
            self._names.add(name)
            self._constants[key] = values, node
            self.steps[node] = Step(self.layer(), matrix)
        return self._constants[key][1]

    def _node_of(self, operand: Any) -> int:
        """`operand` is as in `_operations.Operand`, or a set or a cloud."""
        if operand is None:
            return -1
        if not isinstance(operand, tuple):
            value = self.value_of(operand)
            if not isinstance(value, Traced):
                raise Unsupported("uses cells that do not follow from those of an input")
            return value.node
        features, cells = operand
        if cells is None:
            return self.constant(features, True)
        value = self.value_of(features)
        if not isinstance(value, Traced) or value.layout != "matrix":
            raise Unsupported("gets features that are no matrix made from those of an input")
        if cells.is_list and self.graph.is_list(value.node):
            if self.value_of(cells) is None:
                self.bind(cells, value)
            return self.on_list(value.node, self._node_of(cells))
        if self.graph.set_of(value.node) != self.graph.set_of(self._node_of(cells)):
            raise Unsupported("gets the features of one set of cells on another")
        return value.node

    def is_pooled(self, node: int) -> bool:
        """Whether it has a row for each sample."""
        maker = self._content_of(self.graph.set_of(node))
        return any(maker is operation("SampleMap", divisor=own) for own in ("none", "active"))

    def is_total(self, node: int) -> bool:
        """Whether it has one row, whatever the frame."""
        maker = self._content_of(self.graph.set_of(node))
        kinds = ("sum", "mean", "channel_sums", "channel_means")
        return any(maker is operation("Total", kind=own) for own in kinds)

    def sources_of(self, node: int) -> list[int]:
        """The sets from whose cells this one is derived. It has no rows if they have none."""
        if self.graph.is_list(node):
            return []
        inputs = [own for own in self.steps[node].inputs if own >= 0]
        return [
            self.graph.set_of(own) for own in inputs if not torch.is_tensor(self._content_of(own))
        ]

    def count_of(self, cells: CoordinateSet, is_batch_size: bool) -> Any:
        """Its rows or its batch size, for the network's own code."""
        if is_batch_size:
            return self.counts.count(cells.handle.batch_size, SAMPLES)
        subject = self.counts.subject_of(self.value_of(cells), cells)
        return self.counts.count(cells.handle.rows, subject)

    def size_for_set(self, size: Any, is_batch_size: bool) -> Any:
        """A count may size a new set, since that set's sizes are counts again."""
        is_own = isinstance(size, Count) and (not is_batch_size or size.key() == (SAMPLES, 1))
        return size.number if is_own else size

    def note_foreign(self, given: Any, results: Any, reason: str) -> None:
        """For a kernel of the library that no graph can hold."""
        if any(self.value_of(tensor) is not None for tensor in _tensors_in(given)):
            for result in _tensors_in(results):
                self.bind(result, Foreign(self.layer(), reason))

    def on_list(self, node: int, other: int) -> int:
        """Each plain input is a list of its own, even if it has a row for each of another's."""
        own = -1 if node < 0 else self.graph.set_of(node)
        if not 0 <= own < self._input_count or own == self.graph.set_of(other):
            return node
        return self.add(operation("WithCoords"), node, other)

    def _first_foreign(self, things: Any) -> Foreign | None:
        values = (self.value_of(leaf) for leaf in tree_flatten(things)[0])
        return next((value for value in values if isinstance(value, Foreign)), None)

    def record(self, op: _native.Op, operands: Sequence[Any], *results: object) -> None:
        self.counts.has_just_compared = False
        value: Value | None = self._first_foreign(list(operands))
        try:
            value = value or Traced(self.add(op, *map(self._node_of, operands)))
        except Unsupported as error:
            value = Foreign(self.layer(), str(error))
        for result in results:
            self.bind(result, value)

    def add_output(self, name: str, features: Tensor, cells: CoordinateSet | None) -> None:
        if (foreign := self._first_foreign([features, cells])) is not None:
            self.refuse(foreign)
        value = self.value_of(features)
        if not isinstance(value, Traced):
            fail("export", f"the output '{name}' does not depend on the features of an input")
        node = value.node
        try:
            # A model gives features on the cells that they were made on, and on no others.
            if cells is not None:
                self._node_of((features, cells))
            if not self.steps[node].inputs or any(node == own for _, own in self.outputs):
                copy = operation("Scale")  # each output needs a node to carry its name
                if value.layout == "dense":
                    axes = tuple(range(features.dim()))
                    copy = operation("RearrangeDense", is_transpose=True, dims=axes)
                node = self.add(copy, node)
                if value.layout == "dense":
                    self.dense_nodes.add(node)
        except Unsupported as error:
            self.refuse(Foreign(f"the output '{name}' of {self.steps[node].layer}", str(error)))
        self.outputs.append((name, node))
        self.layouts[name] = value.layout

    def record_dense(
        self, x: Tensor, cells: CoordinateSet, y: Tensor, channels_first: bool
    ) -> None:
        extents = cells.spatial_shape
        if len(extents) != 3:
            return self.bind(y, Foreign(self.layer(), "makes a dense grid of four axes"))
        self.record(operation("ScatterDense", has_extents=True, extents=extents), [(x, cells)], y)
        if isinstance(value := self.value_of(y), Traced):
            node = value.node
            self.dense_nodes.add(node)
            if not channels_first:
                op = operation("RearrangeDense", is_transpose=True, dims=(0, 2, 3, 4, 1))
                node = self.add(op, node)
                self.dense_nodes.add(node)
            if y.dim() != 5:
                node = self.add(operation("RearrangeDense", dims=(-1, *y.shape[1:])), node)
            self.bind(y, Traced(node, "dense"))

    def are_always_same(self, a: CoordinateSet, b: CoordinateSet) -> bool:
        first, second = self.value_of(a), self.value_of(b)
        if isinstance(first, Traced) and isinstance(second, Traced) and not a.is_list:
            return self.graph.set_of(first.node) == self.graph.set_of(second.node)
        return a.handle.identity == b.handle.identity

    def note_coordinates(self, coordinates: Tensor, cells: CoordinateSet) -> None:
        value = self.value_of(cells)
        if isinstance(value, Traced):
            value = Cells(self.graph.set_of(value.node))
        if value is not None:
            self.bind(coordinates, value)

    def note_copy(self, coordinates: Tensor, copy: Tensor) -> None:
        """For the same cells with more or fewer axes of extent 1."""
        if (value := self.value_of(coordinates)) is not None:
            self.bind(copy, value)

    def note_new_set(self, cells: CoordinateSet, coordinates: Tensor) -> None:
        """A set that is made from the unchanged coordinates of another is that set again."""
        value = self.value_of(coordinates)
        if isinstance(value, Cells):
            old = self._sets[value.node]
            if (old.handle.axes, old.batch_size) == (cells.handle.axes, cells.batch_size):
                cells.handle = old.handle
                return self.bind(cells, Traced(value.node))
            value = Foreign(self.layer(), "puts cells on a grid of another shape or batch size")
        if isinstance(value, Foreign):
            self.bind(cells, value)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, self.counts.has_just_compared = kwargs or {}, False
        result = func(*args, **kwargs)
        given = _tensors_in((args, kwargs))
        name = func.overloadpacket.__name__
        is_constant = name in _FACTORIES or all(self.value_of(tensor) is None for tensor in given)
        if is_constant and self.cause is None:
            if name == "_to_copy":
                self._note_conversion(given[0], result)
            return result
        if isinstance(result, (bool, int, float)):
            self.refuse(Foreign(self.layer(), "reads a value of the frame as a Python number"))
        schema = func._schema.arguments
        rest = [kwargs.get(own.name, own.default_value) for own in schema[len(args) :]]
        arguments, outputs = [*args, *rest], _tensors_in(result)
        values: Sequence[Value]
        try:
            foreign = self._first_foreign(given) or self.cause
            values = [foreign] if foreign else translate(self, func, arguments, outputs)
        except Unsupported as error:
            values = [Foreign(self.layer(), str(error))]
        spare = Foreign(self.layer(), f"uses a further result of {func}")
        for index, output in enumerate(outputs):
            is_foreign = isinstance(values[0], Foreign)
            self.bind(
                output, values[index] if index < len(values) else values[0] if is_foreign else spare
            )
        for own, argument in zip(schema, arguments):
            if own.alias_info is not None and own.alias_info.is_write:
                for written in _tensors_in(argument):
                    self._note_write(written)
        return result

    def _note_conversion(self, source: Tensor, copy: Tensor) -> None:
        """A parameter keeps its name in another type."""
        if (entry := self._state.get((source.data_ptr(), source.numel()))) is not None:
            self._state[copy.data_ptr(), copy.numel()] = entry
            self._copies.append(copy)

    def _note_write(self, written: Tensor) -> None:
        """What shares its memory has changed too."""
        value = self.value_of(written)
        partly = Foreign(self.layer(), "writes into a part of a tensor")
        if written._base is not None and self.value_of(written._base) is None:
            self.bind(written._base, partly)
        memory = written.untyped_storage().data_ptr()
        for other, _ in list(self._known.values()):
            if isinstance(other, Tensor) and other.untyped_storage().data_ptr() == memory:
                is_whole = value is not None and _place_of(other) == _place_of(written)
                self.bind(other, value if value is not None and is_whole else partly)

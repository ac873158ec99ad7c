# The extension, which python/native builds. An _Array is a DLPack capsule, or on the way in any
# object that speaks DLPack.

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor
from typing_extensions import TypeAlias

_Array: TypeAlias = Any
_Axes: TypeAlias = Sequence[tuple[int, int]]
_Operands: TypeAlias = Sequence[tuple[_Array | None, Handle | None]]
_Frame: TypeAlias = list[tuple[_Array | None, _Array]]
_Matrices: TypeAlias = tuple[Pattern, _Array]

version: str
backend: str

class Error(RuntimeError): ...
class InvalidArgument(Error, ValueError): ...
class FileError(Error, OSError): ...
class OutOfMemory(Error, MemoryError): ...

def attach(
    threads: Callable[[], int],
    device: Callable[[], int],
    stream: Callable[[int], int] | None,
    allocate: Callable[[int, int], int] | None,
    deallocate: Callable[[int], None] | None,
    shim: Sequence[int] | None,
) -> None: ...

class Handle:
    identity: int
    rows: int
    batch_size: int
    is_list: bool
    axes: list[tuple[int, int]]
    stride: list[int]
    refinement: list[int]

class Grid:
    def __init__(
        self, axes: _Axes, batch_size: int, stride: Sequence[int], refinement: Sequence[int], /
    ) -> None: ...

def make_set(coordinates: _Array, grid: Grid, /) -> Handle: ...
def group_rows(coordinates: _Array, grid: Grid, /) -> tuple[Handle, Handle, Handle]: ...
def make_list(rows: int, is_of_samples: bool, place: int, /) -> Handle: ...
def coordinates_of(handle: Handle, /) -> _Array: ...
def make_cloud(
    points: _Array,
    batches: _Array | None,
    grid: Grid,
    voxel_size: Sequence[float],
    origin: Sequence[float],
) -> Handle: ...

class Op:
    def __init__(self, name: str, attributes: Mapping[str, Any], /) -> None: ...
    def derive(self, inputs: _Operands, /) -> Handle: ...
    def compute(self, inputs: _Operands, /) -> _Array: ...
    def differentiate(
        self, inputs: _Operands, upstream: _Array, directions: Sequence[_Array], /
    ) -> list[_Array]: ...

# These take PyTorch's tensors, and overwrite their last arguments.
def attach_tensors(share: Callable[[Any], object], tensor: type, parameter: type, /) -> None: ...

class Convolution:
    def __init__(self, op: Op, algorithm: int, allow_tf32: bool, /) -> None: ...
    def output(
        self,
        x: Tensor,
        input: Handle,
        weights: Tensor,
        bias: Tensor | None,
        target: Handle,
        y: Tensor,
    ) -> None: ...
    def gradients(
        self,
        x: Tensor | None,
        input: Handle,
        weights: Tensor | None,
        upstream: Tensor,
        target: Handle,
        for_x: Tensor | None,
        for_weights: Tensor | None,
    ) -> None: ...

def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    is_rectified: bool,
    batches: Tensor | None,
    momentum: float,
    saved: Tensor | None,
    y: Tensor,
) -> None: ...
def batch_norm_gradients(
    upstream: Tensor,
    x: Tensor,
    saved: Tensor,
    is_training: bool,
    is_rectified: bool,
    for_x: Tensor,
    for_weight: Tensor,
    for_bias: Tensor,
    /,
) -> None: ...
def write_dense(x: Tensor, cells: Handle, channels_first: bool, dense: Tensor, /) -> None: ...
def allocate_on_host(shape: Sequence[int], scalar: int, /) -> _Array: ...

class VoxelSettings:
    def __init__(
        self,
        voxel_size: Sequence[float],
        low: Sequence[float],
        high: Sequence[float],
        max_voxels: int,
        max_points_per_voxel: int,
        /,
    ) -> None: ...

def make_voxels(
    points: _Array, settings: VoxelSettings, /
) -> tuple[_Array, _Array, _Array, _Array]: ...

class Graph:
    def __init__(self, scalar: int, /) -> None: ...
    def add(self, op: Op, inputs: Sequence[int], name: str, /) -> int: ...
    def add_constant(self, values: _Array, name: str, is_trained: bool, /) -> int: ...
    def set_of(self, value: int, /) -> int: ...
    def is_list(self, value: int, /) -> bool: ...
    def finish(self, outputs: Sequence[tuple[str, int]], /) -> Model: ...

class ModelInput:
    name: str
    channels: int
    is_list: bool

class Model:
    def inputs(self) -> list[ModelInput]: ...
    def output_names(self) -> list[str]: ...
    def has_ranges(self) -> bool: ...
    def summary(self) -> str: ...
    def save(self, path: bytes, /) -> None: ...

def load_model(path: bytes, is_as_shaped: bool | None) -> Model: ...

class Engine:
    def __init__(
        self,
        model: Model,
        element: int,
        grids: Sequence[_Axes],
        channels: Sequence[int],
        batch_size: int,
        is_int8: bool,
        allow_tf32: bool,
        /,
    ) -> None: ...
    def run(self, inputs: _Frame, /) -> _Frame: ...

class Pattern:
    shape: list[int]
    block: list[int]

class BatchShape:
    def __init__(self, shape: Sequence[int], block: Sequence[int], is_shared: bool, /) -> None: ...

def matrices_from_dense(shape: BatchShape, dense: _Array, /) -> _Matrices: ...
def matrices_from_triplets(shape: BatchShape, indices: _Array, values: _Array, /) -> _Matrices: ...
def matrices_to_dense(a: _Matrices, /) -> _Array: ...
def transpose_matrices(a: _Matrices, /) -> _Matrices: ...
def add_matrices(a: _Matrices, b: _Matrices, /) -> _Matrices: ...
def with_pattern(a: _Matrices, pattern: Pattern, /) -> _Matrices: ...
def multiply_matrices(a: _Matrices, b: _Matrices, target: Pattern | None) -> _Matrices: ...
def multiply_dense(a: _Matrices, x: _Array, /) -> _Array: ...
def outer_product(left: _Array, right: _Array, pattern: Pattern, /) -> _Matrices: ...
def choose_mask_tiles(matrix: _Array, /) -> _Array: ...

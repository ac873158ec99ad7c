"""Exports a module, and runs the file on frames that the export has not seen."""

import copy

import lacuna
import lacuna.spconv.pytorch as spconv
import lacuna.torch as lt
import numpy as np
import pytest
import torch

GRID = (6, 7, 8)
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-2, torch.bfloat16: 8e-2}


class Net(torch.nn.Module):
    """Calls `function(self, *inputs)`. The keywords become its layers and parameters."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def own_frame(rows, batch_size, channels=4, grid=GRID, **options):
    return lt.randn(grid, batch_size, channels, rows, dtype=torch.float64, **options)


def spconv_frame(rows, batch_size, channels=4, grid=GRID):
    x = own_frame(rows, batch_size, channels, (1,) * (3 - len(grid)) + tuple(grid))
    cells = x.coordinates
    indices = torch.cat([cells[:, :1], cells[:, -len(grid) :]], 1)
    return spconv.SparseConvTensor(x.features, indices, grid, batch_size)


def moved(x, device, dtype):
    if isinstance(x, spconv.SparseConvTensor):
        features, indices = x.features.to(device, dtype, copy=True), x.indices.to(device)
        return spconv.SparseConvTensor(features, indices, x.spatial_shape, x.batch_size)
    return x.to(device, dtype, copy=True)


def cells_of(x):
    """With at least three axes, as an engine has them."""
    if isinstance(x, lt.SparseTensor):
        return None if x.coords.is_list else x.coordinates
    if isinstance(x, spconv.SparseConvTensor):
        zeros = x.indices.new_zeros(len(x.indices), max(4 - x.indices.shape[1], 0))
        return torch.cat([x.indices[:, :1], zeros, x.indices[:, 1:]], 1)
    return None


def features_of(x):
    return x if torch.is_tensor(x) else x.features


def leaves(result):
    if isinstance(result, (dict, tuple, list)):
        parts = result.values() if isinstance(result, dict) else result
        return [leaf for part in parts for leaf in leaves(part)]
    return [] if result is None else [result]


def with_random_state(module):
    """So that no norm is the identity, and no bias is zero."""
    for name, own in [*module.named_parameters(), *module.named_buffers()]:
        if own.is_floating_point() and own.dim() == 1:
            own.data.uniform_(*((0.5, 1.5) if "var" in name else (-1, 1)))
    return module.eval()


def by_cell(values, cells):
    order = sorted(range(len(cells)), key=cells.tolist().__getitem__)
    return values[order], cells[order].tolist()


def assert_same(result, wanted, tolerance):
    got, values = result.values.cpu().double(), features_of(wanted).double()
    assert got.numel() == values.numel() > 0
    assert got.dim() == 2 or got.shape == values.shape
    values = values.reshape(got.shape)
    if (cells := cells_of(wanted)) is not None:
        got, got_cells = by_cell(got, result.coordinates.cpu())
        values, wanted_cells = by_cell(values, cells)
        assert got_cells == wanted_cells
    assert (got - values).abs().max() <= tolerance * values.abs().max()


def check_export(
    module,
    make,
    path,
    device="cpu",
    dtype=torch.float64,
    sizes=((40, 2), (90, 3), (17, 1)),
):
    """`make(rows, batch_size)` gives the inputs. The first of `sizes` is that of the example.

    The reference is the module in float64 on the CPU, with weights and inputs rounded to `dtype`.
    """
    exported = with_random_state(module).to(device, dtype)
    reference = copy.deepcopy(exported).to("cpu", torch.float64)
    for index, (rows, batch_size) in enumerate(sizes):
        frame = [moved(x, "cpu", dtype) for x in leaves(make(rows, batch_size))]
        inputs = [moved(x, device, dtype) for x in frame]
        if index == 0:
            lacuna.export(exported, tuple(inputs), path)
        arrays = [own for x in inputs for own in (features_of(x), cells_of(x)) if own is not None]
        engine = lacuna.Engine(path, dtype=dtype, batch_size=batch_size)
        results = engine(*arrays)
        with torch.no_grad():
            wanted = leaves(reference(*(moved(x, "cpu", torch.float64) for x in frame)))
        assert len(results) == len(wanted)
        for result, output in zip(results, wanted):
            assert_same(result, output, TOLERANCES[dtype])
    return engine


def assert_refused(module, example, folder, message):
    path = folder / "m.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(lacuna.InvalidArgument, match=message):
        lacuna.export(module, example, path)
    assert list(folder.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def nested(function):
    return Net(lambda m, x: m.body(x), body=torch.nn.Sequential(Net(lambda _, x: function(x))))


_TENSOR_TYPES = {1: "<i4", 2: "<f2", 3: "<f4"}


def read_tensor_file(path):
    _, rank, kind = np.fromfile(path, "<i4", 3)
    shape = np.fromfile(path, "<i4", rank, offset=12)
    return np.fromfile(path, _TENSOR_TYPES[kind], offset=12 + 4 * int(rank)).reshape(shape)


def write_tensor_file(path, array):
    (kind,) = (kind for kind, name in _TENSOR_TYPES.items() if array.dtype == name)
    header = np.array([0x33FF1101, array.ndim, kind, *array.shape], "<i4")
    path.write_bytes(header.tobytes() + array.tobytes())

"""lacuna.spconv beside spconv's own CPU build."""

import ctypes

import lacuna.spconv.pytorch as sp
import pytest
import torch
from spconv_support import UNet, assert_same_function, cells_of, random_tensor


@pytest.fixture
def original(monkeypatch):
    names = pytest.importorskip("spconv.pytorch")
    if names is sp or not names.ops.CPU_ONLY_BUILD:
        pytest.skip("needs spconv's build for CPUs")
    # Its backward pass asks CUDA for a stream.
    monkeypatch.setattr(names.ops, "get_current_stream", lambda: 0)
    # It is right on one thread only, and may use its own copy of OpenMP or that of PyTorch.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    ctypes.CDLL(pytest.importorskip("spconv.core_cc").__file__).omp_set_num_threads(1)
    yield names
    torch.set_num_threads(threads)


def sorted_rows(x):
    cells = cells_of(x)
    return x.features[sorted(range(len(cells)), key=cells.__getitem__)]


def assert_same_network(original, build, x):
    torch.manual_seed(1)
    theirs = build(original)
    torch.manual_seed(1)
    ours = build(sp)
    # One seed must give one state, so nothing is loaded.
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    expected = theirs(original.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2))
    y = ours(x)
    assert y.spatial_shape == expected.spatial_shape
    assert sorted(cells_of(y)) == sorted(cells_of(expected))
    inputs, references = ([x.features, *network.parameters()] for network in (ours, theirs))
    assert_same_function(sorted_rows(y), inputs, sorted_rows(expected), references)


@pytest.mark.parametrize("repeats", [0, 25], ids=["distinct", "repeated"])
@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("SubMConv", (3, 4, 3)),
        ("SubMConv", (3, 4, 3, 2, 0, 2)),
        ("SubMConv", (3, 4, 1, 1, 1)),
        ("SparseConv", (3, 4, 3, 2, 1)),
        ("SparseConv", (3, 4, 2, 1, 1, 2)),
        ("SparseConv", (3, 4, 1)),
        ("SparseConv", (3, 4, 1, 2)),
        ("SparseConvTranspose", (3, 4, 3, 2, 1)),
        ("SparseConvTranspose", (3, 4, 2, 2, 0, 2)),
        ("SparseMaxPool", (2,)),
        ("SparseMaxPool", (3, 2, 1)),
    ],
)
def test_a_layer_gives_the_same_cells_values_and_gradients(
    original, kind, arguments, axes, repeats
):
    x = random_tensor(axes=axes, repeats=repeats)
    assert_same_network(original, lambda names: getattr(names, f"{kind}{axes}d")(*arguments), x)


@pytest.mark.parametrize("repeats", [0, 150], ids=["distinct", "repeated"])
def test_a_unet_gives_the_same(original, repeats):
    assert_same_network(original, UNet, random_tensor(rows=300, repeats=repeats))


def test_layers_print_the_same(original):
    assert repr(UNet()) == repr(UNet(original))


@pytest.mark.parametrize("voxels", [50, 5000])
def test_the_voxeliser_gives_the_same(original, voxels):
    settings = [0.1, 0.2, 0.3], [-1, -2, -1.5, 1, 2, 1.5], 4, voxels, 2
    points = (torch.randn(3000, 4) * 10).round() / 10  # many lie on the faces of cells
    theirs = pytest.importorskip("spconv.pytorch.utils").PointToVoxel(*settings)
    ours = sp.utils.PointToVoxel(*settings)
    assert ours.grid_size == theirs.grid_size
    made, expected = (voxeliser.generate_voxel_with_id(points) for voxeliser in (ours, theirs))
    torch.testing.assert_close(made, expected, rtol=0, atol=0)

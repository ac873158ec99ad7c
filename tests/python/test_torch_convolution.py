import lacuna.torch as lt
import pytest
import torch
import torch_reference as reference
from lacuna.torch import Geometry, nn
from lacuna.torch import functional as F
from torch.nn import functional as dense
from torch_reference import DTYPES, assert_close, cells_of, check_derivatives, make, wide

GEOMETRIES = {
    "submanifold": Geometry.submanifold(3),
    "pointwise": Geometry.submanifold(1),
    "dilated": Geometry.submanifold((3, 1, 5), (2, 1, 1)),
    "growing": Geometry.strided(3, 1, 1),
    "strided": Geometry.strided(3, 2, 1),
    "uneven": Geometry.strided((2, 3, 1), (2, 1, 2), (0, 2, 0), (1, 2, 1)),
    "floor": Geometry.strided(3, 2, 1, support="floor"),
    "transposed": Geometry.transposed(3, 2, 1, 1),
}


def check_layer(x, geometry, out_channels, *, groups=1, background=0, target=None):
    """The output and all three gradients, and that both algorithms give the same bits."""
    shape = (out_channels, *geometry.kernel, x.channels // groups)
    given = [x.features, *(torch.randn(own).to(x.features) for own in (shape, out_channels))]
    results, upstream = [], None
    for algorithm in ("precomputed", "on_the_fly"):
        features, weight, bias = leaves = [own.detach().requires_grad_() for own in given]
        options = {"groups": groups, "background": background, "algorithm": algorithm}
        y = F.convolve(x.with_features(features), weight, geometry, bias, target=target, **options)
        upstream = torch.randn_like(y.features) if upstream is None else upstream
        results.append([y.features, *torch.autograd.grad(y.features, leaves, upstream)])
    leaves = [wide(own).requires_grad_() for own in given]
    rows = reference.neighbours(x.coords, geometry, y.coords)
    output = reference.convolve(*leaves, rows, groups, background)
    expected = [output, *torch.autograd.grad(output, leaves, wide(upstream))]
    for first, second, wanted in zip(*results, expected):
        assert first.dtype == x.dtype
        assert_close(first, wanted)
        assert torch.equal(first, second)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", GEOMETRIES)
def test_each_geometry_in_each_type(device, name, dtype):
    check_layer(make(device, (6, 6, 8), dtype=dtype), GEOMETRIES[name], 5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "inputs, outputs, groups, rows",
    [(1, 1, 1, 1), (17, 33, 1, 129), (64, 32, 1, 65), (6, 9, 3, 40), (8, 8, 8, 40)],
)
def test_awkward_sizes_and_groups(device, inputs, outputs, groups, rows, dtype):
    x = make(device, channels=inputs, rows=rows, dtype=dtype)
    check_layer(x, GEOMETRIES["submanifold"], outputs, groups=groups)


@pytest.mark.parametrize("periodic", [True, (False, True, False)], ids=str)
@pytest.mark.parametrize("name", ["submanifold", "dilated", "strided", "transposed"])
def test_periodic_axes(device, name, periodic):
    check_layer(make(device, (4, 6, 8), periodic=periodic), GEOMETRIES[name], 2)


@pytest.mark.parametrize("name", ["submanifold", "strided", "transposed"])
def test_unbounded_grid_with_negative_cells(device, name):
    x = make(device)
    cells = x.coordinates - torch.tensor([0, 3, 1000, 2], device=device)
    check_layer(lt.SparseTensor(x.features, cells), GEOMETRIES[name], 2)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("name", ["submanifold", "strided"])
def test_background(device, name, periodic):
    check_layer(make(device, (4, 6, 8), periodic=periodic), GEOMETRIES[name], 2, background=1.5)


@pytest.mark.parametrize(
    "geometry",
    [
        Geometry.submanifold(3, axes=4),
        Geometry.strided((2, 2, 2, 3), (2, 2, 2, 1), (0, 0, 0, 1), axes=4),
        Geometry.transposed(2, 2, axes=4),
    ],
    ids=lambda own: own.kind,
)
def test_four_axes(device, geometry):
    check_layer(make(device, (4, 4, 4, 3)), geometry, 2)


def test_inverse_and_other_targets(device):
    x, geometry = make(device), GEOMETRIES["strided"]
    check_layer(F.sum_pool(x, geometry), geometry.inverse(), 2, target=x.coords)
    check_layer(x, GEOMETRIES["growing"], 2, target=make(device).coords)


@pytest.mark.parametrize("axes", [3, 4])
def test_modules_have_the_geometry_of_their_arguments(device, axes):
    x = make(device, (4, 5, 6, 3)[:axes], channels=4)
    down = Geometry.strided(3, 2, 1, axes=axes)
    coarse = F.sum_pool(x, down)
    options = {"groups": 2, "device": device, "dtype": torch.float64}
    for name, arguments, given, geometry in [
        ("SubMConv", (3,), x, Geometry.submanifold(3, axes=axes)),
        ("SparseConv", (3, 2, 1), x, down),
        ("SparseConvTransposed", (2, 2), coarse, Geometry.transposed(2, 2, axes=axes)),
        ("SparseInverseConv", (3,), coarse, down.inverse()),
    ]:
        layer = getattr(nn, f"{name}{axes}D")(4, 6, *arguments, **options)
        y = layer(given)
        rows = reference.neighbours(given.coords, geometry, y.coords)
        parameters = wide(layer.weight), wide(layer.bias)
        assert_close(y.features, reference.convolve(wide(given.features), *parameters, rows, 2))
    assert cells_of(y) == cells_of(x)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_cells_and_values_are_those_of_dense_pytorch(device, is_transposed):
    x = make(device, rows=12)
    sizes = {"stride": (2, 1, 3), "padding": (1, 0, 1), "dilation": (1, 2, 1)}
    if is_transposed:
        sizes["output_padding"] = (1, 0, 2)
    kind = nn.SparseConvTransposed3D if is_transposed else nn.SparseConv3D
    layer = kind(3, 2, (3, 2, 2), bias=False, device=device, dtype=torch.float64, **sizes)
    weight = wide(layer.weight).movedim(-1, 0 if is_transposed else 1)
    function = dense.conv_transpose3d if is_transposed else dense.conv3d
    expected = function(wide(x.dense()), weight, **sizes)
    y = layer(x)
    assert_close(y.dense(), expected)
    assert y.coords.rows == expected[:, 0].count_nonzero()


def test_floor_support_has_one_cell_for_each_block(device):
    x = make(device, (6, 6, 8), dtype=torch.float32)
    y = nn.SparseConv3D(3, 2, 3, 2, 1, support="floor", device=device)(x)
    assert set(cells_of(y)) == {(b, i // 2, j // 2, k // 2) for b, i, j, k in cells_of(x)}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_first_and_second_derivatives(device, name):
    x, geometry = make(device, channels=4, rows=20), GEOMETRIES[name]
    weight = torch.randn(2, *geometry.kernel, 2).to(x.features)
    background = 0.5 if name == "submanifold" else 0

    def run(features, weight, bias):
        given = x.with_features(features)
        return F.convolve(given, weight, geometry, bias, groups=2, background=background).features

    check_derivatives(run, x.features, weight, torch.randn(2).to(weight))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_rows_give_zero_gradients(device, dtype):
    network = reference.UNet().to(device, dtype)
    y, for_x, *for_parameters = reference.step(network, make(device, rows=0, dtype=dtype))
    assert y.shape == for_x.shape == (0, 3)
    assert all(not gradient.any() for gradient in for_parameters)


LAYOUTS = {
    "strided": lambda t: torch.stack([t, t], -1)[..., 0],
    "misaligned": lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
    "negated": lambda t: torch._neg_view(-t),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_of_the_arguments_does_not_matter(device, layout, dtype):
    x, geometry = make(device, channels=32, dtype=dtype), GEOMETRIES["submanifold"]
    shapes = (32, 3, 3, 3, 32), (32,), (60, 32)
    plain = [x.features, *(torch.randn(shape).to(x.features) for shape in shapes)]

    def run(change, dtype):
        *leaves, upstream = (change(own.to(dtype)).detach().requires_grad_() for own in plain)
        given = lt.SparseTensor(leaves[0], change(x.coordinates), x.spatial_shape)
        y = F.convolve(given, leaves[1], geometry, leaves[2]).features
        return y, *torch.autograd.grad(y, leaves, upstream)

    for got, expected in zip(run(LAYOUTS[layout], dtype), run(torch.clone, torch.float64)):
        assert_close(got, expected)


def test_gradients_that_pytorch_never_wrote_to_memory(device):
    x = make(device)
    features = x.features.requires_grad_()
    layer = nn.SubMConv3D(3, 3, device=device, dtype=torch.float64)
    for run in (layer, nn.MaxPool3D(2), nn.AvgPool3D(2), nn.InstanceNorm(3)):
        (gradient,) = torch.autograd.grad(run(x).features.sgn().sum(), features)
        assert not gradient.any()


def test_changed_weights_take_effect(device):
    x = make(device, channels=32, dtype=torch.float32)
    layer = nn.SubMConv3D(32, 32, bias=False, device=device)
    with torch.no_grad():
        before = layer(x).features
        layer.weight.data.mul_(2)
        assert torch.equal(layer(x).features, 2 * before)


def test_changing_a_saved_input_is_an_error(device):
    x = make(device, dtype=torch.float32)
    y = nn.SubMConv3D(3, 3, device=device)(x)
    x.features.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        y.features.sum().backward()

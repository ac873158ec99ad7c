"""Convolutions of every kind and number of axes, against float64 references."""

import lacuna
import lacuna.spconv.pytorch as sp
import pytest
import torch
import torch.nn.functional as F
from spconv_support import (
    assert_close,
    assert_convolves,
    assert_same_function,
    cells_of,
    links,
    random_tensor,
    strided_grid,
    submanifold_links,
    swapped,
    wide,
    window,
    window_of,
)

every_axes = pytest.mark.parametrize("axes", [1, 2, 3, 4])
with_repeats = pytest.mark.parametrize("repeats", [0, 25], ids=["distinct", "repeated"])


@every_axes
@with_repeats
@pytest.mark.parametrize("dilation", [1, 2])
def test_submanifold_layer_keeps_the_rows(device, axes, repeats, dilation):
    x = random_tensor(device, axes, repeats=repeats)
    layer = getattr(sp, f"SubMConv{axes}d")(3, 5, 3, dilation=dilation).to(device)
    y = layer(x)
    assert (cells_of(y), y.spatial_shape) == (cells_of(x), x.spatial_shape)
    assert_convolves(layer, x, y, submanifold_links(cells_of(x), layer))


@with_repeats
@pytest.mark.parametrize("sizes", [(5, 1, 1), (3, 2, 0), ((3, 1, 5), 1, [0, 1, 1])])
def test_submanifold_layer_ignores_stride_and_padding(device, sizes, repeats):
    x = random_tensor(device, repeats=repeats)
    layer = sp.SubMConv3d(3, 4, *sizes, bias=False).to(device)
    assert_convolves(layer, x, layer(x), submanifold_links(cells_of(x), layer))


@with_repeats
@pytest.mark.parametrize(
    ("axes", "sizes"),
    [
        *((axes, (3, 2, 1)) for axes in (1, 2, 3, 4)),
        (2, ([3, 2], [1, 2], 1, [2, 1])),
        (3, (2, 2)),  # it drops the last plane of an odd extent
        (3, ((3, 1, 1), (2, 1, 1))),
        (3, (5, 2, 2)),
        (3, (3, 1, 1)),
        (3, (3, 2, (0, 1, 1))),
    ],
)
def test_strided_layer_gives_the_reached_cells_and_its_inverse_the_old_rows(
    device, axes, sizes, repeats
):
    x = random_tensor(device, axes, repeats=repeats)
    down = getattr(sp, f"SparseConv{axes}d")(3, 4, *sizes, indice_key="a").to(device)
    up = getattr(sp, f"SparseInverseConv{axes}d")(4, 2, sizes[0], "a").to(device)
    y = down(x)
    shape, cells = strided_grid(x, window_of(down))
    assert (y.spatial_shape, sorted(cells_of(y))) == (shape, sorted(cells))
    joined = links(cells_of(y), cells_of(x), window_of(down))
    assert_convolves(down, x, y, joined)

    y = y.replace_feature(y.features.detach().requires_grad_())
    z = up(y)
    assert (cells_of(z), z.spatial_shape) == (cells_of(x), x.spatial_shape)
    assert_convolves(up, y, z, swapped(joined))


@every_axes
@with_repeats
@pytest.mark.parametrize(
    ("k", "s", "p", "d"), [(2, 2, 0, 1), (3, 2, 1, 1), (3, 1, 0, 2)], ids=["2", "3", "dilated"]
)
def test_transposed_layer_leaves_the_dilation_out_of_its_extent(device, axes, repeats, k, s, p, d):
    x = random_tensor(device, axes, rows=30, repeats=repeats)
    layer = getattr(sp, f"SparseConvTranspose{axes}d")(3, 4, k, s, p, d).to(device)
    y = layer(x)
    shape = [(n - 1) * s - 2 * p + k for n in x.spatial_shape]
    reached = {cell for source in cells_of(x) for cell in window(source, *window_of(layer))}
    inside = [cell for cell in reached if all(0 <= at < n for at, n in zip(cell[1:], shape))]
    assert (y.spatial_shape, sorted(cells_of(y))) == (shape, sorted(inside))
    assert_convolves(layer, x, y, swapped(links(cells_of(x), cells_of(y), window_of(layer))))


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2])
def test_strided_layer_equals_dense_pytorch(device, axes, groups):
    x = random_tensor(device, axes, channels=4)
    layer = getattr(sp, f"SparseConv{axes}d")(4, 6, 3, 2, 1, groups=groups, bias=False).to(device)
    features, weight = wide(x.features), wide(layer.weight)
    dense = features.new_zeros(2, *x.spatial_shape, 4)
    dense[x.indices.cpu().long().unbind(1)] = features
    convolve = getattr(F, f"conv{axes}d")
    expected = convolve(dense.movedim(-1, 1), weight.movedim(-1, 1), None, 2, 1, 1, groups)
    assert_same_function(layer(x).dense(), [x.features, layer.weight], expected, [features, weight])


@with_repeats
def test_gradients_equal_finite_differences(device, repeats):
    x = random_tensor(device, 2, channels=2, repeats=repeats, dtype=torch.float64)
    network = sp.SparseSequential(
        sp.SubMConv2d(2, 2, 3),
        sp.SparseConv2d(2, 2, 3, 2, 1, indice_key="a"),
        sp.SparseInverseConv2d(2, 2, 3, "a"),
    ).to(device, torch.float64)

    def run(features, *values):
        state = dict(zip(network.state_dict(), values))
        return torch.func.functional_call(network, state, (x.replace_feature(features),)).features

    assert torch.autograd.gradcheck(run, (x.features, *network.parameters()), fast_mode=True)


def test_repeated_cells_give_the_same_bits_in_every_run(device):
    x = random_tensor(device, channels=16, rows=600, repeats=400)
    layer = sp.SubMConv3d(16, 16, 3).to(device)

    def run():
        y = layer(sp.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2)).features
        return y, *torch.autograd.grad(y, [x.features, layer.weight], y)

    assert all(map(torch.equal, run(), run()))


@pytest.mark.parametrize("kind", [sp.SubMConv3d, sp.SparseConv3d])
def test_single_tap_reads_its_weight_as_in_by_out_and_ignores_its_key(device, kind):
    x = random_tensor(device)
    layer = kind(3, 5, 1, indice_key="a").to(device)
    y = layer(x)
    assert_close(y.features, wide(x.features) @ wide(layer.weight).view(3, 5) + wide(layer.bias))
    assert y.indices is x.indices and not y.indice_dict


def test_submanifold_layers_share_a_key_or_have_none(device):
    x = random_tensor(device)
    for key in ("a", "a", None):
        layer = sp.SubMConv3d(3, 3, 3, indice_key=key).to(device)
        y = layer(x)
        assert_convolves(layer, x, y, submanifold_links(cells_of(x), layer))
        x = y.replace_feature(y.features.detach().requires_grad_())
    assert list(x.indice_dict) == ["a"]


def test_each_layer_copies_the_indice_dict_forward():
    x = random_tensor()
    y = sp.SparseConv3d(3, 3, 2, 2, indice_key="a")(x)
    z = sp.SparseConv3d(3, 3, 2, 2, indice_key="b")(y)
    assert [list(t.indice_dict) for t in (x, y, z)] == [[], ["a"], ["a", "b"]]
    assert z.replace_feature(z.features).indice_dict is z.indice_dict
    pair = z.find_indice_pair("a")
    assert torch.equal(pair.indices, x.indices) and torch.equal(pair.out_indices, y.indices)


def test_weights_that_are_written_or_replaced_take_effect(device):
    x = random_tensor(device)
    layer = sp.SubMConv3d(3, 4, 3).to(device)
    joined = submanifold_links(cells_of(x), layer)
    layer(x)
    layer.weight.data.normal_()
    assert_convolves(layer, x, layer(x), joined)
    for parameter in layer.parameters():
        parameter.data = parameter.data.half()
    x = x.replace_feature(x.features.detach().half().requires_grad_())
    y = layer(x)
    assert y.features.dtype == torch.float16
    assert_convolves(layer, x, y, joined, 2**-9)


@pytest.mark.parametrize("axes", [2, 3])
def test_no_rows_pass_through_every_layer(device, axes):
    x = random_tensor(device, axes, rows=0)
    network = sp.SparseSequential(
        getattr(sp, f"SubMConv{axes}d")(3, 4, 3),
        torch.nn.BatchNorm1d(4),
        getattr(sp, f"SparseConv{axes}d")(4, 4, 2, 2, indice_key="a"),
        getattr(sp, f"SparseInverseConv{axes}d")(4, 5, 2, "a"),
        getattr(sp, f"SparseMaxPool{axes}d")(2),
    ).to(device)
    y = network(x)
    assert (y.features.shape, y.indices.shape) == ((0, 5), (0, axes + 1))
    y.dense().sum().backward()
    assert not network[0].weight.grad.any()


@with_repeats
@pytest.mark.parametrize(("column", "value"), [(0, 2), (0, -1), (1, 7), (3, -1)])
def test_cells_outside_the_grid_are_refused(device, repeats, column, value):
    x = random_tensor(device, repeats=repeats)
    x.indices[5, column] = value
    with pytest.raises(lacuna.InvalidArgument, match=r"outside|batch"):
        sp.SubMConv3d(3, 3, 3).to(device)(x)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        (lambda: [sp.SubMConv3d(4, 3, 3)], r"expected \[N, 4\]"),
        (lambda: [sp.SubMConv2d(3, 3, 3)], "expected 2 axes"),
        (lambda: [sp.SubMConv3d(3, 3, (3, 3))], "one number or 3"),
        (lambda: [sp.SparseConv3d(3, 3, 0)], "kernel"),
        (lambda: [sp.SparseConv3d(3, 3, 1, padding=1)], "padding"),
        (lambda: [sp.SparseInverseConv3d(3, 3, 2, "a")], "indice_key 'a'"),
        (lambda: [sp.SparseConv3d(3, 3, 2, indice_key="a")] * 2, "earlier layer"),
        (
            lambda: [
                sp.SparseConv3d(3, 3, 2, indice_key="a"),
                sp.SparseInverseConv3d(3, 3, 3, "a"),
            ],
            "kernel size",
        ),
    ],
)
def test_misused_layers_name_the_cause(layers, cause):
    with pytest.raises(lacuna.InvalidArgument, match=cause):
        sp.SparseSequential(*layers())(random_tensor())


@with_repeats
def test_features_with_other_rows_than_the_indices_are_refused(device, repeats):
    x = random_tensor(device, repeats=repeats)
    coarse = sp.SparseConv3d(3, 3, 2, 2, indice_key="a").to(device)(x)
    for layer, given in [
        (sp.SubMConv3d(3, 3, 3), x),
        (sp.SparseConv3d(3, 3, 2), x),
        (sp.SparseMaxPool3d(2), x),
        (sp.SparseInverseConv3d(3, 3, 2, "a"), coarse),
    ]:
        with pytest.raises(lacuna.InvalidArgument, match="rows"):
            layer.to(device)(given.replace_feature(given.features[1:]))


def test_a_fused_activation_is_refused_and_not_ignored():
    with pytest.raises(lacuna.InvalidArgument, match="cannot fuse an act_type"):
        sp.SubMConv3d(4, 4, 3).act_type = 1


def test_forward_mode_derivatives_are_refused_and_not_dropped():
    layer = sp.SubMConv3d(1, 1, 3).requires_grad_(False)
    with torch.autograd.forward_ad.dual_level():
        features = torch.autograd.forward_ad.make_dual(torch.ones(1, 1), torch.ones(1, 1))
        x = sp.SparseConvTensor(features, torch.zeros(1, 4, dtype=torch.int32), [2, 2, 2], 1)
        with pytest.raises(NotImplementedError):
            layer(x)

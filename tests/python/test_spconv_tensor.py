"""What code does to a SparseConvTensor between layers."""

import lacuna
import lacuna.spconv.pytorch as sp
import numpy as np
import pytest
import torch
from spconv_support import (
    assert_close,
    assert_convolves,
    assert_same_function,
    cells_of,
    links,
    random_tensor,
    rebuilt,
    submanifold_links,
    wide,
    window_of,
)

shape_forms = pytest.mark.parametrize(
    "form",
    [tuple, np.array, torch.Size, torch.IntTensor, lambda shape: list(torch.tensor(shape))],
    ids=["tuple", "numpy", "size", "tensor", "scalars"],
)


@shape_forms
def test_spatial_shape_is_read_back_as_a_list_of_ints(form):
    x = random_tensor()
    y = sp.SparseConvTensor(
        features=x.features, indices=x.indices, spatial_shape=form([7, 8, 9]), batch_size=2
    )
    assert y.spatial_shape == [7, 8, 9] and {type(n) for n in y.spatial_shape} == {int}
    assert y.spatial_size == 504


@shape_forms
def test_an_assigned_spatial_shape_takes_effect(form):
    x = sp.SubMConv3d(3, 3, 3)(random_tensor())
    x.spatial_shape = form([8, 8, 10])
    y = sp.SparseConv3d(3, 3, 2, 2, indice_key="a")(x)
    assert y.spatial_shape == [4, 4, 5]
    y.spatial_shape = form(y.spatial_shape)
    assert sp.SparseInverseConv3d(3, 3, 2, "a")(y).spatial_shape == [8, 8, 10]
    assert x.dense().shape == (2, 3, 8, 8, 10)


def test_it_holds_anything_until_a_layer_needs_the_cells():
    x = sp.SparseConvTensor(torch.ones(2, 3), torch.full((5, 4), -1), [1, 1, 1], 1, "grid", 7, {})
    assert (x.grid, x.voxel_num, x.indice_dict) == ("grid", 7, {})
    x._features = torch.ones(4, 2, 3)
    assert x.features is x._features
    assert "replace_feature" in x.__dir__()
    names = [
        "benchmark",
        "benchmark_record",
        "thrust_allocator",
        "_timer",
        "force_algo",
        "int8_scale",
    ]
    for name in names:
        setattr(x, name, (name, getattr(x, name)))
    y = x.replace_feature(torch.ones(1, 1))
    assert y.indices is x.indices and [getattr(y, name)[0] for name in names] == names
    with pytest.raises(ValueError, match="replace_feature"):
        x.features = y.features


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize("repeats", [0, 25])
def test_dense_is_contiguous_and_takes_the_last_row_of_a_cell(device, axes, repeats):
    x = random_tensor(device, axes, repeats=repeats)
    features = wide(x.features)
    expected = features.new_zeros(2, *x.spatial_shape, 3)
    for cell, row in zip(cells_of(x), features):
        expected[cell] = row
    assert x.dense().is_contiguous()
    assert_close(x.dense(channels_first=False), expected)
    assert_same_function(x.dense(), [x.features], expected.movedim(-1, 1), [features])


def test_scatter_nd_fills_the_given_places(device):
    places, rows = torch.tensor([[1, 0], [0, 1]], device=device), torch.tensor([[1, 2], [3, 4]])
    dense = sp.core.scatter_nd(places, rows.to(device), [2, 2, 2])
    assert dense.tolist() == [[[0, 0], [3, 4]], [[1, 2], [0, 0]]]


def test_from_dense_keeps_the_cells_with_any_channel(device):
    dense = torch.zeros(2, 3, 4, 2, device=device)
    dense[0, 2, 1, 0], dense[1, 0, 3, 1] = 5, -6
    x = sp.SparseConvTensor.from_dense(dense)
    assert (cells_of(x), x.features.tolist()) == ([(0, 2, 1), (1, 0, 3)], [[5, 0], [0, -6]])
    assert (x.indices.dtype, x.spatial_shape, x.batch_size) == (torch.int32, [3, 4], 2)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("repeats", [0, 25])
def test_writing_into_indices_before_the_backward_pass_changes_no_gradient(device, axes, repeats):
    x = random_tensor(device, axes, repeats=repeats)
    layer = getattr(sp, f"SparseConv{axes}d")(3, 4, 3, 2, 1).to(device)
    y = layer(x)
    joined = links(cells_of(y), cells_of(x), window_of(layer))
    y.indices[:, 1:] *= 2
    x.indices.zero_()
    assert_convolves(layer, x, y, joined)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("is_output", [False, True])
def test_the_next_layer_sees_a_write_into_indices(device, mode, is_output):
    layer = sp.SubMConv3d(3, 3, 3).to(device)
    with mode():
        x = random_tensor(device, rows=200)
        x = sp.SparseConv3d(3, 3, 2, 2).to(device)(x) if is_output else x
        before = layer(x)
        x.indices[:, 1] = x.spatial_shape[0] - 1 - x.indices[:, 1]
        after, expected = layer(x), layer(rebuilt(x))
    assert cells_of(after) == cells_of(x)
    assert torch.equal(after.features, expected.features)
    assert not torch.allclose(after.features, before.features)


def test_assigned_indices_may_repeat_and_leave_other_tensors_alone(device):
    layer = sp.SubMConv3d(3, 3, 3, indice_key="a").to(device)
    first = layer(random_tensor(device))
    x = first.replace_feature(torch.randn(120, 3).to(device).requires_grad_())
    x.indices = torch.cat([first.indices, first.indices])
    assert len(first.indices) == 60
    assert_convolves(layer, x, layer(x), submanifold_links(cells_of(x), layer))


def test_a_tensor_built_from_indices_and_indice_dict_keeps_its_maps(device):
    x = random_tensor(device)
    y = sp.SparseConv3d(3, 3, 2, 2, indice_key="a").to(device)(x)
    z = sp.SparseConvTensor(y.features, y.indices, y.spatial_shape, 2, None, None, y.indice_dict)
    assert z._sites() is y._sites()
    up = sp.SparseInverseConv3d(3, 3, 2, "a").to(device)
    assert torch.equal(up(z).features, up(y).features)


def test_tensors_on_one_indices_give_rows_that_line_up(device):
    x = random_tensor(device, rows=300)
    other = sp.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2)
    convolved = sp.SparseConv3d(3, 3, 2, 2).to(device)(x)
    assert cells_of(convolved) == cells_of(sp.SparseMaxPool3d(2)(other))


def test_arithmetic_and_selection_go_row_by_row():
    x = random_tensor()
    assert torch.equal((x + x).features, 2 * x.features)
    assert torch.equal((x.features + x.minus()).features, torch.zeros(60, 3))
    copy = x.shadow_copy()
    assert copy is not x and copy.features is x.features and copy.indices is x.indices
    some = x.select_by_index(torch.tensor([4, 2]))
    assert cells_of(some) == [cells_of(x)[4], cells_of(x)[2]]
    assert torch.equal(some.features, x.features[[4, 2]])


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("repeats", [0, 25])
def test_sparse_add_goes_cell_by_cell(device, axes, repeats):
    terms = [random_tensor(device, axes, rows=rows, repeats=repeats) for rows in (40, 70, 30)]
    references = [wide(x.features) for x in terms]
    sums = {}
    for x, features in zip(terms, references):
        for cell, row in zip(cells_of(x), features):
            sums[cell] = sums.get(cell, 0) + row
    y = sp.functional.sparse_add(*terms)
    assert sorted(cells_of(y)) == sorted(sums)
    expected = torch.stack([sums[cell] for cell in cells_of(y)])
    assert_same_function(y.features, [x.features for x in terms], expected, references)


def test_sparse_add_keeps_the_rows_and_keys_of_a_term_that_has_all_cells(device):
    full = sp.SparseConv3d(3, 3, 2, 2, indice_key="a").to(device)(random_tensor(device))
    y = sp.functional.sparse_add(full.select_by_index(torch.tensor([7, 1])), full)
    expected = wide(full.features).detach()
    expected[[7, 1]] *= 2
    assert cells_of(y) == cells_of(full) and list(y.indice_dict) == ["a"]
    assert_close(y.features, expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda indices: indices.float(), "expected integers"),
        (lambda indices: indices[:, 1:], "a column for the sample"),
        (lambda indices: indices.numpy(), "expected a tensor"),
    ],
)
def test_bad_indices_are_refused_by_the_first_layer(change, cause):
    x = random_tensor()
    x.indices = change(x.indices)
    with pytest.raises(lacuna.InvalidArgument, match=cause):
        sp.SubMConv3d(3, 3, 3)(x)

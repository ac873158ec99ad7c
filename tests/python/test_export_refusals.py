"""What a model cannot hold is refused by its layer's name, and nothing is written."""

import itertools

import lacuna
import lacuna.spconv.pytorch as spconv
import lacuna.torch as lt
import pytest
import torch
from export_support import GRID, assert_refused, nested, own_frame, spconv_frame
from lacuna.torch import functional as F


def write_through_a_slice(x):
    y = x.features + 1
    y[:, :2] *= 2
    return y


def read_a_stale_slice(x):
    y = x.features + 1
    part = y[:, :2]
    y.relu_()
    return part


def write_into_a_constant(x):
    table = torch.zeros(2, 4, dtype=x.features.dtype)
    row = table[0]
    table[:1] += x.features.mean(0, keepdim=True)
    return x.features + row


def assign_data(x):
    y = x.features + 1
    y.data = y * 2
    return y


def write_into_indices(x):
    x.indices[:, 1:] = torch.tensor(GRID) - 1 - x.indices[:, 1:]
    return x


def on_other_cells(x):
    return spconv.SparseConvTensor(x.features, x.indices.flip(0), x.spatial_shape, x.batch_size)


def on_another_grid(x):
    return spconv.SparseConvTensor(x.features, x.indices, (9, 9, 9), x.batch_size)


FOR_SPCONV = {
    "row_count": lambda x: x.features / len(x.features),
    "faint_row_count": lambda x: x.features + 1e-13 * len(x.features),
    "row_count_in_a_tensor": lambda x: x.features / torch.tensor(len(x.features)),
    "batch_size": lambda x: x.features / x.batch_size,
    "loop_over_the_batch": lambda x: sum(x.features for _ in range(x.batch_size)),
    "branch_on_the_batch": lambda x: x.features * 2 if x.batch_size > 1 else x.features.relu(),
    "mask_of_a_sample": lambda x: x.features[x.indices[:, 0] == 0],
    "cap_on_rows": lambda x: x.features[:100000],
    "cap_on_rows_and_channels": lambda x: x.features[:100000, :2],
    "last_rows": lambda x: x.features[-100000:],
    "first_row": lambda x: x.features - x.features[0],
    "item": lambda x: x.features / x.features.abs().sum().item(),
    "branch": lambda x: x.features if x.features.sum() > 1e9 else -x.features,
    "numpy": lambda x: x.features if x.features.numpy().max() > 1e9 else -x.features,
    "tolist": lambda x: x.features * (x.features.sum().tolist() < 1e9),
    "random_row": lambda x: x.features + torch.randn(4),
    "dropout": lambda x: torch.nn.functional.dropout(x.features),
    "constant_rows": lambda x: x.features + x.features.new_ones(len(x.features), 4),
    "sort": lambda x: x.features.sort(1).values,
    "argmax": lambda x: x.features.argmax(1),
    "rounding": lambda x: x.features.long().double(),
    "transposed": lambda x: x.features.t(),
    "attention": lambda x: x.features @ x.features.t() @ x.features,
    "softmax_over_rows": lambda x: x.features.softmax(0),
    "rows_joined": lambda x: torch.cat([x.features, x.features]),
    "totals_stacked": lambda x: torch.stack([x.features.sum(0)] * 2, 1),
    "rows_moved": lambda x: x.features.view(-1, 2),
    "squeezed_in_place": lambda x: x.features.sum(1, keepdim=True).squeeze_(1),
    "batch_statistics": lambda x: torch.batch_norm(x.features, *[None] * 4, True, 0, 1, False),
    "coordinates": lambda x: x.features[:, :3] + x.indices[:, 1:],
    "dense_arithmetic": lambda x: x.dense().relu(),
    "dense_samples_merged": lambda x: x.dense().view(1, -1, 7, 8),
    "write_through_a_slice": write_through_a_slice,
    "read_a_stale_slice": read_a_stale_slice,
    "write_into_a_constant": write_into_a_constant,
    "assign_data": assign_data,
    "write_into_indices": write_into_indices,
    "on_other_cells": on_other_cells,
}

FOR_OWN = {
    "sample": lambda x: lt.sample(x, 0),
    "collate": lambda x: lt.collate([x, x]),
    "from_dense": lambda x: lt.from_dense(x.dense()),
    "fixed_cells": lambda x: F.reindex(x, own_frame(10, x.batch_size).coords),
    "rows_of_another_set": lambda x: x.F + F.scale_coords(x, 2).F,
    "features_on_another_set": lambda x: F.with_coords(x, F.scale_coords(x, 2).coords) * 2,
    "k_from_the_rows": lambda x: F.top_k(x, x.F[:, 0], len(x.F) // 2),
    "spread": lambda x: F.spread(F.total(x), x.coords, 4),
}


@pytest.mark.parametrize("rows", [4, 30])
@pytest.mark.parametrize("name", [*FOR_SPCONV, *FOR_OWN])
def test_the_layer_is_named(name, rows, tmp_path):
    example = (spconv_frame if name in FOR_SPCONV else own_frame)(rows, 1)
    module = nested({**FOR_SPCONV, **FOR_OWN}[name]).eval()
    assert_refused(module, example, tmp_path, r"the layer 'body\.0' \(Net\)")


@pytest.mark.parametrize(
    "function",
    [lambda x: x.features * x.features.sum(1), lambda x: x.features.view(4, -1)],
    ids=["broadcast", "view"],
)
def test_rows_are_not_taken_for_as_many_channels(function, tmp_path):
    assert_refused(nested(function).eval(), spconv_frame(4, 1), tmp_path, "body.0|fewer rows")


def test_a_module_that_changes_between_calls_is_found_in_half_precision_too(tmp_path):
    calls = itertools.count(1)
    module = nested(lambda x: sum(x.features for _ in range(next(calls)))).eval()
    assert_refused(module, own_frame(9, 1).half(), tmp_path, "differs .* on the example")


def test_cells_on_another_grid(tmp_path):
    assert_refused(nested(on_another_grid).eval(), spconv_frame(9, 1), tmp_path, "another shape")


def test_a_sum_across_levels(tmp_path):
    branches = spconv.ConcatTable().add(spconv.SparseConv3d(4, 4, 2, 2))
    branches.add(spconv.SparseConv3d(4, 4, (4, 5, 5)))
    module = spconv.SparseSequential(branches, spconv.tables.AddTableMisaligned())
    assert_refused(module.double().eval(), spconv_frame(9, 1), tmp_path, "the layer '1'")


def test_a_layer_in_training_mode(tmp_path):
    module = nested(lambda x: x).eval()
    module.body[0].train()
    assert_refused(module, own_frame(9, 1), tmp_path, "'body.0' in training mode")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: None, "no tensor"),
        (lambda x: {"x": x, "stride": 8}, "int as 'stride'"),
        (lambda x: torch.ones(3), "does not depend"),
        (lambda x: x.indices, "does not depend"),
        (lambda x: {"input": x}, "taken"),
        (lambda x: {"a.b": x, "a": {"b": x}}, "taken"),
    ],
)
def test_a_result_that_is_no_output(function, message, tmp_path):
    assert_refused(nested(function).eval(), spconv_frame(9, 1), tmp_path, message)


def test_a_bad_example(tmp_path):
    x = spconv_frame(9, 1)
    repeated = spconv.SparseConvTensor(x.features, x.indices[[0] * 9], GRID, 1)
    for example, message in [
        ((), "no example"),
        ({"x": x}, "got a dict"),
        (x.features.numpy(), "got a ndarray"),
        (spconv_frame(0, 1), r"of \[0, 4\]"),
        (torch.ones(3), r"of \[3\]"),
        (x.indices, "int32"),
        (x.replace_feature(x.features[:5]), "5 rows of features on 9 cells"),
        (repeated, "repeated cells"),
    ]:
        assert_refused(torch.nn.Identity().eval(), example, tmp_path, message)
    assert_refused(torch.relu, x, tmp_path, "expected a torch.nn.Module")


def test_a_missing_folder(tmp_path):
    with pytest.raises(lacuna.FileError, match="missing"):
        lacuna.export(lt.nn.ReLU().eval(), own_frame(9, 1), tmp_path / "missing" / "m.onnx")


def test_a_refusal_leaves_the_module_as_it_was(tmp_path):
    module, x = nested(FOR_SPCONV["item"]).eval(), spconv_frame(9, 1)
    assert_refused(module, x, tmp_path, "Python number")
    assert not any(own._forward_hooks or own._forward_pre_hooks for own in module.modules())
    assert torch.equal(module(x), x.features / x.features.abs().sum().item())

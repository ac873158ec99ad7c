"""What a network does with row counts and batch sizes is exported rightly, or refused."""

import builtins
import contextlib
import math

import lacuna
import lacuna.spconv.pytorch as spconv
import numpy as np
import pytest
import torch
from export_support import Net, assert_refused, check_export, nested, own_frame, spconv_frame
from lacuna.spconv.pytorch.utils import PointToVoxel
from lacuna.torch import functional as F


def branch(condition):
    """Every frame that an export tries takes the same branch."""
    return lambda x: x.features * 2 if condition(x) else x.features.relu()


def only_if_both(x):
    has_many_rows, has_many_samples = len(x.features) > 1000, x.batch_size > 8
    return x.features * (2 if has_many_rows and has_many_samples else 1)


def catch_the_refusal(x):
    with contextlib.suppress(Exception):
        if int(x.features.shape[0]) > 1000:
            return x.features * 2
    return x.features + 1


def fail_only_on_this_frame(x):
    return x.features.topk(1000, 0).values if len(x.features) > 1000 else x.features + 1


def raise_after_working(x):
    if len(x.features) > 1000:
        return torch.nn.functional.batch_norm(x.features[:1].clone(), None, None, training=True)
    return x.features + 1


def voxels(x):
    return PointToVoxel([1] * 3, [-9] * 3 + [9] * 3, 4, 10_000, 1)(x.features)[0]


FOR_SPCONV = {
    "shape": branch(lambda x: x.features.shape[0] > 1000),
    "size": branch(lambda x: x.features.size(0) > 1000),
    "whole_size": branch(lambda x: x.indices.size() == (1000, 4)),
    "len": branch(lambda x: len(x.indices) > 1000),
    "numel": branch(lambda x: torch.numel(x.features) >= 4000),
    "one_row": branch(lambda x: len(x.features) == 1),
    "bytes": branch(lambda x: x.features.nbytes > 10**6),
    "storage": branch(lambda x: x.features.untyped_storage().size() > 10**6),
    "arithmetic": branch(lambda x: len(x.features) / 3 % 1000 > 500),
    "int": branch(lambda x: int(x.features.shape[0]) > 1000),
    "math": branch(lambda x: math.log(len(x.features)) > 9),
    "numpy": branch(lambda x: np.log(len(x.features)) > 9),
    "range": branch(lambda x: 1000 in range(len(x.features))),
    "set": branch(lambda x: len(x.features) in {1000}),
    "rows_of_a_constant": branch(lambda x: len(torch.zeros(len(x.features))) > 1000),
    "rows_of_a_selection": branch(lambda x: len(x.features[x.features[:, 0] > 100]) > 0),
    "parts": branch(lambda x: len(x.features.split(1000)) > 1),
    "iteration": branch(lambda x: sum(1 for _ in x.features) > 1000),
    "voxels": branch(lambda x: len(voxels(x)) > 1000),
    "batch_size": branch(lambda x: x.batch_size > 8),
    "batch_of_a_dense_grid": branch(lambda x: len(x.dense()) > 8),
    "batch_moved": branch(lambda x: x.dense().transpose(0, 1).shape[1] > 8),
    "list_of_cells": branch(lambda x: len(x.indices.tolist()) > 1000),
    "array_of_cells": branch(lambda x: x.indices.numpy().max() > 1000),
    "list_of_a_maximum": branch(lambda x: x.features.max().tolist() > 1000),
    "dlpack": branch(lambda x: np.from_dlpack(x.features).max() > 1000),
    "least": lambda x: x.features * max(len(x.features), 1000),
    "written": lambda x: x.features.clone().mul_(len(x.features) // 1000 + 1),
    "total_of_no_rows": lambda x: x.features.sum(0) + (0 if len(x.features) else 1),
    "only_if_both": only_if_both,
    "catch_the_refusal": catch_the_refusal,
    "fail_only_on_this_frame": fail_only_on_this_frame,
    "raise_after_working": raise_after_working,
}

FOR_OWN = {
    "rows_of_a_set": branch(lambda x: x.coords.rows > 1000),
    "batch_of_a_set": branch(lambda x: x.coords.batch_size > 8),
    "own_batch_size": branch(lambda x: x.batch_size > 8),
    "pooled_rows": branch(lambda x: len(F.global_sum_pool(x).F) > 8),
    "another_set_without_rows": branch(lambda x: len(F.prune(x, x.F[:, 0] < 100).F) == 0),
    "k": lambda x: F.top_k(x, x.F[:, 0], len(x.F) // 1000 + 2),
}


@pytest.mark.parametrize("name", [*FOR_SPCONV, *FOR_OWN])
def test_a_branch_that_no_frame_of_the_export_takes_is_refused(name, tmp_path):
    example = (spconv_frame if name in FOR_SPCONV else own_frame)(30, 1)
    module = nested({**FOR_SPCONV, **FOR_OWN}[name]).eval()
    assert_refused(module, example, tmp_path, r"the layer 'body\.0' \(Net\)")


def test_too_many_comparisons_are_refused(tmp_path):
    def compare(x):
        assert all(len(x.features) % prime >= 0 for prime in range(2, 300))
        return x

    assert_refused(nested(compare).eval(), spconv_frame(30, 1), tmp_path, "body.0.*too many")


def guarded_levels(m, x):
    for layer in (m.down, m.lower, m.back, m.up):
        x = layer(x)
        if x.indices.shape[0] != 0:
            x = x.replace_feature(m.norm(x.features).relu())
    return x, x.dense()


def return_early(m, x):
    if not x.features.numel():
        return x.replace_feature(x.features.new_zeros(0, 4))
    return m.down(x)


def assertions(m, x):
    rows, channels = x.features.shape
    assert 0 < rows < 10**6, f"{rows:,} rows in {x.features.shape}"
    assert rows == len(x.indices)
    if x.batch_size > 64 or channels != 4:
        raise ValueError(x.batch_size)
    y = m.down(x)
    assert y.batch_size == x.batch_size
    return y


def note_a_large_frame(m, x):
    m.is_large = len(x.features) / x.batch_size > 1000
    return m.down(x)


def views(m, x):
    channels = x.features.shape[1]
    pairs = x.features.view(x.features.numel() // channels, 2, -1).sum(2)
    sums = pairs.sum(1, keepdim=True).expand(len(pairs), channels)
    dense = x.replace_feature(torch.reshape(sums, x.features.size())).dense()
    batch, channels, depth, height, width = dense.shape
    return dense.view(batch, channels * depth, height, width), dense.reshape(x.batch_size, -1)


def rebuild(m, x):
    y = m.down(spconv.SparseConvTensor(x.features, x.indices.int(), x.spatial_shape, x.batch_size))
    return spconv.AddTable()([y, y])


def make_layers(function):
    return Net(
        function,
        down=spconv.SparseConv3d(4, 4, 2, 2, indice_key="down"),
        lower=spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key="lower"),
        back=spconv.SparseInverseConv3d(4, 4, 3, "lower"),
        up=spconv.SparseInverseConv3d(4, 4, 2, "down"),
        norm=torch.nn.BatchNorm1d(4),
    )


@pytest.mark.parametrize(
    "function", [guarded_levels, return_early, assertions, note_a_large_frame, views, rebuild]
)
def test_the_usual_guards_are_exported(function, device, tmp_path):
    check_export(make_layers(function), spconv_frame, tmp_path / "m.onnx", device)


def test_a_module_for_one_batch_size_may_use_it(tmp_path):
    def scale(m, x):
        assert x.batch_size == 2
        return sum(x.features for _ in range(x.batch_size)) / x.batch_size

    check_export(Net(scale), spconv_frame, tmp_path / "m.onnx", sizes=((40, 2), (9, 2)))


def test_an_export_leaves_plain_numbers_and_pythons_len(tmp_path):
    def remember(m, x):
        m.rows = len(x.features)
        return x.features + 1

    module, before = Net(remember).eval(), builtins.len
    lacuna.export(module, own_frame(9, 1), tmp_path / "m.onnx")
    assert type(module.rows) is int
    assert builtins.len is before

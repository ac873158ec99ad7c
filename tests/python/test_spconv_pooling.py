"""Pooling layers, against plain loops in float64."""

import lacuna.spconv.pytorch as sp
import pytest
import torch
from spconv_support import (
    assert_convolves,
    assert_same_function,
    cells_of,
    links,
    random_tensor,
    strided_grid,
    swapped,
    wide,
    window_of,
)

REDUCTIONS = {"Max": lambda rows: rows.amax(0).clamp(min=0), "Avg": lambda rows: rows.mean(0)}


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize("repeats", [0, 25])
@pytest.mark.parametrize("sizes", [(2,), (3, 2, 1)])
@pytest.mark.parametrize("kind", REDUCTIONS)
def test_window_reduces_its_active_rows(device, axes, repeats, sizes, kind):
    x = random_tensor(device, axes, repeats=repeats)
    layer = getattr(sp, f"Sparse{kind}Pool{axes}d")(*sizes)
    assert layer.stride == [2] * axes
    y = layer(x)
    shape, cells = strided_grid(x, window_of(layer))
    assert (y.spatial_shape, sorted(cells_of(y))) == (shape, sorted(cells))
    rows = [[] for _ in cells]
    for output, _, row in links(cells_of(y), cells_of(x), window_of(layer)):
        rows[output].append(row)
    features = wide(x.features)
    expected = torch.stack([REDUCTIONS[kind](features[own]) for own in rows])
    assert_same_function(y.features, [x.features], expected, [features])


@pytest.mark.parametrize("repeats", [0, 25])
@pytest.mark.parametrize(
    ("kind", "reduce"), [(sp.SparseGlobalMaxPool, torch.amax), (sp.SparseGlobalAvgPool, torch.mean)]
)
def test_global_pool_gives_a_row_for_each_sample(device, repeats, kind, reduce):
    x = random_tensor(device, repeats=repeats)
    x = sp.SparseConvTensor(x.features - 5, x.indices, x.spatial_shape, 3)
    features, samples = wide(x.features), x.indices[:, 0].cpu()
    rows = [reduce(features[samples == sample], 0) for sample in (0, 1)]
    expected = torch.stack([*rows, features.new_zeros(3)])
    assert_same_function(kind()(x), [x.features], expected, [features])


def test_inverse_convolution_undoes_a_pooling_layer(device):
    x = random_tensor(device)
    pool, up = sp.SparseMaxPool3d(2, indice_key="a"), sp.SparseInverseConv3d(3, 4, 2, "a")
    y = pool(x)
    joined = links(cells_of(y), cells_of(x), window_of(pool))
    assert_convolves(up, y, up.to(device)(y), swapped(joined))

"""Which cells an inverse layer returns to."""

import lacuna
import lacuna.torch as lt
import pytest
import torch
from lacuna.torch import Geometry, nn
from lacuna.torch import functional as F
from torch_reference import cells_of, make

down, up = nn.AvgPool3D(2), nn.Unpool3D()

BETWEEN = {
    "sum": lambda y: y + y,
    "fresh tensor first": lambda y: lt.SparseTensor(y.features, y.coords) + y,
    "other cells first": lambda y: F.shift_coords(y, 1) + y,
    "gate first": lambda y: F.global_max_pool(y) * y,
    "broadcast first": lambda y: F.concatenate([F.broadcast(F.global_sum_pool(y), y.coords), y]),
    "pruning": lambda y: F.prune(y, y.features[:, 0] > 0),
    "down and up": lambda y: up(down(y)),
    "down twice and up at once": lambda y: F.upsample(down(down(y)), 4),
    "transposed without stride": lambda y: F.sum_pool(y, Geometry.transposed(3, 1, 1)),
    "another device": lambda y: y.cpu().to(y.device),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_level_is_kept_through(device, name):
    x = make(device, (8, 8, 8))
    assert cells_of(up(BETWEEN[name](down(x)))) == cells_of(x)


def test_levels_finer_than_the_input_are_told_apart(device):
    x = make(device, (4, 4, 4), rows=5)
    back = F.upsample(down(down(F.upsample(x, 2))), 4)
    with pytest.raises(lacuna.InvalidArgument, match="nothing to undo"):
        up(back)


def test_sum_of_two_origins_has_no_way_back(device):
    first, second = make(device, (8, 8, 8)), make(device, (8, 8, 8))
    mixed = down(first) + down(second)
    with pytest.raises(lacuna.InvalidArgument, match="different finer cells"):
        up(mixed)
    assert cells_of(up(down(mixed))) == cells_of(mixed)


def test_iterating_on_the_same_cells_keeps_no_history(device):
    x = make(device)
    weight = torch.ones(3, 2, 2, 2, 3).to(x.features)
    assert F.convolve(x, weight, Geometry.strided(2), target=x.coords).levels == ()


def test_inverse_layer_refuses_another_kernel(device):
    layer = nn.SparseInverseConv3D(3, 3, 3, device=device, dtype=torch.float64)
    with pytest.raises(lacuna.InvalidArgument, match="kernel size"):
        layer(down(make(device)))

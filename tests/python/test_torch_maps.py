"""Pooling, resampling, choosing rows, moving cells, and points."""

import itertools
import math
from collections import defaultdict

import lacuna.torch as lt
import pytest
import torch
from lacuna.torch import Geometry, nn
from lacuna.torch import functional as F
from torch_reference import (
    DTYPES,
    assert_close,
    assert_table,
    cells_of,
    check_derivatives,
    make,
    neighbours,
    table_of,
    wide,
)

REDUCTIONS = {
    "sum": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "max": lambda rows: rows.amax(0),
    "first": lambda rows: rows[0],
}
WINDOW = Geometry.strided(3, 2, 1)


def merged(cells, features, how):
    groups = defaultdict(list)
    for cell, row in zip(cells, wide(features)):
        if cell is not None:
            groups[cell].append(row)
    return {cell: REDUCTIONS[how](torch.stack(rows)) for cell, rows in groups.items()}


def pooled(x, geometry, y, how):
    rows = neighbours(x.coords, geometry, y.coords)
    return torch.stack([REDUCTIONS[how](wide(x.features)[own[own >= 0]]) for own in rows])


def interpolated(table, batch, position, interpolation):
    """`position` counts cells, whose values lie at their centres."""
    zeros = torch.zeros(3, dtype=torch.float64)
    if interpolation == "nearest":
        return table.get((batch, *map(math.floor, position)), zeros)
    total, weights = zeros, 0
    for cell in itertools.product(*((math.floor(p - 0.5), math.floor(p + 0.5)) for p in position)):
        if (batch, *cell) in table:
            weight = math.prod(1 - abs(p - 0.5 - c) for p, c in zip(position, cell))
            total, weights = total + weight * table[(batch, *cell)], weights + weight
    return total / weights if interpolation == "trilinear" and weights else total


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axes", [3, 4])
@pytest.mark.parametrize("name, how", [("Max", "max"), ("Avg", "mean"), ("Sum", "sum")])
def test_pooling_and_unpooling(device, name, how, axes, dtype):
    x = make(device, (4, 6, 4, 2)[:axes], rows=30, dtype=dtype, periodic=axes == 3)
    geometry = Geometry.strided(3, 2, 1, axes=axes)
    y = getattr(nn, f"{name}Pool{axes}D")(3, 2, 1)(x)
    assert_close(y.features, pooled(x, geometry, y, how))
    back = getattr(nn, f"Unpool{axes}D")()(y)
    assert cells_of(back) == cells_of(x)
    assert_close(back.features, pooled(y, geometry.inverse(), back, "mean"))


def test_options_of_pooling(device):
    x = make(device)
    y = F.sum_pool(x, WINDOW)
    sums, maxima = pooled(x, WINDOW, y, "sum"), pooled(x, WINDOW, y, "max")
    assert_close(y.features, sums)
    assert_close(F.average_pool(x, WINDOW, "window").features, sums / 27)
    assert_close(F.max_pool(x, WINDOW, 0.25).features, maxima.clamp(min=0.25))
    assert_close(nn.SparsePooling(3, "max", 2, 1)(x).features, maxima)
    rows = F.window_map(x.coords, WINDOW, y.coords)
    assert_close(F.remap(x, rows).features, sums)
    assert_close(F.remap_max(x, rows).features, maxima)
    assert_close(F.remap(y, rows.transposed()).features, pooled(y, WINDOW.inverse(), x, "sum"))


def test_downsampling_keeps_the_last_plane(device):
    x = make(device, (5, 7, 7))
    blocks = [(b, i // 2, j // 3, k // 2) for b, i, j, k in cells_of(x)]
    assert_table(F.downsample(x, (2, 3, 2)), merged(blocks, x.features, "mean"))
    assert_table(nn.Downsample((2, 3, 2))(x), merged(blocks, x.features, "mean"))
    assert_table(nn.SparseDownsample((2, 3, 2))(x), merged(blocks, x.features, "max"))


@pytest.mark.parametrize("interpolation", ["nearest", "trilinear", "trilinear_zeros"])
def test_upsampling(device, interpolation):
    x = make(device, (3, 3, 3), rows=20)
    table, expected = table_of(x), {}
    for (batch, *cell), corner in itertools.product(table, itertools.product((0, 1), repeat=3)):
        fine = [2 * c + offset for c, offset in zip(cell, corner)]
        centre = [(own + 0.5) / 2 for own in fine]
        expected[(batch, *fine)] = interpolated(table, batch, centre, interpolation)
    assert_table(nn.Upsample(2, interpolation)(x), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name, how", [("Max", "max"), ("Avg", "mean"), ("Sum", "sum")])
def test_global_pooling_gives_an_empty_sample_zeros(device, name, how, dtype):
    x = make(device, dtype=dtype)
    x = lt.SparseTensor(x.features, x.coordinates, batch_size=3)
    samples = [cell[0] for cell in cells_of(x)]
    table = merged(samples, x.features, how)
    y = getattr(nn, f"Global{name}Pool")()(x)
    assert_close(y.features, torch.stack([table[0], table[1], 0 * table[0]]))
    assert torch.equal(F.broadcast(y, x.coords).features, y.features[samples])


def test_choosing_rows(device):
    x = make(device)
    table = table_of(x)

    def check(y, is_kept):
        assert cells_of(y) == [cell for cell in table if is_kept(cell)]
        assert_table(y, {cell: table[cell] for cell in cells_of(y)})

    check(F.prune(x, x.features[:, 0] > 0), lambda cell: table[cell][0] > 0)
    check(F.prune(x, F.channel_range(x, 1, 1) > 0), lambda cell: table[cell][1] > 0)
    check(F.crop(x, (1, 0, 2), 5), lambda cell: cell[1] >= 1 and cell[2] < 5 and 2 <= cell[3] < 5)

    def better_than(cell):
        return sum(own[0] == cell[0] and bool(table[own][2] > table[cell][2]) for own in table)

    check(F.top_k(x, x.features[:, 2], 4), lambda cell: better_than(cell) < 4)
    assert F.prune(x, torch.zeros(60, device=device)).features.shape == (0, 3)


def test_filling_in_rows(device):
    x, other = make(device), make(device)
    table, spare = table_of(x), torch.full((3,), 7.0, dtype=torch.float64)
    y = F.reindex(x, other.coords, 7)
    assert cells_of(y) == cells_of(other)
    assert_table(y, {cell: table.get(cell, spare) for cell in cells_of(other)})
    assert_table(F.with_coords(x, other.coords), dict(zip(cells_of(other), table.values())))
    around = {(b, i + d, j, k) for b, i, j, k in table for d in (-1, 0, 1) if 0 <= i + d < 5}
    y = F.surround(x, Geometry.submanifold((3, 1, 1)), x.coords, 7)
    assert_table(y, {cell: table.get(cell, spare) for cell in around})


@pytest.mark.parametrize("how", REDUCTIONS)
def test_merging_cells(device, how):
    x = make(device)
    flat = [(b, i, 0, k) for b, i, _, k in cells_of(x)]
    expected = merged(flat, x.features, how)
    assert_table(F.drop_axis(x, 1, how), expected)
    repeated = torch.tensor(flat, device=device)
    assert_table(lt.SparseTensor(x.features, repeated, repeats=how), expected)
    halved = [(b, i // 2, j // 2, k // 2) for b, i, j, k in cells_of(x)]
    assert_table(F.remap_coords(x, divisor=2, repeats=how), merged(halved, x.features, how))
    x = make(device, (3, 3, 3, 3))
    space = [cell[:4] for cell in cells_of(x)]
    assert_table(F.drop_axis(x, 3, how), merged(space, x.features, how))


def test_scaling_and_shifting_cells(device):
    x = make(device, periodic=(True, False, False))
    table = table_of(x).items()
    scaled = {(b, 2 * i, 2 * j, 2 * k): row for (b, i, j, k), row in table}
    assert_table(F.scale_coords(x, 2), scaled)
    shifted = {(b, (i + 2) % 5, j - 1, k): row for (b, i, j, k), row in table if j}
    assert_table(F.shift_coords(x, (2, -1, 0)), shifted)


def cloud_on(device):
    positions = torch.rand(80, 3, dtype=torch.float64) * 2.2 + 1
    positions[0, 1] = math.nan
    batches = torch.randint(2, (80,))
    given = positions.to(device, copy=True)
    cloud = F.point_cloud(given, 0.5, 1, (4, 4, 4), batches=batches.to(device))
    given.zero_()  # the cloud must not depend on it any more
    return cloud, batches.tolist(), ((positions - 1) / 0.5).tolist()


@pytest.mark.parametrize("how", REDUCTIONS)
def test_voxelize_leaves_out_points_without_a_voxel(device, how):
    cloud, batches, positions = cloud_on(device)
    features = torch.randn(80, 3, device=device)
    cells = [
        (batch, *map(math.floor, own)) if all(p < 4 for p in own) else None
        for batch, own in zip(batches, positions)
    ]
    assert_table(F.voxelize(features, cloud, how), merged(cells, features, how))


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("interpolation", ["nearest", "trilinear", "trilinear_zeros"])
def test_devoxelize_reads_any_level(device, interpolation, factor):
    cloud, batches, positions = cloud_on(device)
    x = F.downsample(F.voxelize(torch.randn(80, 3).double().to(device), cloud), factor)
    table = table_of(x)
    expected = [
        interpolated(table, batch, [p / factor for p in own], interpolation)
        if all(p < 4 for p in own)
        else torch.zeros(3).double()
        for batch, own in zip(batches, positions)
    ]
    assert_close(F.devoxelize(x, cloud, interpolation), torch.stack(expected))


OPERATIONS = {
    "max_pool": lambda x: F.max_pool(x, WINDOW, 0),
    "unpool": lambda x: F.unpool(F.average_pool(x, WINDOW), WINDOW, x.coords),
    "upsample": lambda x: F.upsample(F.downsample(x, 2), 2, x.coords, "trilinear"),
    "global pools": lambda x: x * F.global_max_pool(x) + F.global_average_pool(x),
    "crop": lambda x: F.reindex(F.crop(x, 0, 4), x.coords, 2),
    "top_k": lambda x: F.top_k(x, F.sum_over_channels(x), 5),
    "drop_axis": lambda x: F.drop_axis(x, 0, "max") * F.drop_axis(x, 0, "mean"),
    "join": lambda x: x + F.shift_coords(x, 1),
    "repeats": lambda x: lt.SparseTensor(x.features, x.coordinates // 2, repeats="mean"),
    "collate": lambda x: lt.collate([lt.sample(x, 1), x]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_first_and_second_derivatives(device, name):
    x = make(device, (4, 6, 6), rows=30)
    check_derivatives(lambda own: OPERATIONS[name](x.with_features(own)).features ** 2, x.features)


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_rows(device, name):
    x = make(device, (4, 6, 6), rows=0)
    features = x.features.requires_grad_()
    y = OPERATIONS[name](x).features
    assert y.shape == torch.autograd.grad(y.sum(), features)[0].shape == (0, 3)


@pytest.mark.parametrize("how", REDUCTIONS)
def test_derivatives_through_points(device, how):
    cloud = cloud_on(device)[0]
    features = torch.randn(80, 3, dtype=torch.float64, device=device)
    check_derivatives(
        lambda own: F.devoxelize(F.voxelize(own, cloud, how), cloud, "trilinear") ** 2, features
    )

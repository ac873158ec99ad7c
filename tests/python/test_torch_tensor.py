"""Making, copying and saving sparse tensors."""

import copy
import dataclasses
import io
import pickle

import lacuna
import lacuna.torch as lt
import pytest
import torch
from lacuna.torch import functional as F
from lacuna.torch import nn
from torch_reference import UNet, assert_table, cells_of, check_derivatives, make, table_of, wide


def saved_and_loaded(thing, **options):
    file = io.BytesIO()
    torch.save(thing, file)
    file.seek(0)
    return torch.load(file, **options)


COPIES = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda thing: pickle.loads(pickle.dumps(thing)),
    "torch.save": lambda thing: saved_and_loaded(thing, weights_only=False),
}


def assert_same(a, b):
    assert torch.equal(a.features.cpu(), b.features.cpu())
    assert cells_of(a) == cells_of(b)
    for name in ("spatial_shape", "batch_size", "periodic", "stride", "is_list"):
        assert getattr(a.coords, name) == getattr(b.coords, name)


def test_features_are_shared_and_coordinates_are_not(device):
    x = make(device)
    given, cells = x.coordinates, cells_of(x)
    y = lt.SparseTensor(x.features, given)
    assert y.features is x.features
    given.zero_()
    y.coordinates.zero_()
    assert cells_of(y) == cells


def test_results_own_their_memory(device):
    x = make(device)
    before = x.features.clone()
    everything = torch.ones(60, device=device)
    for run in (nn.MaxPool3D(1), nn.AvgPool3D(1), lambda own: F.prune(own, everything)):
        first, second = run(x), run(x)
        first.features.zero_()
        assert torch.equal(x.features, before)
        assert_table(second, table_of(x))


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 4, 2, 2)], ids=str)
def test_dense_form(device, shape):
    x = make(device, shape, rows=30)
    expected = torch.zeros(2, *shape, 3, dtype=torch.float64)
    for cell, row in table_of(x).items():
        expected[cell] = row
    assert torch.equal(wide(x.dense(channels_first=False)), expected)
    assert torch.equal(wide(x.dense()), expected.movedim(-1, 1))
    assert_table(lt.from_dense(x.dense()), table_of(x))
    assert_table(lt.from_dense(expected.to(device), channels_first=False), table_of(x))
    check_derivatives(lambda own: x.with_features(own).dense() ** 2, x.features)


@pytest.mark.parametrize("rows", [0, 10, 100, 120])
def test_random_tensors_follow_their_generator(rows):
    a, b = (make("cpu", (3, 4, 5), rows=rows, generator=torch.Generator()) for _ in range(2))
    assert_same(a, b)
    assert len(set(cells_of(a))) == rows


def test_samples_come_back_out_of_a_batch(device):
    parts = [make(device, batch=1, rows=rows, periodic=True) for rows in (5, 0, 9)]
    batch = lt.collate(parts)
    for index, part in enumerate(parts):
        assert_same(lt.sample(batch, index), part)


@pytest.mark.parametrize("how", [*COPIES, "weights only", "replace"])
def test_copies_of_tensors_keep_grid_and_levels(device, how):
    if how == "weights only" and torch.__version__ < "2.6":
        pytest.skip("needs PyTorch 2.6")
    more = {"weights only": saved_and_loaded, "replace": dataclasses.replace}
    duplicate = (COPIES | more)[how]
    coarse = F.downsample(make(device, (4, 6, 8), periodic=(True, False, False)), 2)
    for x in (coarse, F.global_sum_pool(coarse), F.upsample(coarse, 4), make(device, rows=0)):
        assert_same(duplicate(x), x)
    assert_same(nn.Unpool3D()(duplicate(coarse)), nn.Unpool3D()(coarse))


@pytest.mark.parametrize("how", COPIES)
def test_copies_of_used_modules_are_independent(device, how):
    x, network = make(device, dtype=torch.float32), UNet().to(device)
    expected = network(x)
    duplicate = COPIES[how](network)
    torch.nn.init.zeros_(network.up.weight)
    assert_same(duplicate(x), expected)


def test_every_function_can_be_pickled():
    for function in (lt.collate, *(getattr(F, name) for name in F.__all__)):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("method", ["fork", "spawn"] if lacuna.backend == "cpu" else ["spawn"])
def test_tensors_come_through_data_loader_workers(method):
    parts = [make("cpu", batch=1, rows=rows) for rows in (5, 0, 9, 4)]
    loader = torch.utils.data.DataLoader(
        parts,
        batch_size=2,
        num_workers=1,
        collate_fn=lt.collate,
        multiprocessing_context=method,
        timeout=120,
    )
    first, second = loader
    assert_same(first, lt.collate(parts[:2]))
    assert_same(second, lt.collate(parts[2:]))

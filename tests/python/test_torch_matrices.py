"""Batched matrices, and 2:4 masks."""

import copy
import itertools
import pickle

import pytest
import torch
from lacuna.torch import nn, structured
from lacuna.torch.batched import Matrices
from torch_reference import assert_close, check_derivatives, convolve, make, neighbours, wide

KINDS = pytest.mark.parametrize(
    "options", [{}, {"block": (2, 2)}, {"shared": True}], ids=["scalars", "blocks", "shared"]
)


def sparse(device, *shape, dtype=torch.float64):
    return (torch.randn(shape, dtype=dtype) * (torch.rand(shape) < 0.3)).to(device)


@KINDS
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
def test_algebra(device, options, dtype):
    given = [sparse(device, 3, *shape, dtype=dtype) for shape in ((4, 6), (4, 6), (6, 2))]
    a, b, c = (Matrices.from_dense(own, **options) for own in given)
    p, q, r = map(wide, given)
    assert_close((a + 2 * b).to_dense(), p + 2 * q)
    assert_close((a - b).transpose().to_dense(), (p - q).mT)
    assert_close((a @ c).to_dense(), p @ r)
    assert_close(a @ given[2], p @ r)
    assert_close(a @ given[2][:, :, 0], (p @ r)[:, :, 0])


def test_repeated_triplets_are_summed(device):
    indices = torch.tensor([[1, 0, 2], [0, 1, 1], [1, 0, 2]], device=device)
    a = Matrices.from_triplets((2, 2, 3), indices, torch.tensor([1.0, 2, 4], device=device))
    assert a.to_dense().tolist() == [[[0, 0, 0], [0, 2, 0]], [[0, 0, 5], [0, 0, 0]]]


@KINDS
def test_first_and_second_derivatives(device, options):
    a, b = (Matrices.from_dense(sparse(device, 2, 4, 4), **options) for _ in range(2))

    def run(first, second, x):
        p, q = a.with_values(first), b.with_values(second)
        return (p @ q + p.transpose()) @ x + q.to_dense() ** 2

    check_derivatives(run, a.values, b.values, torch.randn(2, 4, 4).to(a.values))


def test_gradient_of_a_dense_source_lies_on_its_pattern(device):
    dense = sparse(device, 2, 4, 4).requires_grad_()
    Matrices.from_dense(dense).values.sum().backward()
    assert torch.equal(dense.grad, (dense != 0).double())


def test_second_derivative_where_the_upstream_gradient_is_zero(device):
    a = Matrices.from_dense(sparse(device, 2, 4, 4))
    direction = torch.randn_like(a.values)
    # This differentiates the backward pass at an upstream gradient of zero.
    _, got = torch.autograd.functional.jvp(
        lambda own: a.with_values(own).to_dense(), a.values, direction
    )
    assert_close(got, a.with_values(direction).to_dense())


@KINDS
def test_copies_keep_stored_zeros(device, options):
    a = Matrices.from_dense(sparse(device, 3, 4, 6), **options)
    a.values[0] = 0
    for b in (copy.deepcopy(a), pickle.loads(pickle.dumps(a))):
        assert torch.equal(b.values, a.values)
        assert torch.equal((a + b).to_dense(), 2 * a.to_dense())


def test_mask_is_the_best_that_is_2_4_both_ways(device):
    weight = torch.randn(8, 1, 3, 1, 4, device=device)
    mask = structured.choose_mask(weight)
    assert mask.shape == weight.shape
    pairs = [row for row in itertools.product((0, 1), repeat=4) if sum(row) == 2]
    patterns = torch.tensor(list(itertools.product(pairs, repeat=4)))
    patterns = patterns[(patterns.sum(1) == 2).all(1)]
    sizes, kept = (wide(own).view(2, 4, 3, 4).transpose(1, 2) for own in (weight.abs(), mask))
    for tile, own in zip(sizes.flatten(0, 1), kept.flatten(0, 1)):
        assert torch.equal(own, patterns[(patterns * tile).sum((1, 2)).argmax()].double())


def test_pruned_weights_stay_out_of_training(device):
    network = nn.Sequential(nn.SubMConv3D(3, 4), nn.SubMConv3D(4, 8)).to(device, torch.float64)
    assert structured.prune_2_4(network) == ["1"]
    x, layer = make(device), network[1]
    network(x).features.square().mean().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    assert torch.equal(layer.weight != 0, layer.mask)
    given, rows = network[0](x), neighbours(x.coords, layer.geometry, x.coords)
    expected = convolve(wide(given.features), wide(layer.weight), wide(layer.bias), rows)
    assert_close(layer(given).features, expected)

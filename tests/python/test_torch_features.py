"""Arithmetic, sums, losses, norms and the modules that act on each row."""

import math
import operator

import lacuna.torch as lt
import numpy as np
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
    convolve,
    make,
    neighbours,
    table_of,
    wide,
)

BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "is_less": operator.lt,
    "is_less_equal": operator.le,
    "is_greater": operator.gt,
    "is_greater_equal": operator.ge,
    "is_equal": operator.eq,
    "is_not_equal": operator.ne,
    "minimum": torch.minimum,
    "maximum": torch.maximum,
}
ZEROS = torch.zeros(3, dtype=torch.float64)


def small_numbers(device):
    x = make(device, (3, 4, 4))
    return x.with_features(torch.randint_like(x.features, 1, 4))


@pytest.mark.parametrize("name", BINARY)
def test_rows_are_matched_by_cell(device, name):
    a, b, function = small_numbers(device), small_numbers(device), BINARY[name]
    first, second = table_of(a), table_of(b)
    cells = {*first, *second} if name in ("add", "subtract") else {*first} & {*second}
    expected = {own: function(first.get(own, ZEROS), second.get(own, ZEROS)) for own in cells}
    assert_table(getattr(F, name)(a, b), expected)
    if name not in ("minimum", "maximum"):
        assert_table(function(a, b), expected)


@pytest.mark.parametrize("name", BINARY)
def test_numbers_on_either_side(device, name):
    x, two = small_numbers(device), torch.tensor(2.0, dtype=torch.float64)
    function, plain = getattr(F, name), BINARY[name]
    assert_close(function(x, 2).features, plain(wide(x.features), two))
    assert_close(function(2, x).features, plain(two, wide(x.features)))
    if name not in ("minimum", "maximum"):
        for number in (2, np.float32(2), two.to(device)):
            assert_close(plain(number, x).features, plain(two, wide(x.features)))


@pytest.mark.parametrize("join", ["inner", "left", "right", "outer"])
def test_each_join(device, join):
    a, b = small_numbers(device), small_numbers(device)
    left, right = table_of(a), table_of(b)
    cells = {"inner": {*left} & {*right}, "left": left, "right": right, "outer": {*left, *right}}
    expected = {c: torch.cat([left.get(c, ZEROS), right.get(c, ZEROS)]) for c in cells[join]}
    assert_table(F.concatenate([a, b], join), expected)
    assert {*cells_of(F.join_coords(a.coords, b.coords, join))} == {*expected}


def test_rows_of_samples_go_to_their_own_cells(device):
    # As many rows as samples, so that matching by position would also fit.
    cells = torch.tensor([[1, 0, 0, 0], [0, 0, 0, 0], [1, 2, 0, 0]], device=device)
    x = lt.SparseTensor(torch.tensor([[1.0], [10], [100]], device=device), cells, batch_size=3)
    sums = F.global_sum_pool(x)
    assert (sums - x).features.tolist() == [[100], [0], [1]]
    assert F.concatenate([x, sums]).features.tolist() == [[1, 101], [10, 10], [100, 101]]
    assert (sums + F.global_max_pool(x)).features.tolist() == [[20], [201], [0]]


def test_lists_line_up_by_position_and_a_single_row_goes_everywhere(device):
    x = make(device)
    points = [lt.SparseTensor(x.features, lt.row_list(60, device)) for _ in range(2)]
    assert torch.equal((points[0] + points[1]).features, 2 * x.features)
    row = lt.SparseTensor(x.features[:1], lt.row_list(1, device))
    for own in (x, points[0]):
        assert torch.equal((row * own).features, x.features[:1] * x.features)
        assert torch.equal(F.concatenate([row, own]).features[:, :3], x.features[[0] * 60])


def test_comparing_tensors_leaves_them_usable_as_keys(device):
    x = make(device)
    assert {x: 1}[x] == 1
    assert x not in (None, "text")
    with pytest.raises(TypeError, match="truth value"):
        bool(x == -x)


def logistic(t):
    return 1 / (1 + (-t).exp())


def normalised(t, axes, eps=1e-5):
    centred = t - t.mean(axes, keepdim=True)
    return centred / (centred.square().mean(axes, keepdim=True) + eps).sqrt()


ON_ROWS = {
    "negate": ([F.negate, operator.neg], lambda t: -t),
    "abs": ([F.abs, abs], lambda t: t * t.sign()),
    "sqrt": ([lambda x: F.sqrt(x * x + 1)], lambda t: (t * t + 1) ** 0.5),
    "exp": ([F.exp], lambda t: math.e**t),
    "log": ([lambda x: F.log(F.exp(x))], lambda t: t),
    "clamp": ([lambda x: F.clamp(x, -0.5, 1)], lambda t: t.clip(-0.5, 1)),
    "relu": ([F.relu, nn.ReLU(), lambda x: F.where(x > 0, x, 0)], lambda t: t * (t > 0)),
    "leaky_relu": ([F.leaky_relu, nn.LeakyReLU()], lambda t: t.maximum(0.01 * t)),
    "sigmoid": ([F.sigmoid, nn.Sigmoid()], logistic),
    "tanh": ([F.tanh, nn.Tanh()], lambda t: 2 * logistic(2 * t) - 1),
    "silu": ([F.silu, nn.SiLU()], lambda t: t * logistic(t)),
    "gelu": ([F.gelu, nn.GELU()], lambda t: t * (1 + (t / 2**0.5).erf()) / 2),
    "softplus": ([F.softplus, nn.Softplus()], lambda t: t.exp().log1p()),
    "softmax": ([F.softmax], lambda t: t.exp() / t.exp().sum(1, True)),
    "log_softmax": ([F.log_softmax], lambda t: t - t.exp().sum(1, True).log()),
    "sum": ([F.sum_over_channels], lambda t: t.sum(1, True)),
    "mean": ([F.mean_over_channels], lambda t: t.sum(1, True) / 4),
    "scale": ([lambda x: F.scale(x, 3, 1)], lambda t: 3 * t + 1),
    "scale_by": ([lambda x: F.scale_by(x, x.features[0])], lambda t: t * t[0]),
    "channel_range": ([lambda x: F.channel_range(x, 1, 2)], lambda t: t[:, 1:3]),
    "convert": ([lambda x: F.convert(x, torch.float32)], lambda t: t),
    "linear": ([lambda x: F.linear(x, x.F[:2], x.F[2, :2])], lambda t: t @ t[:2].T + t[2, :2]),
    "spread": ([lambda x: F.spread(x.features[0], x.coords, 4)], lambda t: t[[0] * 60]),
}


@pytest.mark.parametrize("name", ON_ROWS)
def test_functions_of_each_row(device, name):
    x = make(device, channels=4)
    functions, formula = ON_ROWS[name]
    for function in functions:
        y = function(x)
        assert y.coords is x.coords
        assert_close(y.features, formula(wide(x.features)))


def test_dropout_acts_in_training_only(device):
    x, layer = make(device), nn.Dropout(0.5)
    for y in (layer(x), F.dropout(x, 0.5)):
        assert set((y.features / x.features).flatten().tolist()) == {0, 2}
    assert torch.equal(layer.eval()(x).features, x.features)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sums_are_at_least_float32(device, dtype):
    x = make(device, dtype=dtype)
    x = x.with_features(x.features.abs() * 1000)
    t = wide(x.features)
    for got, expected in [
        (F.total(x), t.sum()),
        (F.total(x, "mean"), t.mean()),
        (F.total(x, "channel_sums"), t.sum(0)),
        (F.total(x, "channel_means"), t.mean(0)),
        (F.dot(x, x), t.square().sum()),
        (F.l2_norm(x), t.square().sum().sqrt()),
        (F.mse_loss(x, -x), 4 * t.square().mean()),
        (F.l1_loss(-x, x), 2 * t.mean()),
    ]:
        assert got.element_size() >= 4
        assert_close(got, expected)
    assert F.total(make(device, rows=0, dtype=dtype), "mean") == 0


def test_cross_entropy(device):
    x, labels = make(device), torch.randint(-1, 3, (60,))
    weight = torch.rand(3, dtype=torch.float64)
    t, counts = wide(x.features), labels >= 0
    losses = t.exp().sum(1).log() - t[range(60), labels]
    expected = (losses * weight[labels])[counts].sum() / weight[labels][counts].sum()
    labels, weight = labels.to(device), weight.to(device)
    assert_close(F.cross_entropy(x, labels, weight), expected)
    shuffled = lt.SparseTensor(labels[:, None].flip(0), x.coordinates.flip(0), x.spatial_shape)
    assert_close(F.cross_entropy(x, shuffled, weight), expected)
    assert F.cross_entropy(x, torch.full_like(labels, -1)) == 0


def norm_reference(t, samples, kind):
    if kind in ("batch", "layer"):
        return normalised(t, 0 if kind == "batch" else 1)
    if kind == "rms":
        return t / (t.square().mean(1, True) + 1e-5).sqrt()
    if kind == "row_group":
        return normalised(t.view(-1, 2, 3), 2).flatten(1)
    y = torch.empty_like(t)
    for own in (samples == 0, samples == 1):
        grouped = t[own].view(-1, 2, 3)
        y[own] = normalised(grouped, 0 if kind == "instance" else (0, 2)).flatten(1)
    return y


NORMS = {
    "batch": lambda: nn.BatchNorm(6),
    "instance": lambda: nn.InstanceNorm(6, affine=True),
    "group": lambda: nn.GroupNorm(2, 6),
    "layer": lambda: nn.LayerNorm(6),
    "rms": lambda: nn.RMSNorm(6),
    "row_group": lambda: nn.RowGroupNorm(2, 6),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", NORMS)
def test_norms_and_their_gradients(device, kind, dtype):
    x = make(device, channels=6, dtype=dtype)
    leaves = [x.features, *torch.randn(2, 6).to(x.features)]
    leaves = [own.clone().requires_grad_() for own in leaves]
    groups = 2 if "group" in kind else 1
    y = F.normalize(x.with_features(leaves[0]), kind, *leaves[1:], groups=groups).features
    t, weight, bias = exact = [wide(own).requires_grad_() for own in leaves]
    expected = norm_reference(t, x.coordinates[:, 0].cpu(), kind) * weight + bias
    assert_close(y, expected)
    upstream = torch.randn_like(y)
    found = torch.autograd.grad(y, leaves, upstream)
    for got, wanted in zip(found, torch.autograd.grad(expected, exact, wide(upstream))):
        assert_close(got, wanted)


@pytest.mark.parametrize("kind", NORMS)
def test_norm_modules_and_second_derivatives(device, kind):
    x = make(device, channels=6)
    y = NORMS[kind]().to(device, torch.float64)(x)
    assert_close(y.features, norm_reference(wide(x.features), x.coordinates[:, 0].cpu(), kind))

    def run(features, *rest):
        groups = 2 if "group" in kind else 1
        return F.normalize(x.with_features(features), kind, *rest, groups=groups).features

    check_derivatives(run, x.features, *torch.randn(2, 6).to(x.features))


def test_blocks(device):
    x = make(device)
    t = wide(x.features)

    def layer(convolution, features, geometry, target):
        rows = neighbours(x.coords, geometry, target)
        return normalised(convolve(features, wide(convolution.weight), None, rows), 0)

    block = nn.ConvBlock(3, 4, stride=2).to(device, torch.float64)
    y = block(x)
    assert_close(y.features, layer(block[0], t, Geometry.strided(3, 2, 1), y.coords).relu())
    for width in (3, 4):
        block, same = nn.ResidualBlock(3, width).to(device, torch.float64), Geometry.submanifold()
        branch = layer(block.conv2, layer(block.conv1, t, same, x.coords).relu(), same, x.coords)
        point = Geometry.submanifold(1)
        skip = t if width == 3 else layer(block.downsample[0], t, point, x.coords)
        assert_close(block(x).features, (branch + skip).relu())


@pytest.mark.parametrize("converter", [nn.SyncBatchNorm, torch.nn.SyncBatchNorm])
def test_blocks_survive_conversion_to_sync_batch_norm(device, converter):
    x = make(device, dtype=torch.float32)
    network = nn.Sequential(nn.ConvBlock(3, 4), nn.ResidualBlock(4, 5), torch.nn.Linear(5, 2))
    expected = network.to(device).eval()(x).features
    converted = converter.convert_sync_batchnorm(network).eval()
    assert isinstance(converted[1].bn1, torch.nn.SyncBatchNorm)
    assert_close(converted(x).features, expected)


def test_where_keeps_two_numbers_in_float64(device):
    x = make(device)
    assert set(F.where(x > 0, 0.1, 0.2).features.flatten().tolist()) == {0.1, 0.2}

"""PyTorch's operations on the features give the same in a model file."""

import pytest
import torch
from export_support import Net, check_export, own_frame
from torch import nn
from torch.nn import functional as F


def in_place(x):
    y = x * 2
    alias = y.view(-1, 4)
    before = y + 1
    y.add_(x, alpha=0.5).mul_(x).clamp_(-1, 2)
    F.leaky_relu(y, 0.3, inplace=True)
    y /= 3
    y.masked_fill_(x > 1, 0.25)
    return before, alias, y


FUNCTIONS = {
    "activations": lambda x: [f(x) for f in (F.relu, torch.sigmoid, torch.tanh, F.silu, abs)],
    "leaky_relu": lambda x: (F.leaky_relu(x), F.leaky_relu(x, -0.5), F.leaky_relu(x, 2)),
    "gelu": lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")),
    "softplus": lambda x: (F.softplus(x), F.softplus(x, beta=2), F.mish(x)),
    "elu": lambda x: (F.elu(x, 0.7), F.selu(x), F.celu(x, 2)),
    "hard": lambda x: (F.hardsigmoid(x * 3), F.hardswish(x * 3), F.hardtanh(x), F.relu6(x * 5)),
    "order": lambda x: (x < 0.1, x <= 0.1, x > x[:, :1], x >= x[:, :1]),
    "equality": lambda x: (x.relu() == 0, x.relu() != x, x.relu().bool()),
    "logic": lambda x: ((x > 0) & (x < 1), (x > 1) | (x < 0), (x > 0) ^ (x > 1), ~(x > 0)),
    "logic_on_reals": lambda x: (torch.logical_and(x.relu(), x), torch.logical_not(x.relu())),
    "mask_arithmetic": lambda x: ((x > 0) + (x > 1), (x > 0) * (x < 1), (x > 0) * x + (x > 1)),
    "numbers": lambda x: (x + 2, 2 + x, x - 2, 2 - x, x * 3, x / 3, 3 / (abs(x) + 1), -x),
    "alpha": lambda x: (x.add(x * x, alpha=2), x.sub(3, alpha=2), torch.rsub(x, x * x, alpha=2)),
    "powers": lambda x: (x**2, x**3, abs(x) ** 0.3, 2**x, (abs(x) + 1) ** x, x.square()),
    "roots": lambda x: [f(abs(x) + 1) for f in (torch.sqrt, torch.rsqrt, torch.reciprocal)],
    "exp_log": lambda x: (x.exp(), (abs(x) + 0.1).log()),
    "extrema": lambda x: (torch.minimum(x, -x), torch.maximum(x, x[:, 1:2]), torch.max(x, x * x)),
    "clamp": lambda x: (x.clamp(-0.5, 1), x.clamp_min(0), x.clamp_max(0), x.clamp(max=x * x)),
    "where": lambda x: (
        torch.where(x > 0, x, x * x),
        torch.where(x[:, :1] > 0, 2.0, x),
        x.masked_fill(x < 0, -3),
    ),
    "filled": lambda x: (torch.zeros_like(x) + x, torch.ones_like(x), torch.full_like(x, 3)),
    "new_constants": lambda x: x * x.new_tensor([1, 2, 3, 4]) + x.new_ones(4) + x.new_full((), 2),
    "softmax": lambda x: (x.softmax(1), x.log_softmax(-1)),
    "over_channels": lambda x: (x.sum(1), x.mean(-1, keepdim=True), x.norm(dim=1), F.normalize(x)),
    "over_rows": lambda x: (x - x.mean(0), x * x.sum(0, keepdim=True), abs(x).sum(0)),
    "over_all": lambda x: (abs(x).sum(), x - x.mean(), x / x.norm(), abs(x[:, 0]).mean()),
    "groups": lambda x: (x.view(len(x), 2, -1).sum(2), x.view(-1, 2, 2).mean(-1)),
    "reshapes": lambda x: (x[:, 0].unsqueeze(1) * x, x[:, 1:2].squeeze(1), x.reshape(-1, 4)),
    "regrouped": lambda x: (x.view(-1, 2, 2).flatten(1), x.sum(0)[None] + x, x[:, 2][:, None]),
    "expand": lambda x: x[:, :1].expand(-1, 3),
    "slices": lambda x: (x[:, 1:3], x[:, -1], x[..., :9], x[:], x.narrow(1, 1, 2)),
    "splits": lambda x: (x.chunk(2, 1), x.split([1, 3], -1), x.split(3, 1), x.unbind(1)),
    "joins": lambda x: (torch.cat([x, x[:, :1], -x], 1), torch.stack([x[:, 2], x[:, 0]], -1)),
    "copies": lambda x: (x, x, x.clone(), x.detach(), x.data * 2, F.dropout(x, 0.5, False)),
    "in_place": in_place,
    "unused_foreign": lambda x: (x.sort(0), x * len(x), x.relu())[2],
}

LAYERS = {
    "linear": lambda: nn.Sequential(nn.Linear(4, 5), nn.ReLU(True), nn.Linear(5, 3, bias=False)),
    "batch_norm": lambda: nn.Sequential(nn.BatchNorm1d(4), nn.BatchNorm1d(4, affine=False)),
    "folded_norm": lambda: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()),
    "layer_norm": lambda: nn.Sequential(nn.LayerNorm(4), nn.LayerNorm(4, elementwise_affine=False)),
    "group_norm": lambda: nn.Sequential(nn.Linear(4, 12), nn.GroupNorm(2, 12)),
    "rms_norm": lambda: nn.RMSNorm(4) if hasattr(nn, "RMSNorm") else pytest.skip("an old PyTorch"),
    "prelu": lambda: nn.Sequential(nn.PReLU(4), nn.PReLU()),
    "parameters": lambda: Net(
        lambda m, x: x * m.row + m.number.exp() - m.row[None],
        row=nn.Parameter(torch.ones(4)),
        number=nn.Parameter(torch.tensor(0.5)),
    ),
}

both_types = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)


def on_features(inner):
    return Net(lambda m, x: m.inner(x.features), inner=inner)


@both_types
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_the_same_on_other_frames(name, dtype, device, tmp_path):
    module = on_features(Net(lambda _, x: FUNCTIONS[name](x)))
    check_export(module, own_frame, tmp_path / "m.onnx", device, dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_example_may_have_as_many_rows_as_channels(name, tmp_path):
    module = on_features(Net(lambda _, x: FUNCTIONS[name](x)))
    check_export(module, own_frame, tmp_path / "m.onnx", sizes=((4, 1), (30, 2)))


@both_types
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_the_same_on_other_frames(name, dtype, device, tmp_path):
    check_export(on_features(LAYERS[name]()), own_frame, tmp_path / "m.onnx", device, dtype)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_a_list_of_rows(name, device, tmp_path):
    def make(rows, _):
        return torch.randn(rows, 4, dtype=torch.float64)

    check_export(LAYERS[name](), make, tmp_path / "m.onnx", device)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_takes_a_grid_of_four_axes(name, tmp_path):
    def make(rows, batch_size):
        return own_frame(rows, batch_size, grid=(3, 4, 5, 4))

    check_export(on_features(LAYERS[name]()), make, tmp_path / "m.onnx")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "name",
    ["where", "over_rows", "over_all", "groups", "new_constants", "joins", "expand", "clamp"],
)
def test_a_function_works_in_half_precision(name, dtype, device, tmp_path):
    module = on_features(Net(lambda _, x: FUNCTIONS[name](x)))
    check_export(module, own_frame, tmp_path / "m.onnx", device, dtype)

"""SparseSequential runs a convolution, a batch norm and a ReLU as one step."""

import copy

import lacuna.spconv.pytorch as sp
import pytest
import torch
from spconv_support import assert_close, random_indices, random_tensor
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def block(channels=5, relu=True, layer=None, **options):
    norm = nn.BatchNorm1d(channels, **options)
    for name, own in [*norm.named_parameters(), *norm.named_buffers()]:
        if own.is_floating_point():
            own.data.uniform_(*((0.5, 1.5) if "var" in name else (-1, 1)))
    layer = layer or sp.SubMConv3d(3, channels, 3)
    return sp.SparseSequential(layer, norm, *[nn.ReLU(inplace=True)] * relu)


def separately(layers, x):
    for layer in layers._modules.values():
        x = layer(x) if sp.modules.is_spconv_module(layer) else x.replace_feature(layer(x.features))
    return x


def is_fused(y):
    return y.features.grad_fn.name() == "_BlockBackward"


def frame(device, dtype, rows):
    indices = random_indices([30, 30, 30], rows).to(device)
    features = torch.randn(rows, 3).to(device, dtype).requires_grad_()
    return sp.SparseConvTensor(features, indices, [30, 30, 30], 2)


def widened(layers, x):
    features = x.features.detach().cpu().double().requires_grad_()
    wide = sp.SparseConvTensor(features, x.indices.cpu(), x.spatial_shape, x.batch_size)
    return copy.deepcopy(layers).to("cpu", torch.float64), wide


def assert_same_state(layers, reference, tolerance):
    for got, expected in zip(layers.buffers(), reference.buffers()):
        assert_close(got + 1, expected + 1, tolerance)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    "rows, channels, relu", [(7, 5, True), (67, 16, False), (333, 19, True), (9001, 8, True)]
)
def test_a_block_equals_its_layers_in_float64(device, rows, channels, relu, dtype, training):
    layers, x = block(channels, relu).to(device, dtype).train(training), frame(device, dtype, rows)
    reference, wide = widened(layers, x)
    y = layers(x)
    assert is_fused(y)
    before_relu = reference[1](reference[0](wide).features)
    assert_close(y.features, before_relu.relu() if relu else before_relu, 2 * TOLERANCES[dtype])
    assert_same_state(layers, reference, TOLERANCES[dtype])

    # Rounding decides on which side of the ReLU a value near zero falls.
    upstream = torch.randn(rows, channels).to(y.features)
    passed = (upstream * (y.features > 0) if relu else upstream).to(before_relu)
    found = torch.autograd.grad(y.features, [x.features, *layers.parameters()], upstream)
    wanted = torch.autograd.grad(before_relu, [wide.features, *reference.parameters()], passed)
    for index, (got, expected) in enumerate(zip(found, wanted)):
        if not (training and index == 2):  # the norm cancels the convolution's bias
            assert_close(got, expected, 4 * TOLERANCES[dtype])


@pytest.mark.parametrize("training", [True, False])
def test_first_and_second_derivatives(device, training):
    down, up = sp.SparseConv3d(3, 2, 2, 2, indice_key="k"), sp.SparseInverseConv3d(2, 2, 2, "k")
    layers = sp.SparseSequential(block(2, False, down), block(2, True, up))
    layers.to(device, torch.float64).train(training)
    x = random_tensor(device, rows=9, dtype=torch.float64)
    assert is_fused(layers(x))
    inputs = x.features, *layers.parameters()  # which the checks change in place
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda *_: layers(x).features, inputs, fast_mode=True)
    sums = layers(x).features.square().sum()
    plain = torch.autograd.grad(sums, inputs, retain_graph=True)
    for got, expected in zip(torch.autograd.grad(sums, inputs, create_graph=True), plain):
        assert torch.allclose(got, expected, 1e-9, 1e-9)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16], ids=str)
def test_the_bits_do_not_depend_on_gradients_threads_or_checkpoints(device, dtype, training):
    layers, x = block(12).to(device).train(training), frame(device, torch.float32, 5000)
    threads = torch.get_num_threads()

    def step(count, run):
        torch.set_num_threads(count)
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            y = run().features
        assert y.dtype == (dtype or torch.float32)
        inputs = [x.features, *layers.parameters()]
        return y, *(torch.autograd.grad(y.square().sum(), inputs) if y.requires_grad else ())

    try:
        expected = step(1, lambda: layers(x))
        others = [
            step(3, lambda: layers(x)),
            step(1, torch.no_grad()(lambda: layers(x))),
            step(1, lambda: checkpoint(layers, x, use_reentrant=False)),
        ]
    finally:
        torch.set_num_threads(threads)
    assert all(all(map(torch.equal, got, expected)) for got in others)


def test_a_small_variance_beside_a_large_mean_and_an_outlier_first(device):
    layers, x = block(8, False).to(device), frame(device, torch.float32, 9001)
    layers[0].bias.data[:4] = 3000
    x.features.data[0] = 3000
    z = layers[0](x).features.detach().cpu().double()
    norm = copy.deepcopy(layers[1]).to("cpu", torch.float64)
    assert_close(layers(x).features, norm(z), 1e-6)
    assert torch.allclose(layers[1].running_var.cpu().double(), norm.running_var, 1e-6)


def test_edits_in_place_are_seen(device):
    layers, x = block().to(device).eval(), random_tensor(device)
    layers(x)
    for own in [*layers.parameters(), layers[1].running_mean, layers[1].running_var]:
        own.data.mul_(1.5)
        assert_close(layers(x).features, separately(layers, x).features)
    y = layers(x).features
    layers[1].running_mean.add_(1)  # after the forward pass, so it must not count
    layers[1].bias.data.add_(1)
    (got,) = torch.autograd.grad(y.mul_(2).sum(), x.features)
    layers[1].running_mean.sub_(1)
    layers[1].bias.data.sub_(1)
    assert_close(got, 2 * torch.autograd.grad(separately(layers, x).features.sum(), x.features)[0])


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("kind", ["forward", "forward_pre", "full_backward", "global", "override"])
def test_whatever_watches_a_layer_still_runs(kind, index):
    layers, x, seen = block(), random_tensor(), []
    layer, layers[2].inplace = layers[index], False
    if kind == "full_backward" and index == 0:
        layer = layers[1]  # PyTorch gives such a hook only tensors

    def note(module, *_):
        seen.append(module)

    if kind == "override":
        plain = layer.forward
        layer.forward = lambda x: note(layer) or plain(x)
        layers(x)
    elif kind == "global":
        with nn.modules.module.register_module_forward_hook(note):
            layers(x)
    else:
        with getattr(layer, f"register_{kind}_hook")(note):
            layers(x).features.sum().backward()
    assert layer in seen


def test_a_patched_class_and_a_mode_see_the_norm(monkeypatch):
    layers, x = block(), random_tensor()
    with FlopCounterMode(display=False):
        assert not is_fused(layers(x))
    monkeypatch.setattr(nn.BatchNorm1d, "forward", lambda _, features: features * 0 + 7)
    assert (layers(x).features == 7).all()


def with_strided_statistics():
    layers = block()
    layers[1].running_mean = torch.zeros(10)[::2]
    return layers


@pytest.mark.parametrize(
    "make",
    [
        lambda: block(affine=False),
        lambda: block(momentum=None),
        lambda: block(track_running_stats=False).eval(),
        lambda: block(layer=sp.SubMConv3d(3, 5, 1)),
        with_strided_statistics,
    ],
)
def test_other_blocks_run_layer_by_layer(make):
    layers, x = make(), random_tensor()
    reference = copy.deepcopy(layers)
    assert torch.equal(layers(x).features, separately(reference, x).features)
    assert all(map(torch.equal, layers.buffers(), reference.buffers()))


def test_repeated_cells_and_too_few_rows():
    layers, x = block(), random_tensor(repeats=9)
    assert torch.equal(layers(x).features, separately(layers, x).features)
    assert layers(random_tensor(rows=0)).features.shape == (0, 5)
    assert layers[1].num_batches_tracked == 2
    with pytest.raises(ValueError, match="more than 1 value"):
        layers(random_tensor(rows=1))


def test_large_results_are_ordinary_tensors():
    layers, x = block(64).eval(), frame("cpu", torch.float32, 5000)
    with torch.no_grad():
        y = layers(x)
        dense = y.dense()
    assert_close(y.features, separately(layers, x).features)
    assert torch.equal(dense, y.replace_feature(y.features.clone().requires_grad_()).dense())
    assert torch.equal(copy.deepcopy(y.features), y.features.share_memory_())

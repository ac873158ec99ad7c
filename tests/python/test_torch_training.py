"""Autocast, checkpointing, inference mode and torch.compile."""

import copy
import gc

import lacuna
import pytest
import torch
from lacuna.torch import _checkpoint, nn
from lacuna.torch import functional as F
from torch._dynamo.backends.registry import lookup_backend
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint
from torch_reference import UNet, assert_close, convolve, make, neighbours, step, wide

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


@HALVES
def test_autocast_rounds_the_operands_and_keeps_weight_gradients_in_float32(device, dtype):
    x, layer = make(device, channels=16, dtype=torch.float32), nn.SubMConv3D(16, 8, device=device)
    leaves = [x.features.requires_grad_(), layer.weight, layer.bias]
    with torch.autocast(device.type, dtype):
        y = layer(x).features
        with torch.no_grad():
            assert torch.equal(layer(x).features, y)
    assert y.dtype == dtype
    exact = [wide(own.to(dtype)).requires_grad_() for own in leaves]
    expected = convolve(*exact, neighbours(x.coords, layer.geometry, x.coords))
    assert_close(y, expected)
    upstream = torch.randn_like(y)
    found = torch.autograd.grad(y, leaves, upstream)
    wanted = torch.autograd.grad(expected, exact, wide(upstream))
    for got, own, precision in zip(found, wanted, (dtype, torch.float32, torch.float32)):
        assert got.dtype == torch.float32
        assert_close(got, own, precision)


@HALVES
def test_autocast_leaves_float64_alone(device, dtype):
    x, network = make(device), UNet().to(device, torch.float64)
    expected = network(x).features
    with torch.autocast(device.type, dtype):
        assert torch.equal(network(x).features, expected)


@HALVES
def test_second_derivatives_under_autocast(device, dtype):
    # Small whole numbers, which no type rounds.
    x, layer = make(device, rows=20, dtype=torch.float32), nn.SubMConv3D(3, 2, bias=False)
    layer.weight.data = torch.randint_like(layer.weight, -1, 2).to(device)
    features = torch.randint_like(x.features, -1, 2).requires_grad_()

    def second(y, leaves):
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(own.sum() for own in first), leaves)

    with torch.autocast(device.type, dtype):
        y = layer(x.with_features(features)).features.float()
    exact = [wide(own).requires_grad_() for own in (features, layer.weight)]
    expected = convolve(*exact, None, neighbours(x.coords, layer.geometry, x.coords))
    for got, wanted in zip(second(y, [features, layer.weight]), second(expected, exact)):
        assert_close(got, wanted, dtype)


def test_gradient_scaler_sees_overflow_and_recovers(device):
    if not hasattr(torch.amp, "GradScaler"):
        pytest.skip("needs PyTorch 2.3")
    x, network = make(device, dtype=torch.float32), UNet().to(device)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    scaler = torch.amp.GradScaler(device.type, 2.0**40, backoff_factor=2.0**-32)
    weight = network.stem[0].weight
    for overflows in (True, False):
        before = weight.detach().clone()
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.float16):
            y = network(x)
        scaler.scale(F.dot(y, y, "mean")).backward()
        assert bool(weight.grad.isfinite().all()) != overflows
        scaler.step(optimizer)
        scaler.update()
        assert torch.equal(weight, before) == overflows


def test_checkpointing_gives_the_same_bits_with_dropout_and_pruning(device):
    network = nn.Sequential(UNet(), nn.Dropout(), nn.SubMConv3D(3, 3)).to(device)
    x = make(device, dtype=torch.float32)

    def run(own):
        return network(F.prune(own, own.features[:, 0] > -1))

    torch.manual_seed(1)
    expected = step(network, x, run)
    torch.manual_seed(1)
    got = step(network, x, lambda own: checkpoint(run, own, use_reentrant=False))
    assert all(map(torch.equal, got, expected))


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_checkpointing_frees_the_activations(device, is_checkpointed):
    layers = [nn.SubMConv3D(3, 4), nn.SparseConv3D(4, 4), nn.GroupNorm(2, 4), nn.MaxPool3D(2)]
    network, memory = nn.Sequential(*layers).to(device), []
    for layer in layers[:-1]:
        layer.register_forward_hook(
            lambda _, __, y: memory.append(StorageWeakRef(y.features.untyped_storage()))
        )
    x = make(device, dtype=torch.float32)
    y = checkpoint(network, x, use_reentrant=False) if is_checkpointed else network(x)
    gc.collect()
    assert [own.expired() for own in memory] == [is_checkpointed] * 3
    y.features.sum().backward()
    assert all(own.expired() for own in memory)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_reentrant_checkpoint_refuses_sparse_arguments(device, monkeypatch):
    x, network = make(device, dtype=torch.float32), UNet().to(device)
    with pytest.raises(lacuna.InvalidArgument, match="use_reentrant=False"):
        checkpoint(network, x, use_reentrant=True)
    # As in the versions of PyTorch that do not look into the arguments.
    monkeypatch.setattr(_checkpoint, "FLATTENS_ARGUMENTS", False)
    monkeypatch.setattr(torch.utils.checkpoint, "tree_map", lambda *_: None, raising=False)
    with pytest.raises(lacuna.InvalidArgument, match="use_reentrant=False"):
        checkpoint(network, x, use_reentrant=True)


def test_reentrant_checkpoint_works_on_features(device):
    x, network = make(device, dtype=torch.float32), UNet().to(device)
    expected = step(network, x)[1:]
    features = x.features.requires_grad_()
    y = checkpoint(lambda own: network(x.with_features(own)).features, features, use_reentrant=True)
    y.square().sum().backward()
    assert all(map(torch.equal, (own.grad for own in (features, *network.parameters())), expected))


def test_maps_from_inference_mode_serve_training(device):
    network = UNet().to(device)
    x = make(device, dtype=torch.float32)
    expected = step(network, x)
    with torch.inference_mode():
        fresh = type(x)(x.features, x.coordinates, x.spatial_shape)
        assert torch.equal(network(fresh).features, expected[0])
    assert all(map(torch.equal, step(network, fresh), expected))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_network_serves_any_number_of_rows(device, backend):
    torch._dynamo.reset()
    network = nn.Sequential(UNet(4), nn.ResidualBlock(3, 3)).to(device, torch.float64)
    twin = copy.deepcopy(network)
    graphs, compiler = [], lookup_backend(backend)
    compiled = torch.compile(twin, backend=lambda *given: graphs.append(1) or compiler(*given))
    counts = []
    for rows in (40, 50, 61, 72):
        x = make(device, rows=rows)
        got, expected = step(twin, x, compiled), step(network, x)
        assert_close(*(torch.cat([own.flatten() for own in parts]) for parts in (got, expected)))
        counts.append(len(graphs))
    assert 0 < counts[2] == counts[3]

"""spconv's layers under PyTorch's modes and tools."""

import copy
import io
import pickle

import lacuna.spconv.pytorch as sp
import pytest
import torch
from spconv_support import (
    UNet,
    assert_close,
    assert_convolves,
    assert_same_function,
    cells_of,
    random_tensor,
    rebuilt,
    submanifold_links,
    wide,
)

with_repeats = pytest.mark.parametrize("repeats", [0, 25], ids=["distinct", "repeated"])


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


every_copy = pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value)), saved_and_loaded],
    ids=["deepcopy", "pickle", "save"],
)


def assert_equals_float64_on_the_cpu(network, x, y):
    twin, features = copy.deepcopy(network).to("cpu", torch.float64), wide(x.features)
    expected = twin(sp.SparseConvTensor(features, x.indices.cpu(), x.spatial_shape, 2)).features
    inputs, references = [x.features, *network.parameters()], [features, *twin.parameters()]
    assert_same_function(y.features, inputs, expected, references, 1e-4)


@with_repeats
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2**-8), (torch.bfloat16, 2**-5)])
def test_autocast_narrows_features_and_keeps_float32_gradients(device, repeats, dtype, tolerance):
    if device.type == "cpu" and dtype == torch.float16 and torch.__version__ < "2.2":
        pytest.skip("this PyTorch has no float16 autocast on the CPU")
    x = random_tensor(device, channels=16, rows=200, repeats=repeats)
    layer = sp.SubMConv3d(16, 16, 3).to(device)
    with torch.autocast(device.type, dtype):
        y, z = layer(x), UNet().to(device)(x.replace_feature(x.features[:, :3]))
    assert y.features.dtype == z.features.dtype == dtype
    assert_convolves(layer, x, y, submanifold_links(cells_of(x), layer), tolerance)


def test_a_gradient_scaler_skips_a_step_that_overflows(gpu):
    x, layer = random_tensor(gpu), sp.SubMConv3d(3, 8, 3).to(gpu)
    optimizer, before = torch.optim.SGD(layer.parameters(), 0.1), layer.weight.detach().clone()
    for scale, is_kept in [(2.0**30, True), (4.0, False)]:
        scaler = torch.cuda.amp.GradScaler(scale)
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = layer(x).features.float().sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        assert torch.equal(layer.weight, before) == is_kept


@with_repeats
def test_output_can_be_changed_in_place(device, repeats):
    x = random_tensor(device, repeats=repeats)
    for layer in (sp.SubMConv3d(3, 4, 3), sp.SparseConv3d(3, 4, 2, 2), sp.SparseMaxPool3d(2)):
        plain, changed = (layer.to(device)(x).features for _ in range(2))
        found = torch.autograd.grad(changed.sub_(0.1).relu_().sum(), x.features)
        assert torch.equal(*found, *torch.autograd.grad((plain - 0.1).relu().sum(), x.features))


@with_repeats
def test_inference_mode_gives_the_same_values_and_training_can_follow(device, repeats):
    x, network = random_tensor(device, repeats=repeats), UNet().to(device).eval()
    with torch.inference_mode():
        outputs = [network(x), network(rebuilt(x))]
    y = network(x)
    for output in outputs:
        assert_close(output.features, y.features)
        assert cells_of(output) == cells_of(x)
    assert_equals_float64_on_the_cpu(network, x, y)


@every_copy
def test_a_copied_network_computes_the_same_and_has_its_own_weights(device, duplicate):
    x, network = random_tensor(device), UNet().to(device)
    expected = network(x).features
    twin = duplicate(network)
    twin.load_state_dict(network.state_dict())
    network.head.weight.data.zero_()
    assert torch.equal(twin(x).features, expected)


@every_copy
@with_repeats
@pytest.mark.parametrize("axes", [2, 3])
def test_a_copied_tensor_can_still_be_inverted(device, duplicate, repeats, axes):
    x = random_tensor(device, axes, repeats=repeats)
    up = getattr(sp, f"SparseInverseConv{axes}d")(4, 2, 3, "a").to(device)
    with torch.no_grad():
        y = getattr(sp, f"SparseConv{axes}d")(3, 4, 3, 2, 1, indice_key="a").to(device)(x)
    twin = duplicate(y)
    assert cells_of(twin) == cells_of(y) and cells_of(up(twin)) == cells_of(x)
    assert_close(up(twin).features, up(y).features)


def test_a_compiled_network_follows_its_input(device):
    network = UNet().to(device)
    compiled = torch.compile(network, backend="aot_eager")
    for rows, repeats in [(60, 0), (90, 25)]:
        x = random_tensor(device, rows=rows, repeats=repeats)
        y = compiled(x)
        assert cells_of(y) == cells_of(x)
        assert_equals_float64_on_the_cpu(network, x, y)
    torch._dynamo.reset()


def test_sync_batchnorm_conversion_keeps_the_network():
    x, network = random_tensor(), UNet().eval()
    expected = network(x).features
    converted = torch.nn.SyncBatchNorm.convert_sync_batchnorm(network).eval()
    assert isinstance(converted.stem[1], torch.nn.SyncBatchNorm)
    assert_close(converted(x).features, expected)


def test_layers_run_on_the_current_stream(gpu):
    x, network, stream = random_tensor(gpu, rows=300), UNet().to(gpu), torch.cuda.Stream()
    expected = network(x).features
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        late = torch.zeros_like(x.features)
        torch.cuda._sleep(50_000_000)  # a launch on another stream would read the zeros
        y = network(x.replace_feature(late.copy_(x.features))).features
    stream.synchronize()
    assert_close(y, expected)

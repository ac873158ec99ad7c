"""An Engine runs a file on NumPy arrays and on torch tensors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lacuna
import lacuna.spconv.pytorch as spconv
import lacuna.torch as lt
import numpy as np
import pytest
import torch
from export_support import GRID, Net, assert_same, own_frame, read_tensor_file, spconv_frame

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The path of a convolution with a sparse and a dense output, and its weight and bias."""
    torch.manual_seed(0)
    conv = lt.nn.SubMConv3D(4, 3).double()
    path = tmp_path_factory.mktemp("engine") / "modèle 1.onnx"
    module = Net(lambda m, x: {"rows": m.conv(x), "grid": m.conv(x).dense()}, conv=conv)
    lacuna.export(module.eval(), own_frame(20, 1), path)
    return path, conv.weight.detach().movedim(-1, 1), conv.bias.detach()


def expected(model, x, mode="constant"):
    padded = torch.nn.functional.pad(x.dense(), [1] * 6, mode)
    return torch.conv3d(padded, *model[1:]).movedim(1, -1)[x.C.long().unbind(1)].numpy()


def assert_close(got, wanted, share):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, 0, share * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("dtype", "share"), [("float64", 1e-12), (np.float32, 1e-5), (np.dtype("float16"), 4e-3)]
)
def test_numpy_arrays_give_numpy_arrays(model, dtype, share):
    x = own_frame(80, 2)
    rows, grid = lacuna.Engine(model[0], dtype=dtype, batch_size=2)(x.F.numpy(), x.C.numpy())
    assert rows.values.dtype == dtype
    assert_close(rows.values, expected(model, x), share)
    np.testing.assert_array_equal(rows.coordinates, x.C.numpy())
    assert grid.coordinates is None
    dense = x.with_features(torch.from_numpy(rows.values).double()).dense()
    np.testing.assert_array_equal(grid.values, dense.numpy())


@pytest.mark.parametrize(
    ("dtype", "share"), [(torch.float64, 1e-12), (torch.float32, 1e-5), (torch.bfloat16, 3e-2)]
)
def test_tensors_give_tensors_on_their_device(model, dtype, share, device):
    x = own_frame(80, 1)
    features = x.F.to(device, copy=True).requires_grad_()
    rows, _ = lacuna.Engine(model[0], dtype=dtype).run(features, x.C.long().to(device))
    assert rows.values.dtype == dtype
    assert rows.values.device.type == rows.coordinates.device.type == device.type
    assert_close(rows.values.cpu().double().numpy(), expected(model, x), share)


def test_torch_is_never_imported(model, tmp_path):
    x = own_frame(50, 1)
    np.savez(tmp_path / "frame.npz", features=x.F.numpy(), cells=x.C.numpy())
    script = """
import sys, numpy, lacuna
frame = numpy.load(sys.argv[2] + "/frame.npz")
engine = lacuna.Engine(sys.argv[1])
rows, _ = engine(frame["features"], frame["cells"])
numpy.save(sys.argv[2] + "/rows.npy", rows.values)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, model[0], tmp_path], check=True)
    assert_close(np.load(tmp_path / "rows.npy"), expected(model, x), 1e-5)


def test_arrays_may_have_any_layout(model):
    x = own_frame(50, 1)
    features, cells = x.F.numpy(), x.C.numpy()
    frozen = features.copy()
    frozen.flags.writeable = False
    engine = lacuna.Engine(model[0], dtype="float64")
    for frame in [
        (np.asfortranarray(features), np.asfortranarray(cells, np.uint8)),
        (features.astype(">f8"), cells.astype(">i8")),
        (np.repeat(features, 2, 1)[:, ::2], cells[::-1].copy()[::-1]),
        (frozen, x.C),
        (x.F.t().contiguous().t(), cells[::-1].copy()[::-1]),
        (features.tolist(), cells.tolist()),
    ]:
        assert_close(np.asarray(engine(*frame)[0].values.tolist()), expected(model, x), 1e-12)


@pytest.mark.parametrize("is_numpy", [False, True])
def test_outputs_outlive_later_frames_and_the_engine(model, is_numpy, device):
    engine = lacuna.Engine(model[0], dtype="float64")
    frames = [own_frame(rows, 1) for rows in (60, 60, 10, 300)]
    send = torch.Tensor.numpy if is_numpy else lambda own: own.to(device)
    results = [engine(send(x.F), send(x.C)) for x in frames]
    del engine
    for x, (rows, grid) in zip(frames, results):
        values = torch.as_tensor(rows.values).cpu()
        assert_close(values.numpy(), expected(model, x), 1e-12)
        assert rows.coordinates.tolist() == x.C.tolist()
        assert torch.equal(torch.as_tensor(grid.values).cpu(), x.with_features(values).dense())
        rows.values[0] = 0  # they are writable


def test_threads_may_share_an_engine(model):
    engine = lacuna.Engine(model[0], dtype="float64")
    frames = [own_frame(10 + 20 * index, 1) for index in range(12)]
    arrays = [(x.F.numpy(), x.C.numpy()) for x in frames]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda frame: engine(*frame), arrays))
    for x, (rows, _) in zip(frames, results):
        assert_close(rows.values, expected(model, x), 1e-12)


def test_a_frame_may_be_empty_or_repeat_cells(model):
    engine, x = lacuna.Engine(model[0], dtype="float64"), own_frame(30, 1)
    rows, grid = engine(np.zeros((0, 4)), np.zeros((0, 4), int))
    assert (rows.values.shape, rows.coordinates.shape) == ((0, 3), (0, 4))
    np.testing.assert_array_equal(grid.values, np.zeros((1, 3, *GRID)))
    rows, _ = engine(np.vstack([x.F, x.F + 1]), np.vstack([x.C, x.C]))
    assert_close(rows.values, expected(model, x), 1e-12)


@pytest.mark.parametrize("periodic", [False, True])
def test_another_grid_replaces_that_of_the_example(periodic, tmp_path):
    conv = lt.nn.SubMConv3D(4, 3).double().eval()
    lacuna.export(conv, own_frame(20, 1), tmp_path / "m.onnx")
    x = own_frame(200, 1, grid=(9, 4, 12))
    engine = lacuna.Engine(tmp_path / "m.onnx", grids=[(9, 4, 12)], periodic=periodic)
    parameters = None, conv.weight.detach().movedim(-1, 1), conv.bias.detach()
    wanted = expected(parameters, x, "circular" if periodic else "constant")
    assert_close(engine(x.F.numpy(), x.C.numpy())[0].values, wanted, 1e-5)


@pytest.mark.parametrize("grid", [(90,), (9, 10)], ids=len)
def test_a_grid_of_fewer_axes_takes_and_gives_narrow_coordinates(grid, device, tmp_path):
    conv = getattr(spconv, f"SparseConv{len(grid)}d")(4, 3, 3, 2).double().eval()
    lacuna.export(conv, spconv_frame(20, 1, grid=grid), tmp_path / "m.onnx")
    engine = lacuna.Engine(tmp_path / "m.onnx", dtype="float64", batch_size=2, grids=[grid])
    x = spconv_frame(50, 2, grid=grid)
    with torch.no_grad():
        y = conv(x)
    for send in (torch.Tensor.numpy, lambda own: own.to(device)):
        values, cells = map(torch.as_tensor, engine(send(x.features), send(x.indices))[0])
        got = spconv.SparseConvTensor(values.cpu(), cells.cpu(), y.spatial_shape, 2).dense()
        assert_same(lacuna.Output(got, None), y.dense(), 1e-12)
    with pytest.raises(lacuna.InvalidArgument, match=rf"expected \[N, {len(grid) + 1}\]"):
        engine(x.features, torch.zeros(50, 4, dtype=torch.int32))


@pytest.mark.parametrize(
    ("name", "options", "share"),
    [
        ("f16", {}, 16 * 2**-24),
        ("f32", {"dtype": "float16"}, 4 * 2**-11),
        ("int8", {"int8": True}, 2 / 127),
        ("as_shaped", {"dtype": "float64", "pointwise": "as_shaped"}, 2**-24),
    ],
)
def test_released_files_give_their_results(name, options, share):
    frame = (read_tensor_file(DATA / f"model_v1.{part}") for part in ("features", "indices"))
    features, cells = frame
    batch_size = cells[:, 0].max() + 1
    engine = lacuna.Engine(DATA / f"model_v1_{name}.onnx", batch_size=batch_size, **options)
    wanted = read_tensor_file(DATA / f"model_v1_{name}.output")
    assert_close(engine(features, cells)[0].values.astype(float), wanted.astype(float), share)


BAD_FRAMES = {
    "1 arrays, expected 2": lambda f, c: (f,),
    "0 arrays": lambda f, c: (),
    "floating-point": lambda f, c: (c, f),
    "integer": lambda f, c: (f, f),
    "NoneType": lambda f, c: (f, None),
    "3 channels": lambda f, c: (f[:, :3], c),
    "3 indices": lambda f, c: (f, c[:, 1:]),
    "0 indices": lambda f, c: (f, c[:, :0]),
    "equal counts": lambda f, c: (f[:5], c),
    "1 axes": lambda f, c: (f[0], c),
    "3 axes": lambda f, c: (f, c[None]),
    "batch_size": lambda f, c: (f, c + 1),
    "outside the domain": lambda f, c: (f, -c),
    "within int32": lambda f, c: (f, c + 2**32),
    "floating-point ": lambda f, c: (f * 1j, c),
}


@pytest.mark.parametrize("send", [torch.Tensor.numpy, torch.Tensor.clone], ids=["numpy", "torch"])
@pytest.mark.parametrize("message", BAD_FRAMES)
def test_a_bad_frame_is_refused_and_the_engine_goes_on(model, message, send):
    engine, x = lacuna.Engine(model[0]), own_frame(20, 1)
    with pytest.raises(lacuna.InvalidArgument, match=message.strip()):
        engine(*BAD_FRAMES[message](send(x.F), send(x.C.long())))
    assert_close(engine(x.F.numpy(), x.C.numpy())[0].values, expected(model, x), 1e-5)


def test_what_a_type_cannot_hold_is_refused(model):
    x = own_frame(20, 1)
    with pytest.raises(lacuna.InvalidArgument, match="NumPy has no bfloat16"):
        lacuna.Engine(model[0], dtype="bfloat16")(x.F.numpy(), x.C.numpy())
    with pytest.raises(lacuna.InvalidArgument, match="float16|finite"):
        lacuna.Engine(model[0], dtype="float16")(x.F * 1e6, x.C)
    with pytest.raises(lacuna.InvalidArgument, match="layout"):
        lacuna.Engine(model[0])(x.F.to_sparse(), x.C)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int8"}, "dtype"),
        ({"batch_size": 0}, "batch size 0"),
        ({"batch_size": 1.5}, "whole number"),
        ({"batch_size": 2**40}, "int32"),
        ({"grids": GRID}, "each of grids"),
        ({"grids": [(6.5, 7, 8)]}, "each of grids"),
        ({"grids": [GRID, GRID]}, "2 grids"),
        ({"grids": [(6, -7, 8)]}, "extent -7"),
        ({"grids": [()]}, r"\[0\] axes"),
        ({"channels": 4}, "channels"),
        ({"channels": [5]}, "has 5"),
        ({"periodic": True}, "without grids"),
        ({"int8": True}, "without ranges"),
        ({"pointwise": "other"}, "pointwise"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused(model, options, message):
    with pytest.raises(lacuna.InvalidArgument, match=message):
        lacuna.Engine(model[0], **options)


def test_a_bad_file_is_refused(model, tmp_path):
    whole = model[0].read_bytes()
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(whole[: len(whole) // 2])
    torch.save({}, tmp_path / "weights.pth")
    for name in ("missing", "empty", "short", "weights.pth", ""):
        with pytest.raises(lacuna.FileError, match=tmp_path.name):
            lacuna.Engine(tmp_path / name)
    with pytest.raises(lacuna.InvalidArgument, match="null"):
        lacuna.Engine(f"{model[0]}\0.old")

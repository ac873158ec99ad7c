"""The layers and functions of both interfaces give the same in a model file."""

from collections import namedtuple

import lacuna
import lacuna.spconv.pytorch as spconv
import lacuna.torch as lt
import pytest
import torch
from export_support import GRID, Net, check_export, own_frame, spconv_frame, with_random_state
from lacuna.torch import Geometry, nn
from lacuna.torch import functional as F

HALVE = Geometry.strided(2, 2)
both_types = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)


def shifted(x):
    return F.shift_coords(x, (0, 0, 1))


def grown(x):
    return F.sum_pool(x, Geometry.strided(3, 1, 1))


def first(x):
    return F.channel_range(x, 0, 1)


def centred(x):
    return x - F.global_average_pool(x)


FUNCTIONS = {
    "rowwise": lambda x: [
        f(x)
        for f in (F.abs, F.exp, F.gelu, F.leaky_relu, F.log_softmax, F.negate, F.relu, F.sigmoid)
        + (F.silu, F.softmax, F.softplus, F.tanh, F.sum_over_channels, F.mean_over_channels)
    ],
    "numbers": lambda x: (
        F.log(abs(x) + 1),
        F.sqrt(abs(x)),
        F.clamp(x, -1, 0.5),
        F.scale(x, 2, 1),
        F.power(x, 2),
        F.minimum(x, 0.5),
        F.maximum(0.5, x),
        F.dropout(x, training=False),
        F.convert(x, x.dtype),
        F.scale_by(x, F.total(x, "channel_means")),
    ),
    "comparisons": lambda x: [
        f(F.relu(x), first(x))
        for f in (F.is_equal, F.is_not_equal, F.is_less, F.is_less_equal)
        + (F.is_greater, F.is_greater_equal)
    ],
    "where": lambda x: (F.where(x > 0, x, -1), F.where(x > 0, 1, 2), F.where(x > 0, x, grown(x))),
    "joins": lambda x: [F.add(x, shifted(x), join) for join in ("outer", "left", "right")],
    "products": lambda x: (x * grown(x), x / (abs(grown(x)) + 1), F.concatenate([x, grown(x)])),
    "totals": lambda x: [F.total(abs(x), kind) for kind in ("sum", "mean", "channel_sums")],
    "losses": lambda x: (F.dot(x, x), F.l2_norm(x), F.mse_loss(x, -x), F.l1_loss(x, shifted(x))),
    "pools": lambda x: (
        F.max_pool(x, HALVE),
        F.max_pool(x, HALVE, 0),
        F.average_pool(x, HALVE, "window"),
        F.unpool(F.sum_pool(x, HALVE), HALVE, x.coords),
    ),
    "resampling": lambda x: (
        F.upsample(x, 2),
        F.upsample(F.downsample(x, 2), 2, x.coords, "trilinear"),
    ),
    "global_pools": lambda x: (F.global_sum_pool(x), F.global_max_pool(x), centred(x)),
    "broadcast": lambda x: (
        F.broadcast(F.global_max_pool(x).features * 2, x.coords),
        F.concatenate([x, F.global_sum_pool(x)]),
        F.global_sum_pool(x) + F.global_max_pool(x),
    ),
    "by_sample": lambda x: (
        F.global_max_pool(x).features[x.coordinates[:, 0].long()],
        F.global_sum_pool(x).features.index_select(0, x.coordinates[:, 0]),
    ),
    "choosing": lambda x: (
        F.prune(x, first(x) > -0.5),
        F.prune(x, x.features[:, 1] > -0.5),
        F.top_k(x, first(x), 5),
        F.crop(x, 1, 6),
    ),
    "reindex": lambda x: (
        F.reindex(x, grown(x).coords, 2.5),
        F.surround(x, Geometry.submanifold(3), x.coords, -1),
        F.with_coords(x, x.coords),
    ),
    "moving": lambda x: (
        F.scale_coords(x, 2),
        F.drop_axis(x, 0),
        F.drop_axis(x, 1, "max"),
        F.remap_coords(x, 1, 2, 1, spatial_shape=(9, 9, 9), repeats="mean"),
    ),
    "maps": lambda x: (
        F.remap(x, F.window_map(x.coords, Geometry.submanifold(3), x.coords).transposed()),
        F.remap_max(x, F.sample_map(x.coords)),
    ),
    "norms": lambda x: [
        F.normalize(x, kind, groups=2 if "group" in kind else 1, eps=0.1)
        for kind in ("batch", "instance", "group", "layer", "rms", "row_group")
    ],
    "rebuilt": lambda x: x + lt.SparseTensor(-2 * x.F, x.C, x.spatial_shape, x.batch_size),
    "dense": lambda x: (x.dense(), x.dense(False), F.max_pool(x, HALVE).dense().flatten(1, 2)),
    "dense_rearranged": lambda x: (
        x.dense().permute(0, 2, 1, 3, 4).reshape(x.batch_size, -1, 7, 8),
        x.dense().transpose(1, -1).contiguous(),
    ),
    "dense_twice": lambda x: [x.dense()] * 2,
}

LAYERS = {
    "submanifold": lambda: [nn.SubMConv3D(4, 6, (3, 1, 5), dilation=2, groups=2)],
    "strided": lambda: [nn.SparseConv3D(4, 5, 3, 2, 1), nn.SparseInverseConv3D(5, 3, 3)],
    "floor": lambda: [nn.SparseConv3D(4, 5, 2, 2, support="floor", bias=False)],
    "transposed": lambda: [nn.SparseConvTransposed3D(4, 3, 3, 2, 1, output_padding=1)],
    "background": lambda: [nn.SubMConv3D(4, 3, background=0.5)],
    "blocks": lambda: [nn.ConvBlock(4, 6, stride=2), nn.ResidualBlock(6, 8), nn.Linear(8, 2)],
    "pooling": lambda: [nn.MaxPool3D(2), nn.Unpool3D(), nn.AvgPool3D(3, 2, 1), nn.SumPool3D(2)],
    "resampling": lambda: [nn.Downsample(2), nn.Upsample(2), nn.SparsePooling(3, padding=1)],
    "norms": lambda: [nn.InstanceNorm(4, 0.1, True), nn.GroupNorm(2, 4), nn.RMSNorm(4)],
    "classifier": lambda: [nn.SubMConv3D(4, 6), nn.GlobalAvgPool(), nn.Linear(6, 3), nn.GELU()],
}


def spconv_layers(axes):
    def layer(name, *arguments, **options):
        return getattr(spconv, f"{name}{axes}d")(*arguments, **options)

    pooling = [layer("SparseMaxPool", 2, 1)] + [layer("SparseAvgPool", 2, 1)] * (axes < 4)
    return [
        layer("SubMConv", 4, 6, 3, indice_key="same"),
        torch.nn.BatchNorm1d(6),
        torch.nn.ReLU(inplace=True),
        layer("SparseConv", 6, 5, 3, 2, 1, indice_key="down"),
        layer("SubMConv", 5, 7, 1),
        layer("SparseInverseConv", 7, 4, 3, "down"),
        layer("SubMConv", 4, 4, 3, indice_key="same"),
        *pooling,
        layer("SparseConvTranspose", 4, 2, 2, 2),
    ]


def parallel(join, *branches):
    table = spconv.ConcatTable()
    for branch in branches:
        table.add(branch)
    return spconv.SparseSequential(table, join)


def two_strided(join):
    return parallel(join, spconv.SparseConv3d(4, 4, 3, 2, 1), spconv.SparseMaxPool3d(3, 2, 1))


def rebuilt(m, x):
    y = spconv.SparseConvTensor(x.features, x.indices.long(), x.spatial_shape, x.batch_size)
    y = m.down(y)
    z = m.conv(spconv.SparseConvTensor(y.features, y.indices, y.spatial_shape, y.batch_size))
    return z + y


def squeeze_and_excite(m, x):
    gate = m.linear(m.pool(x)).sigmoid()
    return x.replace_feature(x.features * gate[x.indices[:, 0].long()]), gate


SPCONV = {
    "add_table": lambda: two_strided(spconv.AddTable()),
    "join_table": lambda: two_strided(spconv.JoinTable()),
    "misaligned": lambda: parallel(
        spconv.tables.AddTableMisaligned(), spconv.Identity(), spconv.SparseConv3d(4, 4, 3, 1, 1)
    ),
    "rowwise": lambda: spconv.SparseSequential(
        spconv.SparseBatchNorm(4), spconv.SparseReLU(), spconv.SparseIdentity(), spconv.ToDense()
    ),
    "global_max": spconv.SparseGlobalMaxPool,
    "gate": lambda: Net(
        squeeze_and_excite, pool=spconv.SparseGlobalAvgPool(), linear=torch.nn.Linear(4, 4)
    ),
    "rebuilt": lambda: Net(
        rebuilt, down=spconv.SparseConv3d(4, 4, 2, 2), conv=spconv.SubMConv3d(4, 4, 3)
    ),
    "counted": lambda: spconv.SparseConv3d(4, 4, 2, 2, record_voxel_count=True),
    "tied": lambda: Net(
        lambda m, x: m.norm(m.conv(m.conv(x))) + m.conv(x),
        conv=spconv.SubMConv3d(4, 4, 3),
        norm=spconv.SparseBatchNorm(4),
    ),
    "tied_transposed": lambda: Net(
        lambda m, x: m.linear(x.features) @ m.linear.weight, linear=torch.nn.Linear(4, 4)
    ),
}


@both_types
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_the_same_on_other_frames(name, dtype, device, tmp_path):
    module = Net(lambda _, x: FUNCTIONS[name](x))
    check_export(module, own_frame, tmp_path / "m.onnx", device, dtype)


@pytest.mark.parametrize("name", ["global_pools", "broadcast", "by_sample", "dense_rearranged"])
def test_an_example_of_one_sample_serves_larger_batches(name, device, tmp_path):
    module = Net(lambda _, x: FUNCTIONS[name](x))
    check_export(module, own_frame, tmp_path / "m.onnx", device, sizes=((20, 1), (70, 4)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_the_same_on_other_frames(name, dtype, device, tmp_path):
    check_export(nn.Sequential(*LAYERS[name]()), own_frame, tmp_path / "m.onnx", device, dtype)


@pytest.mark.parametrize("name", ["submanifold", "pooling", "classifier"])
def test_a_periodic_grid_stays_periodic(name, device, tmp_path):
    def make(rows, batch_size):
        return own_frame(rows, batch_size, grid=(8, 8, 8), periodic=(True, False, True))

    check_export(nn.Sequential(*LAYERS[name]()), make, tmp_path / "m.onnx", device)


def test_an_unbounded_grid_takes_any_cells(device, tmp_path):
    def make(rows, batch_size):
        x = own_frame(rows, batch_size)
        return lt.SparseTensor(x.F, x.C - torch.tensor([0, rows, 3, -rows]), None, batch_size)

    check_export(nn.Sequential(*LAYERS["blocks"]()), make, tmp_path / "m.onnx", device)


def test_a_network_of_four_axes(device, tmp_path):
    def make(rows, batch_size):
        return own_frame(rows, batch_size, grid=(4, 4, 5, 6))

    layers = nn.SubMConv4D(4, 3), nn.SparseConv4D(3, 5, 2, 2), nn.SparseInverseConv4D(5, 2, 2)
    module = nn.Sequential(*layers, nn.MaxPool4D(2), nn.Linear(2, 3))
    check_export(module, make, tmp_path / "m.onnx", device)


@both_types
@pytest.mark.parametrize("grid", [(200,), (12, 13), GRID, (4, 5, 4, 6)], ids=len)
def test_the_layers_of_spconv_on_each_number_of_axes(grid, dtype, device, tmp_path):
    def run(m, x):
        y = m.layers(x)
        return (y, y.dense(), y.dense(False)) if len(grid) < 4 else y

    module = Net(run, layers=spconv.SparseSequential(*spconv_layers(len(grid))))
    check_export(
        module, lambda *size: spconv_frame(*size, grid=grid), tmp_path / "m.onnx", device, dtype
    )


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16], ids=str
)
@pytest.mark.parametrize("name", SPCONV)
def test_a_module_of_spconv_is_the_same_on_other_frames(name, dtype, device, tmp_path):
    check_export(SPCONV[name](), spconv_frame, tmp_path / "m.onnx", device, dtype)


@pytest.mark.parametrize("reduction", ["mean", "sum", "max", "first"])
@pytest.mark.parametrize("interpolation", ["nearest", "trilinear"])
def test_points_go_in_and_come_out(reduction, interpolation, device, tmp_path):
    def run(m, points):
        cloud = F.point_cloud(points[:, :3], 0.5, -2, (8, 8, 8))
        x = m.conv(F.voxelize(m.linear(points), cloud, reduction))
        return torch.cat([F.devoxelize(x, cloud, interpolation), points], 1), x

    module = Net(run, linear=torch.nn.Linear(5, 4), conv=nn.SparseConv3D(4, 3, 2, 2))
    check_export(module, lambda rows, _: torch.randn(rows, 5), tmp_path / "m.onnx", device)


def test_positions_and_features_may_be_separate_inputs(device, tmp_path):
    def run(m, positions, features):
        cloud = F.point_cloud(positions, 0.5)
        y = F.devoxelize(m.conv(F.voxelize(features, cloud)), cloud)
        return y + features, torch.cat([features, positions], 1), features[:, :3] * positions

    def make(rows, _):
        return torch.randn(rows, 3), torch.randn(rows, 4)

    check_export(Net(run, conv=nn.SubMConv3D(4, 4)), make, tmp_path / "m.onnx", device)


def test_a_plain_input_is_broadcast_to_its_sample(device, tmp_path):
    def run(_, x, condition):
        return F.broadcast(condition, x.coords), F.global_max_pool(x).F * condition

    def make(rows, batch_size):
        return own_frame(rows, batch_size), torch.randn(batch_size, 4)

    check_export(Net(run), make, tmp_path / "m.onnx", device)


def test_inputs_may_lie_on_different_cells(device, tmp_path):
    def make(rows, batch_size):
        return own_frame(rows, batch_size), own_frame(rows + 9, batch_size, channels=2)

    module = Net(lambda m, x, y: x + m.conv(y), conv=nn.SubMConv3D(2, 4))
    engine = check_export(module, make, tmp_path / "m.onnx", device)
    assert engine.input_names == ["input0", "input1"]


@pytest.mark.parametrize("make", [own_frame, spconv_frame])
def test_inputs_may_share_their_cells(make, tmp_path):
    x = make(30, 1)
    y = x.with_features(x.F * 2) if make is own_frame else x.replace_feature(x.features * 2)
    lacuna.export(Net(lambda _, x, y: x.features * y.features).eval(), (x, y), tmp_path / "m.onnx")
    engine, other = lacuna.Engine(tmp_path / "m.onnx", dtype="float64"), own_frame(50, 1)
    (result,) = engine(other.F, other.C, other.F + 1, other.C)
    assert torch.equal(result.values, other.F * (other.F + 1))
    with pytest.raises(lacuna.InvalidArgument):
        engine(other.F, other.C, other.F, other.C.flip(0))


@pytest.mark.parametrize("sizes", [((40, 2), (90, 3), (17, 1)), ((20, 1), (50, 3))], ids=str)
def test_an_input_may_have_a_row_for_each_sample(sizes, device, tmp_path):
    def run(m, x, condition):
        return x.replace_feature(x.features + m.linear(condition)[x.indices[:, 0].long()])

    def make(rows, batch_size):
        return spconv_frame(rows, batch_size), torch.randn(batch_size, 3)

    module = Net(run, linear=torch.nn.Linear(3, 4))
    check_export(module, make, tmp_path / "m.onnx", device, sizes=sizes)


def test_outputs_are_named_after_their_keys(device, tmp_path):
    Pair = namedtuple("Pair", "low high")

    def run(m, x):
        y = m.conv(x)
        return {"conv": y, "heads": {"a": -y, "b": [x, None, y]}, "pair": Pair(y + 1, y.dense())}

    engine = check_export(Net(run, conv=nn.SubMConv3D(4, 3)), own_frame, tmp_path / "m", device)
    names = ["conv", "heads.a", "heads.b.0", "heads.b.2", "pair.low", "pair.high"]
    assert engine.output_names == names


def test_a_module_for_one_batch_size_is_exported(tmp_path):
    module = Net(lambda _, x: x.dense().view(1, 24, 7, 8))
    check_export(module, own_frame, tmp_path / "m.onnx", sizes=((20, 1), (50, 1)))


def test_rounding_at_a_threshold_is_no_reason_to_refuse(device, tmp_path):
    def run(m, x):
        y = m.block(x)
        return y, y > F.mean_over_channels(y)

    module = with_random_state(Net(run, block=nn.ConvBlock(4, 16))).to(device, torch.float16)
    x = own_frame(3000, 1, grid=(20, 20, 20)).to(device, torch.float16)
    lacuna.export(module, x, tmp_path / "m.onnx")
    _, mask = lacuna.Engine(tmp_path / "m.onnx", dtype="float16")(x.F, x.C)
    assert (mask.values != module(x)[1].F).float().mean() < 0.01


def test_the_example_is_not_changed(tmp_path):
    x = own_frame(30, 1)
    before = x.F.clone()
    with torch.inference_mode(), torch.autocast("cpu"):
        lacuna.export(nn.ReLU(inplace=True).eval(), x, tmp_path / "m.onnx")
    assert torch.equal(x.F, before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_parameters_keep_the_names_that_training_in_cpp_will_use(dtype, tmp_path):
    layers = nn.SparseConv3D(4, 4, 2, 2), nn.GroupNorm(2, 4), nn.Linear(4, 2)
    parts = dict(zip(("down", "norm", "head"), layers))
    module = Net(lambda m, x: m.head(m.norm(m.down(x))), **parts).eval().to(dtype)
    lacuna.export(module, own_frame(30, 1).to(dtype), tmp_path / "m.onnx")
    summary = lacuna.Engine(tmp_path / "m.onnx").summary()
    assert "norm.weight" in summary
    assert "norm.bias" in summary
    for name in (b"down", b"head"):  # the fields of a node's name and type, as protobuf has them
        assert (
            b"\x1a\x04" + name + b"\x22\x11SparseConvolution" in (tmp_path / "m.onnx").read_bytes()
        )

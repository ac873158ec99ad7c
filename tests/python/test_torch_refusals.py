"""Bad input raises an exception that names the cause."""

import lacuna
import lacuna.torch as lt
import pytest
import torch
from lacuna.torch import Geometry, SparseTensor, nn
from lacuna.torch import functional as F
from lacuna.torch.batched import Matrices
from torch_reference import make

SAME = Geometry.submanifold()


def ones(x, *shape):
    return x.features.new_ones(shape)


def weight(x):
    return ones(x, 2, 3, 3, 3, 3)


def freed(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


def matrices(x, *shape):
    return Matrices.from_dense(ones(x, *shape))


BAD_VALUES = [
    ("expected \\[60, channels\\]", lambda x: SparseTensor(x.F[1:], x.C)),
    ("expected \\[60, channels\\]", lambda x: x.with_features(x.F[:, 0])),
    ("\\[N, 4\\]", lambda x: SparseTensor(x.F, x.C[:, 1:])),
    ("no coordinates", lambda x: SparseTensor(x.F)),
    ("expected integers", lambda x: SparseTensor(x.F, x.C.float())),
    ("expected integers", lambda x: SparseTensor(x.F, x.C.cfloat())),
    ("within int32", lambda x: SparseTensor(x.F, x.C.long() << 32, batch_size=2)),
    ("whole numbers", lambda x: SparseTensor(x.F, x.C, (5, 6, 7.5))),
    ("3 axes", lambda x: SparseTensor(x.F, x.C, (5, 6))),
    ("outside|domain", lambda x: SparseTensor(x.F, x.C, (2, 2, 2))),
    ("batch", lambda x: SparseTensor(x.F, x.C, batch_size=1)),
    ("repeat|same|duplicate", lambda x: SparseTensor(x.F, x.C * 0)),
    ("without an extent", lambda x: SparseTensor(x.F, x.C, periodic=True)),
    ("unbounded", lambda x: SparseTensor(x.F, x.C).dense()),
    ("3 or 4 axes", lambda x: lt.from_dense(x.F)),
    ("same grid", lambda x: lt.collate([x, F.downsample(x, 2)])),
    ("on a grid", lambda x: lt.collate([F.global_sum_pool(x)])),
    ("index 2", lambda x: lt.sample(x, 2)),
    ("9 cells", lambda x: lt.randn((2, 2, 2), nnz=9)),
    ("kernel", lambda x: Geometry.strided(0)),
    ("stride", lambda x: Geometry.strided(2, (1, 2))),
    ("groups", lambda x: nn.SubMConv3D(3, 4, groups=2)),
    ("groups", lambda x: nn.GroupNorm(2, 3)),
    ("algorithm", lambda x: nn.SubMConv3D(3, 4, algorithm="fastest")),
    ("channels", lambda x: F.convolve(x, ones(x, 2, 3, 3, 3, 4), SAME)),
    ("kernel size", lambda x: F.convolve(x, ones(x, 2, 3, 3, 1, 3), SAME)),
    ("bias", lambda x: F.convolve(x, weight(x), SAME, ones(x, 3))),
    ("one type", lambda x: F.convolve(x, weight(x).half(), SAME)),
    ("axes", lambda x: F.convolve(make(x.device, (4, 4, 4, 4)), weight(x), SAME)),
    ("stride", lambda x: F.convolve(x, weight(x), SAME, target=F.downsample(x, 2).coords)),
    ("meta", lambda x: F.convolve(x, weight(x).to("meta"), SAME)),
    ("no memory", lambda x: F.convolve(x, freed(weight(x)), SAME)),
    ("nothing to undo", lambda x: nn.Unpool3D()(x)),
    ("expected float64", lambda x: F.sum_pool(x.to(torch.int32), SAME)),
    ("on a grid", lambda x: F.downsample(F.global_sum_pool(x), 2)),
    ("divisor", lambda x: F.average_pool(x, SAME, None)),
    ("interpolation", lambda x: F.upsample(x, 2, interpolation="cubic")),
    ("upsample: .* four axes", lambda x: F.upsample(make(x.device, (4, 4, 4, 4)), 2)),
    ("crop: .* four axes", lambda x: F.crop(make(x.device, (4, 4, 4, 4)), 0, 2)),
    ("rows", lambda x: F.prune(x, ones(x, 59))),
    ("whole numbers", lambda x: F.top_k(x, ones(x, 60), 1.5)),
    ("axis 3", lambda x: F.drop_axis(x, 3)),
    ("each sample", lambda x: F.broadcast(make(x.device, rows=2), x.coords)),
    ("rows", lambda x: F.broadcast(ones(x, 3, 1), x.coords)),
    ("another set", lambda x: F.remap(x, F.sample_map(make(x.device).coords))),
    ("do not line up", lambda x: x + F.global_sum_pool(make(x.device, batch=3))),
    ("stride|domain", lambda x: x + F.downsample(x, 2)),
    ("join", lambda x: F.add(x, x, "both")),
    ("kind", lambda x: F.normalize(x, None)),
    ("label 3", lambda x: F.cross_entropy(x, 3 * ones(x, 60).long())),
    ("label 0.5", lambda x: F.cross_entropy(x, ones(x, 60) / 2)),
    ("labels of", lambda x: F.cross_entropy(x, ones(x, 59).long())),
    ("voxel", lambda x: lt.PointCloud(x.F, 0)),
    ("rows", lambda x: F.voxelize(x.F[1:], lt.PointCloud(x.F, 1))),
    ("block", lambda x: Matrices.from_dense(ones(x, 1, 4, 4), 2)),
    ("float32", lambda x: Matrices.from_dense(ones(x, 1, 4, 4).half())),
    ("with_values", lambda x: matrices(x, 1, 2, 2).with_values(ones(x, 3, 1))),
    ("multiply", lambda x: matrices(x, 1, 2, 2) @ ones(x, 1, 3)),
]

BAD_TYPES = [
    ("Tensor as x, expected a SparseTensor", lambda x: nn.SubMConv3D(3, 3)(x.F)),
    ("Tensor as x, expected a SparseTensor", lambda x: nn.SparseInverseConv3D(3, 3, 2)(x.F)),
    ("Tensor as x, expected a SparseTensor", lambda x: nn.MaxPool3D(2)(x.F)),
    ("Tensor as x, expected a SparseTensor", lambda x: nn.GlobalAvgPool()(x.F)),
    ("Tensor as x, expected a SparseTensor", lambda x: F.relu(x.F)),
    ("as geometry, expected a Geometry", lambda x: F.max_pool(x, 2)),
    ("as geometry, expected a Geometry", lambda x: nn.Convolution(3, 3, 3)),
    ("as target, expected a CoordinateSet", lambda x: F.convolve(x, weight(x), SAME, target=x)),
    ("ndarray as weight", lambda x: F.convolve(x, weight(x).cpu().numpy(), SAME)),
    ("as positions", lambda x: lt.PointCloud(x, 1)),
    ("unsupported operand", lambda x: x + None),
]


@pytest.mark.parametrize("message, call", BAD_VALUES)
def test_bad_values(device, message, call):
    x = make(device)
    with pytest.raises(lacuna.InvalidArgument, match=message):
        call(x)


@pytest.mark.parametrize("message, call", BAD_TYPES)
def test_bad_types(device, message, call):
    x = make(device)
    with pytest.raises(TypeError, match=message):
        call(x)

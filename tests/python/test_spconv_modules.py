"""Containers, small layers and the state of modules."""

from collections import OrderedDict

import lacuna
import lacuna.spconv.pytorch as sp
import pytest
import torch
from lacuna.spconv import constants
from spconv_support import assert_close, cells_of, random_tensor, wide
from torch import nn


def test_state_is_a_weight_and_an_optional_bias():
    layer = sp.SparseConv3d(2, 5, (3, 1, 2), 1, 0, 1, 1, True, "a", sp.ConvAlgo.Native)
    assert {key: value.shape for key, value in layer.state_dict().items()} == {
        "weight": (5, 3, 1, 2, 2),
        "bias": (5,),
    }
    assert isinstance(layer.weight, nn.Parameter) and layer.out_channels == 5
    bare = sp.SparseInverseConv2d(2, 5, 3, "a", False)
    assert bare.bias is None and list(bare.state_dict()) == ["weight"]


def test_classes_tell_layers_apart():
    layer = sp.SubMConv2d(1, 1, 3, fp32_accum=True, large_kernel_fast_algo=True, name="n")
    assert isinstance(layer, sp.conv.SparseConvolution) and layer.name == "n"
    assert not isinstance(layer, (sp.SubMConv3d, sp.SparseConv2d))
    assert sp.SparseMaxPool2d in sp.pool.ALL_POOL_LAYERS
    assert sp.modules.is_spconv_module(layer) and not sp.modules.is_spconv_module(nn.ReLU())


def test_convolutions_inherit_what_is_assigned_on_sparse_module(monkeypatch):
    def load(self, state, prefix, *_):
        self.weight.data.copy_(state[prefix + "weight"].movedim(-1, 0))

    monkeypatch.setattr(sp.SparseModule, "_version", 2, raising=False)
    monkeypatch.setattr(sp.SparseModule, "_load_from_state_dict", load, raising=False)
    layer, old = sp.SubMConv3d(2, 4, 3, bias=False), torch.randn(3, 3, 3, 2, 4)
    layer.load_state_dict({"weight": old})
    assert torch.equal(layer.weight, old.movedim(-1, 0))
    assert layer.state_dict()._metadata[""]["version"] == 2


@pytest.mark.parametrize(("layout", "axis"), [("RSKC", -2), ("RSCK", -1)])
def test_saved_weight_layout_is_converted_on_loading(monkeypatch, layout, axis):
    monkeypatch.setattr(constants, "SAVED_WEIGHT_LAYOUT", layout)
    layer, weight = sp.SubMConv2d(2, 4, (3, 5), bias=False), torch.randn(4, 3, 5, 2)
    layer.load_state_dict({"weight": weight.movedim(0, axis)})
    assert torch.equal(layer.weight, weight)


def test_record_voxel_count_keeps_the_largest_output(device):
    layer = sp.SparseConv3d(3, 3, 2, 2, record_voxel_count=True).to(device)
    layer.load_state_dict(sp.SparseConv3d(3, 3, 2, 2).state_dict())
    rows = [len(layer(random_tensor(device, rows=count)).features) for count in (5, 80, 20)]
    assert layer.get_max_num_voxels().tolist() == [max(rows)]


def test_sparse_module_can_be_the_second_base():
    class Block(nn.Linear, sp.SparseModule):
        def __init__(self):
            sp.SparseModule.__init__(self)
            nn.Linear.__init__(self, 3, 2)

        def forward(self, x):
            return x.replace_feature(super().forward(x.features))

    assert sp.SparseSequential(Block())(random_tensor()).features.shape == (60, 2)


def test_sequential_takes_its_layers_in_every_way():
    layers = [sp.SubMConv3d(3, 4, 3), nn.ReLU(), sp.Identity()]
    grown = sp.SparseSequential()
    grown.add_module("a", layers[0])
    grown.add(layers[1])
    grown.add(layers[2], "c")
    x = random_tensor()
    expected = nn.Sequential(layers[0])(x).features.relu()
    for made in (
        sp.SparseSequential(*layers),
        sp.SparseSequential(OrderedDict(zip("abc", layers))),
        sp.SparseSequential(layers[0], b=layers[1], c=layers[2]),
        grown,
    ):
        assert list(made) == layers and len(made) == 3 and made[-1] is layers[2]
        assert torch.equal(made(x).features, expected)


def test_sequential_skips_plain_layers_without_rows():
    assert sp.SparseSequential(nn.Linear(3, 7))(random_tensor(rows=0)).features.shape == (0, 3)


def test_layers_on_features_keep_the_cells():
    x = random_tensor()
    y = nn.Sequential(sp.SparseBatchNorm(3), sp.SparseReLU(), sp.SparseIdentity())(x)
    features = wide(x.features)
    scale = (features.var(0, unbiased=False) + 1e-5).rsqrt()
    assert_close(y.features, ((features - features.mean(0)) * scale).relu())
    assert sp.RemoveGrid()(y).grid is None
    assert torch.equal(sp.SparseSequential(sp.ToDense(), nn.Flatten())(y), y.dense().flatten(1))


def test_tables_join_and_add_row_by_row():
    x = random_tensor()
    parts = sp.ConcatTable().add(sp.Identity()).add(sp.SparseReLU())(x)
    features = [x.features, x.features.relu()]
    assert torch.equal(sp.JoinTable()(parts).features, torch.cat(features, 1))
    assert torch.equal(sp.AddTable()(parts).features, sum(features))
    with pytest.raises(lacuna.InvalidArgument, match="expected equal"):
        sp.AddTable()([x, random_tensor(rows=5)])


def test_remove_duplicate_keeps_the_first_row_of_each_cell(device):
    x = random_tensor(device, repeats=25)
    y = sp.spatial.RemoveDuplicate()(x)
    assert sorted(cells_of(y)) == sorted(set(cells_of(x)))
    assert torch.equal(y.features, x.features[[cells_of(x).index(cell) for cell in cells_of(y)]])


def test_hash_table_finds_what_it_was_given(device):
    def numbers(*values):
        return torch.tensor(values, dtype=torch.int32, device=device)

    table = sp.hash.HashTable(device, torch.int32, torch.int32, 16)
    table.insert(numbers(9, -4, 9, 2), numbers(1, 2, 3, 4))
    assert table.insert_exist_keys(numbers(2, 5), numbers(7, 8)).tolist() == [0, 1]
    values, is_missing = table.query(numbers(9, 5, 2, -4))
    assert (values.tolist(), is_missing.tolist()) == ([1, 0, 7, 2], [False, True, False, False])
    assert table.assign_arange_().item() == 3
    keys, values, _ = table.items()
    assert (keys.tolist(), values.tolist()) == ([-4, 2, 9], [0, 1, 2])

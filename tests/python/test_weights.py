"""Checkpoints of PyTorch become safetensors files, and no code in them runs."""

import argparse
import collections
import enum
import os
import pathlib
import pickle
import random
import subprocess
import sys

import lacuna
import lacuna.spconv.pytorch as spconv
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

both_formats = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "old"])


class History:
    def __init__(self):
        self.values, self.counts = np.arange(3.0), collections.deque([1, 2])


class Config(dict): ...


class Stage(enum.Enum):
    TRAIN = 1


def network(device="cpu"):
    layers = spconv.SubMConv3d(4, 6, 3), torch.nn.BatchNorm1d(6)
    parts = {"backbone": spconv.SparseSequential(*layers), "backbone_2d": torch.nn.Linear(6, 2)}
    return torch.nn.ModuleDict(parts).to(device)


def optimizer_state(module):
    optimizer = torch.optim.Adam(module.parameters())
    sum(own.sum() for own in module.parameters()).backward()
    optimizer.step()
    return optimizer.state_dict()


def prefixed(prefix, module):
    return collections.OrderedDict((prefix + k, v) for k, v in module.state_dict().items())


CHECKPOINTS = {
    "plain": lambda m: m.state_dict(),
    "openpcdet": lambda m: {
        "epoch": 80,
        "optimizer_state": optimizer_state(m),
        "model_state": m.state_dict(),
        "version": "0.6",
    },
    "mmdetection3d": lambda m: {
        "meta": {
            "config": Config(a=Config(b=[1])),
            "seed": np.int64(3),
            "arguments": argparse.Namespace(root=pathlib.Path("data")),
            Stage.TRAIN: {Stage.TRAIN, frozenset([1]), b"\xff", range(2)},
        },
        "message_hub": collections.defaultdict(list, loss=History()),
        "state_dict": m.state_dict(),
    },
    "pointcept": lambda m: {
        "optimizer": optimizer_state(m),
        "state_dict": prefixed("module.", m),
        "scheduler": {"milestones": collections.Counter([3, 5]), "anneal": History().__init__},
        "scaler": None,
        "best_metric_value": np.float64(0.7),
    },
    "compiled": lambda m: prefixed("module._orig_mod.", m),
    "parameters": lambda m: m.state_dict(keep_vars=True),
    "extra_state": lambda m: {**m.state_dict(), "head._extra_state": {"a": 1}},
}


def saved(content, folder, is_zip=True, **options):
    torch.save(content, folder / "in.pth", _use_new_zipfile_serialization=is_zip, **options)
    return folder / "in.pth"


def converted(source, **options):
    names = lacuna.convert_weights(source, source.with_name("out.safetensors"), **options)
    tensors = load_file(source.with_name("out.safetensors"))
    assert sorted(names) == sorted(tensors)
    return {name: own.clone() for name, own in tensors.items()}


def assert_equal(got, wanted):
    assert sorted(got) == sorted(wanted)
    for name, own in wanted.items():
        assert got[name].dtype == own.dtype
        assert torch.equal(got[name], own.cpu()), name


@both_formats
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_weights_are_found_among_what_trainers_save(name, is_zip, device, tmp_path):
    module = network(device)
    source = saved(CHECKPOINTS[name](module), tmp_path, is_zip)
    assert_equal(converted(source), module.state_dict())


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_views_and_tied_weights_keep_their_values(is_zip, protocol, tmp_path):
    base, tagged = torch.randn(4, 6), torch.randn(2)
    tagged.note = "an attribute"
    state = {
        "base": base,
        "tied": base,
        "part": base[1:, 2::2].t(),
        "expanded": base[0].expand(3, 6),
        "number": base[2, 3],
        "empty": torch.empty(0, 3),
        "negated": torch._neg_view(base),
        "tagged": tagged,
    }
    assert_equal(converted(saved(state, tmp_path, is_zip, pickle_protocol=protocol)), state)


def test_types_that_the_library_cannot_read_are_widened(tmp_path):
    kept = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "uint8", "bool"]
    types = {name: name for name in kept} | {"int8": "int64", "int16": "int64"}
    types |= {"uint16": "int64", "float8_e5m2": "float32"} if hasattr(torch, "uint16") else {}
    values = torch.tensor([0, 1, 3, 96])
    state = {name: values.to(getattr(torch, name)) for name in types}
    wanted = {name: values.to(getattr(torch, wide)) for name, wide in types.items()}
    assert_equal(converted(saved(state, tmp_path)), wanted)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2) * 1j,
        lambda: torch.eye(2).to_sparse(),
        lambda: torch.ones(2).to("meta"),
    ],
    ids=["complex", "sparse", "meta"],
)
def test_a_tensor_of_another_kind_is_refused_by_name_unless_left_out(make, tmp_path):
    source = saved({"a.odd": make(), "b.w": torch.ones(2)}, tmp_path)
    with pytest.raises(lacuna.FileError, match="'a.odd'"):
        converted(source)
    assert_equal(converted(source, prefix="b"), {"w": torch.ones(2)})


@pytest.mark.parametrize("prefix", ["backbone", "backbone.", "module.backbone"])
def test_a_prefix_chooses_one_part(prefix, tmp_path):
    module = network()
    source = saved(prefixed("module.", module), tmp_path)
    assert_equal(converted(source, prefix=prefix), module.backbone.state_dict())
    with pytest.raises(lacuna.FileError, match="'head'.*backbone_2d"):
        converted(source, prefix="head")


def test_a_key_chooses_among_several_states(tmp_path):
    states = {"state_dict": network().state_dict(), "ema": network().state_dict()}
    source = saved(states, tmp_path)
    for key in (None, "other"):
        with pytest.raises(lacuna.FileError, match=r"\['state_dict', 'ema'\]"):
            converted(source, key=key)
    assert_equal(converted(source, key="ema"), states["ema"])


@both_formats
def test_no_call_in_the_file_is_made(is_zip, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    state = {"w": torch.ones(2)}
    assert_equal(converted(saved({"meta": MakesFolder(), "model": state}, tmp_path, is_zip)), state)
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(lacuna.FileError, match="plain pickle"):
        converted(tmp_path / "plain.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_file_without_a_state_is_refused(tmp_path):
    for content in (torch.nn.Linear(2, 2), torch.ones(2), {"epoch": 3}, {}, [1]):
        for is_zip in (True, False):
            with pytest.raises(lacuna.FileError, match="no state_dict"):
                converted(saved(content, tmp_path, is_zip))
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(str(tmp_path / "script.pt"))
    (tmp_path / "pointer").write_text("version 1\noid sha256:00\n")
    (tmp_path / "empty").touch()
    for name, message in [
        ("script.pt", "TorchScript"),
        ("pointer", "neither"),
        ("empty", "neither"),
        ("missing", "cannot read .*missing"),
    ]:
        with pytest.raises(lacuna.FileError, match=message):
            converted(tmp_path / name)
    assert not (tmp_path / "out.safetensors").exists()


@both_formats
def test_a_file_that_is_cut_short_is_refused(is_zip, tmp_path):
    source = saved(network().state_dict(), tmp_path, is_zip)
    whole = source.read_bytes()
    for length in [len(whole) - 1, *random.Random(0).sample(range(len(whole)), 60)]:
        source.write_bytes(whole[:length])
        with pytest.raises(lacuna.FileError, match="in.pth"):
            converted(source)


def test_only_a_safetensors_file_is_replaced(tmp_path):
    source = saved({"w": torch.ones(2)}, tmp_path)
    other = tmp_path / "other.pth"
    other.write_bytes(source.read_bytes())
    for destination in (source, other):
        with pytest.raises(lacuna.FileError, match="exists"):
            lacuna.convert_weights(source, destination)
    assert other.read_bytes() == source.read_bytes()
    with pytest.raises(lacuna.FileError, match="cannot write .*missing"):
        lacuna.convert_weights(source, tmp_path / "missing" / "out.safetensors")
    converted(source)
    assert_equal(converted(saved({"v": torch.ones(3)}, tmp_path)), {"v": torch.ones(3)})
    assert len(list(tmp_path.iterdir())) == 3


def test_the_command_converts_or_says_why_not(tmp_path):
    module, destination = network(), tmp_path / "out.safetensors"
    source = saved(CHECKPOINTS["mmdetection3d"](module), tmp_path)
    command = [sys.executable, "-m", "lacuna", "convert-weights", source, destination]
    failed = subprocess.run([*command, "--key=ema"], capture_output=True, text=True, check=False)
    assert failed.returncode == 1
    assert "state_dict" in failed.stderr
    assert "Traceback" not in failed.stderr
    subprocess.run([*command, "--key=state_dict", "--prefix=backbone."], check=True)
    assert_equal(load_file(destination), module.backbone.state_dict())

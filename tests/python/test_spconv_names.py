"""The top-level names spconv and cumm, in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

NAMES = Path(__file__).parents[2] / "python" / "spconv_names"

PROGRAM = """
import importlib, pickle

import spconv

assert float(spconv.__version__[2:]) >= 2.2 and spconv.__version__ >= "2.0.0"
spconv.constants.SPCONV_USE_DIRECT_TABLE = False

import cumm.tensorview as tv
import lacuna.spconv.pytorch
import spconv.pytorch as sp
import torch
from spconv.core import ConvAlgo
from spconv.pytorch import SparseConv4d, SparseConvTranspose2d, SubMConv4d
from spconv.pytorch.constants import PYTORCH_VERSION
from spconv.pytorch.conv import SparseConvolution
from spconv.pytorch.utils import PointToVoxel
from spconv.utils import Point2VoxelCPU3d

assert sp is lacuna.spconv.pytorch is importlib.import_module("spconv.pytorch")
assert spconv.constants is lacuna.spconv.constants and ConvAlgo is sp.ConvAlgo
assert PYTORCH_VERSION >= [2, 1, 0] and len(PYTORCH_VERSION) == 3
assert not {"VoxelGenerator", "VoxelGeneratorV2"} & set(dir(spconv.utils))

points = tv.from_numpy(torch.tensor([[0.5, 1.5, 2.5]]).numpy())
cells = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 9, 2).point_to_voxel(points)[1].numpy()
indices = torch.nn.functional.pad(torch.from_numpy(cells), (1, 0))
layer = pickle.loads(pickle.dumps(sp.SparseConv3d(1, 1, 2, 2, algo=ConvAlgo.MaskImplicitGemm)))
assert isinstance(layer, SparseConvolution)
print(layer(sp.SparseConvTensor(torch.ones(1, 1), indices, [4, 4, 4], 1)).indices.tolist())
"""


def test_code_for_spconv_imports_lacuna_unedited():
    path = os.pathsep.join(filter(None, [str(NAMES), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (0, "[[0, 1, 0, 0]]\n"), done.stderr

"""A network goes from PyTorch to `lacuna infer`, with no C++ written."""

import os
import subprocess

import lacuna
import lacuna.spconv.pytorch as spconv
import pytest
import torch
from export_support import (
    assert_same,
    moved,
    read_tensor_file,
    spconv_frame,
    with_random_state,
    write_tensor_file,
)
from torch import nn

GRID = (12, 20, 16)


class GatedTwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = spconv.SparseSequential(
            spconv.SubMConv3d(4, 16, 3, bias=False), nn.BatchNorm1d(16), nn.ReLU(inplace=True)
        )
        self.down = spconv.SparseConv3d(16, 24, 3, 2, 1, indice_key="down")
        self.gate = spconv.SubMConv3d(24, 24, 3)
        self.up = spconv.SparseInverseConv3d(24, 16, 3, "down")
        self.classes = nn.Sequential(nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 5))
        self.boxes = spconv.SubMConv3d(24, 7, 1)

    def forward(self, x):
        fine = self.stem(x)
        coarse = self.down(fine)
        coarse = coarse.replace_feature(coarse.features * self.gate(coarse).features.sigmoid())
        joined = torch.cat([fine.features, self.up(coarse).features], 1)
        classes = fine.replace_feature(self.classes(joined).softmax(1))
        return {"classes": classes, "boxes": self.boxes(coarse)}


@pytest.mark.parametrize("batch_size", [1, 3])
def test_infer_matches_a_gated_model_with_two_heads(batch_size, tmp_path):
    program = os.environ.get("LACUNA_PROGRAM") or pytest.skip("LACUNA_PROGRAM is not set")
    module = with_random_state(GatedTwoHeads())
    example, x = (
        moved(spconv_frame(rows, samples, grid=GRID), "cpu", torch.float32)
        for rows, samples in ((200, 1), (700, batch_size))
    )
    lacuna.export(module, example, tmp_path / "m.onnx")
    write_tensor_file(tmp_path / "features", x.features.numpy())
    write_tensor_file(tmp_path / "cells", x.indices.numpy())
    flags = ["--onnx=m.onnx", "--feature=features", "--indice=cells"]
    subprocess.run([os.path.abspath(program), "infer", *flags], cwd=tmp_path, check=True)

    with torch.no_grad():
        references = module(x), module.double()(moved(x, "cpu", torch.float64))
    for index, name in enumerate(["classes", "boxes"]):
        values, cells = (
            torch.from_numpy(read_tensor_file(tmp_path / f"output{index}_{name}{part}.tensor"))
            for part in ("", ".indices")
        )
        assert values.dtype == torch.float32
        for wanted in references:
            assert_same(lacuna.Output(values, cells), wanted[name], 1e-5)

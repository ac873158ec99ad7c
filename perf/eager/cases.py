"""Each case makes, for one library, a function that runs it once and returns its result."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..peers.saved import read_tensor
from .networks import MinkUNet, centerpoint

Run = Callable[[], torch.Tensor]


class Grid(NamedTuple):
    cells: torch.Tensor
    extents: list[int]
    samples: int


def read_grid(name: str, device: str) -> Grid:
    scans = Path(os.environ["LACUNA_TEST_DATA"]) / "scans"
    if name == "lidar":
        cells = read_tensor(scans / "voxels/centerpoint.indices_zyx.tensor")
        return Grid(cells.to(device), [41, 1440, 1440], 1)
    extents, samples = [3328, 3328, 512], []
    points = np.fromfile(scans / "lidar/semantickitti_00_000000.bin", np.float32)
    x, y, z = points.reshape(-1, 4)[:, :3].astype(float).T
    for sample in range(4):
        at = np.floor(np.stack([x, y, z], 1) / 0.05).astype(int) + np.array(extents) // 2
        first = np.sort(np.unique(at, axis=0, return_index=True)[1])
        samples.append(np.insert(at[first], 0, sample, axis=1))
        x, y = -y, x
    return Grid(torch.from_numpy(np.concatenate(samples)).int().to(device), extents, 4)


def inference_type(grid: Grid) -> torch.dtype:
    return torch.float16 if grid.cells.is_cuda else torch.float32


def backbone(api: Any, grid: Grid) -> Run:
    """From coordinates to the dense output, with PyTorch's batch norms and all maps built."""
    network = centerpoint(api).to(grid.cells.device, inference_type(grid)).eval()
    features = torch.randn(len(grid.cells), 5).to(grid.cells.device, inference_type(grid))
    for layer in network.modules():
        # spconv's CPU build adds a bias only in training mode.
        if isinstance(layer, api.SubMConv3d) and not grid.cells.is_cuda:
            layer.train()

    def run() -> torch.Tensor:
        with torch.no_grad():
            dense: torch.Tensor = network(api.SparseConvTensor(features, *grid))
        return dense

    return run


def cached_layer(api: Any, grid: Grid) -> Run:
    """On so few rows that only the host's time counts."""
    cells = grid.cells[:1000].clone()
    layer = api.SubMConv3d(16, 16, 3, bias=False, indice_key="map")
    layer.to(cells.device, inference_type(grid)).eval().requires_grad_(False)
    features = torch.randn(len(cells), 16).to(cells.device, inference_type(grid))
    x = layer(api.SparseConvTensor(features, cells, grid.extents, grid.samples))
    return lambda: layer(x).features


def training_step(api: Any, grid: Grid) -> Run:
    """Maps, the forward pass under autocast, the loss, the backward pass and AdamW."""
    device, is_on_gpu = grid.cells.device, grid.cells.is_cuda
    network = MinkUNet(api, 4, 20).to(device)
    features = torch.randn(len(grid.cells), 4).to(device)
    labels = torch.randint(20, (len(grid.cells),)).to(device)
    extents = [extent + -extent % 16 for extent in grid.extents]
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    scaler = torch.amp.GradScaler(init_scale=1024, enabled=is_on_gpu)

    def run() -> torch.Tensor:
        with torch.autocast("cuda", torch.float16, enabled=is_on_gpu):
            logits: torch.Tensor = network(
                api.SparseConvTensor(features, grid.cells, extents, grid.samples)
            )
            loss = torch.nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()  # type: ignore[no-untyped-call,unused-ignore]
        scaler.step(optimizer)
        scaler.update()
        return logits.detach()

    return run


CASES = {
    "cached_layer": (cached_layer, "lidar"),
    "centerpoint": (backbone, "lidar"),
    "training_step/lidar": (training_step, "lidar"),
    "training_step/kitti": (training_step, "kitti"),
}

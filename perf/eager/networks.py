"""Networks as users write them. `api` is `spconv.pytorch` or `lacuna.spconv.pytorch`."""

from typing import Any

import torch
from torch import nn


def block(api: Any, layer: Any) -> Any:
    return api.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU(inplace=True))


def residual(api: Any, inputs: int, outputs: int, key: str, bias: bool = False) -> Any:
    class Residual(api.SparseModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.first = block(api, api.SubMConv3d(inputs, outputs, 3, bias=bias, indice_key=key))
            self.second = api.SubMConv3d(outputs, outputs, 3, bias=bias, indice_key=key)
            self.norm = nn.BatchNorm1d(outputs)
            self.shortcut = nn.Sequential()
            if inputs != outputs:
                self.shortcut.extend([nn.Linear(inputs, outputs, False), nn.BatchNorm1d(outputs)])

        def forward(self, x: Any) -> Any:
            y = self.second(self.first(x))
            return y.replace_feature((self.norm(y.features) + self.shortcut(x.features)).relu_())

    return Residual()


def centerpoint(api: Any) -> Any:
    """The 21 convolutions of CenterPoint's backbone, up to its dense output."""
    layers = [block(api, api.SubMConv3d(5, 16, 3, bias=False, indice_key="level0"))]
    for level, width in enumerate((16, 32, 64, 128)):
        if level > 0:
            padding = [int(level < 3), 1, 1]
            layers.append(
                block(api, api.SparseConv3d(width // 2, width, 3, 2, padding, bias=False))
            )
        layers += [residual(api, width, width, f"level{level}", True) for _ in range(2)]
    layers.append(block(api, api.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)))
    return api.SparseSequential(*layers, api.ToDense())


class MinkUNet(nn.Module):  # type: ignore[misc]  # it is checked without PyTorch
    """With the widths of the C++ `UNet`."""

    DOWN = (32, 32, 64, 128, 256)
    UP = (256, 256, 128, 96, 96)

    def __init__(self, api: Any, inputs: int, classes: int) -> None:
        super().__init__()
        stem = [api.SubMConv3d(n, 32, 3, bias=False, indice_key="level0") for n in (inputs, 32)]
        self.stem = api.SparseSequential(*(block(api, layer) for layer in stem))
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()

        def pair(inputs: int, outputs: int, level: int) -> list[Any]:
            return [residual(api, n, outputs, f"level{level}") for n in (inputs, outputs)]

        for step in range(4):
            fine, coarse = self.DOWN[step : step + 2]
            layer = api.SparseConv3d(fine, fine, 2, 2, bias=False, indice_key=f"down{step}")
            self.down.append(api.SparseSequential(block(api, layer), *pair(fine, coarse, step + 1)))
            coarse, fine = self.UP[step : step + 2]
            layer = api.SparseInverseConv3d(coarse, fine, 2, f"down{3 - step}", bias=False)
            self.up.append(block(api, layer))
            self.merge.append(
                api.SparseSequential(*pair(fine + self.DOWN[3 - step], fine, 3 - step))
            )
        self.head = nn.Linear(self.UP[-1], classes)

    def forward(self, x: Any) -> Any:
        x = self.stem(x)
        skipped = []
        for down in self.down:
            skipped.append(x.features)
            x = down(x)
        for up, merge in zip(self.up, self.merge):
            x = up(x)
            x = merge(x.replace_feature(torch.cat([x.features, skipped.pop()], 1)))
        return self.head(x.features)

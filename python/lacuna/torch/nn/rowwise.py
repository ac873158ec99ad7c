"""PyTorch's own modules, which here take a sparse tensor and act on its features."""

from __future__ import annotations

from typing import Any

from torch import nn

from ..tensor import SparseTensor


class OnFeatures:
    """Put this before any module of PyTorch among the bases of a class. Plain tensors pass too."""

    def forward(self, x: Any) -> Any:
        plain = super().forward  # type: ignore[misc]
        return x.with_features(plain(x.features)) if isinstance(x, SparseTensor) else plain(x)


class Linear(OnFeatures, nn.Linear): ...


class ReLU(OnFeatures, nn.ReLU): ...


class LeakyReLU(OnFeatures, nn.LeakyReLU): ...


class Sigmoid(OnFeatures, nn.Sigmoid): ...


class Tanh(OnFeatures, nn.Tanh): ...


class SiLU(OnFeatures, nn.SiLU): ...


class GELU(OnFeatures, nn.GELU): ...


class Softplus(OnFeatures, nn.Softplus): ...


class Dropout(OnFeatures, nn.Dropout): ...


class Sequential(nn.Sequential):
    """It applies the plain modules of `torch.nn` to the features, and any other to the tensor."""

    def forward(self, x: Any) -> Any:
        for layer in self:
            if isinstance(x, SparseTensor) and _is_plain(layer):
                x = x.with_features(layer(x.features))
            else:
                x = layer(x)
        return x


def _is_plain(layer: nn.Module) -> bool:
    if type(layer) is nn.Sequential:
        return all(_is_plain(part) for part in layer)
    return type(layer).__module__.startswith("torch.nn.modules.")

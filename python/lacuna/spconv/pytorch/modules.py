"""The base of sparse layers, and their container."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from torch import nn

from ...torch._exchange import is_eager
from ...torch._fusion import NORMS, RELUS, block_length, register
from .core import SparseConvTensor


class SparseModule(nn.Module):
    """A SparseSequential gives these the sparse tensor, and any other module its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


class _OnFeatures:
    def forward(self, input: Any) -> Any:
        plain = super().forward  # type: ignore[misc]
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(plain(input.features))
        return plain(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d): ...


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm): ...


class SparseReLU(_OnFeatures, nn.ReLU): ...


class SparseIdentity(_OnFeatures, nn.Identity): ...


register(NORMS, SparseBatchNorm)
register(RELUS, SparseReLU)


def is_spconv_module(module: object) -> bool:
    return isinstance(module, (SparseModule, _OnFeatures))


def is_sparse_conv(module: object) -> bool:
    from .conv import SparseConvolution

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, SparseModule):
            layer._sparse_unique_name = name


class SparseSequential(SparseModule):
    """Takes its layers by position, by keyword or as one OrderedDict."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, layer in [*(args[0].items() if is_named else enumerate(args)), *kwargs.items()]:
            if str(name) in self._modules:
                raise ValueError(f"SparseSequential got two layers named {name!r}")
            self.add_module(str(name), layer)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def __len__(self) -> int:
        return len(self._modules)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"SparseSequential already has a layer named '{len(self)}'")
        self.add_module(str(len(self)) if name is None else name, module)

    def forward(self, input: Any) -> Any:
        layers: Any = self._modules.values()
        if is_eager():
            return _run_in_blocks([*layers], input)
        for layer in layers:
            input = _run(layer, input)
        return input


def _run(layer: Any, x: Any) -> Any:
    if isinstance(layer, (SparseModule, _OnFeatures)) or not isinstance(x, SparseConvTensor):
        return layer(x)
    return x if x._features.shape[0] == 0 else x.replace_feature(layer(x._features))


def _run_in_blocks(layers: list[Any], x: Any) -> Any:
    index = 0
    while index < len(layers):
        layer, length = layers[index], block_length(layers, index)
        if length and not layer.conv1x1:
            x, is_done = layer._convolve(x, layers[index + 1], length == 3)
            index += length if is_done else 1
        else:
            x, index = _run(layer, x), index + 1
    return x

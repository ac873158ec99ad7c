"""2:4 sparsity: of each four adjacent weights, two are kept."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import _native
from .._basics import fail
from ._arguments import public
from ._exchange import receive, share, sum_type
from .nn import Convolution


@public
def choose_mask(weight: Tensor) -> Tensor:
    """Which weights to keep so that [out, all else] and its transpose are both 2:4.

    Each 4x4 tile gets the pattern that drops the least sum of magnitudes.
    """
    if weight.dim() < 2:
        fail("choose_mask", f"got weights of {list(weight.shape)}, expected two or more axes")
    matrix = weight.detach().flatten(1).to(sum_type(weight.dtype))
    tiles = receive(_native.choose_mask_tiles(share(matrix))).int()
    bits = torch.arange(16, device=weight.device).view(1, 4, 1, 4)
    kept = (tiles[:, None, :, None] >> bits & 1).bool().flatten(2).flatten(0, 1)
    return kept[: matrix.shape[0], : matrix.shape[1]].reshape(weight.shape)


def prune_2_4(module: torch.nn.Module) -> list[str]:
    """Gives a mask to each convolution whose channels come in fours, and returns their names.

    The mask is the buffer `mask`, and training leaves the dropped weights out. Prune a new network
    before loading a pruned one's state into it.
    """
    pruned = []
    for name, layer in module.named_modules():
        if not isinstance(layer, Convolution) or layer.groups != 1:
            continue
        if layer.in_channels % 4 == 0 and layer.out_channels % 4 == 0:
            layer.mask = choose_mask(layer.weight)
            layer.weight.detach().mul_(layer.mask)
            pruned.append(name)
    return pruned

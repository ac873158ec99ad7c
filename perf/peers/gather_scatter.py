"""The CPU baseline: gather, matrix product and scatter-add per tap, in PyTorch, with cached maps."""

import itertools

import torch

from .saved import Tensors
from .timing import Job, epsilon

Pairs = list[tuple[torch.Tensor, torch.Tensor]]


def find_pairs(coordinates: torch.Tensor, grid: list[int]) -> Pairs:
    """For each tap of a 3x3x3 submanifold layer, its input rows and output rows."""
    _, a, b, c = (extent + 2 for extent in grid)
    steps = torch.tensor([a * b * c, b * c, c, 1])
    keys = (coordinates * steps).sum(1)
    ordered, rows = keys.sort()
    pairs = []
    for offset in itertools.product((-1, 0, 1), repeat=3):
        wanted = keys + (torch.tensor(offset) * steps[1:]).sum()
        places = torch.searchsorted(ordered, wanted).clamp(max=len(keys) - 1)
        outputs = (ordered[places] == wanted).nonzero().squeeze(1)
        pairs.append((rows[places[outputs]], outputs))
    return pairs


def layer_jobs(saved: Tensors) -> dict[str, Job]:
    features = saved["features"]
    weights = saved["weights"].flatten(1, 3).permute(1, 2, 0).contiguous()
    pairs = find_pairs(saved["coordinates"], saved["grid"].tolist())
    buffers = features.new_empty(3, *features.shape)

    def plain() -> Tensors:
        output = torch.zeros_like(features)
        for tap, (inputs, outputs) in enumerate(pairs):
            output.index_add_(0, outputs, features.index_select(0, inputs) @ weights[tap])
        return {"output": output}

    def buffered() -> Tensors:
        """Allocates nothing and, as in spconv, does not gather for the centre tap."""
        output, gathered, products = buffers
        centre = len(pairs) // 2
        torch.matmul(features, weights[centre], out=output)
        for tap, (inputs, outputs) in enumerate(pairs):
            if tap != centre:
                count = len(inputs)
                torch.index_select(features, 0, inputs, out=gathered[:count])
                torch.matmul(gathered[:count], weights[tap], out=products[:count])
                output.index_add_(0, outputs, products[:count])
        return {"output": output}

    tolerance = epsilon(features.dtype)
    return {"PyTorch": Job(plain, tolerance), "PyTorch, buffered": Job(buffered, tolerance)}

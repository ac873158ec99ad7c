"""The CPU baseline: gather, matrix product and scatter-add per tap, in PyTorch, with cached maps.

Given the path of lacuna_perf, runs it on the same layers and prints the ratios.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable

import torch

Pairs = list[tuple[torch.Tensor, torch.Tensor]]
SHELL_PAIRS = 12_910_488


def shell_pairs() -> tuple[int, Pairs]:
    """The number of voxels, and for each tap its input rows and output rows."""
    squares = (torch.arange(-1, 513, dtype=torch.float32) - 255.5) ** 2
    radii = squares[:, None, None] + squares[None, :, None] + squares[None, None, :]
    cells = ((radii >= 254**2) & (radii < 255.25**2)).nonzero()
    rows = torch.full(radii.shape, -1, dtype=torch.int32)
    rows[cells.unbind(1)] = torch.arange(len(cells), dtype=torch.int32)
    pairs = []
    for offset in itertools.product((-1, 0, 1), repeat=3):
        found = rows[(cells + torch.tensor(offset)).unbind(1)].long()
        pairs.append((found[found >= 0], (found >= 0).nonzero().squeeze(1)))
    if sum(len(inputs) for inputs, _ in pairs) != SHELL_PAIRS:
        raise RuntimeError("the shell does not have its known number of pairs")
    return len(cells), pairs


def convolve_plainly(features: torch.Tensor, weights: torch.Tensor, pairs: Pairs) -> torch.Tensor:
    output = torch.zeros_like(features)
    for tap, (inputs, outputs) in enumerate(pairs):
        output.index_add_(0, outputs, features.index_select(0, inputs) @ weights[tap])
    return output


def convolve_in_buffers(
    features: torch.Tensor, weights: torch.Tensor, pairs: Pairs, buffers: torch.Tensor
) -> torch.Tensor:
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
    return output


def baselines_ms(rows: int, channels: int, pairs: Pairs) -> dict[str, float]:
    features = torch.rand(rows, channels) * 2 - 1
    weights = torch.rand(len(pairs), channels, channels) * 2 - 1
    buffers = torch.empty(3, rows, channels)
    forms: dict[str, Callable[[], torch.Tensor]] = {
        "plain": lambda: convolve_plainly(features, weights, pairs),
        "buffered": lambda: convolve_in_buffers(features, weights, pairs, buffers),
    }

    row = rows // 2
    expected = torch.zeros(channels, dtype=torch.float64)
    for tap, (inputs, outputs) in enumerate(pairs):
        expected += features[inputs[outputs == row]].double().sum(0) @ weights[tap].double()
    for form in forms.values():
        torch.testing.assert_close(form()[row].double(), expected, atol=1e-3, rtol=0)
    return {
        name: 1e3 * statistics.median(timeit.repeat(form, number=1, repeat=5))
        for name, form in forms.items()
    }


def lacuna_ms(program: str, channels: int) -> float:
    with tempfile.NamedTemporaryFile() as report:
        layer = f"--benchmark_filter=^layer/shell/{channels}/f32/"
        command = [program, layer, f"--benchmark_out={report.name}"]
        # Under OMP_PROC_BIND, PyTorch has tied this thread, and so its children, to one core.
        own_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
        subprocess.run(command, check=True, capture_output=True)
        os.sched_setaffinity(0, own_cores)
        return float(json.load(report)["benchmarks"][0]["real_time"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna_perf", help="a CPU build of lacuna_perf")
    program = parser.parse_args().lacuna_perf

    rows, pairs = shell_pairs()
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, float32")
    for channels in (32, 64, 128):
        baselines = baselines_ms(rows, channels, pairs)
        ours = lacuna_ms(program, channels)
        print(f"shell {channels}: Lacuna {ours:.0f} ms")
        for form, theirs in baselines.items():
            print(f"  {form}: {theirs:.0f} ms, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()

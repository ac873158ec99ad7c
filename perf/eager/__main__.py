"""Times spconv and lacuna.spconv on the same model code, and checks that their results agree.

It needs both packages, and LACUNA_TEST_DATA. It runs on the GPU if Lacuna was built for one, unless
it is given --cpu.
"""

import argparse
import gc
import importlib
import statistics
import time
from pathlib import Path
from typing import Any

import lacuna
import torch

from ..peers.__main__ import store
from .cases import CASES, Grid, Run, read_grid

LIBRARIES = {"lacuna": "lacuna.spconv.pytorch", "spconv": "spconv.pytorch"}
ROUNDS = {"cpu": 5, "cuda": 11}


def milliseconds(run: Run, calls: int, device: str) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    wait()
    return 1e3 * (time.perf_counter() - start) / calls


def prepare(make: Any, library: str, grid: Grid) -> tuple[Run, torch.Tensor, float]:
    """A warm case, its first result, and the most MiB that it held, its weights included."""
    api = importlib.import_module(LIBRARIES[library])
    threads, device = torch.get_num_threads(), grid.cells.device.type
    if library == "spconv" and device == "cpu":
        vars(api.ops)["get_current_stream"] = lambda: 0  # which its backward pass asks for
        torch.set_num_threads(1)  # it is right only on one
    gc.collect()
    held = torch.cuda.memory_allocated()
    torch.manual_seed(0)
    run = make(api, grid)
    first = run().float().cpu()
    torch.set_num_threads(threads)
    if device == "cpu":
        return run, first, 0
    milliseconds(
        run, 5, device
    )  # spconv tunes its kernels, with scratch memory that should not count
    torch.cuda.reset_peak_memory_stats()
    milliseconds(run, 2, device)
    return run, first, (torch.cuda.max_memory_allocated() - held) / 2**20


def compare(name: str, device: str) -> dict[str, Any]:
    make, workload = CASES[name]
    grid = read_grid(workload, device)
    runs, results, peaks = zip(*(prepare(make, library, grid) for library in LIBRARIES))
    error = float((results[0] - results[1]).norm() / results[1].norm())
    if not error < (1e-4 if device == "cpu" else 0.05):
        raise SystemExit(f"{name}: the results differ by {error:.1e} of their norm")
    # Networks run step after step. A lone step would mostly show how cold the other library has
    # left the host's caches.
    calls = [min(max(int(200 / milliseconds(run, 1, device)), 1), 500) for run in runs]
    rounds = [
        [milliseconds(run, count, device) for run, count in zip(runs, calls)]
        for _ in range(ROUNDS[device])
    ]
    ours, theirs = (statistics.median(times) for times in zip(*rounds))
    return {"ms": ours, "MiB": peaks[0], "spconv": {"ms": theirs, "MiB": peaks[1], "error": error}}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.eager", description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--out", type=Path, help="a JSON file in which to add or replace the cases")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    arguments = parser.parse_args()
    device = "cpu" if arguments.cpu or lacuna.backend == "cpu" else "cuda"
    if device == "cuda":  # cuBLAS takes a workspace for each thread, which is neither library's
        layer = torch.nn.Linear(8, 8, device=device)
        layer(torch.ones(8, 8, device=device)).sum().backward()
    for name in arguments.cases:
        case = compare(name, device)
        peer = case["spconv"]
        print(
            f"{name}: {case['ms']:.4g} ms and {case['MiB']:.0f} MiB; spconv {peer['ms']:.4g} ms and",
            f"{peer['MiB']:.0f} MiB, {peer['ms'] / case['ms']:.2f} times as long, at a distance of",
            f"{peer['error']:.1e}",
            flush=True,
        )
        if arguments.out:
            context = {"torch": str(torch.__version__), "threads": str(torch.get_num_threads())}
            store(arguments.out, context, {name: case})


if __name__ == "__main__":
    main()

"""Shortens spconv-triton's tuning, which compiles about 1700 kernels for one training step.

Every candidate is still compiled and timed. Worker processes fill Triton's cache on disk with a
share of them each, and the tuner then times each for 10 ms rather than 100.
"""

import functools
import importlib
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def tuners() -> Iterator[Any]:
    kind = importlib.import_module("triton.runtime").Autotuner
    for name in ("gemm", "pair_kernels"):
        module = importlib.import_module(f"spconv_triton.pytorch._impl.{name}")
        yield from (value for value in vars(module).values() if isinstance(value, kind))


def run_once(kernel: Callable[[], None], **_: Any) -> list[float]:
    kernel()
    return [0, 0, 0]


def keep_share(share: int, shares: int) -> None:
    for tuner in tuners():
        tuner.configs = tuner.configs[share % len(tuner.configs) :: shares]
        tuner.cache_results = False
        tuner.do_bench = run_once


@functools.cache
def workers() -> list[ProcessPoolExecutor]:
    do_bench = importlib.import_module("triton.testing").do_bench
    for tuner in tuners():
        tuner.do_bench = functools.partial(do_bench, warmup=2, rep=10)
    shares = min(len(os.sched_getaffinity(0)), 16)
    context = multiprocessing.get_context("spawn")
    return [ProcessPoolExecutor(1, context, keep_share, (i, shares)) for i in range(shares)]


def compile_ahead(run: Callable[..., None], *arguments: Any) -> None:
    """Calls `run` in each worker, and waits for all."""
    for future in [worker.submit(run, *arguments) for worker in workers()]:
        future.result()

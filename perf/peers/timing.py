"""Checks and times one peer on one case."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .saved import Tensors


@dataclass
class Job:
    run: Callable[[], Tensors]  # returns its results, under the names of Lacuna's
    tolerance: float  # of the relative Euclidean distance between the two
    gradient_scale: float = 1  # of its gradients, over Lacuna's


def epsilon(dtype: torch.dtype) -> float:
    """How far one layer's results may differ: by their rounding, or by the order of the sums."""
    return max(float(torch.finfo(dtype).eps), 2**-18)


def distance(job: Job, ours: Tensors) -> float:
    results = job.run()

    def of(name: str) -> float:
        expected = ours[name].flatten().float()
        if name.endswith("_gradient"):
            expected = expected * job.gradient_scale
        squares = (results[name].detach().flatten() - expected).square_().sum()
        error = math.sqrt(squares / expected.square().sum())
        return math.inf if math.isnan(error) else error

    return max(map(of, results))


def wall_ms(job: Job, is_on_gpu: bool) -> float:
    """The median of warm samples, as many as lacuna_perf takes, or one if that takes 5 s."""

    def seconds_per_call(calls: int) -> float:
        if is_on_gpu:
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            job.run()
        if is_on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    first = seconds_per_call(1)
    calls = min(max(int(5e-3 / first), 1), 200)
    count = 11 if first < 0.5 else 5 if first < 2 else 3 if first < 5 else 1
    return 1e3 * statistics.median([first] + [seconds_per_call(calls) for _ in range(count - 1)])


def gpu_only_ms(job: Job) -> float:
    """The sum of the kernels' times, which leaves Python out."""
    calls = 11
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(calls):
            job.run()
        torch.cuda.synchronize()
    return sum(float(e.self_device_time_total) for e in profile.key_averages()) / calls / 1e3


def check_and_time(job: Job, ours: Tensors, is_layer: bool) -> dict[str, float | bool]:
    error = distance(job, ours)
    is_on_gpu = ours["output"].is_cuda
    ms = gpu_only_ms(job) if is_on_gpu and is_layer else wall_ms(job, is_on_gpu)
    return {"ms": ms, "error": error, "agrees": error <= job.tolerance}

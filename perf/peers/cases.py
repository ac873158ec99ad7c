"""Which peers run which of lacuna_perf's benchmarks."""

import importlib
import importlib.metadata
import importlib.util
from collections.abc import Iterator
from pathlib import Path

import torch

from . import gather_scatter, spconv_jobs, triton_tuning
from .saved import Tensors, read_folder
from .timing import Job, check_and_time


def gpu_peers() -> dict[str, str]:
    """Those that are installed, with their modules."""
    modules = {"spconv": "spconv", "spconv-triton": "spconv_triton"}
    return {peer: module for peer, module in modules.items() if importlib.util.find_spec(module)}


def jobs(name: str, saved: Tensors) -> Iterator[tuple[str, Job]]:
    family = name.split("/")[0]
    makers = {"centerpoint": spconv_jobs.centerpoint_job, "training_step": spconv_jobs.training_job}
    make = makers.get(family, spconv_jobs.layer_job)
    if saved["output"].is_cuda:
        for peer, module in gpu_peers().items():
            constants = importlib.import_module(f"{module}.constants")
            vars(constants)["SPCONV_ALLOW_TF32"] = name.endswith("/tf32")
            job = make(importlib.import_module(f"{module}.pytorch"), saved)
            yield peer, Job(job.run, 2**-8) if name.endswith("/tf32") else job
        return
    if family == "layer":
        yield from gather_scatter.layer_jobs(saved).items()
    api = importlib.import_module("spconv.pytorch")
    # Its backward pass asks for a CUDA stream even on a CPU, and then makes no use of it.
    vars(api.ops)["get_current_stream"] = lambda: 0
    yield "spconv", make(api, saved)
    # Its scatter-add shares two pointers among its threads, so it is right only on one.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield "spconv, one thread", make(api, saved)
    torch.set_num_threads(threads)


def run_untimed(name: str, folder: Path) -> None:
    for _, job in jobs(name, read_folder(folder, "cuda")):
        job.run()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def run_peers(
    name: str, folder: Path, is_on_cpu: bool, wanted: list[str] | None
) -> dict[str, dict[str, float | bool]]:
    if not is_on_cpu and "spconv-triton" in gpu_peers():
        triton_tuning.compile_ahead(run_untimed, name, folder)
    saved = read_folder(folder, "cpu" if is_on_cpu else "cuda")
    is_layer = name.startswith(("layer/", "with_gradients/"))
    return {
        peer: check_and_time(job, saved, is_layer)
        for peer, job in jobs(name, saved)
        if wanted is None or peer in wanted
    }


def versions(is_on_cpu: bool) -> dict[str, str]:
    # CUDA spconv's distribution is named after its toolkit, as spconv-cu126.
    modules = ["torch", "spconv"] if is_on_cpu else ["torch", "triton", *gpu_peers().values()]
    packages = importlib.metadata.packages_distributions()
    names = [packages[module][0] for module in modules]
    return {name: importlib.metadata.version(name) for name in names}

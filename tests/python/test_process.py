"""The package as a part of a process: other processes, forks, threads, streams, memory and exit."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lacuna
import lacuna.torch as lt
import pytest
import torch
from lacuna.torch import nn
from torch_reference import UNet, assert_close, make, step


def start(source, *arguments, **variables):
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    return subprocess.Popen(
        [
            sys.executable,
            "-BXfaulthandler",
            "-c",
            prelude + textwrap.dedent(source),
            *map(str, arguments),
        ],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    """What each wrote to stdout and stderr. All must succeed, and one that hangs says where."""

    def wait(process):
        try:
            return process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGABRT)
            return process.communicate(timeout=20)
        finally:
            process.kill()

    with ThreadPoolExecutor(len(processes)) as pool:  # a full pipe must not stop one of them
        outputs = list(pool.map(wait, processes))
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return outputs


def test_import_leaves_torch_alone():
    [(output, _)] = finish(start("import lacuna; print('torch' in sys.modules)"))
    assert output == "False\n"


RANK = """
    import datetime, torch
    from torch.nn.parallel import DistributedDataParallel
    import torch_reference

    rank, folder = int(sys.argv[1]), sys.argv[2]
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(seconds=120), 2, rank
    )
    results = []
    for options in ({}, {"find_unused_parameters": True}, {"static_graph": True}):
        network, batches = torch.load(f"{folder}/given", weights_only=False)
        if options:
            network.unused = torch.nn.Linear(2, 2).double()
        parallel = DistributedDataParallel(network, **options)
        optimizer = torch.optim.SGD(parallel.parameters(), 0.01)
        for batch in batches:
            optimizer.zero_grad()
            parallel(batch[rank]).features.square().sum().backward()
            optimizer.step()
        results.append(network.state_dict())
    torch.save(results, f"{folder}/{rank}")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


def test_two_processes_train_as_one(tmp_path):
    network = UNet().double()
    sizes = [(20, 30), (25, 0), (10, 15)]
    batches = [[make("cpu", batch=1, rows=rows) for rows in own] for own in sizes]
    torch.save((network, batches), tmp_path / "given")
    finish(*(start(RANK, rank, tmp_path, GLOO_SOCKET_IFNAME="lo") for rank in range(2)))
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for batch in batches:
        optimizer.zero_grad()
        (network(lt.collate(batch)).features.square().sum() / 2).backward()
        optimizer.step()
    for state in (*torch.load(tmp_path / "0"), *torch.load(tmp_path / "1")):
        for name, expected in network.state_dict().items():
            assert_close(state[name], expected)


THREADS = """
    import os, torch
    import lacuna, lacuna.torch as lt

    torch.set_num_threads(1)
    x = lt.randn((32, 32, 32), 1, 32, 8000)
    layer = lt.nn.SparseConv3D(32, 32, 3, 2).requires_grad_(False)
    run = lambda: layer(lt.SparseTensor(x.features, x.coordinates)).features
    count = lambda: len(os.listdir("/proc/self/task"))
    expected = run()
    assert torch.get_num_threads() == 1

    # On known cells a layer starts no parallel work of PyTorch's, so new threads are the library's.
    layer(x)
    torch.set_num_threads(2)
    before = count()
    layer(x)
    if lacuna.backend == "cpu" and len(os.sched_getaffinity(0)) > 1:  # others may lack OpenMP
        assert count() > before
    assert torch.equal(run(), expected)
    assert torch.get_num_threads() == 2

    class Frames:
        def __len__(self):
            return 2

        def __getitem__(self, _):
            try:
                return torch.equal(run(), expected)
            except lacuna.Error as error:
                return str(error)

    loader = torch.utils.data.DataLoader(
        Frames(), None, num_workers=2, multiprocessing_context="fork", timeout=100
    )
    for result in loader:
        assert result is True if lacuna.backend == "cpu" else "spawn" in result, result
    assert torch.equal(run(), expected)
"""


def test_thread_count_is_torchs_and_forked_workers_do_not_hang():
    finish(start(THREADS))


def test_several_threads_give_the_same_bits(device):
    network = UNet().to(device)
    x = make(device, (12, 12, 12), rows=600, dtype=torch.float32)
    expected = step(network, lt.SparseTensor(x.features, x.coordinates, x.spatial_shape))
    with ThreadPoolExecutor(4) as pool:  # they race to build the maps of one set
        for got in pool.map(lambda _: step(network, x), range(12)):
            assert all(map(torch.equal, got, expected))


EXIT = """
    import threading, time, torch
    import lacuna.torch as lt
    from torch_reference import UNet, make

    device = sys.argv[1]
    x, network = make(device, dtype=torch.float32), UNet().to(device)
    network(x).features.sum().backward()
    graph = network(x)
    cycle = [graph, lt.batched.Matrices.from_dense(torch.ones(1, 2, 2, device=device))]
    cycle.append(cycle)
    is_running = threading.Event()

    # It runs no operation of PyTorch's, since those may abort in a thread that outlives Python.
    def work():
        while True:
            rows = lt.functional.window_map(x.coords, lt.Geometry.submanifold(), x.coords)
            is_running.set()
            if sys.argv[2] == "idle":
                time.sleep(1000)

    threading.Thread(target=work, daemon=True).start()
    assert is_running.wait(100)
"""


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_exit_is_silent_with_live_graphs_and_a_daemon_thread(device, state):
    assert finish(start(EXIT, device, state)) == [("", "")]


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_features_are_not_copied(device):
    x = make(device, (16, 16, 16), channels=256, rows=2000, dtype=torch.float32)
    layer = nn.SubMConv3D(256, 1, 1, bias=False, device=device)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities) as profile:
        y = layer(x)
        y.features.neg()  # shows that the profiler sees operations
    names = {event.name for event in profile.events()}
    assert "aten::neg" in names
    assert not names & {"aten::copy_", "aten::clone"}
    assert y.features.grad_fn.saved_tensors[0].data_ptr() == x.features.data_ptr()


def test_work_runs_on_the_current_stream(gpu):
    x, network = make(gpu, (16, 16, 16), rows=2000, dtype=torch.float32), UNet().to(gpu)
    expected = step(network, x)
    layer, features = network.stem[0], torch.zeros_like(x.features)
    wanted = layer(x).features.detach()
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        layer(x)  # whatever waits for the device on a new stream does so here
        torch.cuda._sleep(200_000_000)  # work on any other stream would read the zeros
        features.copy_(x.features)
        y = layer(x.with_features(features)).features.detach()
        got = step(network, lt.SparseTensor(features, x.coordinates, x.spatial_shape))
    side.synchronize()
    assert torch.equal(y, wanted)
    assert all(map(torch.equal, got, expected))


def test_capture_as_a_graph_is_refused(gpu):
    x, layer = make(gpu, dtype=torch.float32), UNet().to(gpu).stem[0]
    expected = layer(x).features
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.features.neg()  # an empty graph would warn
        with pytest.raises(lacuna.Error, match="cannot be captured"):
            layer(x)
    assert torch.equal(layer(x).features, expected)


def allocated():
    gc.collect()
    torch.cuda.synchronize()
    return torch.cuda.memory_allocated()


def test_memory_comes_from_torch_and_goes_back(gpu):
    rows = 100_000
    x = make(gpu, (64, 64, 64), 4, rows, torch.float32)
    layer = nn.SubMConv3D(4, 4, algorithm="precomputed", device=gpu).requires_grad_(False)

    def sizes():
        before = allocated()
        own = lt.SparseTensor(x.features, x.coordinates, x.spatial_shape)
        with_set = allocated()
        layer(own)
        with_map = allocated()
        pooled = nn.AvgPool3D(1)(own).features
        with_result = allocated()
        del pooled
        return with_set - before, with_map - with_set, with_result - allocated()

    sizes()  # scratch space may stay
    before = allocated()
    of_set, of_map, of_result = sizes()
    assert min(of_set, of_map) >= 4 * rows
    assert of_result >= 16 * rows
    assert allocated() == before


def test_a_backward_pass_gives_its_scratch_back(gpu):
    x = make(gpu, (64, 64, 64), 32, 50_000, torch.float32)
    layer = nn.SubMConv3D(32, 32, device=gpu)

    def differentiated():
        loss = layer(x).features.sum()
        loss.backward()
        layer.zero_grad()
        return loss

    differentiated()  # the map and its lists stay
    before, of_loss = allocated(), 512  # the smallest block
    loss = differentiated()
    assert allocated() > before + of_loss
    del loss
    assert allocated() == before
    _loss = differentiated()
    layer(x)
    assert allocated() == before + of_loss


def test_library_works_after_running_out_of_memory(gpu):
    x, network = make(gpu, dtype=torch.float32), UNet().to(gpu)
    expected = step(network, x)
    target, row = make(gpu, (64, 64, 64), rows=100_000).coords, torch.ones(2, 4096, device=gpu)
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + 2**28
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises((torch.cuda.OutOfMemoryError, lacuna.OutOfMemory)):
            lt.functional.broadcast(row, target)  # 1.6 GB
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert all(map(torch.equal, step(network, x), expected))


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16], ids=str)
def test_two_training_runs_give_the_same_bits(gpu, dtype):
    def train():
        torch.manual_seed(0)
        network = nn.Sequential(UNet(32), nn.ResidualBlock(3, 32), nn.MaxPool3D(2)).to(gpu)
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for _ in range(3):
            x = make(gpu, (32, 32, 32), rows=20_000, dtype=torch.float32)
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype, enabled=dtype is not None):
                y = network(x)
            lt.functional.dot(y, y, "mean").backward()
            optimizer.step()
        return network.state_dict().values()

    assert all(map(torch.equal, train(), train()))


def test_cpu_and_gpu_tensors_in_one_process(gpu):
    x, network = make("cpu"), UNet().double()
    on_cpu = step(network, x)
    with pytest.raises(lacuna.InvalidArgument, match="CPU"):
        network(x.cuda())
    for got, expected in zip(step(network.to(gpu), x.cuda()), on_cpu):
        assert got.is_cuda
        assert_close(got, expected)

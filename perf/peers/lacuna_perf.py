"""Runs the lacuna_perf program."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

Case = dict[str, Any]
SUFFIX = "/iterations:1/manual_time"


class LacunaPerf:
    """Create it before importing PyTorch.

    It keeps the binding of threads for lacuna_perf alone. Under it, the first OpenMP runtime in
    this process would tie later runtimes, and child processes, to one core.
    """

    def __init__(self, program: Path, kernel: str) -> None:
        self.command = [str(program.resolve()), f"--kernel={kernel}"]
        self.environment = {
            **os.environ,
            "OMP_PROC_BIND": os.environ.pop("OMP_PROC_BIND", "spread"),
            "OMP_PLACES": os.environ.pop("OMP_PLACES", "threads"),
        }
        self.context: dict[str, Any] = {}
        self.peaks: dict[str, float] = {}  # the highest GFLOP/s so far, by scalar
        self.next_peak = time.monotonic()
        self.is_on_cpu = bool(self.names("^peak/"))

    def names(self, pattern: str) -> list[str]:
        listed = self._call(pattern, "--benchmark_list_tests").split()
        return [line.removesuffix(SUFFIX) for line in listed if line.endswith(SUFFIX)]

    def run(self, name: str, save_folder: str = "") -> Case:
        """Runs one benchmark, and on a CPU the peak before it, unless that has just run."""
        with_peak = self.is_on_cpu and time.monotonic() >= self.next_peak
        if with_peak:
            self.next_peak = time.monotonic() + 3
        with tempfile.NamedTemporaryFile() as file:
            pattern = f"^{re.escape(name + SUFFIX)}" + ("|^peak/" if with_peak else "")
            self._call(pattern, f"--benchmark_out={file.name}", f"--save={save_folder}")
            report = json.load(file)
        self.context = report["context"]
        entries = {entry["name"].removesuffix(SUFFIX): entry for entry in report["benchmarks"]}
        for scalar in ("f32", "f64") if with_peak else ():
            rate = entries[f"peak/{scalar}"]["FLOP"] / 1e9
            self.peaks[scalar] = max(rate, self.peaks.get(scalar, 0))
        entry = entries[name]
        case = {"ms": entry["real_time"]}
        for counter, key, unit in (("FLOP", "GFLOP/s", 1e9), ("bytes", "GB/s", 1e9)):
            if counter in entry:
                case[key] = entry[counter] / unit
        return case | {key: entry[key] for key in ("MiB", "rows") if key in entry}

    def _call(self, pattern: str, *flags: str) -> str:
        command = [*self.command, f"--benchmark_filter={pattern}", *flags]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise SystemExit(f"{done.stdout}{done.stderr}{' '.join(command)} failed")
        return done.stdout

"""Times lacuna_perf's benchmarks, and the peers on the same inputs, and checks their outputs.

A CPU build needs torch and spconv, and a GPU build torch and CUDA spconv, spconv-triton or both.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from .lacuna_perf import Case, LacunaPerf

# Not kitti: its grid overflows the 32-bit keys of spconv's CPU build.
CPU_CASES = r"layer/.*/f32$|with_gradients/|centerpoint/.*/f32$|training_step/.*/lidar$"
GPU_CASES = r"layer/.*/(f16|t?f32)$|with_gradients/|centerpoint/.*/f16$|training_step/"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m perf.peers", description=__doc__)
    parser.add_argument("program", type=Path, help="lacuna_perf")
    parser.add_argument("filter", help="a regular expression for the names of its benchmarks")
    parser.add_argument("--kernel", default="automatic", help="for single layers, as simd_avx2")
    parser.add_argument("--peers", nargs="*", help="only these; with no names, Lacuna alone")
    parser.add_argument("--out", type=Path, help="a JSON file in which to add or replace the cases")
    return parser.parse_args()


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in value.items()}
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.4g}")
    return value


def store(path: Path, context: dict[str, str], cases: dict[str, Case]) -> None:
    """One line to a case, so that a change reads well as a diff."""
    old = json.loads(path.read_text()) if path.exists() else {"context": {}, "cases": {}}
    lines = ",\n".join(
        f"  {json.dumps(name)}: {json.dumps(rounded(case))}"
        for name, case in (old["cases"] | cases).items()
    )
    head = json.dumps(old["context"] | context)
    path.write_text(f'{{"context": {head},\n "cases": {{\n{lines}\n}}}}\n')


def show(name: str, case: Case) -> None:
    rates = "".join(f", {case[key]:.4g} {key}" for key in ("GFLOP/s", "GB/s") if key in case)
    print(f"{name}: {case['ms']:.4g} ms{rates}", flush=True)
    for peer, result in case.get("peers", {}).items():
        verdict = "agrees" if result["agrees"] else "DISAGREES"
        print(
            f"  {peer}: {result['ms']:.4g} ms, {result['ms'] / case['ms']:.2f} times as long;",
            f"{verdict}, at a distance of {result['error']:.1e}",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    if not arguments.program.is_file():
        raise SystemExit(f"{arguments.program} does not exist")
    lacuna = LacunaPerf(arguments.program, arguments.kernel)
    names = lacuna.names(arguments.filter)
    if not names:
        raise SystemExit(f"no benchmark matches {arguments.filter}")

    context: dict[str, str] = {}
    cases: dict[str, Case] = {}
    for name in names:
        if arguments.peers != [] and re.match(CPU_CASES if lacuna.is_on_cpu else GPU_CASES, name):
            from .cases import run_peers, versions  # late, since it loads PyTorch

            with tempfile.TemporaryDirectory() as folder:
                cases[name] = lacuna.run(name, folder)
                peers = run_peers(name, Path(folder), lacuna.is_on_cpu, arguments.peers)
            if not peers:
                raise SystemExit(f"none of the peers {arguments.peers} runs {name}")
            cases[name]["peers"] = peers
            context |= versions(lacuna.is_on_cpu)
        else:
            cases[name] = lacuna.run(name)
        show(name, cases[name])
        for done, case in cases.items():
            if lacuna.is_on_cpu and "GFLOP/s" in case:
                case["peak"] = lacuna.peaks["f64" if done.endswith("/f64") else "f32"]
        context |= {key: lacuna.context[key] for key in ("kokkos", "backend", "concurrency")}
        if arguments.out:
            store(arguments.out, context | {"kernel": arguments.kernel}, cases)

    # One wrong peer is that peer's fault. If none agrees, the comparison is void.
    for name, case in cases.items():
        if "peers" in case and not any(result["agrees"] for result in case["peers"].values()):
            raise SystemExit(f"no peer agrees with Lacuna on {name}")


if __name__ == "__main__":
    main()

"""Rewrites the generated tables of docs/performance.md, and its plot, from perf/results/.

A table lies between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Case = dict[str, Any]
Cases = dict[str, Case]
Bars = list[tuple[str, float]]

ROOT = Path(__file__).resolve().parent.parent
SCALARS = {"f16": "float16", "bf16": "bfloat16", "tf32": "TF32", "f32": "float32", "f64": "float64"}


def load(name: str) -> Cases:
    cases: Cases = json.loads((ROOT / f"perf/results/{name}.json").read_text())["cases"]
    return cases


def number(value: float | None) -> str:
    """Three digits, but at most three decimals."""
    if value is None:
        return ""
    return f"{value:.{min(max(2 - math.floor(math.log10(value)), 0), 3)}f}"


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"

    return line(head) + "|---" * len(head) + "|\n" + "".join(map(line, rows))


def layers(cases: Cases, usual: str) -> dict[str, str]:
    """From keys such as `shell/64/f32` to titles, with the usual scalar first and unnamed."""

    def order(key: str) -> tuple[bool, bool, int, int]:
        workload, channels, scalar = key.split("/")
        return scalar != usual, workload != "shell", list(SCALARS).index(scalar), int(channels)

    def title(key: str) -> str:
        workload, channels, scalar = key.split("/")
        return f"{workload} {channels}" + ("" if scalar == usual else f", {SCALARS[scalar]}")

    keys = [name.removeprefix("layer/") for name in cases if name.startswith("layer/")]
    return {key: title(key) for key in sorted(keys, key=order)}


def field(cases: Cases, name: str, key: str = "ms") -> str:
    return number(cases.get(name, {}).get(key))


def best_peer(case: Case) -> float | None:
    return min((peer["ms"] for peer in case.get("peers", {}).values()), default=None)


def share_of_peak(case: Case) -> str:
    return f"{case['GFLOP/s'] / case['peak']:.0%}" if "peak" in case else ""


def gpu_layers(cases: Cases) -> str:
    def with_peer(name: str) -> list[str]:
        case = cases.get(name, {})
        triton = case.get("peers", {}).get("spconv-triton", {}).get("ms")
        return [field(cases, name), number(triton), number(best_peer(case))]

    peers = ["spconv-triton", "Best peer"]
    head = ["`layer/`, `with_gradients/`, `weight_gradient/`", "Forward", *peers]
    return table(
        [*head, "With both gradients", *peers, "Weight gradient alone"],
        (
            [title, *with_peer(f"layer/{key}"), *with_peer(f"with_gradients/{key}")]
            + [field(cases, f"weight_gradient/{key}")]
            for key, title in layers(cases, "f16").items()
        ),
    )


def gpu_others(cases: Cases) -> str:
    def row(name: str) -> list[str]:
        rate = cases[name]["GB/s"] / 1e3 if name.startswith("pass/") else None
        peer = best_peer(cases[name])
        return [
            f"`{name}`",
            field(cases, name),
            number(peer),
            number(rate),
            field(cases, name, "MiB"),
        ]

    families = ("map/", "on_the_fly/", "forced/", "pass/", "centerpoint/", "training_step/")
    names = [name for family in families for name in cases if name.startswith(family)]
    return table(["Case", "Time", "Best peer", "TB/s", "MiB"], map(row, names))


def many_threads(cases: Cases) -> str:
    def ratio(case: Case) -> str:
        peer = best_peer(case)
        return f"{peer / case['ms']:.1f}" if peer else ""

    return table(
        ["Case", "Time", "GFLOP/s", "The best peer takes this many times as long"],
        (
            [f"`{name}`", field(cases, name), field(cases, name, "GFLOP/s"), ratio(case)]
            for name, case in sorted(cases.items())
        ),
    )


def cpu_layers(cases: Cases) -> str:
    return table(
        ["`layer/`, `weight_gradient/`", "Forward", "GFLOP/s", "Of the peak", "Weight gradient"],
        (
            [title, field(cases, name), field(cases, name, "GFLOP/s"), share_of_peak(cases[name])]
            + [field(cases, f"weight_gradient/{key}")]
            for key, title in layers(cases, "f32").items()
            for name in [f"layer/{key}"]
        ),
    )


def compared(cases: Cases, usual: str) -> Cases:
    """By title, the cases that have peers."""
    titles = {f"layer/{key}": title for key, title in layers(cases, usual).items()}
    for key, title in layers(cases, usual).items():
        titles[f"with_gradients/{key}"] = f"{title}, gradients"
    titles |= {f"map/{name}": f"map of {name}" for name in ("shell", "lidar")}
    titles[f"centerpoint/engine/{usual}"] = "CenterPoint"
    titles |= {f"training_step/minkunet/{name}": f"step on {name}" for name in ("lidar", "kitti")}
    return {title: cases[name] for name, title in titles.items() if "peers" in cases.get(name, {})}


def cpu_peers(cases: Cases) -> str:
    rows = compared(cases, "f32")
    peers = sorted({peer for case in rows.values() for peer in case["peers"]})

    def ratio(case: Case, peer: str) -> str:
        if peer not in case["peers"]:
            return ""
        result = case["peers"][peer]
        return f"{result['ms'] / case['ms']:.1f}" + ("" if result["agrees"] else ", wrong")

    return table(
        ["Times as long as Lacuna", *peers],
        ([title, *(ratio(case, peer) for peer in peers)] for title, case in rows.items()),
    )


def cpu_others(cases: Cases) -> str:
    names = [name for name in cases if not name.startswith(("layer/", "weight_gradient/"))]
    return table(["Other cases", "Time"], ([f"`{name}`", field(cases, name)] for name in names))


def eager(by_device: dict[str, Cases]) -> str:
    def row(device: str, name: str, case: Case) -> list[str]:
        peer = case["spconv"]
        times = [number(case["ms"]), number(peer["ms"]), f"{peer['ms'] / case['ms']:.1f}"]
        memory = [f"{own['MiB']:.0f}" if case["MiB"] >= 1 else "" for own in (case, peer)]
        return [f"`{name}`", device, *times, *memory]

    return table(
        ["Case", "On", "Lacuna", "spconv", "Ratio", "Lacuna's MiB", "spconv's MiB"],
        (row(device, *entry) for device, cases in by_device.items() for entry in cases.items()),
    )


def sweep(cases: Cases, unit: str) -> str:
    """A line for each axis."""
    axes: dict[str, list[str]] = {}
    for name in cases:
        _, direction, axis, value = name.split("/")
        if direction == "forward":
            both = (
                cases[f"sweep/{kind}/{axis}/{value}"] for kind in (direction, "weight_gradient")
            )
            rates = "/".join(
                number(case[unit]) if unit == "ms" else f"{case[unit]:.0f}" for case in both
            )
            axes.setdefault(axis, []).append(f"`{value}` {rates}")
    return table(
        ["Axis", f"Case, and its {unit}: forward/weight gradient"],
        ([f"`{axis}/`", ", ".join(values)] for axis, values in axes.items()),
    )


def speed_ups(cases: Cases, usual: str) -> Bars:
    rows = compared(cases, usual).items()
    return [(title, (best_peer(case) or 0) / case["ms"]) for title, case in rows]


def plot(panels: dict[str, Bars]) -> str:
    """Bars from 1 on a logarithmic axis. It has a background of its own, so any page suits it."""
    width, step, top, origin, per_doubling = 390, 17, 52, 160, 62
    height = top + step * max(map(len, panels.values())) + 28
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width * len(panels)}" height="{height}"'
            ' font-family="DejaVu Sans, Verdana, sans-serif" font-size="11" fill="#1f2328">'
        ),
        '<rect width="100%" height="100%" rx="6" fill="#f6f8fa"/>',
        '<text x="14" y="20" font-size="13">Speed-up over the fastest peer measured</text>',
    ]
    for index, (heading, bars) in enumerate(panels.items()):
        bottom = top + step * len(bars)
        parts.append(f'<g transform="translate({index * width + origin})">')
        parts.append(f'<text y="{top - 8}" font-weight="bold">{heading}</text>')
        for doubling in range(4):
            x = doubling * per_doubling
            parts.append(f'<path d="M{x} {top}V{bottom}" stroke="#d0d7de"/>')
            parts.append(
                f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{2**doubling}×</text>'
            )
        for row, (title, ratio) in enumerate(bars):
            y = top + row * step
            length = per_doubling * math.log2(ratio)
            parts += [
                f'<text x="-10" y="{y + 12}" text-anchor="end">{title}</text>',
                (
                    f'<rect x="{min(length, 0):.1f}" y="{y + 3}" width="{abs(length):.1f}" height="11"'
                    f' fill="{"#2f6fbb" if ratio >= 1 else "#c2410c"}"/>'
                ),
                f'<text x="{max(length, 0) + 4:.1f}" y="{y + 12}">{ratio:.2f}</text>',
            ]
        parts.append("</g>")
    return "\n".join(parts) + "\n</svg>\n"


def fill(page: str, tables: dict[str, str]) -> str:
    for name, text in tables.items():
        found = re.search(rf"<!-- table: {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if found is None:
            raise SystemExit(f"docs/performance.md has no place for the table {name}")
        page = f"{page[: found.start(1)]}\n{text}\n{page[found.end(1) :]}"
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a file is out of date")
    only_checks = parser.parse_args().check

    gpu, cpu, avx2 = load("h100"), load("cpu"), load("cpu_avx2")
    tables = {
        "gpu_layers": gpu_layers(gpu),
        "cpu_layers": cpu_layers(cpu),
        "cpu_others": cpu_others(cpu),
        "cpu_peers": cpu_peers(cpu),
        "cpu_sweep": sweep(load("cpu_sweep"), "GFLOP/s"),
        "avx2_layers": cpu_layers(avx2),
        "avx2_others": cpu_others(avx2),
        "avx2_peers": cpu_peers(avx2),
        "cpu_16": many_threads(load("cpu_16")),
        "eager": eager({"GPU": load("eager_gpu"), "CPU": load("eager_cpu")}),
        "gpu_others": gpu_others(gpu),
        "gpu_sweep": sweep(load("h100_sweep"), "ms"),
    }
    panels = {
        "H100, float16": speed_ups(gpu, "f16"),
        "2 Zen 5 cores, float32": speed_ups(cpu, "f32"),
    }
    page = ROOT / "docs/performance.md"
    files = {
        page: fill(page.read_text(encoding="utf-8"), tables),
        ROOT / "docs/images/performance.svg": plot(panels),
    }
    for path, text in files.items():
        if not only_checks:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            raise SystemExit(f"{path} is out of date: run perf/report.py")


if __name__ == "__main__":
    main()

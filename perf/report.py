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
FAMILIES = [
    "layer", "cross", "assembled", "with_gradients", "weight_gradient", "on_the_fly", "forced", "map",
    "pass", "centerpoint", "minkunet", "training_step", "replayed_step",
]  # fmt: skip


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


def field(cases: Cases, name: str, key: str = "ms") -> str:
    return number(cases.get(name, {}).get(key))


def best_peer(case: Case) -> tuple[str, Case] | None:
    peers: Cases = case.get("peers", {})
    return min(peers.items(), key=lambda peer: peer[1]["ms"], default=None)


def times(cases: Cases, rate: str) -> str:
    """A line for each case, with the family in FAMILIES' order and the numbers in theirs."""

    def order(name: str) -> tuple[int, list[str]]:
        parts = name.split("/")
        return FAMILIES.index(parts[0]), [
            part.zfill(8) if part.isdigit() else part for part in parts
        ]

    def row(name: str) -> list[str]:
        case = cases[name]
        own = [f"`{name}`", number(case["ms"]), field(cases, name, rate)]
        if (best := best_peer(case)) is None:
            return [*own, "", "", ""]
        peer, result = best
        remark = "" if result.get("agrees", True) else ", wrong"
        return [*own, peer + remark, number(result["ms"]), f"{result['ms'] / case['ms']:.1f}"]

    head = ["Case", "Time", rate, "Best peer", "Its time", "Ratio"]
    return table(head, map(row, sorted(cases, key=order)))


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


def sweep(cases: Cases) -> str:
    """A line for each axis."""
    axes: dict[str, list[str]] = {}
    for name in cases:
        _, direction, axis, value = name.split("/")
        if direction == "forward":
            both = (
                cases[f"sweep/{kind}/{axis}/{value}"] for kind in (direction, "weight_gradient")
            )
            rates = "/".join(number(case["ms"]) for case in both)
            axes.setdefault(axis, []).append(f"`{value}` {rates}")
    return table(
        ["Axis", "Case, and its ms: forward/weight gradient"],
        ([f"`{axis}/`", ", ".join(values)] for axis, values in axes.items()),
    )


def speed_ups(cases: Cases) -> Bars:
    def title(name: str) -> str:
        family, *rest = name.split("/")
        if family == "centerpoint":
            return f"CenterPoint, {rest[-1]}"
        if family == "training_step":
            return f"step on {rest[1]}"
        if family == "map":
            return f"map of {rest[0]}"
        return "{} {}, {}".format(*rest) + (", gradients" if family == "with_gradients" else "")

    names = sorted(cases, key=lambda name: FAMILIES.index(name.split("/")[0]))
    peers = {name: best for name in names if (best := best_peer(cases[name]))}
    return [(title(name), peer["ms"] / cases[name]["ms"]) for name, (_, peer) in peers.items()]


def plot(panels: dict[str, Bars]) -> str:
    """Bars from 1 on a logarithmic axis. It has a background of its own, so any page suits it."""
    width, step, top, origin, per_doubling = 410, 17, 52, 180, 62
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

    gpu, cpu = load("h100"), load("cpu")
    tables = {
        "gpu": times(gpu, "MiB"),
        "cpu": times(cpu, "GFLOP/s"),
        "sweep": sweep(load("h100_sweep")),
        "eager": eager({"GPU": load("eager_gpu"), "CPU": load("eager_cpu")}),
    }
    panels = {"H100": speed_ups(gpu), "2 Zen 4 cores": speed_ups(cpu)}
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

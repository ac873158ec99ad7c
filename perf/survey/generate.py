"""Writes a made-up aerial survey as LAS 1.4, with NumPy alone, a strip at a time.

    python3 perf/survey/generate.py survey.las 5000000

It has 8 points per square metre, in map coordinates: rolling ground (class 2), trees (5), roofs (6)
and ponds (9). Every field is in use, and so are extra bytes and records before and after the points.
"""

import argparse
import struct
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

DENSITY = 8
ORIGIN = (351000.0, 4821000.0, 0.0)
SCALE = 0.01
POINT = np.dtype(
    [
        ("xyz", "<i4", 3),
        ("intensity", "<u2"),
        ("returns", "u1"),
        ("flags", "u1"),
        ("classification", "u1"),
        ("user_data", "u1"),
        ("scan_angle", "<i2"),
        ("source", "<u2"),
        ("time", "<f8"),
        ("width", "<u2"),
    ]
)
WKT = (
    b'PROJCS["WGS 84 / UTM zone 33N",GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,'
    b'298.257223563]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION['
    b'"Transverse_Mercator"],PARAMETER["central_meridian",15],PARAMETER["scale_factor",0.9996],'
    b'PARAMETER["false_easting",500000],UNIT["metre",1],AUTHORITY["EPSG","32633"]]\0'
)


def ground_at(x: Array, y: Array) -> Any:
    return 600 + 6 * np.sin(x / 90) + 4 * np.cos(y / 70)


def landscape(x: Array, y: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The height and class of each point. Each plot of 24 m has a house, a tree, a pond or nothing."""
    i, j = (x // 24).astype(np.int64), (y // 24).astype(np.int64)
    lot = (i * 73856093 ^ j * 19349663) % 1009
    u, v = x - 24 * i - 12, y - 24 * j - 12
    size, level = 4 + lot % 5, ground_at(24 * i + 12, 24 * j + 12)
    dome = 1 - (u * u + v * v) / size**2
    is_roof = (lot % 7 < 2) & (np.abs(u) < size) & (np.abs(v) < 6)
    is_tree = (lot % 7 >= 4) & (dome > 0) & (random.random(len(x)) < 0.75)
    is_pond = (lot % 21 == 2) & (dome > 0)
    crown = level + 4 + size * np.sqrt(np.abs(dome)) * random.uniform(0.5, 1, len(x))
    kinds = [is_roof, is_tree, is_pond]
    z = np.select(kinds, [level + 8 - np.abs(v) / 2, crown, level - 0.5], ground_at(x, y))
    return z + random.normal(0, 0.03, len(x)), np.select(kinds, [6, 5, 9], 2)


def strip(first: int, count: int, side: float, random: np.random.Generator) -> Array:
    """The scanner sweeps along x, and flies along y."""
    index = first + np.arange(count)
    line, place = np.divmod(index, int(side * DENSITY**0.5))
    x, y = ((n + random.random(count)) / DENSITY**0.5 for n in (place, line))
    z, label = landscape(x, y, random)
    points = np.zeros(count, POINT)
    points["xyz"] = np.rint(np.column_stack([x, y, z]) / SCALE)
    brightness = np.select([label == 6, label == 5, label == 9], [1100, 600, 250], 900)
    points["intensity"] = np.clip(random.normal(brightness, 200), 0, 4095)
    points["returns"] = np.where(label == 5, 0x21, 0x11)
    points["flags"] = (line % 2) << 6 | (place == 0) << 7 | (index % 997 == 0) << index % 4
    points["classification"] = label
    points["user_data"] = line % 256
    points["scan_angle"] = (x / side - 0.5) * 6000
    points["source"] = 1 + line // 1000
    points["time"] = 3e8 + index * 2e-6
    points["width"] = random.integers(30, 38, count)
    return points


def write(path: Path, count: int, shuffles: bool) -> None:
    random = np.random.default_rng(count)
    side = (count / DENSITY) ** 0.5
    width = struct.pack("<2xBB32s156x", 3, 0, b"pulse_width")
    records = b"".join(
        struct.pack("<2x16sHH32x", user, number, len(data)) + data
        for user, number, data in ((b"LASF_Projection", 2112, WKT), (b"LASF_Spec", 4, width))
    )
    start = 375 + len(records)
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    with open(path, "w+b") as file:
        file.write(bytes(375) + records)
        for first in range(0, count, 10**6):
            points = strip(first, min(10**6, count - first), side, random)
            low = np.minimum(low, points["xyz"].min(0) * SCALE + ORIGIN)
            high = np.maximum(high, points["xyz"].max(0) * SCALE + ORIGIN)
            file.write(points.tobytes())
        end = file.tell()
        file.write(struct.pack("<2x16sHQ32x", b"flight log", 1, 10) + b"clear sky\0")
        header = bytearray(375)
        struct.pack_into("<4sHH16xBB", header, 0, b"LASF", 7, 17, 1, 4)
        struct.pack_into("<HHHIIBH", header, 90, 1, 2020, 375, start, 2, 6, POINT.itemsize)
        bounds = np.column_stack([high, low]).ravel()
        struct.pack_into("<12d", header, 131, *[SCALE] * 3, *ORIGIN, *bounds)
        struct.pack_into("<QIQQ", header, 235, end, 1, count, count)
        file.seek(0)
        file.write(header)
    if shuffles:
        rows = np.memmap(path, f"V{POINT.itemsize}", "r+", start, count)
        rows[:] = rows[random.permutation(count)]
        rows.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("points", type=int)
    parser.add_argument("--shuffle", action="store_true", help="put the points in no order")
    arguments = parser.parse_args()
    write(arguments.path, arguments.points, arguments.shuffle)

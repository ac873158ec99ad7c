"""Times `lacuna predict` from LAZ to LAZ on generated surveys, and reports its peak memory.

    python3 perf/survey/measure.py build/bin/lacuna /var/tmp/survey 5000000 50000000

It needs only NumPy. For each size N it leaves N.las, the same points as N.laz with other classes,
and the result N.labelled.laz, which check.py compares with N.las.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def run(*command: object) -> tuple[str, float, resource.struct_rusage]:
    """Returns the output, the seconds, and the use of resources."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    text = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return text, time.perf_counter() - start, usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("points", type=int, nargs="+")
    parser.add_argument("--steps", type=int, default=200, help="of training")
    parser.add_argument("--shuffle", action="store_true", help="put the points in no order")
    parser.add_argument("--tile-voxels", type=int)
    arguments = parser.parse_args()
    lacuna: Path = arguments.program.resolve()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    def generate(path: Path, count: int, *flags: str) -> None:
        # In another process, since a child starts with the peak memory of its parent.
        run(sys.executable, Path(__file__).with_name("generate.py"), path, count, *flags)

    def train(name: str, voxel_size: float, steps: int) -> Path:
        flags = [f"--voxel-size={voxel_size}", f"--steps={steps}", f"--out={folder / name}"]
        if not (folder / name).exists():
            run(lacuna, "train", folder / "training.las", "--label-column=classification", *flags)
        return folder / name

    generate(folder / "training.las", 300000)
    model = train("model.h5", 0.5, arguments.steps)
    # NumPy cannot write LAZ, so a model that costs next to nothing makes the compressed input.
    coarse = train("coarse.h5", 8, 1)
    flags = [f"--tile-voxels={arguments.tile_voxels}"] if arguments.tile_voxels else []
    print("    points  tiles  seconds  CPU seconds  points/s  peak MiB")
    for count in arguments.points:
        las, laz, out = (folder / f"{count}.{end}" for end in ("las", "laz", "labelled.laz"))
        generate(las, count, *(["--shuffle"] if arguments.shuffle else []))
        run(lacuna, "predict", coarse, las, f"--out={laz}", "--overwrite", "--allow-unlike")
        command = [lacuna, "predict", model, laz, f"--out={out}", "--overwrite", "--json", *flags]
        text, seconds, usage = run(*command)
        print(
            f"{count:10} {json.loads(text)['tiles']:6} {seconds:8.2f}",
            f"{usage.ru_utime + usage.ru_stime:12.2f} {count / seconds:9.0f}",
            f"{usage.ru_maxrss / 1024:9.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()

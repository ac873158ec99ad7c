#!/usr/bin/env python3
"""A compiler launcher for CMake's unity builds: .ci/unity.py COMPILER ARGUMENT...

CMake joins files whatever names they declare. This compiles the files of such a source in batches
that do not clash, halves a batch that still fails, and links the parts into the expected object.
"""

import os
import subprocess
import sys
from pathlib import Path

from batches import make_batches, run, sources_in
from joining import join

# After a #line, GCC takes each file for a header, where a class must not hold a private type.
PREAMBLE = """\
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
"""


def value_of(option: str, command: list[str]) -> str:
    return command[command.index(option) + 1]


def write_joined(files: list[Path], joined: Path) -> None:
    with joined.open("w") as out:
        out.write(PREAMBLE)
        for line, place in join(files):
            if place.endswith(":1"):
                out.write(f'#line 1 "{place.removesuffix(":1")}"\n')
            out.write(f"{line}\n")


def compile_batch(files: list[Path], command: list[str], stem: str) -> list[str]:
    """Makes one or more parts, each an object and a list of dependencies. Returns their stems."""
    source = files[0]
    if len(files) > 1:
        source = Path(f"{stem}.cpp")
        write_joined(files, source)
    changed = {"-c": str(source), "-o": f"{stem}.o", "-MF": f"{stem}.d"}
    is_clean, output = run(*(changed.get(a, b) for a, b in zip(["", *command], command)))
    if is_clean or len(files) == 1:
        print(output, end="")
        if not is_clean:
            sys.exit(1)
        return [stem]
    error = next((line for line in output.splitlines() if "error" in line), output)
    print(f"halving a batch, which costs time: {error}")
    half = len(files) // 2
    first = compile_batch(files[:half], command, f"{stem}a")
    return first + compile_batch(files[half:], command, f"{stem}b")


def main() -> int:
    command = sys.argv[1:]
    source = Path(value_of("-c", command))
    files = sources_in(source)
    if files == [source]:
        os.execvp(command[0], command)

    target = value_of("-o", command)
    parts = []
    for index, batch in enumerate(make_batches(files, dict.fromkeys(files, command))):
        parts += compile_batch(batch.files, command, f"{target}.{index}")
    escaped = " ".join(str(file).replace(" ", "\\ ") for file in files)
    rules = [Path(f"{part}.d").read_text() for part in parts] + [f"{target}: {escaped}\n"]
    Path(value_of("-MF", command)).write_text("".join(rules))
    return subprocess.call(["ld", "-r", "-o", target, *(f"{part}.o" for part in parts)])


if __name__ == "__main__":
    sys.exit(main())

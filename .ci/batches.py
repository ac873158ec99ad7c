#!/usr/bin/env python3
"""Runs clang-tidy or the compiler on a configured build's files, many at a time.

    .ci/batches.py tidy BUILD [FILE...]       by default every source file in the tree
    .ci/batches.py compile BUILD [FILE...]    by default the build's; the objects are not kept

Both tools spend most of a file's time in Kokkos's headers. So files are joined into batches: as
text, because some checks look only at the main file. Files whose names clash are kept apart, and a
batch that still does not compile is halved.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from joining import ROOT, can_join, configures_a_header, is_program, join

FOLDERS = ("src", "python", "tests", "perf", "examples")
BATCH_SIZE = 32
# These do not parse here: one has intrinsics for Arm, and the other needs hypre.
LEFT_OUT = ("int8_sdot.cpp", "boomeramg.cpp")


@dataclass
class Batch:
    flags: list[str]
    files: list[Path] = field(default_factory=list)


def sources_in(file: Path) -> list[Path]:
    """The files that a source of CMake's unity build stands for. Any other stands for itself."""
    if file.parent.name != "Unity":
        return [file]
    names = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    return [Path(name).resolve() for name in names]


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Each file's compiler and flags, less those for its output and GCC's precompiled header."""
    unwanted = r' (-o|-c|-include) ("[^"]*"|\S+)| -Winvalid-pch'
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        file: shlex.split(re.sub(unwanted, "", entry["command"]))
        for entry in entries
        for file in sources_in(Path(entry["file"]).resolve())
        if file.suffix in (".cpp", ".c")
    }


def merge_flags(flags: dict[Path, list[str]]) -> dict[Path, list[str]]:
    """Gives all C++ files the same flags but for the instruction set, so that any can be joined."""
    kept = r"-(?:[DI]|isystem |std=c\+\+|W(?!no-)|fopenmp)"
    shared: dict[tuple[str, ...], None] = {}
    for given in (given for file, given in flags.items() if file.suffix == ".cpp"):
        for flag, following in zip(given, [*given[1:], ""]):
            if re.match(kept, f"{flag} "):
                shared[(flag, following) if flag == "-isystem" else (flag,)] = None
    merged = [word for option in shared for word in option]
    return {
        file: [given[0], "-O1", *merged, *(flag for flag in given if re.match("-m(?!tls)", flag))]
        if file.suffix == ".cpp"
        else given
        for file, given in flags.items()
    }


def make_batches(files: list[Path], flags: dict[Path, list[str]]) -> list[Batch]:
    """Programs come last in their batches, where their using-directives reach no other file."""
    alone: list[Batch] = []
    batches: list[Batch] = []
    for file in sorted(files, key=is_program):
        if file not in flags or file.suffix != ".cpp" or configures_a_header(file):
            alone.append(Batch(flags.get(file, []), [file]))
            continue
        for batch in batches:
            is_full = len(batch.files) >= BATCH_SIZE and not is_program(file)
            if is_full or batch.flags != flags[file]:
                continue
            if all(can_join(file, other) for other in batch.files):
                break
        else:
            batch = Batch(flags[file])
            batches.append(batch)
        batch.files.append(file)
    return sorted(batches + alone, key=lambda batch: -len(batch.files))


def run(*command: str | Path) -> tuple[bool, str]:
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    output = re.sub(r"\d+ warnings? generated\.\n", "", done.stdout + done.stderr)
    return done.returncode == 0, output


def run_tool(tool: str, file: Path, flags: list[str], work: Path) -> tuple[bool, str]:
    if tool == "compile":
        with TemporaryDirectory() as folder:
            return run(*flags, "-c", file, "-o", Path(folder) / "batch.o")
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--extra-arg=-Wno-error"]
    tidy.append("--extra-arg-before=-Wreserved-identifier")
    if file.is_relative_to(work):
        return run(*tidy, file, "--", *flags[1:])
    return run(*tidy, "-p", work, file)


def check(tool: str, files: list[Path], flags: list[str], work: Path) -> bool:
    if len(files) == 1:
        is_clean, output = run_tool(tool, files[0], flags, work)
    else:
        lines = join(files)
        with TemporaryDirectory(dir=work) as folder:
            joined = Path(folder) / "batch.cpp"
            joined.write_text("".join(f"{line}\n" for line, _ in lines))
            is_clean, output = run_tool(tool, joined, flags, work)
        place = re.escape(str(joined)) + r":(\d+)"
        output = re.sub(place, lambda found: lines[int(found[1]) - 1][1], output)
        compile_error = r".*\[clang-diagnostic-error\]" if tool == "tidy" else r".*error: .*"
        if clash := re.search(compile_error, output):
            print(f"halving a batch, which costs time: {clash[0]}", flush=True)
            half = len(files) // 2
            return check(tool, files[:half], flags, work) & check(tool, files[half:], flags, work)
    print(output, end="", flush=True)
    return is_clean


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tool", choices=("tidy", "compile"))
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    arguments = parser.parse_args()

    flags = read_flags(arguments.build)
    if arguments.tool == "tidy":
        flags = merge_flags(flags)
    if arguments.files:
        files = [file.resolve() for file in arguments.files]
    elif arguments.tool == "compile":
        files = sorted(flags)
    else:
        tree = (file for folder in FOLDERS for file in (ROOT / folder).rglob("*"))
        sources = (file for file in tree if file.suffix in (".cpp", ".c"))
        files = sorted(file for file in sources if file.name not in LEFT_OUT)

    with TemporaryDirectory() as work, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # From these clang-tidy also guesses the flags of files that the build leaves out.
        entries = [
            {"directory": work, "file": str(file), "arguments": [*given, str(file)]}
            for file, given in flags.items()
        ]
        (Path(work) / "compile_commands.json").write_text(json.dumps(entries))
        runs = [
            pool.submit(check, arguments.tool, batch.files, batch.flags, Path(work))
            for batch in make_batches(files, flags)
        ]
    return 0 if all(done.result() for done in runs) else 1


if __name__ == "__main__":
    sys.exit(main())

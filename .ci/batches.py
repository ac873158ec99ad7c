#!/usr/bin/env python3
"""Runs clang-tidy or the compiler on a configured build's files, many at a time.

    .ci/batches.py tidy BUILD [FILE...]       by default every source file in the tree
    .ci/batches.py compile BUILD [FILE...]    by default the build's; the objects are not kept

Both tools spend most of a file's time in Kokkos's headers. So files with the same flags are joined
into batches: as text, because some checks look only at the main file. Files whose names clash are
kept apart, and a batch that still does not compile is halved.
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
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("src", "python", "tests", "perf", "examples")
BATCH_SIZE = 20
# These do not parse here: one has intrinsics for Arm, and the other needs hypre.
LEFT_OUT = ("int8_sdot.cpp", "boomeramg.cpp")

# A declaration at namespace scope, which clang-format starts in the first column.
DECLARATION = re.compile(
    r"^(?:(?:struct|class|enum class|enum) (\w+)|(?=\w)(?!template|namespace)[^(={\n]*?(\w+)(?:\[\w*\])?(?:[({;]| =))",
    re.MULTILINE,
)


@dataclass
class Batch:
    flags: list[str]
    files: list[Path] = field(default_factory=list)


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Each file's compiler and flags, less those for its output and GCC's precompiled header."""
    unwanted = r' (-o|-c|-include) ("[^"]*"|\S+)| -Winvalid-pch'
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        Path(entry["file"]).resolve(): shlex.split(re.sub(unwanted, "", entry["command"]))
        for entry in entries
        if entry["file"].endswith((".cpp", ".c"))
    }


@cache
def read_source(file: Path) -> str:
    """A file's text. Many have a constant called `name`, which here gets a name of its own."""
    text = file.read_text()
    has_constant = re.search(r"^constexpr .* name = ", text, re.MULTILINE)
    has_namesake = re.search(r"(\.|->|::)name\b|(?<!return)(?<=[\w&*>]) name[,);]", text)
    if has_constant and not has_namesake:
        return re.sub(r"\bname\b", f"name_in_{file.parent.name}_{file.stem}", text)
    return text


@cache
def declared_names(file: Path) -> set[str]:
    names = {kind or other for kind, other in DECLARATION.findall(read_source(file))}
    return {name for name in names if not name.isupper()}  # those are calls of macros


@cache
def with_headers(file: Path) -> set[Path]:
    """The file, and the project's headers that it reaches."""
    reached = {file}
    for name in re.findall(r'^#include [<"](.+\.hpp)', read_source(file), re.MULTILINE):
        for folder in (file.parent, ROOT / "include", ROOT / "src", ROOT / "tests"):
            if (folder / name).exists():
                reached |= with_headers(folder / name)
    return reached


def disturbs(first: Path, second: Path) -> bool:
    """Whether the first file brings in another meaning for a name that the second declares."""
    foreign = with_headers(first) - with_headers(second)
    return any(declared_names(file) & declared_names(second) for file in foreign)


def make_batches(files: list[Path], flags: dict[Path, list[str]]) -> list[Batch]:
    alone: list[Batch] = []
    batches: list[Batch] = []
    for file in files:
        configures_a_header = "#define" in read_source(file).partition("#include")[0]
        if file not in flags or configures_a_header:
            alone.append(Batch(flags.get(file, []), [file]))
            continue
        for batch in batches:
            if len(batch.files) == BATCH_SIZE or batch.flags != flags[file]:
                continue
            if not any(disturbs(file, other) or disturbs(other, file) for other in batch.files):
                break
        else:
            batch = Batch(flags[file])
            batches.append(batch)
        batch.files.append(file)
    return sorted(batches + alone, key=lambda batch: -len(batch.files))


def join(files: list[Path]) -> list[tuple[str, str]]:
    """The lines of a batch, each with the place that it came from."""
    lines = []
    for file in files:
        text = read_source(file)
        for number, line in enumerate(text.split("\n"), 1):
            include = re.match(r'#include "(.+)"', line)
            if include and (file.parent / include[1]).exists():
                line = f'#include "{file.parent / include[1]}"'
            lines.append((line, f"{file}:{number}"))
        for macro in re.findall(r"^#define (\w+)", text, re.MULTILINE):
            lines.append((f"#undef {macro}", str(file)))
    return lines


def run(*command: str | Path) -> tuple[bool, str]:
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    output = re.sub(r"\d+ warnings? generated\.\n", "", done.stdout + done.stderr)
    return done.returncode == 0, output


def run_tool(tool: str, file: Path, flags: list[str], work: Path) -> tuple[bool, str]:
    if tool == "compile":
        with TemporaryDirectory() as folder:
            return run(*flags, "-c", file, "-o", Path(folder) / "batch.o")
    tidy = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--extra-arg=-Wno-error"]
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

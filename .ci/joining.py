"""Joins C++ files into one text, so that a tool parses their headers once.

Names that are private to a file get a suffix where they would clash. The source is read with
regular expressions, which rely on clang-format's layout, so a caller must be ready for a joined
text that does not compile.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Comments, literals and the names of included files.
NOT_CODE = (
    r'//[^\n]*|/\*.*?\*/|#include [^\n]*|R"(?P<delimiter>\w*)\(.*?\)(?P=delimiter)"'
    r"""|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
)
# A declaration at namespace scope, which starts in the first column.
DECLARATION = re.compile(
    r"^(?:(?:struct|class|enum class|enum) (\w+)(?![\w:<])|using [\w:]*::(\w+);"
    r"|(?=[\w\[])(?!template|namespace|using namespace|static_assert)"
    r"[^(={\n]*?(?<![\w:~])(\w+)(?:\[\w*\])*(?:[({;]| =))",
    re.MULTILINE,
)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)


@dataclass
class Names:
    """What a file does with names."""

    declared: set[str]
    private: set[str]  # declared in an unnamed namespace
    types: set[str]  # defined here, with their namespace
    members: set[str]  # used after `.`, `->` or `::`, or overridden
    instantiated_classes: set[str]
    classes_of_instantiated_members: set[str]
    instantiated_by_address: set[str]  # which another overload would make ambiguous


def code_of(text: str) -> str:
    return re.sub(NOT_CODE, "", text, flags=re.DOTALL)


def declared_in(code: str) -> set[str]:
    """Long names in capitals are left out: they are calls of macros."""
    names = {"".join(groups) for groups in DECLARATION.findall(code)}
    return {name for name in names if not re.fullmatch(r"[A-Z_]{5,}|operator|alignas", name)}


def types_in(code: str) -> set[str]:
    types, scope = set(), ""
    pattern = r"^(?:namespace ([\w:]+) \{|(?:struct|class|enum class|using) (\w+) [{:=f])"
    for namespace, name in re.findall(pattern, code, re.MULTILINE):
        scope = namespace.rpartition("::")[2] or scope
        if name:
            types.add(f"{scope}::{name}")
    return types


@cache
def names_in(file: Path) -> Names:
    text = file.read_text()
    code = code_of(text)

    def find(pattern: str) -> set[str]:
        return set(re.findall(pattern, code))

    return Names(
        declared=declared_in(code),
        private=declared_in(code_of("\n".join(UNNAMED_NAMESPACE.findall(text)))),
        types=types_in(code),
        members=find(r"(?:(?<!\.)\.|->|::)(?:template )?(\w+)")
        | find(r" (\w+)\([^;{]*\boverride\b"),
        instantiated_classes=find(r"\btemplate (?:class|struct) (\w+)"),
        classes_of_instantiated_members=find(r"\btemplate [^<\n].* (\w+)<[\w, ]*>::\w+\("),
        instantiated_by_address=find(r"LACUNA_COMPILE\((?:\w+::)*(\w+)"),
    )


@cache
def headers_of(file: Path) -> set[Path]:
    """The project's headers that the file reaches."""
    reached: set[Path] = set()
    for name in re.findall(r'^#include [<"](.+\.h(?:pp)?)[>"]', file.read_text(), re.MULTILINE):
        for folder in (file.parent, *(ROOT / f for f in ("include", "src", "tests", "examples"))):
            if (folder / name).exists():
                header = (folder / name).resolve()
                reached |= {header} | headers_of(header)
    return reached


@cache
def included_names(file: Path) -> set[str]:
    return {name for header in headers_of(file) for name in names_in(header).declared}


@cache
def renamable_names(file: Path) -> set[str]:
    return names_in(file).private - names_in(file).members - included_names(file)


@cache
def fixed_names(file: Path) -> set[str]:
    """The names to which the file gives a meaning of its own, and that cannot change."""
    names = names_in(file)
    return (names.declared - included_names(file) | names.private) - renamable_names(file)


def disturbs(first: Path, second: Path) -> bool:
    """Whether the first file brings in another meaning for a name that the second needs."""
    ours, theirs = names_in(first), names_in(second)
    if ours.instantiated_classes & theirs.classes_of_instantiated_members:
        return True
    needed = fixed_names(second) | theirs.instantiated_by_address
    if fixed_names(first) & needed:
        return True
    own_headers = headers_of(second) - headers_of(first)
    own_types = {name for header in own_headers for name in names_in(header).types}
    foreign = map(names_in, headers_of(first) - headers_of(second))
    return any(header.declared & needed or header.types & own_types for header in foreign)


def can_join(first: Path, second: Path) -> bool:
    return not disturbs(first, second) and not disturbs(second, first)


def is_program(file: Path) -> bool:
    return "main" in names_in(file).declared


def configures_a_header(file: Path) -> bool:
    """Such a file must be compiled alone."""
    return "#define" in file.read_text().partition("#include")[0]


def with_suffix(text: str, names: set[str], suffix: str) -> str:
    def replace(found: re.Match[str]) -> str:
        return found[0] + suffix if found[0] in names else found[0]

    return re.sub(rf"{NOT_CODE}|\w+", replace, text, flags=re.DOTALL)


def join(files: list[Path]) -> list[tuple[str, str]]:
    """The lines of the joined text, each with the place that it came from."""
    lines = []
    for index, file in enumerate(files):
        others = (other for other in files if other != file)
        taken = set().union(*(names_in(other).declared | included_names(other) for other in others))
        text = with_suffix(file.read_text(), renamable_names(file) & taken, f"In{index}")
        for number, line in enumerate(text.split("\n"), 1):
            include = re.match(r'#include "(.+)"', line)
            if include and (file.parent / include[1]).exists():
                line = f'#include "{file.parent / include[1]}"'
            lines.append((line, f"{file}:{number}"))
        for macro in re.findall(r"^#define (\w+)", text, re.MULTILINE):
            lines.append((f"#undef {macro}", str(file)))
    return lines

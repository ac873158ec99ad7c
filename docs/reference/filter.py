"""Doxygen's input filter: prints a public header with commands that make it a page of its topic.

The topic is the header's folder, and topics.dox defines it. A comment that stands before the
header's namespace describes the header, where Doxygen would take it to describe the namespace. No
line moves, so that warnings and links point to the right place.
"""

import re
import sys
from pathlib import Path

PUBLIC_NAMESPACE = re.compile(
    r"^(?P<comment>(?:///.*\n)*)namespace (?P<name>lacuna(?:::(?!detail)\w+)?) \{\n"
    r"(?P<body>(?s:.*?))^\}  // namespace (?P=name)$",
    re.MULTILINE,
)
# Doxygen fails on a specialisation whose primary template it has not seen.
STD_SPECIALISATION = re.compile(
    r"^(?:///.*\n)*template <.*\n(?:class|struct) std::(?s:.*?)^\};$", re.MULTILINE
)
BLOCK_COMMENT = re.compile(r"^( *)/\* ", re.MULTILINE)


def page_commands(header: Path) -> str:
    topic = header.parent.name
    title = f"{topic}/{header.name}"
    return f"/** \\defgroup {topic}_{header.stem} {title} \\ilinebr \\ingroup {topic} \\ilinebr"


def filter_cpp(header: Path, text: str) -> str:
    def group(found: re.Match[str]) -> str:
        description = re.sub(r"^///", " *", found["comment"], flags=re.MULTILINE)[2:]
        return (
            f"namespace {found['name']} {{ {page_commands(header)} {description} * @{{ */\n"
            f"{found['body']}/** @}} */ }}"
        )

    text = STD_SPECIALISATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    return PUBLIC_NAMESPACE.sub(group, text)


def filter_c(header: Path, text: str) -> str:
    """The first comment describes the header, and each other one the declaration below it."""
    before, description, after = re.split(r"(?s)/\* (.*?)\*/", text, maxsplit=1)
    declarations = BLOCK_COMMENT.sub(r"\1/** ", after)
    return f"{before}{page_commands(header)} {description} @{{ */{declarations}/** @}} */\n"


def main() -> None:
    header = Path(sys.argv[1])
    convert = filter_c if header.suffix == ".h" else filter_cpp
    sys.stdout.buffer.write(convert(header, header.read_text(encoding="utf-8")).encode())


if __name__ == "__main__":
    main()

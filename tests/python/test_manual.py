"""The Python blocks of the manual run, and print what their comments say."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / name for name in ("README.md", "docs/pytorch.md", "docs/spconv.md", "docs/export.md")
]

# A block of code, and the block of text that may follow it at once with its output.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PRINTED = re.compile(r"^ *print\(.*\)  # (.*)$", re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "manual"}
    blocks = list(BLOCK.finditer(text))
    assert 0 < len(blocks) == text.count("```python")
    for block in blocks:
        code, output = block.groups()
        line = text.count("\n", 0, block.start(1))
        # The empty lines make a traceback point into the Markdown.
        exec(compile("\n" * line + code, str(page), "exec"), namespace)  # noqa: S102
        expected = output.splitlines() if output else PRINTED.findall(code)
        assert capsys.readouterr().out.splitlines() == expected, f"{page}:{line}"

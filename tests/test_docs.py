"""Runs the Python samples of each page, top to bottom, in an empty folder."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import pytest

from tests.support import write

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
BLOCK = re.compile(r'^(`{3,})(\w+)(?: title="([^"]+)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [each for each in PAGES if "```python" in each.read_text("utf-8")], ids=name)
def test_samples_run(page):
    """A block titled with a path is a file that later samples use. One titled "not run" spends money."""
    scope = {"__name__": "sample"}
    blocks = BLOCK.findall(page.read_text("utf-8"))
    assert blocks
    for _, language, title, text in blocks:
        if title and title != "not run":
            write(title, text.encode())
        elif language == "python":
            code = compile(text, name(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if not title and inspect.iscoroutine(result := eval(code, scope)):
                asyncio.run(result)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"]\((?!https?:|#)([^)#]+)", prose)

    assert [each for each in targets if not (page.parent / each).exists()] == []

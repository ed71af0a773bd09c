"""Runs the Python samples of each page, top to bottom, in an empty folder."""

import ast
import asyncio
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.support import write

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
BLOCK = re.compile(r'^(`{3,})(\w+)(?: title="([^"]+)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.slow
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


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them: a repeated heading gets -1, -2 and so on."""
    seen = Counter()
    for heading in re.findall(r"^#{1,6} +(.*\S)", prose(page), re.MULTILINE):
        text = re.sub(r"]\([^)]*\)", "", heading)
        slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def broken_links(page):
    for link in re.findall(r"]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples/README.md"], ids=name)
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_missing_page_or_heading_is_noticed():
    write("other.md", "# `runner.type: cli`\n\n## Tea\n\n## Tea\n\n```sh\n# Remark\n```\n")
    good = ["other.md#runnertype-cli", "other.md#tea-1", "#its-own"]
    bad = ["gone.md", "other.md#tea-2", "other.md#remark", "#tea"]
    page = write("page.md", "# It's own\n\n" + " ".join(f"[link]({each})" for each in good + bad))

    assert list(broken_links(page)) == bad

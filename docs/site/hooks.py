"""Makes the site from pages that are written for GitHub: its navigation, and a page for each linked example."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
EXAMPLE_LINK = re.compile(r"(]\((?:\.\./)*)\.\./(examples/[^)#]+)\)")
PAGE_LINK = re.compile(r"^- \[([^]]+)]\(([^)]+\.md)\)", re.MULTILINE)


def on_config(config: MkDocsConfig) -> None:
    """Takes the navigation from the lists in docs/README.md, so that there is one table of contents."""
    _, *parts = re.split(r"^## ", (ROOT / "docs/README.md").read_text("utf-8"), flags=re.MULTILINE)
    config.nav = [{"Contents": "README.md"}, *map(section, parts)]


def section(text: str) -> dict[str, list[object]]:
    """A heading with the pages that it lists. Each lower heading becomes a section inside it."""
    own, *lower = re.split(r"^### ", text, flags=re.MULTILINE)
    pages = [{title: path} for title, path in PAGE_LINK.findall(own)]
    return {own.partition("\n")[0]: [*pages, *map(section, lower)]}


def on_files(files: Files, config: MkDocsConfig) -> None:
    linked = {path for page in files.documentation_pages() for _, path in EXAMPLE_LINK.findall(page.content_string)}
    for path in sorted(linked):
        source = ROOT / path
        language = {".py": "python", ".yml": "yaml", ".ipynb": "json"}.get(source.suffix, "text")
        text = f"# {path}\n\n`````{language}\n{source.read_text('utf-8')}\n`````\n"
        files.append(File.generated(config, f"{path}.md", content=text, inclusion=InclusionLevel.NOT_IN_NAV))


def on_page_markdown(markdown: str, **_: object) -> str:
    return EXAMPLE_LINK.sub(r"\1\2.md)", markdown).replace(' title="not run"', "")

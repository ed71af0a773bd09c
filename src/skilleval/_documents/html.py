"""Reads an HTML page as text."""

from __future__ import annotations

import re

from skilleval._documents.formats import suffix

_EMBEDDED_DATA = re.compile(
    r"(data:[\w.+/-]*)(?:;[\w=.-]+)*;base64,[A-Za-z0-9+/=%\r\n]{64,}|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}=*"
)
_BLOCKS = "address article aside blockquote br caption dd div dt figcaption footer form h1 h2 h3 h4 h5 h6 header hr"
_BLOCKS += " label legend li main nav option p pre section summary table text title tr"


def is_html(name: str) -> bool:
    return suffix(name) in (".html", ".htm", ".xhtml")


def without_embedded_data(source: str) -> str:
    """The source, with a short note in place of each font, picture or other block of base64."""
    return _EMBEDDED_DATA.sub(lambda data: f"{data[1] or ''}...{len(data[0])}-characters-of-data-left-out", source)


def read_html(source: str) -> str:
    """The page's text, and then its source: styles and scripts are part of the work, and may write the text."""
    from bs4 import BeautifulSoup, ParserRejectedMarkup

    source = without_embedded_data(source)
    if "<" not in source:
        return source
    try:
        page = BeautifulSoup(re.sub(r"^\s*<\?xml[^>]*>", "", source), "html.parser")
    except ParserRejectedMarkup:
        return source
    for element in page.find_all(["script", "style", "template"]):
        element.extract()
    for element in page.find_all([*_BLOCKS.split(), "td", "th", "img"]):
        if element.name == "img":
            element.append(f"[picture: {element['alt']}]" if element.get("alt") else "[picture]")
        elif element.name in ("td", "th"):
            element.insert(0, " | ")
        else:
            level = re.fullmatch(r"h(\d)", element.name)
            element.insert(0, "\0" + ("#" * int(level[1]) + " " if level else "- " if element.name == "li" else ""))
            element.append("\0")
    lines = (" ".join(line.split()) for line in page.get_text().split("\0"))
    return "\n".join([*filter(None, lines), "", "[Source]", source]).lstrip()

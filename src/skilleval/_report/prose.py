"""An agent's Markdown as HTML that holds none of its tags and points nowhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

from attrs import define
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_MARKUP = re.compile(r"[*`|\[~]|\b_|^ {0,8}(?:[#>+-]|\d{1,9}[.)] |==)", re.MULTILINE)
_FRONTMATTER = re.compile(r"---\n((?:[^\n]*\n){1,60}?)---\n")
# Chromium contacts the hosts that these name whatever the content policy says, and a frame could hide more of them.
_REACHING_TAGS = re.compile(r"(</?)(a|area|base|link|meta|i?frame|object|embed|form)(?=[\s/>]|$)", re.IGNORECASE)
# The parser's time goes with the number of these, at some tens of microseconds each.
_MARK = re.compile(r"[\n*_`|\[\]~<>&!\\]")

ALL_MARKS = 50_000
"""How much Markdown a page renders, counted in line ends and markup characters."""

_LEAST_MARKS, _MOST_MARKS = 60, 3_000


@define
class Allowance:
    """How many marks of Markdown may still be rendered for one trial."""

    marks: int

    def take(self, text: str) -> str:
        """The whole lines at the start of the text that may be rendered."""
        most = min(_MOST_MARKS, max(_LEAST_MARKS, self.marks))
        marks = list(islice(_MARK.finditer(text), most + 1))
        self.marks -= min(len(marks), most)
        return text if len(marks) <= most else text[: text.rfind("\n", 0, marks[-1].end()) + 1]


def has_markup(text: str) -> bool:
    return _MARKUP.search(text) is not None


def from_markdown(text: str) -> Markup:
    if head := _FRONTMATTER.match(text):
        return Markup("<pre>{}</pre>").format(head[1]) + Markup(_parser().render(text[head.end() :]))
    return Markup(_parser().render(text))


def disarmed(html: str) -> str:
    """For a frame whose sandbox already forbids script: the same page, with nothing that leads elsewhere."""
    return _REACHING_TAGS.sub(r"\1inert-\2", html)


@cache
def _parser() -> MarkdownIt:
    # A reference's definition would vanish from view, and could be expanded any number of times.
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable(["reference", "autolink"])

    def link_open(renderer: Any, tokens: Sequence[Token], n: int, *_: Any) -> str:
        return str(Markup('<span class="link" title="{}">').format(tokens[n].attrGet("href")))

    def image(renderer: Any, tokens: Sequence[Token], n: int, *_: Any) -> str:
        words = " ".join([tokens[n].content, f"({str(tokens[n].attrGet('src'))[:120]})"])
        return str(Markup('<span class="unloaded">Image not loaded: {}</span>').format(words))

    parser.add_render_rule("link_open", link_open)
    parser.add_render_rule("link_close", lambda *_: "</span>")
    parser.add_render_rule("image", image)
    return parser

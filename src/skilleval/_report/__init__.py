"""How results look: in a terminal, a notebook, Markdown and the HTML report.

Each view takes a result of the library, or any object whose `_summary()` gives blocks.
"""

from pathlib import Path

from skilleval._core.errors import ConfigError
from skilleval._core.paths import absolute
from skilleval._io.files import StrPath, replace_file
from skilleval._io.text import encode
from skilleval._report import comparisons, histories, matrices, routing  # noqa: F401  (they register their summaries)
from skilleval._report.blocks import Block, Bullets, Diff, Heading, Line, Passage, Summary, Table, Tone
from skilleval._report.pull_request import as_markdown
from skilleval._report.summaries import summary
from skilleval._report.terminal import as_text

__all__ = [
    "Block",
    "Bullets",
    "Diff",
    "Heading",
    "Line",
    "Passage",
    "Summary",
    "Table",
    "Tone",
    "markdown",
    "notebook",
    "show",
    "text",
    "write",
]


def text(subject: object) -> str:
    return as_text(summary(subject))


def markdown(subject: object) -> str:
    """For a pull request: at most 60,000 bytes, in which no text of an agent is markup."""
    return as_markdown(summary(subject))


def notebook(subject: object) -> str:
    from skilleval._report.markup import fragment

    return fragment(summary(subject))


def show(subject: object, height: int) -> object:
    from skilleval._report.frame import Frame

    frame = Frame(subject, height)
    frame.display()
    return frame


def write(subject: object, path: StrPath) -> Path:
    from skilleval._report.document import document
    from skilleval._report.limits import FILE

    target = absolute(path)
    if target.is_dir():
        raise ConfigError(f"{target} is a folder. Give the report a file name, such as {target / 'report.html'}.")
    content = encode(document(subject, FILE))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, content)
    except OSError as error:
        raise ConfigError(f"Cannot write the report to {target} ({error}). Choose another path.") from None
    return target

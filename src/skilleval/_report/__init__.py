"""How results look: in a terminal, a notebook, Markdown and the HTML report."""

from skilleval._report.summaries import summary
from skilleval._report.terminal import as_text


def text(subject: object) -> str:
    return as_text(summary(subject))

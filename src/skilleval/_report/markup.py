"""Templates, and the two kinds of document that they make: a page, and a fragment for a notebook."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from skilleval._core.wording import pluralize
from skilleval._io.text import encode
from skilleval._record.review import opinion
from skilleval._report import wording
from skilleval._report.blocks import Heading, Summary, paragraphs
from skilleval._report.diffs import diff_lines, split_reason
from skilleval._report.exhibits import cut

# Inline styles are allowed because a previewed HTML file inherits this policy. They can load nothing.
_POLICY = (
    "default-src 'none'; img-src data:; font-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
)
_TRIAL_SCRIPTS = ("feedback_file.js", "draft.js", "feedback.js", "grid.js", "viewer.js", "address.js", "keys.js")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("skilleval._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(say=wording, counted=pluralize, diff_lines=diff_lines)
    templates.globals.update(split_reason=split_reason, cut=cut, opinion=opinion)
    templates.filters["kind"] = lambda value: type(value).__name__
    return templates


@cache
def _static(*names: str) -> Markup:
    return Markup("\n".join(files("skilleval._report").joinpath("static", name).read_text("utf-8") for name in names))


def macros(template: str) -> Any:
    return _templates().get_template(template).module


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates().get_template(template).render(values))


def page(template: str, *, has_trials: bool = False, **values: Any) -> str:
    script = _static("theme.js", "scrolling.js", *_TRIAL_SCRIPTS * has_trials)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = _static("blocks.css", "page.css", "overview.css", *["grid.css", "viewer.css"] * has_trials)
    policy = Markup(f"{_POLICY}; script-src 'sha256-{digest}'")
    return render(template, policy=policy, style=style, script=script, has_trials=has_trials, **values)


def summary_page(summary: Summary, kind: str) -> str:
    shown = paragraphs(summary)
    first = shown[0][0] if shown else None
    title = first.text if isinstance(first, Heading) else kind
    if isinstance(first, Heading):
        del shown[0][0]
    return page("summary.html", title=title, kind=kind, paragraphs=list(filter(None, shown)))


def fragment(summary: Summary) -> str:
    html = render("notebook.html", style=_static("blocks.css"), paragraphs=paragraphs(summary))
    # A notebook is saved as UTF-8, which a lone surrogate would break.
    return encode(html).decode()

"""The little that we need to know of a Dockerfile before it is built."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skilleval._parsing.reading import read_text

_COPY = re.compile(r"^[ \t]*(?:COPY|ADD)[ \t]+((?:--\S+[ \t]+)*)(.+)", re.IGNORECASE | re.MULTILINE)
_ENTRYPOINT = re.compile(r"^[ \t]*ENTRYPOINT[ \t]+(.+)", re.IGNORECASE | re.MULTILINE)
_CONTINUATION = re.compile(r"\\[ \t]*\n")


def copies(dockerfile: Path) -> Iterator[tuple[str, str]]:
    """The source and the target of each COPY and ADD from the context. Variables and wildcards stay as written."""
    for options, arguments in _COPY.findall(_text(dockerfile)):
        is_list = arguments.startswith("[")
        with suppress(ValueError):
            *sources, target = re.findall(r'"([^"]*)"', arguments) if is_list else shlex.split(arguments)
            for source in () if "--from" in options else sources:
                # As in Docker, a source cannot lead out of the context.
                yield posixpath.normpath(f"/{source.lstrip('/')}").lstrip("/") or ".", posixpath.normpath(target)


def has_entrypoint(dockerfile: Path) -> bool:
    """Whether the last ENTRYPOINT, if there is one, names a program."""
    entrypoints = _ENTRYPOINT.findall(_text(dockerfile))
    return bool(entrypoints and entrypoints[-1].strip('[]" \t'))


def _text(dockerfile: Path) -> str:
    """The file, with each instruction on one line. It is empty if there is no such file."""
    return _CONTINUATION.sub(" ", read_text(dockerfile, quiet=True)) if dockerfile.is_file() else ""

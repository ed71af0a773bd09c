"""This library, packed for a verifier. No index has it, so each task carries a copy."""

from __future__ import annotations

import io
import re
import zipfile
from importlib import metadata
from pathlib import Path

import skilleval
from skilleval._io.files import source_files

_REQUIREMENT = re.compile(r"""([\w.-]+)(\[.*?\])?[^;]*(; *extra *== *["']documents["'])?""")


def archive() -> bytes:
    """The package as a zip archive. The same source gives the same bytes, so a task's hash stays the same."""
    package = Path(skilleval.__file__).parent
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as zipped:
        for name, file in source_files(package, lambda path: path.name in ("__pycache__", "example_packs")):
            zipped.writestr(zipfile.ZipInfo(f"skilleval/{name}"), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def requirements() -> list[str]:
    """What the library needs, with what is installed of the `documents` extra, at the versions that are here."""
    pins = []
    for match in filter(None, map(_REQUIREMENT.fullmatch, metadata.requires("skilleval") or ())):
        name, extras, is_optional = match.groups("")
        try:
            pins.append(f"{name}{extras}=={metadata.version(name)}")
        except metadata.PackageNotFoundError:
            pins += [] if is_optional else [match[0]]
    return pins

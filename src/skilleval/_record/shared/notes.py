"""What a run says about its uploads. It is kept in the private folder, since the run itself is closed by then."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from skilleval._io.files import replace_file
from skilleval._io.json_data import json_bytes
from skilleval._record.inputs import private_path

UPLOAD_NOTES = "uploads.json"


def upload_notes(folder: Path) -> dict[str, str]:
    """A store -> why the run is not there under its own id. Empty when all went well."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        return {store: str(note) for store, note in json.loads(private_path(folder, UPLOAD_NOTES).read_bytes()).items()}
    return {}


def set_upload_note(folder: Path, store: str, note: str | None) -> None:
    notes = {key: text for key, text in (upload_notes(folder) | {store: note}).items() if text}
    # A full disk is one more reason to go on with the upload.
    with suppress(OSError):
        replace_file(private_path(folder, UPLOAD_NOTES), json_bytes(notes))

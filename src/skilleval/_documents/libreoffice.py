"""Runs LibreOffice on a copy of an office file, to calculate it or to print it."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from skilleval._documents.errors import Unreadable
from skilleval._documents.formats import Format
from skilleval._io.process.reaper import OWNER_VARIABLE, kill_owned, new_owner

if TYPE_CHECKING:
    from skilleval._documents.package import Package

TIMEOUT_SECONDS = 120
# The project's own tests set this, so that they give the same results on every machine.
OFF_VARIABLE = "SKILLEVAL_NO_LIBREOFFICE"

_USUAL_PLACES = (
    "/Applications/LibreOffice.app/Contents/MacOS/soffice",
    r"C:\Program Files\LibreOffice\program\soffice.exe",
)
# With the filter named, LibreOffice does not guess another format from the content.
_IMPORTS = {
    "Word file": ("docx", "MS Word 2007 XML"),
    "Excel file": ("xlsx", "Calc MS Excel 2007 XML"),
    "PowerPoint file": ("pptx", "Impress MS PowerPoint 2007 XML"),
}
_SETTINGS = [
    ("Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Common/Security/Scripting", "MacroSecurityLevel", "3"),
    ("Common/Security/Scripting", "DisableActiveContent", "true"),
    ("Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    # "Never" is 1 in Calc, and 0 in Writer.
    ("Calc/Content/Update", "Link", "1"),
    ("Writer/Content/Update", "Link", "0"),
    # 0 is "always calculate on loading".
    ("Calc/Formula/Load", "OOXMLRecalcMode", "0"),
]
# Each one takes a core and some hundred MB.
_slots = threading.BoundedSemaphore(2)


def find_program() -> str | None:
    if os.environ.get(OFF_VARIABLE):
        return None
    return next(filter(None, map(shutil.which, ("soffice", "libreoffice", *_USUAL_PLACES))), None)


def convert(package: Package, kind: Format, target: str) -> bytes:
    """The file as LibreOffice saves it in the format `target`, such as "pdf". Raises Unreadable."""
    from skilleval._documents.disarm import write_disarmed

    extension, import_filter = _IMPORTS[kind]
    try:
        with _slots, tempfile.TemporaryDirectory(prefix="skilleval-", ignore_cleanup_errors=True) as temporary:
            folder = Path(temporary).resolve()
            source = folder / f"document.{extension}"
            write_disarmed(package, source)
            _run([f"--infilter={import_filter}", "--convert-to", target, "--outdir", "out", source.name], folder)
            result = folder / "out" / f"document.{target}"
            if result.exists():
                return result.read_bytes()
            cause = "it wrote nothing. Its Writer, Calc and Impress packages must be installed"
    except subprocess.TimeoutExpired:
        cause = f"it did not finish in {TIMEOUT_SECONDS} seconds"
    except OSError as error:
        cause = str(error)
    raise Unreadable(f"LibreOffice could not open {package.name}: {cause}.")


def _run(arguments: list[str], folder: Path) -> None:
    profile = folder / "profile"
    _write_settings(profile / "user" / "registrymodifications.xcu")
    owner = new_owner()
    # None of the host's keys or proxies. The language decides how numbers and dates are printed.
    env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    env |= {"HOME": str(folder), "TMPDIR": str(folder), "LANG": "en_US.UTF-8", OWNER_VARIABLE: owner}
    argv = [find_program() or "soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", "--norestore"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [*argv, *arguments], cwd=folder, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            process.wait(TIMEOUT_SECONDS)
        finally:
            kill_owned(owner, process.pid)


def _write_settings(path: Path) -> None:
    items = "".join(
        f'<item oor:path="/org.openoffice.Office.{group}"><prop oor:name="{name}"><value>{value}</value></prop></item>'
        for group, name, value in _SETTINGS
    )
    path.parent.mkdir(parents=True)
    path.write_text(f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>', "utf-8")

"""Folders that last as long as a `with` block."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from attrs import field, frozen

from skilleval._io.environment import inherited
from skilleval._io.files import remove_tree
from skilleval._io.process.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.sync import in_thread, in_thread_regardless

_SHORT_ROOT = Path("/tmp")
# A socket's path may have 103 bytes on macOS, and programs put theirs a folder or two below TMPDIR.
_LONGEST_TMPDIR = 60


@frozen(kw_only=True)
class ScratchDir:
    """Where a run's scratch folders go, and the environment that marks its processes as the run's."""

    root: Path | None = None
    env: Mapping[str, str] = field(factory=dict, repr=False)


@asynccontextmanager
async def temporary_folder(parent: Path | None = None) -> AsyncIterator[Path]:
    folder = Path(await in_thread(tempfile.mkdtemp, "", "skilleval-", parent)).resolve()
    try:
        yield folder
    finally:
        await in_thread_regardless(remove_tree, folder)


@asynccontextmanager
async def short_path_to(folder: Path) -> AsyncIterator[Path]:
    """The folder, or a link to it if its own path leaves no room for the name of a Unix socket."""
    is_short = len(os.fsencode(folder)) <= _LONGEST_TMPDIR
    if is_short or sys.platform == "win32" or not os.access(_SHORT_ROOT, os.W_OK):
        yield folder
        return
    async with temporary_folder(_SHORT_ROOT) as parent:
        await in_thread((parent / "tmp").symlink_to, folder)
        yield parent / "tmp"


@asynccontextmanager
async def scratch_workspace(parent: Path | None = None) -> AsyncIterator[Path]:
    """An empty workspace, with the private parent folder that backends count on."""
    async with temporary_folder(parent) as folder:
        await in_thread((folder / "workspace").mkdir)
        yield folder / "workspace"


@asynccontextmanager
async def open_scratch_dir(*, keep: bool = False) -> AsyncIterator[ScratchDir]:
    """A folder and an owner mark for one call's processes. Nothing of either is left afterwards."""
    owner = new_owner()
    root, watchdog = await in_thread_regardless(watched_folder, owner, keep)

    def clear() -> None:
        kill_owned(owner)
        if not keep:
            remove_tree(root)
        if watchdog is not None:
            with watchdog:
                watchdog.kill()

    try:
        yield ScratchDir(root=root, env={**inherited(), OWNER_VARIABLE: owner})
    finally:
        await in_thread_regardless(clear)


def watched_folder(owner: str, keep: bool, prefix: str = "skilleval-") -> tuple[Path, subprocess.Popen[bytes] | None]:
    """On Linux a small process stands by, to do the clearing up if this one is killed."""
    root = Path(tempfile.mkdtemp("", prefix)).resolve()
    if sys.platform != "linux" or not sys.executable or getattr(sys, "frozen", False):
        return root, None
    script = Path(__file__).with_name("process") / "watchdog.py"
    arguments = [str(os.getpid()), f"{OWNER_VARIABLE}={owner}", "" if keep else str(root)]
    # Not marked itself: an outer run that kills this process must leave it to do its work.
    env = {name: value for name, value in os.environ.items() if name != OWNER_VARIABLE}
    return root, subprocess.Popen(
        [sys.executable, "-I", "-S", script, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=env,
        start_new_session=True,
    )

"""Folders that last as long as a `with` block."""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from skilleval._core.context import Site
from skilleval._io.environment import inherited
from skilleval._io.files import remove_tree
from skilleval._io.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.sync import in_thread, in_thread_regardless


@asynccontextmanager
async def temporary_folder(parent: Path | None = None) -> AsyncIterator[Path]:
    folder = Path(await in_thread(tempfile.mkdtemp, "", "skilleval-", parent)).resolve()
    try:
        yield folder
    finally:
        await in_thread_regardless(remove_tree, folder)


@asynccontextmanager
async def scratch_workspace(parent: Path | None = None) -> AsyncIterator[Path]:
    """An empty workspace, with the private parent folder that backends count on."""
    async with temporary_folder(parent) as folder:
        await in_thread((folder / "workspace").mkdir)
        yield folder / "workspace"


@asynccontextmanager
async def open_site(*, keep: bool = False) -> AsyncIterator[Site]:
    """A folder and an owner mark for one call's processes. Nothing of either is left afterwards."""
    owner = new_owner()
    root = Path(await in_thread(tempfile.mkdtemp, "", "skilleval-")).resolve()
    try:
        yield Site(root=root, env={**inherited(), OWNER_VARIABLE: owner})
    finally:
        await in_thread_regardless(kill_owned, owner)
        if not keep:
            await in_thread_regardless(remove_tree, root)

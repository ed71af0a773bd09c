"""A private home folder for an agent whose settings we do not know, so that the user's own skills stay out."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from skilleval._core.errors import UnavailableError
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.text import encode
from skilleval.backends._programs.login import SharedFile, home_folder, share_login
from skilleval.backends._task import Task

_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
    **({"USERPROFILE": "", "APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"} if os.name == "nt" else {}),
}


@asynccontextmanager
async def private_home(task: Task, files: Mapping[str, str], login: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    """Makes a home folder beside the workspace, and gives the variables that lead to it.

    Args:
        task: The task that the folder is for.
        files: The text of each file to write there.
        login: The files of the user's real home folder to share.
    """
    real_home, is_confined = home_folder(task.env), task.sandbox is not None
    shared: list[SharedFile] = []

    def fill(home: Path) -> None:
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(encode(text))
        for name in login:
            if not (real_home / name).is_file():
                raise UnavailableError(f"The login file {real_home / name} does not exist. Sign in with the agent.")
            shared.extend(share_login([real_home / name], (home / name).parent, as_copies=is_confined))

    def take_back() -> None:
        for file in shared:
            try:
                file.take_back()
            except OSError as error:
                task.logs.notes.append(
                    f"A refreshed login could not be saved, so you may have to sign in again: {error}"
                )

    async with temporary_folder(task.workspace.absolute().parent) as home:
        env = {"HOME": str(home), **{variable: str(home / folder) for variable, folder in _FOLDERS.items()}}
        if not is_confined:
            # The cache holds downloads, which are worth sharing where it can be written.
            env["XDG_CACHE_HOME"] = task.env.get("XDG_CACHE_HOME") or str(real_home / ".cache")
        try:
            await in_thread(fill, home)
            yield env
        finally:
            await in_thread_regardless(take_back)

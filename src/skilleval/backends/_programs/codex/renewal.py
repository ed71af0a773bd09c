"""Renews Codex's stored login once, before trials start together. A refresh token can be spent only once."""

from __future__ import annotations

import base64
import json
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import anyio

from skilleval._core.logs import Log
from skilleval._io.process.run import Stdin, run_process
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval.backends._programs.login import share_login

_MARGIN_SECONDS = 600
_OLDEST_LOGIN_SECONDS = 7 * 24 * 3600
_SECONDS_TO_RENEW = 30
_REQUESTS = (
    {"id": "start", "method": "initialize", "params": {"clientInfo": {"name": "skilleval", "version": "1"}}},
    {"method": "initialized"},
    {"id": "renew", "method": "account/read", "params": {"refreshToken": True}},
)

# A thread's lock, because runs on several event loops can share one login.
_renewing = threading.Lock()
_tried: set[tuple[Path, int]] = set()


async def renew_if_due(command: Sequence[str], file: Path, config: bytes, env: Mapping[str, str]) -> None:
    """Has Codex renew the login in `file` if it is about to expire. If that fails, the trial will say why."""
    while not _renewing.acquire(blocking=False):
        await anyio.sleep(0.05)
    try:
        with suppress(OSError):
            content = await in_thread(file.read_bytes)
            if (file, hash(content)) not in _tried and _is_due(content):
                _tried.add((file, hash(content)))
                await _renew(command, file, config, env)
    finally:
        _renewing.release()


def _is_due(content: bytes) -> bool:
    unreadable = (ValueError, LookupError, TypeError, AttributeError)
    with suppress(*unreadable):
        login = json.loads(content)
        token = login["tokens"]["access_token"]
        with suppress(*unreadable):
            claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
            return bool(claims["exp"] < time.time() + _MARGIN_SECONDS)
        return datetime.fromisoformat(login["last_refresh"]).timestamp() < time.time() - _OLDEST_LOGIN_SECONDS
    return False


async def _renew(command: Sequence[str], file: Path, config: bytes, env: Mapping[str, str]) -> None:
    async def end_when_renewed(line: bytes, stdin: Stdin) -> None:
        if b'"renew"' in line:
            await stdin.close()

    async with temporary_folder() as home:
        await in_thread((home / "config.toml").write_bytes, config)
        shared = await in_thread(share_login, [file], home)
        try:
            with anyio.move_on_after(_SECONDS_TO_RENEW):
                await run_process(
                    [*command, "app-server"],
                    cwd=home,
                    env={**env, "CODEX_HOME": str(home)},
                    stdin="".join(f"{json.dumps(request)}\n" for request in _REQUESTS).encode(),
                    keep_stdin_open=True,
                    stdout=Log(),
                    stderr=Log(),
                    on_line=end_when_renewed,
                )
        finally:
            for link in shared:
                await in_thread_regardless(link.take_back)

"""Starting, watching and stopping the server process. `serve` is the other end."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import anyio
import anyio.lowlevel

from skilleval._core.chat import Reply, Request
from skilleval._core.errors import TransientError, UnavailableError
from skilleval._core.logs import start_of
from skilleval._io.progress import announce, is_watched, progress_bar
from skilleval.models._openai import OpenAI

# The child takes our import path, which a notebook or a test runner may have added to.
_START = (
    "import json, sys; job = json.loads(sys.stdin.readline()); sys.path[:] = job.pop('path');"
    "from skilleval.models._llama.serve import main; main(**job)"
)
_DEFAULT_ENV = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # By default threads spin while they wait for each other, which is 30 times slower on a busy machine.
    "OMP_WAIT_POLICY": "passive",
    "GOMP_SPINCOUNT": "1000",
}


class ServerProcess:
    """One llama.cpp server on loopback. It exits when its stdin closes, so it cannot outlive us."""

    def __init__(self, source: Path | str, *, threads: int | None, context: int) -> None:
        self._source = source
        # Without a key, any web page or other user on this machine could call it.
        self._key = os.urandom(16).hex()
        self._client: OpenAI | None = None
        self._failure: str | None = None
        self._last_lines: deque[str] = deque(maxlen=5)
        self._queues: WeakValueDictionary[object, anyio.Lock] = WeakValueDictionary()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**_DEFAULT_ENV, **os.environ},
            # Ctrl-C in a notebook or terminal is for us, and we stop the server in good order.
            start_new_session=os.name == "posix",
        )
        job = {
            "path": [str(entry) for entry in sys.path if entry],
            "source": str(source),
            "is_file": isinstance(source, Path),
            "threads": threads,
            "context": context,
            "key": self._key,
        }
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
            self._process.stdin.flush()
        self._watcher = threading.Thread(target=self._watch, name="skilleval-local-model", daemon=True)
        self._watcher.start()

    async def ready(self) -> OpenAI:
        while self._client is None and self._watcher.is_alive():
            await anyio.sleep(0.05)
        if self._client is None:
            raise UnavailableError(f"cannot load the local model {self._source}: {self._why_it_ended()}")
        return self._client

    async def ask(self, request: Request) -> Reply:
        client = await self.ready()
        # The server answers one at a time. Waiting here means that a cancelled request costs it nothing.
        queue = self._queues.setdefault(anyio.lowlevel.current_token(), anyio.Lock())
        async with queue:
            try:
                return await client(request)
            except TransientError:
                if self.has_crashed():
                    raise TransientError(f"the local model stopped: {self._why_it_ended()}") from None
                raise

    def has_crashed(self) -> bool:
        return self._client is not None and self._process.poll() is not None

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        self._process.wait()
        self._watcher.join(5)

    def _why_it_ended(self) -> str:
        said = "".join(f"\n  {line}" for line in list(self._last_lines))
        return self._failure or f"llama.cpp ended with exit code {self._process.poll()}.{said}"

    def _watch(self) -> None:
        assert self._process.stdout is not None
        bar: Any = None
        with self._process.stdout as lines:
            for line in lines:
                news = None
                with suppress(ValueError):
                    news = json.loads(line)
                if bar is not None and isinstance(news, dict) and "downloaded" not in news:
                    bar.close()
                    bar = None
                match news:
                    case {"downloaded": done, "of": total}:
                        if bar is None and is_watched():
                            bar = progress_bar(desc="Downloading", total=total, unit="B", unit_scale=True)
                        if bar is not None:
                            bar.update(done - bar.n)
                    case {"announce": message}:
                        announce(message)
                    case {"failed": message}:
                        self._failure = message
                    case {"listening": address}:
                        self._client = OpenAI(
                            "local", base_url=f"{address}/v1", api_key=self._key, timeout=None, max_retries=1
                        )
                    case _ if line.strip():
                        self._last_lines.append(start_of(line.decode(errors="replace").strip(), 300))
        if bar is not None:
            bar.close()
        self._process.wait()

"""A model that runs on this machine, with no key."""

from __future__ import annotations

import os
import re
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import anyio
from attrs import evolve

from skilleval._core.chat import Reply, Request
from skilleval._core.errors import ConfigError, SkillEvalError, missing_extra
from skilleval._io.files import StrPath
from skilleval._io.sync import in_thread
from skilleval.models._llama.process import ServerProcess

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?P<file>(/\w[\w.-]*)+\.gguf)?")
_NEEDED_PACKAGES = ("xllamacpp", "gguf", "numpy", "huggingface_hub")
# A small model can repeat itself until its context is full.
_DEFAULT_MAX_TOKENS = 1024


class Local:
    """A small model that llama.cpp runs on this machine. It needs the `local` extra.

    Wrap several calls in `async with`, or each call loads the model again. The model runs in a process on 127.0.0.1,
    which ends with the block or with your process.

    The first use downloads the weights to `~/.cache/huggingface/hub` (`HF_HUB_CACHE`), and converts them to an 8-bit
    GGUF file in `~/.cache/huggingface/assets/skilleval` (`HF_ASSETS_CACHE`). You may then delete the download. Delete
    the GGUF file to get a newer version. `HF_HOME` or `XDG_CACHE_HOME` moves both folders, and `HF_ENDPOINT` and
    `HF_TOKEN` work as usual. An interrupted download is safe to start again, and a second process waits for the first.

    Args:
        model: A GGUF file, a GGUF file on the hub ("owner/name/file.gguf"), or a hub model to convert ("owner/name").
            Only models built like SmolLM2 can be converted. Any other is refused before its weights are downloaded.
        threads: The number of CPU threads. By default it is the number of physical cores, up to 8.
        context: The most tokens in a request and its reply together.

    Raises:
        ConfigError: An argument is not valid.
    """

    def __init__(self, model: StrPath = DEFAULT_MODEL, *, threads: int | None = None, context: int = 8192) -> None:
        for key, value in (("threads", 1 if threads is None else threads), ("context", context)):
            if not isinstance(value, int) or value < 1:
                raise ConfigError(f"{key}: expected a whole number from 1, not {value!r}")
        source = _source(model)
        self.model = source.name if isinstance(source, Path) else source
        self.name = f"local:{self.model}"
        self.__setstate__({"_source": source, "_threads": threads, "_context": context})

    _source: Path | str
    _threads: int | None
    _context: int

    def __repr__(self) -> str:
        return f"Local({str(self._source)!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("model", "name", "_source", "_threads", "_context")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # Entries come from several event loops, so nothing here may belong to one.
        self._lock = threading.Lock()
        self._holders = 0
        self._server: ServerProcess | None = None

    async def __aenter__(self) -> Self:
        server = await in_thread(self._hold)
        try:
            await server.ready()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        with anyio.CancelScope(shield=True):
            await in_thread(self._release)

    async def __call__(self, request: Request, /) -> Reply:
        if any(turn.images for turn in request.turns):
            raise SkillEvalError(f"{self.name} cannot see images. Use a hosted model for this.")
        async with self:
            assert self._server is not None
            reply = await self._server.ask(evolve(request, max_tokens=request.max_tokens or _DEFAULT_MAX_TOKENS))
        return evolve(reply, usage=evolve(reply.usage, cost_usd=0.0))

    def _hold(self) -> ServerProcess:
        with self._lock:
            if self._server is not None and self._server.has_crashed():
                self._server.stop()
                self._server = None
            if self._server is None:
                if not all(find_spec(name) for name in _NEEDED_PACKAGES):
                    raise missing_extra("local", "The local model")
                self._server = ServerProcess(self._source, threads=self._threads, context=self._context)
            self._holders += 1
            return self._server

    def _release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders and self._server is not None:
                self._server.stop()
                self._server = None


def _source(model: StrPath) -> Path | str:
    """A file's absolute path, or a hub name."""
    if not isinstance(model, str | os.PathLike):
        raise ConfigError(f"model: expected a GGUF file or a hub model's name, not {model!r}")
    path = Path(model).expanduser()
    if path.is_file():
        return path.absolute()
    match = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if match and (match["file"] or not match[0].endswith(".gguf")):
        return match[0]
    raise ConfigError(f'model: there is no file "{model}". Give a GGUF file, or a hub model such as "{DEFAULT_MODEL}".')

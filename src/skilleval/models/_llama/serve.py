"""The server process: gets the weights, starts llama.cpp, and reports as JSON lines on stdout."""

from __future__ import annotations

import json
import os
import sys
import threading
from pathlib import Path

from skilleval._core.errors import UnavailableError, describe
from skilleval.models._llama.hub import cached_gguf

_ERRORS_ONLY = 1
_PROMPT_CACHE_MIB = 512


def main(source: str, is_file: bool, threads: int | None, context: int, key: str) -> None:
    parent_watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    parent_watcher.start()
    try:
        weights = Path(source) if is_file else cached_gguf(source, _report)
        with weights.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UnavailableError(f"{weights} is not a GGUF file.")
    except Exception as error:
        _report(failed=describe(error))
        os._exit(1)

    import xllamacpp  # type: ignore[import-untyped]

    options = xllamacpp.CommonParams()
    options.model.path = str(weights)
    options.hostnames = ["127.0.0.1"]
    options.port = 0
    options.api_keys = [key]
    options.ui = False
    options.endpoint_slots = False
    options.verbosity = _ERRORS_ONLY
    options.warmup = False
    # Slots share the context, so with more than one a long request could fail because of another.
    options.n_parallel = 1
    options.n_ctx = context
    options.cache_ram_mib = _PROMPT_CACHE_MIB
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = threads or _usable_cores()
    try:
        server = xllamacpp.Server(options)
    except Exception as error:
        sys.stdout.write(f"{describe(error)}\n")
        sys.stdout.flush()
        os._exit(1)
    _report(listening=server.listening_address)
    parent_watcher.join()


def _report(**news: object) -> None:
    # The first line break ends whatever a library left unfinished on the same pipe.
    os.write(1, f"\n{json.dumps(news)}\n".encode())


def _exit_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os._exit(0)


def _usable_cores() -> int:
    import psutil

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A small model gains nothing from more, and a container may see cores that it cannot use.
    return min(allowed, psutil.cpu_count(logical=False) or allowed, 8)

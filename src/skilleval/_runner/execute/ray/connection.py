"""Getting this process a connection to Ray."""

from __future__ import annotations

import threading
from concurrent.futures import Future

import ray

from skilleval._core.errors import UnavailableError, describe
from skilleval._io.sync import call

# Ray has one connection for the whole process, and two Runners may want it at once.
_CONNECTING = threading.Lock()


async def connect(address: str | None) -> None:
    """The connection is left open, as others in the process may come to use it. Ray closes it at exit."""
    connected: Future[None] = Future()
    threading.Thread(target=_hold, args=(address, connected), name="skilleval-ray", daemon=True).start()
    try:
        await call(connected.result)
    except Exception as error:
        raise UnavailableError(
            f"Ray could not be reached{f' at {address}' if address else ''}: {describe(error)}"
        ) from error


def _hold(address: str | None, connected: Future[None]) -> None:
    try:
        with _CONNECTING:
            if is_ours := not ray.is_initialized():
                ray.init(address, include_dashboard=False)
    except Exception as error:
        connected.set_exception(error)
        return
    connected.set_result(None)
    if is_ours:
        # On Linux, the processes of a Ray that was started here die with the thread that started them.
        threading.Event().wait()

"""Pooled HTTP connections that any number of event loops may use."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel
from attrs import Factory, define

from skilleval._io.sync import in_thread

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx

_CONNECT_SECONDS = 20


@define
class _Pool:
    holders: int = 0
    idle: list[httpx.AsyncClient] = Factory(list)


class Connections:
    """Keeps a loop's connections open for as long as anything in that loop holds them.

    Each connection has a client to itself: one httpx client looks at all its connections for each of its
    requests, which takes far longer than the requests do once there are hundreds.
    """

    def __init__(self, *, timeout: float | None, use_proxy: bool) -> None:
        self._timeout = timeout
        self._use_proxy = use_proxy
        self._pools: dict[object, _Pool] = {}
        self._tls: SSLContext | None = None
        self._tls_lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"timeout": self._timeout, "use_proxy": self._use_proxy}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Connections.__init__(self, **state)

    async def __aenter__(self) -> None:
        if self._tls is None:
            await in_thread(self._load_certificates)
        self._pools.setdefault(anyio.lowlevel.current_token(), _Pool()).holders += 1

    async def __aexit__(self, *exception: object) -> None:
        loop = anyio.lowlevel.current_token()
        pool = self._pools[loop]
        pool.holders -= 1
        if not pool.holders:
            del self._pools[loop]
            with anyio.CancelScope(shield=True):
                for client in pool.idle:
                    await client.aclose()

    async def post(self, url: str, headers: dict[str, str], content: bytes) -> httpx.Response:
        """Sends one request. The caller must be holding the connections."""
        idle = self._pools[anyio.lowlevel.current_token()].idle
        client = idle.pop() if idle else self._new_client()
        try:
            return await client.post(url, headers=headers, content=content)
        finally:
            idle.append(client)

    def _load_certificates(self) -> None:
        with self._tls_lock:
            if self._tls is None:
                import httpx

                self._tls = httpx.create_ssl_context()

    def _new_client(self) -> httpx.AsyncClient:
        import httpx

        assert self._tls is not None
        return httpx.AsyncClient(
            verify=self._tls,
            trust_env=self._use_proxy,
            timeout=httpx.Timeout(self._timeout, connect=_CONNECT_SECONDS),
        )

"""Pooled HTTP connections to one URL, which any number of event loops may use."""

from __future__ import annotations

import base64
import threading
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel
from attrs import Factory, define, frozen

from skilleval._core.errors import UnavailableError
from skilleval._io.sync import in_thread

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx

_CONNECT_SECONDS = 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@define
class _Pool:
    holders: int = 0
    idle: list[httpx.AsyncHTTPTransport] = Factory(list)


@frozen
class _Route:
    """What is slow to work out, and the same for every request."""

    url: httpx.URL
    headers: dict[str, str]
    tls: SSLContext
    proxy: str | None


class Connections:
    """Keeps a loop's connections open for as long as anything in that loop holds them.

    Each connection has a transport to itself: a shared one looks at all its connections for each of its
    requests, which takes far longer than the requests do once there are hundreds.
    """

    def __init__(self, url: str, timeout: float | None) -> None:
        self._url = url
        self._timeout = timeout
        self._pools: dict[object, _Pool] = {}
        self._route: _Route | None = None
        self._route_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, (self._url, self._timeout)

    async def __aenter__(self) -> None:
        if self._route is None:
            await in_thread(self._find_route)
        self._pools.setdefault(anyio.lowlevel.current_token(), _Pool()).holders += 1

    async def __aexit__(self, *exception: object) -> None:
        loop = anyio.lowlevel.current_token()
        pool = self._pools[loop]
        pool.holders -= 1
        if not pool.holders:
            del self._pools[loop]
            with anyio.CancelScope(shield=True):
                for transport in pool.idle:
                    await transport.aclose()

    async def post(self, headers: dict[str, str], content: bytes) -> httpx.Response:
        """Sends one request and reads its response. The caller must be holding the connections."""
        import httpx

        route = self._route
        assert route is not None
        timeouts = {"connect": _CONNECT_SECONDS, "read": self._timeout, "write": self._timeout}
        request = httpx.Request(
            "POST",
            route.url,
            headers=headers | route.headers,
            content=content,
            extensions={"timeout": timeouts},
        )
        idle = self._pools[anyio.lowlevel.current_token()].idle
        transport = idle.pop() if idle else httpx.AsyncHTTPTransport(verify=route.tls, proxy=route.proxy)
        try:
            response = await transport.handle_async_request(request)
            try:
                await response.aread()
            except BaseException:
                await response.aclose()
                raise
            return response
        finally:
            idle.append(transport)

    def _find_route(self) -> None:
        from urllib.request import getproxies, proxy_bypass

        import httpx

        with self._route_lock:
            if self._route is not None:
                return
            url = httpx.URL(self._url)
            headers = {"user-agent": "skilleval"}
            if url.userinfo:
                login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
                headers["authorization"] = f"Basic {login}"
            is_direct = url.host in _LOOPBACK or proxy_bypass(url.netloc.decode())
            proxies = {} if is_direct else getproxies()
            proxy = proxies.get(url.scheme) or proxies.get("all")
            if proxy and "://" not in proxy:
                proxy = f"http://{proxy}"
            try:
                tls = httpx.create_ssl_context()
            except OSError as error:
                raise UnavailableError(f"cannot load TLS certificates: {error}. Check SSL_CERT_FILE.") from error
            self._route = _Route(url, headers, tls, proxy)

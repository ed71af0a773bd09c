"""The HTTP connections to one server, which any number of event loops may use."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel
from attrs import Factory, define

from skilleval._core.errors import UnavailableError
from skilleval._io.sync import in_thread

if TYPE_CHECKING:
    import ssl

    import httpx

_CONNECT_SECONDS = 20
_KEEP_ALIVE_SECONDS = 60
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@define
class _LoopClients:
    """The clients of one event loop, and how many `async with` blocks are using them."""

    users: int = 0
    idle: list[httpx.AsyncClient] = Factory(list)


class Connections:
    """A set of httpx clients. An event loop's clients stay open until its last `async with` block ends.

    Each client has one request at a time. A shared client looks at all its connections for each of its
    requests, which takes far longer than the requests do once there are hundreds.
    """

    def __init__(self, url: str, timeout: float | None) -> None:
        self._url = url
        self._timeout = timeout
        self._loops: dict[object, _LoopClients] = {}
        self._new_client: Callable[[], httpx.AsyncClient] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, (self._url, self._timeout)

    async def __aenter__(self) -> None:
        if self._new_client is None:
            await in_thread(self._prepare)
        self._loops.setdefault(anyio.lowlevel.current_token(), _LoopClients()).users += 1

    async def __aexit__(self, *exception: object) -> None:
        loop = anyio.lowlevel.current_token()
        clients = self._loops[loop]
        clients.users -= 1
        if not clients.users:
            del self._loops[loop]
            with anyio.CancelScope(shield=True):
                for client in clients.idle:
                    await client.aclose()

    async def post(self, url: str, headers: dict[str, str], content: bytes) -> httpx.Response:
        """Sends one request and reads its response. Call it inside `async with`."""
        import httpx

        assert self._new_client is not None
        # httpx logs the URL of each request, so a password must not be in it.
        endpoint = httpx.URL(url).copy_with(userinfo=b"")
        idle = self._loops[anyio.lowlevel.current_token()].idle
        client = idle.pop() if idle else self._new_client()
        try:
            return await client.post(endpoint, headers=headers, content=content)
        finally:
            client.cookies.clear()
            idle.append(client)

    def _prepare(self) -> None:
        """Does once the slow work that all clients share, such as loading certificates."""
        import httpx

        with self._lock:
            if self._new_client is not None:
                return
            try:
                tls = _tls_context()
            except OSError as error:
                raise UnavailableError(f"cannot load TLS certificates: {error}. Check SSL_CERT_FILE.") from error
            url = httpx.URL(self._url)
            proxy = _proxy_for(url)

            def new_client() -> httpx.AsyncClient:
                return httpx.AsyncClient(
                    auth=(url.username, url.password) if url.userinfo else None,
                    headers={"user-agent": "skilleval"},
                    timeout=httpx.Timeout(self._timeout, connect=_CONNECT_SECONDS),
                    transport=httpx.AsyncHTTPTransport(verify=tls, proxy=proxy, socket_options=_keep_alive()),
                    trust_env=False,
                )

            try:
                new_client()
            except ImportError:
                raise UnavailableError(
                    'the environment names a SOCKS proxy. Run pip install "httpx[socks]", or set HTTPS_PROXY.'
                ) from None
            except (ValueError, httpx.InvalidURL):
                raise UnavailableError(
                    "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http, https or socks5 URL."
                ) from None
            self._new_client = new_client


def _tls_context() -> ssl.SSLContext:
    """Trusts the certificates that the environment names, or else certifi's and the system's."""
    import ssl

    import httpx

    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    if sys.platform == "darwin":
        # Python cannot read the keychain by itself.
        import certifi
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certifi.where())
    else:
        context = httpx.create_ssl_context()
        context.load_default_certs(ssl.Purpose.SERVER_AUTH)
    return context


def _keep_alive() -> list[tuple[int, int, int]]:
    """Socket options that stop a firewall from dropping a connection which is silent while the model thinks."""
    # macOS calls the idle time TCP_KEEPALIVE.
    timers = (getattr(socket, name, None) for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"))
    return [
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        *((socket.IPPROTO_TCP, timer, _KEEP_ALIVE_SECONDS) for timer in timers if timer is not None),
    ]


def _proxy_for(url: httpx.URL) -> str | None:
    """The proxy that the environment names for a URL.

    httpx's own look-up raises for settings that do not concern the URL, such as a SOCKS address in ALL_PROXY
    beside an HTTPS_PROXY, or an IPv6 range in NO_PROXY.
    """
    from urllib.request import getproxies, proxy_bypass

    if url.host in _LOOPBACK or proxy_bypass(url.netloc.decode()):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy

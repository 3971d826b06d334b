"""One HTTP request on aiohttp: its route, its trust, its redirects and its failures."""

import asyncio
import ipaddress
import os
import ssl
import sys
import urllib.request
from contextlib import suppress
from functools import lru_cache
from typing import cast

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from clientagent import urls
from clientagent.errors import Cause, CutOffError, NetworkError
from clientagent.hosts.native import pools
from clientagent.ports import Receiver, Request

_MAX_REDIRECTS = 5
_MAX_ROUTES = 64
# A burst is decoded in portions, which the caller takes before they weigh on the collector.
_READ_BYTES = 2**15
# asyncio copies all that the socket does not take at once.
_WRITE_BYTES = 2**18


class Client:
    def __init__(self, proxy: str | None, ca_file: str | None) -> None:
        self._proxy = proxy
        self._ca_file = ca_file
        self._routes: dict[str, tuple[URL, str | None, ssl.SSLContext | bool]] = {}

    async def send(self, request: Request, receiver: Receiver) -> None:
        pool = pools.pool_for(self)
        pool.busy += 1
        try:
            response = await self._open(pool.session, request)
            try:
                receiver.start(response.status, response.headers)
                await _read(response.content, receiver, request)
            finally:
                # This keeps the connection only if the body was read to its end.
                response.release()
        finally:
            pool.busy -= 1

    async def close(self) -> None:
        await pools.release(self)

    async def _open(
        self, session: aiohttp.ClientSession, request: Request
    ) -> aiohttp.ClientResponse:
        proxy = None
        try:
            url, proxy, trust = self._routes.get(request.url) or self._route(request.url)
            for redirects_left in reversed(range(_MAX_REDIRECTS + 1)):
                response = await session.request(
                    request.method,
                    url,
                    data=request.body and _Body(request.body),
                    headers=request.headers,
                    proxy=proxy,
                    ssl=trust,
                    allow_redirects=False,
                )
                if response.status not in (307, 308) or not redirects_left:
                    break
                url = url.join(URL(response.headers.get("location", "")))
                if urls.origin(str(url)) != urls.origin(request.url):
                    break
                response.release()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            failure = _failure(error, request, proxy)
        else:
            return response
        # Raised out here, since aiohttp's error holds the request's headers and so the key.
        raise failure

    def _route(self, address: str) -> tuple[URL, str | None, ssl.SSLContext | bool]:
        url = URL(address)
        proxy = None
        if not _is_loopback(url.host or ""):
            proxy = self._proxy
            if proxy is None and not urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
                proxies = urllib.request.getproxies()
                proxy = proxies.get(url.scheme) or proxies.get("all")
            if proxy and "://" not in proxy:
                proxy = f"http://{proxy}"
            if proxy and not urls.origin(proxy):
                raise NetworkError(
                    f"The proxy {urls.public(proxy)} can't be used: it must be an HTTP proxy.",
                    cause=Cause.PROXY,
                )
        trust: ssl.SSLContext | bool = True
        if url.scheme == "https":
            ca_file = self._ca_file or os.environ.get("SSL_CERT_FILE")
            ca_folder = os.environ.get("SSL_CERT_DIR")
            # Otherwise aiohttp has already loaded the same certificates.
            if ca_file or ca_folder or sys.platform == "darwin":
                trust = _trust(ca_file or None, ca_folder or None)
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        route = self._routes[address] = (url, proxy, trust)
        return route


class _Body(aiohttp.BytesPayload):
    """Bytes of any size. aiohttp's own class warns about those over a megabyte."""

    def __init__(self, body: bytes) -> None:
        super().__init__(b"")
        self._value, self._size = body, len(body)

    async def write_with_length(self, writer: AbstractStreamWriter, length: int | None) -> None:
        body = memoryview(self._value)[:length]
        transport = cast(aiohttp.http.StreamWriter, writer).transport
        try:
            for at in range(0, len(body), _WRITE_BYTES):
                if at:
                    # A server may refuse early and hang up. A write would then lose its answer,
                    # which the loop reads only after the tasks that were ready.
                    await asyncio.sleep(0)
                    await asyncio.sleep(0)
                await writer.write(body[at : at + _WRITE_BYTES])
        except asyncio.CancelledError:
            # aiohttp's close waits until the server has read what is buffered, which may be never.
            if transport is not None:
                with suppress(AttributeError):  # asyncio's way to say that it is closed already.
                    transport.abort()
            raise


async def _read(content: aiohttp.StreamReader, receiver: Receiver, request: Request) -> None:
    while not content.at_eof():
        try:
            data = await content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            break
        for at in range(0, len(data), _READ_BYTES):
            if (pause := receiver.feed(data[at : at + _READ_BYTES])) is not None:
                await pause
    else:
        return
    # aiohttp raises ahead of the bytes that it still holds, and has no public way to them.
    if (rest := b"".join(content._buffer)) and (pause := receiver.feed(rest)) is not None:
        await pause
    raise CutOffError(f"The connection to {urls.origin(request.url)} broke in mid-reply.")


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    # Servers print 0.0.0.0 as their address, and people paste it.
    return address.is_loopback or address.is_unspecified


@lru_cache(maxsize=8)
def _trust(ca_file: str | None, ca_folder: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file, capath=ca_folder)
    except OSError as error:
        problem = f"Can't load the certificates in {ca_file}: {error}."
        raise NetworkError(problem, cause=Cause.TLS) from None
    if sys.platform == "darwin" and not (ca_file or ca_folder):
        # python.org's builds for macOS come with no certificates.
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _failure(error: Exception, request: Request, proxy: str | None) -> NetworkError:
    """The error for a request that got no response."""
    origin = urls.origin(request.url)
    via = f" through the proxy {urls.origin(proxy)}" if proxy else ""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "it is not valid")
            return NetworkError(
                f"The TLS certificate of {origin} is not trusted: {reason}. If your network has "
                "a certificate authority of its own, name its file in SSL_CERT_FILE.",
                cause=Cause.TLS,
            )
        case aiohttp.ClientSSLError():
            return NetworkError(
                f"TLS with {origin} failed. Does it speak http:// instead?", cause=Cause.TLS
            )
        case aiohttp.ClientHttpProxyError():
            return NetworkError(
                f"Can't reach {origin}{via}, which answered {error.status}.", cause=Cause.PROXY
            )
        case aiohttp.ClientConnectorDNSError():
            cause = "the name was not found"
        case aiohttp.ClientConnectorError():
            cause = os.strerror(error.errno) if error.errno else "no address answered"
        case aiohttp.ConnectionTimeoutError():
            cause = "connecting timed out"
        case aiohttp.ClientConnectionError() | OSError():
            # As a rule, a kept connection that the server had already closed.
            cause = "the connection closed before any answer"
            if (size := len(request.body or b"") >> 20) > 0:
                cause += f", as when a server refuses the key or the size ({size} MiB) of a request"
        case aiohttp.ClientResponseError():
            return NetworkError(
                f"{origin} did not answer in HTTP. Check the address.", cause=Cause.NOT_AN_API
            )
        case _:
            return NetworkError(f"Can't send a request to {origin}{via}: the address is not valid.")
    # Through a proxy, the only connection that we make is the one to it.
    at_proxy = proxy and isinstance(error, aiohttp.ClientConnectorError | TimeoutError)
    return NetworkError(
        f"Can't reach {origin}{via}: {cause}. Check the address, and that the "
        f"{'proxy' if at_proxy else 'server'} is running.",
        retryable=True,
        cause=Cause.PROXY if at_proxy else None,
    )

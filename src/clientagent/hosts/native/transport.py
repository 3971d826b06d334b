"""The native transport. It loads aiohttp with its first request, not with the package."""

import os
from typing import TYPE_CHECKING

from clientagent.ports import Receiver, Request

if TYPE_CHECKING:
    from clientagent.hosts.native.http import Client


class HttpTransport:
    """HTTP over aiohttp, on connections that all agents of a loop share.

    `proxy` and `ca_file` take the place of `HTTPS_PROXY` and `SSL_CERT_FILE`.
    """

    def __init__(
        self, *, proxy: str | None = None, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        self._options = (proxy, os.fspath(ca_file) if ca_file else None)
        self._client: Client | None = None

    async def send(self, request: Request, receiver: Receiver) -> None:
        if self._client is None:
            from clientagent.hosts.native.http import Client

            self._client = Client(*self._options)
        await self._client.send(request, receiver)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

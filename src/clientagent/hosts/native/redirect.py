"""Where a sign-in ends natively: a port on loopback that the user's browser is sent back to."""

import asyncio
import inspect
import logging
import socket
import webbrowser
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web

from clientagent.errors import SignInError
from clientagent.hosts.native import threads


class LoopbackRedirect:
    def __init__(self, open_url: Callable[[str], object] | None, uri: str | None) -> None:
        self._open_url = open_url or _open_in_browser
        parts = urlsplit(uri or "http://127.0.0.1/callback")
        if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
            raise SignInError("redirect_uri must start with http://127.0.0.1 or http://localhost.")
        try:
            self._socket = socket.create_server(("127.0.0.1", parts.port or 0))
        except (OSError, ValueError) as error:
            raise SignInError(f"Can't listen for the sign-in at {uri}: {error}.") from None
        self._path = parts.path or "/"
        self.uri = f"http://{parts.hostname}:{self._socket.getsockname()[1]}{parts.path}"

    async def follow(
        self, url: str, is_ours: Callable[[Mapping[str, str]], bool]
    ) -> Mapping[str, str]:
        arrived: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()

        async def answer(request: web.BaseRequest) -> web.Response:
            if request.path != self._path or arrived.done() or not is_ours(request.query):
                return web.Response(status=404, text="No sign-in is waiting for this.")
            arrived.set_result(dict(request.query))
            return web.Response(text="You can close this tab, and go back to the app.")

        async def show() -> None:
            try:
                shown = await threads.offload(partial(self._open_url, url))
                if inspect.isawaitable(shown):
                    await shown
            except Exception as error:
                if not arrived.done():
                    arrived.set_exception(error)

        # An access log would hold the code.
        runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
        await runner.setup()
        # Not awaited: a browser in the terminal returns only when its user quits it.
        showing = asyncio.create_task(show())
        try:
            await web.SockSite(runner, self._socket).start()
            return await arrived
        finally:
            await runner.cleanup()
            showing.cancel()

    def close(self) -> None:
        self._socket.close()


def _open_in_browser(url: str) -> None:
    if not webbrowser.open(url):
        logging.getLogger("clientagent").warning("To sign in, open this address: %s", url)

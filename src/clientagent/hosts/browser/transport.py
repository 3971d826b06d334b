"""HTTP over `fetch`.

An await that crosses from Python to JavaScript costs far more than a call, so Python never awaits
a read: the browser pipes the body into a synchronous function.
"""

import asyncio
import json
from typing import Any

from pyodide.ffi import JsException, create_proxy

import js
from clientagent import urls
from clientagent.errors import CutOffError, NetworkError
from clientagent.hosts.browser.failures import explain
from clientagent.hosts.browser.web import js_object
from clientagent.ports import Receiver, Request


class FetchTransport:
    """Sends with the app's own `fetch`, or else with the global one."""

    def __init__(self, fetch: Any = None) -> None:
        self._fetch = fetch

    async def send(self, request: Request, receiver: Receiver) -> None:
        controller = js.AbortController.new()
        try:
            response = await self._open(request, controller.signal)
            headers = json.loads(js.JSON.stringify(js.Object.fromEntries(response.headers)))
            receiver.start(response.status, headers)
            if response.body:
                await _pipe(response.body, receiver, controller, request)
        except BaseException:
            controller.abort()
            raise

    async def close(self) -> None:
        """The browser owns the connections."""

    async def _open(self, request: Request, signal: Any) -> Any:
        # A page can't see where a redirect leads, and a key in the headers would go along.
        redirect = "manual" if request.headers or request.body else "follow"
        init = js_object(
            method=request.method, headers=dict(request.headers), redirect=redirect, signal=signal
        )
        if request.body is not None:
            init.body = request.body.decode()
        try:
            response = await (self._fetch or js.fetch)(request.url, init)
        except JsException as error:
            reason = str(error.message).replace(request.url, urls.public(request.url))
            # An app's own `fetch` may quote the request in its error.
            for name, value in request.headers.items():
                if urls.names_a_secret(name) and len(secret := value.rpartition(" ")[2]) >= 8:
                    reason = reason.replace(secret, "[hidden]")
        else:
            if getattr(response, "type", "") == "opaqueredirect":
                raise NetworkError(
                    f"{urls.public(request.url)} redirects, and a page can't see where to, so the "
                    "request was not sent on. Use the final address: mind a last slash."
                )
            return response
        raise await explain(request.url, reason, own_fetch=getattr(self._fetch, "own", False))


async def _pipe(body: Any, receiver: Receiver, controller: Any, request: Request) -> None:
    refusal: BaseException | None = None
    pause: asyncio.Future[None] | None = None

    def write(chunk: Any, _: object) -> Any:
        nonlocal refusal, pause
        try:
            if refusal is None and (lag := receiver.feed(chunk.to_bytes())) is not None:
                pause = asyncio.ensure_future(lag)
                return _as_promise(pause)
        except BaseException as error:
            refusal = error
            controller.abort()
        return None

    writer = create_proxy(write)
    try:
        sink = js.WritableStream.new(js_object(write=writer))
        await body.pipeTo(sink, js_object(signal=controller.signal))
    except JsException:
        origin = urls.origin(request.url) or urls.public(request.url)
        refusal = refusal or CutOffError(f"The connection to {origin} broke in mid-reply.")
    finally:
        writer.destroy()
        if pause is not None:
            pause.cancel()
    if refusal is not None:
        raise refusal


def _as_promise(future: asyncio.Future[None]) -> Any:
    """A promise that resolves when the future is done, however it ends."""
    return js.Promise.new(lambda resolve, _: future.add_done_callback(lambda _: resolve()))

"""The two HTTP transports: Streamable HTTP, and the HTTP+SSE pair of endpoints before it.

A request runs on its caller's loop. A stream that outlasts a call runs on the listening loop.
"""

import asyncio
import concurrent.futures
import re
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from clientagent import urls
from clientagent.errors import AgentError, LimitError, McpError, McpLoginError
from clientagent.interrupts import Watchdog, sleep
from clientagent.mcp import headers as mcp_headers
from clientagent.mcp.peer import STATELESS, Call, Peer
from clientagent.mcp.target import Response, Target
from clientagent.messages import Json
from clientagent.ports import Request
from clientagent.wire import jsonrpc
from clientagent.wire.jsontext import dumps

ACCEPTS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_STREAM = {"accept": "text/event-stream"}
# After the answer, how long the end of its stream is awaited to keep the connection.
_LINGER = 0.05
_FAREWELL_SECONDS = 2
_FRUITLESS_RESUMES = 3
_SENDABLE = re.compile("[ -~]+")
# What a server of one revision says to a request of the other.
_MISMATCHES = (None, -32000, -32600, -32022)

# A loop holds its tasks weakly.
_background: set[object] = set()


class _HttpPeer(Peer):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._session = ""
        self._stream: concurrent.futures.Future[None] | None = None

    def send_later(self, message: Json) -> None:
        self._start(self._briefly(self.send(message), self.target.patience))

    def release(self) -> None:
        if (stream := self._stream) is not None:
            stream.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> concurrent.futures.Future[None]:
        future = asyncio.run_coroutine_threadsafe(work, self.target.host.listening_loop())
        _background.add(future)
        future.add_done_callback(_background.discard)
        return future

    async def _briefly(self, work: Coroutine[Any, Any, None], seconds: float) -> None:
        with suppress(AgentError), Watchdog(self.target.host, seconds, "It"):
            await work

    def _request(
        self, method: str, url: str, extra: Mapping[str, str], body: bytes | None = None
    ) -> Request:
        headers = {**self.target.server.headers, **extra}
        if self.target.token:
            headers["authorization"] = f"Bearer {self.target.token}"
        # Older servers don't know this header, and may not allow a page to send it.
        if self.version >= "2025-06-18":
            headers["mcp-protocol-version"] = self.version
        if self._session:
            headers["mcp-session-id"] = self._session
        return Request(url, headers, body, method)

    def _on_event(self, call: Call | None, name: str, data: str) -> None:
        if name in ("", "message"):
            try:
                messages = jsonrpc.parse(data)
            except LimitError as error:
                raise self.target.error(f"sent too much. {error}") from None
            for message in messages:
                self.deliver(message, call)
            if call is not None and call.outcome is not None:
                call.watchdog.restart(_LINGER)

    def _refused(self, response: Response) -> McpError:
        status, target = response.status, self.target
        challenge = mcp_headers.challenge(response.headers.get("www-authenticate", ""))
        if status == 401 or (status == 403 and challenge.get("error") == "insufficient_scope"):
            target.challenge = challenge
            wants = "a sign-in" if status == 401 else "a sign-in with wider permissions"
            return target.error(
                f"needs {wants} ({status}). Sign in from the settings, with `login_mcp` or with "
                "`clientagent mcp login`. If it takes a key instead, check its headers.",
                McpLoginError,
                status=status,
                data=challenge,
            )
        if isinstance(body := response.json(), dict) and isinstance(body.get("error"), dict):
            return self.refusal(body, status)
        what = "did not answer in MCP" if response.ok else "refused the request"
        said = target.quote(response.body)[:300] or "no message"
        return target.error(
            f"{what} ({status}): {said}. Check its address, {target.stored.public_url}.",
            status=status,
        )


class StreamablePeer(_HttpPeer):
    transport = "streamable-http"

    async def send(self, message: Json, call: Call | None = None) -> None:
        headers = ACCEPTS
        if self.version == STATELESS:
            headers = headers | mcp_headers.standard(message) | dict(call.headers if call else {})
        request = self._request("POST", self.target.server.url, headers, dumps(message))
        response = await self._read(request, call)
        if not response.ok:
            raise self._ruined(response)
        if call is None or call.outcome is not None:
            return
        if response.events is not None:
            await self._resume(response, call)
            return
        self._on_event(call, "", response.body.decode("utf-8", "replace"))
        if call.outcome is None:
            raise self._refused(response)

    async def _read(self, request: Request, call: Call | None) -> Response:
        response = Response(call.watchdog if call else None, partial(self._on_event, call))
        try:
            await self.target.fetch(request, response)
        except McpError as error:
            # A stream that breaks is one that has ended: it may be whole, or can be resumed.
            if response.events is None or error.__cause__ is None:
                raise
        finally:
            if not self.version and not self._session and response.ok:
                self._session = response.headers.get("mcp-session-id", "")
        if response.events is not None and call is not None and call.outcome is None:
            for name, data in response.events.unfinished():
                self._on_event(call, name, data.decode("utf-8", "replace"))
        return response

    async def _resume(self, response: Response, call: Call) -> None:
        """Go on reading a stream that has ended. The request itself is never sent again."""
        last_id, wait, fruitless = "", 1000, 0
        while call.outcome is None:
            events = response.events
            fruitless = 0 if events and events.last_id not in ("", last_id) else fruitless + 1
            if events is not None:
                last_id, wait = events.last_id or last_id, events.retry_ms or wait
            resumable = _SENDABLE.fullmatch(last_id) and self.version != STATELESS
            if events is None or not resumable or fruitless > _FRUITLESS_RESUMES:
                raise self.target.error("hung up before it had answered. The call may have run.")
            await sleep(self.target.host, wait / 1000)
            headers = _STREAM | {"last-event-id": last_id}
            response = await self._read(self._request("GET", self.target.server.url, headers), call)

    def _ruined(self, response: Response) -> McpError:
        error = self._refused(response)
        about_session = response.status == 400 and b"session" in response.body.lower()
        if self._session and (about_session or (response.status == 404 and error.code != -32601)):
            self.expired = True
        # The address may now lead to a server of the other kind.
        changed = response.status in (400, 404, 405) and error.code in _MISMATCHES
        if self.expired or (changed and not self._session and hasattr(self, "info")):
            self.usable = False
        return error

    def cancel(self, call: Call) -> None:
        # In the stateless revision, closing the stream has said so already.
        if self.version != STATELESS:
            super().cancel(call)

    async def listen(self) -> None:
        if not self._session or (self._stream is not None and not self._stream.done()):
            return
        response = Response(None, partial(self._on_event, None))

        async def read() -> None:
            with suppress(McpError):
                request = self._request("GET", self.target.server.url, _STREAM)
                await self.target.fetch(request, response)
            if response.status in (400, 404, 405):
                # It has no such stream, so this stands in for one and it is not asked again.
                self._stream = concurrent.futures.Future()

        stream = self._stream = self._start(read())
        for _ in range(100):
            if response.status or stream.done():
                break
            await sleep(self.target.host, 0.01)

    async def close(self) -> None:
        await super().close()
        if self._session and not self.expired:
            request = self._request("DELETE", self.target.server.url, {})
            await self._briefly(self.target.fetch(request, Response(None)), _FAREWELL_SECONDS)


class SsePeer(_HttpPeer):
    transport = "sse"

    async def open(self) -> None:
        self.hears_changes = True
        ready: concurrent.futures.Future[str] = concurrent.futures.Future()
        ready.set_running_or_notify_cancel()
        self._stream = self._start(self._listen(ready))
        with self.target.patiently():
            endpoint = await asyncio.wrap_future(ready)
        url = self.target.server.url
        self._endpoint = urljoin(url, endpoint.strip())
        origin = urls.origin(self._endpoint)
        if origin != urls.origin(url) or not (origin or urls.is_page_path(self._endpoint)):
            raise self.target.error("named an endpoint on another origin, which is not used.")

    async def _listen(self, ready: concurrent.futures.Future[str]) -> None:
        def on_event(name: str, data: str) -> None:
            if name == "endpoint" and not ready.done():
                ready.set_result(data)
            self._on_event(None, name, data)

        response = Response(None, on_event)
        try:
            await self.target.fetch(self._request("GET", self.target.server.url, _STREAM), response)
            if not ready.done():
                raise self._refused(response)
        except McpError as error:
            if not ready.done():
                ready.set_exception(error)
        finally:
            self.fail("closed its stream before it had answered. The call may have run.")

    async def send(self, message: Json, call: Call | None = None) -> None:
        response = Response(None)
        request = self._request("POST", self._endpoint, ACCEPTS, dumps(message))
        await self.target.fetch(request, response)
        if response.status == 404:
            self.expired, self.usable = True, False
        if not response.ok:
            raise self._refused(response)

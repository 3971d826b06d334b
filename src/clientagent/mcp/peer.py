"""One connection to a server: which answer is whose, and what the server asks in between.

A call waits on its caller's loop, and messages may arrive on any thread. A peer refers to no
agent, so that an agent which is dropped can be collected and its connections closed.
"""

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

from clientagent.errors import IdleTimeoutError, McpError
from clientagent.interrupts import Watchdog, call_soon, settle
from clientagent.mcp.target import Target
from clientagent.mcp.values import McpInfo, object_of
from clientagent.messages import Json

STATELESS = "2026-07-28"
HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

Asker: TypeAlias = Callable[[Json], Awaitable[Json]]


@dataclass(slots=True)
class Call:
    """A request in flight."""

    id: int
    loop: asyncio.AbstractEventLoop
    watchdog: Watchdog
    headers: Mapping[str, str]
    on_progress: Callable[[Json], None] | None
    ask: Asker | None
    woken: asyncio.Future[None]
    outcome: Json | McpError | None = None

    def finish(self, outcome: Json | McpError) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.on_loop(partial(settle, self.woken))

    def on_loop(self, work: Callable[[], object]) -> None:
        """Do it on the caller's loop, in the order given, so that no callback trails the result."""
        if asyncio._get_running_loop() is self.loop:
            work()
        else:
            call_soon(self.loop, work)


class Peer(ABC):
    """What the three transports share."""

    transport: ClassVar[str]
    info: McpInfo

    def __init__(self, target: Target) -> None:
        self.target = target
        self.version = ""
        self.meta: Json = {}
        """What each request of the stateless revision says about the client."""
        self.usable = True
        self.expired = False
        """Whether the server has refused this connection's session."""
        self.hears_changes = False
        self.tool_changes = 0
        self._calls: dict[int, Call] = {}
        self._questions: dict[asyncio.Task[None], Call] = {}
        self._ids = itertools.count(1)

    @abstractmethod
    async def send(self, message: Json, call: Call | None = None) -> None:
        """Send a message. What comes back goes to `deliver`."""

    @abstractmethod
    def send_later(self, message: Json) -> None:
        """Send a message for which nobody waits, from any thread."""

    @abstractmethod
    def release(self) -> None:
        """Start to give up what the connection holds. Safe to repeat, and in a finalizer."""

    async def open(self) -> None:  # noqa: B027
        """Get ready for the first message."""

    async def listen(self) -> None:  # noqa: B027
        """Make sure that the server can ask its questions."""

    async def close(self) -> None:
        """End the connection now, and wait until it has ended."""
        self.fail("was closed while it was at work.")

    def last_words(self) -> str:
        """Anything the server has printed that may explain a failure."""
        return ""

    def cancel(self, call: Call) -> None:
        """Tell the server that nobody waits for this call any more."""
        self.send_later(notification("notifications/cancelled", {"requestId": call.id}))

    async def request(
        self,
        method: str,
        params: Json,
        seconds: float | None,
        headers: Mapping[str, str] = {},
        on_progress: Callable[[Json], None] | None = None,
        ask: Asker | None = None,
    ) -> Json:
        """The response that holds the result, or an `McpError`."""
        id, loop = next(self._ids), asyncio.get_running_loop()
        meta = {**self.meta, "progressToken": id} if method == "tools/call" else self.meta
        if meta:
            params = {**params, "_meta": object_of(params.get("_meta")) | meta}
        watchdog = Watchdog(self.target.host, seconds, "It")
        call = Call(id, loop, watchdog, headers, on_progress, ask, loop.create_future())
        self._calls[id] = call
        try:
            with watchdog:
                await self.send(
                    {"jsonrpc": "2.0", "id": id, "method": method, "params": params}, call
                )
                await call.woken
        except (asyncio.CancelledError, IdleTimeoutError) as error:
            if call.outcome is None and method not in ("initialize", "server/discover"):
                self.cancel(call)
            if isinstance(error, asyncio.CancelledError):
                raise
            if call.outcome is None:
                raise self.target.error(
                    f"timed out: it sent nothing for {seconds:g} seconds in answer to {method}. "
                    f"Try again, or raise `timeout`.{self.last_words()}"
                ) from error
        finally:
            del self._calls[id]
            # A question may be about another call than the one whose loop it is asked on.
            for task, asker in self._questions.copy().items():
                if not self._calls or (asker is call and call.outcome is None):
                    call_soon(asker.loop, task.cancel)
            if not self.usable:
                self.retire()
        if isinstance(call.outcome, McpError):
            raise call.outcome
        assert call.outcome is not None
        if call.outcome.get("error") or not isinstance(call.outcome.get("result"), dict):
            raise self.refusal(call.outcome)
        return call.outcome

    def refusal(self, response: Json, status: int | None = None) -> McpError:
        """The error for a response that has no result."""
        error = response.get("error") or "Its response has no result."
        code, data = object_of(error).get("code"), object_of(error).get("data")
        said = self.target.quote(object_of(error).get("message", error))
        code = code if isinstance(code, int) else None
        numbered = "an error" if code is None else f"error {code}"
        return self.target.error(
            f"answered with {numbered}: {said}", code=code, data=data, status=status
        )

    def deliver(self, message: Json, call: Call | None = None) -> None:
        """Take a message from the server, and the call on whose stream it came, if any."""
        id, method = message.get("id"), message.get("method")
        if method is None:
            if id is None and "error" in message and len(waiting := self._waiting()) == 1:
                call = call or waiting[0]
            if call := self._call(id) or (call if id is None else None):
                call.finish(message)
        elif isinstance(id, str | int):
            self._answer(message, call)
        elif method == "notifications/tools/list_changed":
            self.tool_changes += 1
        elif method == "notifications/progress":
            params = object_of(message.get("params"))
            if call := self._call(params.get("progressToken")):
                call.watchdog.heard()
                if call.on_progress is not None:
                    call.on_loop(partial(call.on_progress, params))

    def fail(self, what: str) -> None:
        """End the connection, and every call on it."""
        self.usable = False
        for call in self._waiting():
            call.finish(self.target.error(what))
        self.release()

    def retire(self) -> None:
        """Take no more calls, and end once those in flight have."""
        self.usable = False
        if not self._calls:
            self.release()

    def _waiting(self) -> list[Call]:
        return list(self._calls.copy().values())

    def _call(self, id: object) -> Call | None:
        if isinstance(id, str) and id.isdecimal() and len(id) < 20:
            id = int(id)
        return self._calls.get(id) if isinstance(id, int) else None

    def _answer(self, request: Json, call: Call | None) -> None:
        def reply(**outcome: Json) -> None:
            self.send_later({"jsonrpc": "2.0", "id": request["id"], **outcome})

        async def ask(asker: Asker) -> None:
            answer = {"action": "cancel"}
            try:
                if self._calls:
                    answer = await asker(object_of(request.get("params")))
            finally:
                reply(result=answer)

        # On a shared channel nothing says which call a question is about. Any loop will do.
        call = call or next((call for call in self._waiting() if call.ask), None)
        if request["method"] == "ping":
            reply(result={})
        elif request["method"] == "elicitation/create" and call and (asker := call.ask):

            def start() -> None:
                task = call.loop.create_task(call.watchdog.pause(ask(asker)))
                self._questions[task] = call
                task.add_done_callback(self._questions.pop)

            call.on_loop(start)
        else:
            reply(error={"code": -32601, "message": "Method not found"})


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}

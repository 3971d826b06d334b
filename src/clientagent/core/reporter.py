"""What one turn tells its caller as it goes: a stream's pieces, and the agent's events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from clientagent.core.listeners import Emitter
from clientagent.events import Chunk, Event, PartialOutput, StreamEvent
from clientagent.tools.output import Output
from clientagent.wire.partial import PartialJson


class Sink(Protocol):
    """Where a streamed turn's pieces go."""

    everything: bool
    """Whether the caller wants more than the text."""

    def emit(self, event: StreamEvent) -> None:
        """Take the next piece."""

    def lag(self) -> Awaitable[None] | None:
        """What to wait for before reading on, if the caller has fallen far behind."""

    async def drained(self) -> None:
        """Wait until the caller has taken every piece and asks for more."""

    def hurry(self) -> None:
        """Stop holding the turn back for the caller's sake. Any thread may call this."""


class Reporter:
    def __init__(self, events: Emitter, sink: Sink | None, prompt: str, profile_id: str) -> None:
        self.sink = sink
        self._events = events
        self._prompt = prompt
        self._about = {"method": "ask" if sink is None else "stream", "profile_id": profile_id}
        self._listening: list[asyncio.Task[None]] = []
        self._blank_line_due = False
        self._partial: tuple[PartialJson, Output] | None = None

    def tell(self, type: str, /, **payload: Any) -> None:
        """Give the agent's listener an event of this turn."""
        if self._events.listener is not None:
            asked = {"prompt": self._prompt} if type.startswith("request:") else {}
            self._deliver(Event(type, {**self._about, **asked, **payload}))

    def _deliver(self, event: Event) -> None:
        if task := self._events.deliver(event):
            self._listening.append(task)

    async def heard(self) -> None:
        """Let async listeners finish, or the last event could be lost with the caller's loop."""
        if self._listening:
            await asyncio.wait(self._listening)

    def begin_round(
        self, after_text: bool, output: Output | None
    ) -> Callable[[StreamEvent], None] | None:
        """The shortest way from this round's decoder to the caller."""
        if self.sink is None:
            return None
        self._blank_line_due = after_text
        self._partial = (PartialJson(), output) if output and self.sink.everything else None
        if self._events.listener is None and not after_text and self._partial is None:
            return self.sink.emit
        return self.emit

    def emit(self, event: StreamEvent) -> None:
        """Pass on a piece of the stream, if there is one."""
        if self.sink is None:
            return
        if type(event) is not Chunk:
            self.sink.emit(event)
            return
        if self._blank_line_due:
            self._blank_line_due = False
            self.emit(Chunk("\n\n"))
        if self._events.listener is not None:
            self._deliver(Event("token", {**self._about, "chunk": event}))
        self.sink.emit(event)
        if self._partial is not None and self._partial[0].add(event.text):
            self.end_round()

    def end_round(self) -> None:
        """Pass on as much of a typed answer as has come."""
        if self._partial is not None:
            text, output = self._partial
            if (value := output.unwrap(text.value())) is not None:
                self.emit(PartialOutput(value))

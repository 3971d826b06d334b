"""A session's transcript, and the queue in which its turns wait for each other.

Only whole turns are ever added, so the transcript is always one that a provider accepts. Turns may
come from any thread and loop.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from clientagent.core.budget import Caps
from clientagent.errors import InputError
from clientagent.messages import Message, Text, Usage


@dataclass(slots=True, eq=False)
class Ticket:
    """A turn's place in the queue, and what would wait for ever if it waited for itself."""

    # The task or thread that made the call.
    caller: object
    # The loop that a blocking call has stopped.
    stopped_loop: asyncio.AbstractEventLoop | None
    # For a stream, lets it finish without waiting for its reader.
    hurry: Callable[[], None] | None = None
    loop: asyncio.AbstractEventLoop | None = None
    called: concurrent.futures.Future[None] | None = None
    epoch: int = 0


# The turns that the running code is part of, as a handler or a listener.
inside: ContextVar[tuple[Ticket, ...]] = ContextVar("inside", default=())


class Conversation:
    def __init__(self, instructions: str = "") -> None:
        self.instructions = instructions
        self.messages: tuple[Message, ...] = ()
        self.token_budget: int | None = None
        self.caps: Caps | None = None
        # Each request's usage, failed and cleared turns included, since they were paid for.
        self.spent: list[Usage] = []
        # The keys that its requests have carried, to keep them out of what is saved.
        self.keys: set[str] = set()
        self._epoch = 0
        self._queue: list[Ticket] = []
        # Reentrant, since the collector may close a dropped stream at any point.
        self._lock = threading.RLock()

    def join(self, ticket: Ticket) -> concurrent.futures.Future[None] | None:
        """Take a place, and return what to wait for if others are ahead. `leave` must follow."""
        ticket.loop = asyncio.get_running_loop()
        with self._lock:
            ahead = self._queue.copy()
            if any(_waits_for(other, ticket) for other in ahead):
                raise InputError(
                    "A session was called from inside its own turn, which can't end until that "
                    "call does. Call the agent or another session, or wait for the turn to end."
                )
            ticket.epoch = self._epoch
            ticket.called = concurrent.futures.Future() if ahead else None
            self._queue.append(ticket)
        for other in ahead:
            if other.hurry is not None:
                other.hurry()
        return ticket.called

    def leave(self, ticket: Ticket) -> None:
        """Give up the place, if it is still held."""
        with self._lock:
            if ticket not in self._queue:
                return
            was_first = self._queue[0] is ticket
            self._queue.remove(ticket)
            called = self._queue[0].called if was_first and self._queue else None
            if called is not None and called.set_running_or_notify_cancel():
                called.set_result(None)

    def commit(self, ticket: Ticket, turn: Sequence[Message]) -> None:
        """Add a turn, unless it was given up or the conversation was cleared since it began."""
        with self._lock:
            if ticket.epoch == self._epoch and ticket in self._queue:
                self.messages += tuple(turn)

    def clear(self) -> None:
        with self._lock:
            self.messages = ()
            self._epoch += 1

    def history(self) -> list[dict[str, str]]:
        """Each turn's prompt, and its last round's text."""
        entries: list[dict[str, str]] = []
        for message in self.messages:
            if message.role != "tool":
                if message.role == "assistant" and entries[-1]["role"] == "assistant":
                    entries.pop()
                text = "".join(part.text for part in message.parts if isinstance(part, Text))
                entries.append({"role": message.role, "content": text})
        return entries


def _waits_for(ahead: Ticket, newcomer: Ticket) -> bool:
    """Whether a turn ahead in the queue can't go on until the newcomer's call returns."""
    return (
        ahead in inside.get()
        or (ahead.hurry is not None and ahead.caller == newcomer.caller)
        or (ahead.loop is newcomer.stopped_loop and ahead.loop is not newcomer.loop)
    )

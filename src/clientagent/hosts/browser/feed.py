"""A streamed turn as JavaScript reads it: all the pieces so far in one synchronous call."""

import asyncio
from collections.abc import Awaitable, Callable

from clientagent.events import Chunk, StreamEvent
from clientagent.interrupts import settle

# With more pieces than this untaken, the connection is not read either.
_BACKLOG = 512


class Feed:
    """A `Sink`. `wake` tells a waiting reader that there is something to take."""

    def __init__(self, everything: bool, wake: Callable[[], None]) -> None:
        self.everything = everything
        self._wake = wake
        self._texts: list[str] = []
        self._others: list[object] = []
        self._reader_waits = True
        self._hurried = False
        self._writer: asyncio.Future[None] | None = None

    def take(self) -> tuple[list[str], list[object]]:
        """The untaken pieces: a chunk's text and its `raw`, or no text and the piece itself.

        With none, the reader has dealt with all, and waits to be woken.
        """
        taken, self._texts, self._others = (self._texts, self._others), [], []
        if not taken[0]:
            self._reader_waits = True
            self._resume()
        return taken

    def emit(self, event: StreamEvent) -> None:
        if type(event) is Chunk:
            self._texts.append(event.text)
            # The JSON in place of its value, which is then freed at once.
            self._others.append(event._source or event.raw)
        elif self.everything:
            self._texts.append("")
            self._others.append(event)
        if self._reader_waits and self._texts:
            self._reader_waits = False
            self._wake()

    def lag(self) -> Awaitable[None] | None:
        return self._caught_up() if len(self._texts) > _BACKLOG else None

    async def drained(self) -> None:
        if (caught_up := self._caught_up()) is not None:
            await caught_up

    def hurry(self) -> None:
        self._hurried = True
        self._resume()

    def _caught_up(self) -> asyncio.Future[None] | None:
        if not (self._reader_waits or self._hurried):
            self._writer = asyncio.get_running_loop().create_future()
        return self._writer

    def _resume(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            settle(writer)

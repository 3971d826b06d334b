"""A streamed turn, read with `async for` or `for`.

The turn runs as a task and pushes into a queue, so a piece costs no await while others are
waiting. It runs ahead only in reading: tools run, and the turn is committed, only once the caller
has asked for what comes after. The task never holds the iterator, so dropping that stops it.
"""

import asyncio
import concurrent.futures
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any, Generic, Self, TypeVar

from clientagent.core.conversation import Ticket
from clientagent.core.listeners import running_loop
from clientagent.core.turn import Turn
from clientagent.errors import AbortError, InputError
from clientagent.events import Chunk, StreamEvent
from clientagent.interrupts import AbortSignal, call_soon, settle
from clientagent.messages import Reply

E = TypeVar("E")

# With more pieces than this unread, the connection is not read either.
_BACKLOG = 64


class _Channel:
    """The queue between a turn and its reader, who may be on another thread.

    Each side announces that it will wait, and only then looks at the other, so one of the two
    always sees that the other is waiting.
    """

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.queue: deque[Any] = deque()
        self.reply: Reply | None = None
        self.everything = False
        self.ended = False
        self.closed = False
        self.task: asyncio.Task[None] | None = None
        self._ticket: Ticket | None = None
        self._error: BaseException | None = None
        self._hurried = False
        self._interrupted = False
        self._reader: asyncio.Future[None] | concurrent.futures.Future[None] | None = None
        self._writer: asyncio.Future[None] | None = None

    # The turn's side.

    def emit(self, event: StreamEvent) -> None:
        if self.everything or type(event) is Chunk:
            self.queue.append(event)
            if self._reader is not None:
                self._wake_reader()

    def lag(self) -> Awaitable[None] | None:
        return self._caught_up() if len(self.queue) > _BACKLOG else None

    async def drained(self) -> None:
        if (caught_up := self._caught_up()) is not None:
            await caught_up
        if self.closed:
            raise asyncio.CancelledError

    def hurry(self) -> None:
        self._hurried = True
        self._wake_writer()

    def _caught_up(self) -> asyncio.Future[None] | None:
        writer = self._writer = self._loop.create_future()
        if self._hurried or (self._reader is not None and not self.queue):
            self._writer = None
            return None
        return writer

    def _wake_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None and not reader.done():
            reader.set_result(None)

    async def _run(self, ticket: Ticket) -> None:
        try:
            self.reply = await self.turn.run(ticket, self)
        except BaseException as error:
            self._error = self._stopped() if isinstance(error, asyncio.CancelledError) else error
        finally:
            self.ended = True
            self._wake_reader()

    # The reader's side.

    def open(self, everything: bool, blocking: bool) -> None:
        if self._ticket is not None or self.closed:
            raise InputError("A stream can be read only once. Its `reply` has the whole answer.")
        self.everything = everything
        if blocking:
            self._loop = self.turn.agent._host.background_loop()
            ticket = self._ticket = Ticket(threading.get_ident(), running_loop(), self.hurry)
            self._loop.call_soon_threadsafe(self._start, ticket)
        else:
            self._loop = asyncio.get_running_loop()
            self._ticket = Ticket(asyncio.current_task(), None, self.hurry)
            self._start(self._ticket)

    def _start(self, ticket: Ticket) -> None:
        self.task = self._loop.create_task(self._run(ticket))

    def must_wait(self, reader: asyncio.Future[None] | concurrent.futures.Future[None]) -> bool:
        """Ask to be woken through this future, unless something has come meanwhile."""
        if (other := self._reader) is not None and not (other.done() or self.closed):
            raise InputError("Another task or thread is already waiting for this stream.")
        self._reader = reader
        if self.queue or self.ended:
            self._reader = None
            return False
        if self._writer is not None:
            self._wake_writer()
        return True

    def _wake_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            call_soon(self._loop, lambda: settle(writer))

    def raise_if_failed(self) -> None:
        error, self._error = self._error, None
        if error is not None and not self.closed:
            raise error
        if self._interrupted:
            raise self._stopped()

    def interrupt(self) -> None:
        """Close for a reader whose wait was cut short. If it reads on, it finds no good end."""
        self._interrupted = True
        self.close()

    def _stopped(self) -> AbortError:
        error = AbortError("The request was aborted.")
        self.turn.describe(error)
        return error

    def close(self) -> None:
        """Stop the turn, from any thread. Its session is free at once."""
        was_closed, self.closed = self.closed, True
        self.queue.clear()
        if self._ticket is not None and not (was_closed or self.ended):
            if self.turn.conversation is not None:
                self.turn.conversation.leave(self._ticket)
            call_soon(self._loop, self._cancel)

    def _cancel(self) -> None:
        assert self.task is not None
        self.task.cancel()
        self.ended = True
        self._wake_reader()


class _Reader(Generic[E]):
    """Holds a stream open for as long as someone holds this."""

    def __init__(self, channel: _Channel) -> None:
        self._channel = channel
        self._queue: deque[E] = channel.queue
        # Anything else is refused by the turn.
        self._signal = signal if isinstance(signal := channel.turn.signal, AbortSignal) else None

    def _ready(self) -> bool:
        """Whether there is a piece to hand out. After an abort there is only the error."""
        if self._signal is not None and self._signal.aborted and self._channel.reply is None:
            self._queue.clear()
        return bool(self._queue)

    def close(self) -> None:
        self._channel.close()

    __del__ = close


class _AsyncReader(_Reader[E]):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> E:
        channel = self._channel
        while not (self._queue and self._signal is None) and not self._ready():
            if channel.ended and not self._queue:
                channel.raise_if_failed()
                raise StopAsyncIteration
            woken = asyncio.get_running_loop().create_future()
            if channel.must_wait(woken):
                try:
                    await woken
                except BaseException:
                    channel.interrupt()
                    raise
        return self._queue.popleft()

    async def aclose(self) -> None:
        await _close(self._channel)


class _BlockingReader(_Reader[E]):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> E:
        channel = self._channel
        while not self._ready():
            if channel.ended and not self._queue:
                channel.raise_if_failed()
                raise StopIteration
            woken: concurrent.futures.Future[None] = concurrent.futures.Future()
            if channel.must_wait(woken):
                try:
                    channel.turn.agent._host.wait(woken)
                except BaseException:
                    channel.interrupt()
                    raise
        return self._queue.popleft()


async def _close(channel: _Channel) -> None:
    channel.close()
    task = channel.task
    if task and task.get_loop() is running_loop() and task is not asyncio.current_task():
        await asyncio.wait([task])


class Pieces(Generic[E]):
    """Something to read once, with `async for` or, blocking, with `for`."""

    def __init__(self, channel: _Channel, everything: bool) -> None:
        self._channel = channel
        self._everything = everything

    def __aiter__(self) -> AsyncIterator[E]:
        self._channel.open(self._everything, blocking=False)
        return _AsyncReader(self._channel)

    def __iter__(self) -> Iterator[E]:
        self._channel.open(self._everything, blocking=True)
        return _BlockingReader(self._channel)

    def close(self) -> None:
        """Stop the reply and close its connection."""
        self._channel.close()

    async def aclose(self) -> None:
        """Stop the reply, and wait until its connection is closed."""
        await _close(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Stream(Pieces[Chunk]):
    """A reply's text, chunk by chunk. Nothing is sent until it is read."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(_Channel(turn), everything=False)

    def events(self) -> Pieces[StreamEvent]:
        """Everything instead: text, reasoning, tool calls, their results, and partial output."""
        return Pieces(self._channel, everything=True)

    @property
    def reply(self) -> Reply | None:
        """The whole reply, once the stream has ended well."""
        return self._channel.reply

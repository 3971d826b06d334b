"""Ending a wait early: on the caller's signal, or when a server goes silent.

Both cancel the waiting task and then raise their own error in place of `CancelledError`, as
`asyncio.timeout` does. So whatever is awaited needs only to be safe to cancel.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import Self

from clientagent.errors import AbortError, AgentError, IdleTimeoutError
from clientagent.ports import Host, Timer

# After a blocked loop resumes, bytes that arrived meanwhile need a moment to be read.
_SECOND_LOOK = 0.05


class AbortSignal:
    """Tells calls that their `AbortController` was aborted."""

    def __init__(self) -> None:
        self.aborted = False
        self._listeners: set[Callable[[], None]] = set()

    def raise_if_aborted(self) -> None:
        """Raise `AbortError` if the signal was aborted."""
        if self.aborted:
            raise _aborted()


class AbortController:
    """Stops every call that was given its `signal`."""

    def __init__(self) -> None:
        self.signal = AbortSignal()

    def abort(self) -> None:
        """Make those calls raise `AbortError`. Any thread may call this."""
        self.signal.aborted = True
        for listener in self.signal._listeners.copy():
            listener()


def _aborted() -> AbortError:
    return AbortError("The request was aborted.")


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Call back on a loop from any thread. A closed loop has nobody left to tell."""
    try:
        loop.call_soon_threadsafe(callback)
    except RuntimeError:
        if not loop.is_closed():
            raise


def settle(future: asyncio.Future[None]) -> None:
    """Wake whoever waits on the future, if anyone still does."""
    if not future.done():
        future.set_result(None)


async def sleep(host: Host, seconds: float) -> None:
    """`asyncio.sleep` on the host's timers."""
    future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    timer = host.call_later(seconds, lambda: settle(future))
    try:
        await future
    finally:
        timer.cancel()


class _Interruptible:
    _task: "asyncio.Task[object] | None" = None
    _error: AgentError | None = None

    def __enter__(self) -> Self:
        self._task = asyncio.current_task()
        assert self._task is not None
        self._cancelling = self._task.cancelling()
        return self

    def _interrupt(self, error: AgentError) -> None:
        if self._task is not None and self._error is None:
            self._error = error
            self._task.cancel()

    def __exit__(self, kind: object, *_: object) -> None:
        task, self._task = self._task, None
        if self._error is not None and task is not None:
            ours_alone = task.uncancel() <= self._cancelling
            if ours_alone and kind is asyncio.CancelledError:
                raise self._error from None


class Abortable(_Interruptible):
    """A block that raises `AbortError` as soon as the signal is aborted."""

    def __init__(self, signal: AbortSignal) -> None:
        self._signal = signal
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> Self:
        self._signal._listeners.add(self._abort)
        if self._signal.aborted:
            self._signal._listeners.discard(self._abort)
            raise _aborted()
        return super().__enter__()

    def _abort(self) -> None:
        call_soon(self._loop, lambda: self._interrupt(_aborted()))

    def __exit__(self, kind: object, *_: object) -> None:
        self._signal._listeners.discard(self._abort)
        super().__exit__(kind)


def abortable(signal: AbortSignal | None) -> AbstractContextManager[object]:
    """`Abortable`, if there is a signal."""
    return nullcontext() if signal is None else Abortable(signal)


class Watchdog(_Interruptible):
    """A block that raises `IdleTimeoutError` after `seconds` without a call of `heard`.

    One timer looks at the time of the last sign of life, so a read costs no timer of its own.
    """

    def __init__(self, host: Host, seconds: float | None, who: str) -> None:
        self._host = host
        self._who = who
        self._timer: Timer | None = None
        self._paused = False
        self.restart(seconds)

    def heard(self) -> None:
        """Note a sign of life."""
        self._heard = monotonic()

    def restart(self, seconds: float | None) -> None:
        """Allow this much silence from now on, or any with `None`."""
        if self._timer is not None:
            self._timer.cancel()
        self._seconds = seconds
        self._heard = monotonic()
        self._timer = None if seconds is None else self._host.call_later(seconds, self._look)

    async def pause(self, until: Awaitable[None]) -> None:
        """Wait for something that is not the server's fault."""
        self._paused = True
        try:
            await until
        finally:
            self._paused = False
            self.heard()

    def _look(self, again: bool = False) -> None:
        assert self._seconds is not None
        left = self._seconds if self._paused else self._heard + self._seconds - monotonic()
        if left > 0:
            self._timer = self._host.call_later(left, self._look)
        elif not again:
            self._timer = self._host.call_later(_SECOND_LOOK, lambda: self._look(again=True))
        else:
            self._interrupt(
                IdleTimeoutError(
                    f"{self._who} timed out: it sent nothing for {self._seconds:g} seconds. "
                    "Ask again, or raise `timeout`."
                )
            )

    def __exit__(self, kind: object, *_: object) -> None:
        self.restart(None)
        super().__exit__(kind)

"""Delivering events to the app's `on_event`, which can break nothing."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from clientagent.events import Event
from clientagent.ports import Host

Listener: TypeAlias = Callable[[Event], object]

log = logging.getLogger("clientagent")
# A loop holds its tasks weakly.
_running: set[object] = set()


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The loop that the calling code runs on, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Emitter:
    """Calls one listener, sync or async."""

    def __init__(self, host: Host, listener: Listener | None) -> None:
        self.listener = listener
        self._host = host

    def emit(self, type: str, /, **payload: Any) -> asyncio.Task[None] | None:
        """`deliver` a new event."""
        return self.deliver(Event(type, payload))

    def deliver(self, event: Event) -> asyncio.Task[None] | None:
        """Call the listener. An async one is started on the running loop, and its task returned."""
        if self.listener is None:
            return None
        type = event.type
        try:
            result = self.listener(event)
        except (Exception, asyncio.CancelledError):  # Sync code is never really cancelled.
            log.exception("The on_event listener failed on %s", type)
            return None
        if result is None or not inspect.isawaitable(result):
            return None
        if (loop := running_loop()) is None:
            background = self._host.background_loop()
            self._host.wait(asyncio.run_coroutine_threadsafe(_heard(type, result), background))
            return None
        task = loop.create_task(_heard(type, result))
        _running.add(task)
        task.add_done_callback(_running.discard)
        return task


async def _heard(type: str, listening: Awaitable[object]) -> None:
    try:
        await listening
    except Exception:
        log.exception("The on_event listener failed on %s", type)

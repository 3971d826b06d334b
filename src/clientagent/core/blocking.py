"""Blocking on a coroutine, also from inside a running loop."""

import asyncio
import inspect
from collections.abc import Awaitable
from typing import TypeVar

from clientagent.errors import InputError
from clientagent.ports import Host

T = TypeVar("T")


def block_on(host: Host, awaitable: Awaitable[T]) -> T:
    """Run it on the host's background loop and wait. Ctrl-C cancels it."""
    coroutine = awaitable if inspect.iscoroutine(awaitable) else _awaited(awaitable)
    try:
        loop = host.background_loop()
        if asyncio.isfuture(awaitable) and awaitable.get_loop() is not loop:
            raise InputError(
                "This task or future belongs to another loop, so it can't be waited for here. "
                "Await it in an async function, and hand over a call of that function."
            )
    except BaseException:
        coroutine.close()
        raise
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return host.wait(future)
    finally:
        future.cancel()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable

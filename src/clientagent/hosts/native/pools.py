"""One pool of connections for each loop, closed with that loop or at exit, without a warning."""

import asyncio
import atexit
import os
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp


class Pool:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self.busy = 0
        self.session = aiohttp.ClientSession(
            # With a limit, a request could wait for a stream that waits for it.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "clientagent"},
            max_field_size=2**16,
        )
        # `asyncio.run` finishes a loop's async generators before it closes the loop. That is
        # the only notice of its end that a library can get.
        self._keeper = self._keep()
        with suppress(StopIteration):
            self._keeper.asend(None).send(None)

    async def _keep(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            if _pools.get(self.loop) is self:
                del _pools[self.loop]
            await self.session.close()

    async def close(self) -> None:
        await self._keeper.aclose()

    async def close_if_unused(self) -> None:
        if not self.users and not self.busy and _pools.get(self.loop) is self:
            await self.close()

    def close_from_outside(self) -> None:
        """Close without being on the pool's loop, whatever state that is in."""
        with suppress(Exception):
            if self.loop.is_closed():
                self._close_sockets()
                self.close().send(None)
            elif self.loop.is_running():
                asyncio.run_coroutine_threadsafe(self.close(), self.loop).result(timeout=1)
            else:
                self.loop.run_until_complete(self.close())

    def _close_sockets(self) -> None:
        """Do what a closed loop no longer can. Neither asyncio nor aiohttp has a public way."""
        with suppress(Exception):
            for kept in vars(self.session.connector)["_conns"].values():
                for protocol, _ in kept:
                    transport = protocol.transport
                    if tls := getattr(transport, "_ssl_protocol", None):
                        transport._closed, transport = True, tls._transport
                    if transport is not None:
                        transport._call_connection_lost(None)


_pools: dict[asyncio.AbstractEventLoop, Pool] = {}
# A child shares these with its parent. Collecting them would close what the parent still uses.
_inherited: list[Pool] = []


def pool_for(user: object) -> Pool:
    """The running loop's pool."""
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        for other in list(_pools.values()):
            if other.loop.is_closed():
                other.close_from_outside()
        pool = _pools[loop] = Pool(loop)
    pool.users.add(user)
    return pool


async def release(user: object) -> None:
    """Close the pools that nobody else has used."""
    for pool in list(_pools.values()):
        if user in pool.users:
            pool.users.discard(user)
            if pool.loop is asyncio.get_running_loop():
                await pool.close_if_unused()
            elif pool.loop.is_running():
                # Not awaited: that loop may be the one that is blocked in this very call.
                asyncio.run_coroutine_threadsafe(pool.close_if_unused(), pool.loop)


@atexit.register
def _close_all() -> None:
    for pool in list(_pools.values()):
        pool.close_from_outside()
    for pool in _inherited:
        # Keeps aiohttp from closing and reporting the parent's connections as it is torn down.
        vars(pool.session.connector)["_closed"] = True


def _start_afresh() -> None:
    _inherited.extend(pool for pool in _pools.values() if pool.session.connector)
    _pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

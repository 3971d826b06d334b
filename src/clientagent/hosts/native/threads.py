"""The threads of a process: loops for blocking calls, and workers for sync handlers.

All are daemons, started on first need, so that Ctrl-C ends a program even inside a slow handler.
"""

import asyncio
import concurrent.futures
import contextvars
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from clientagent.interrupts import call_soon

T = TypeVar("T")

MAX_WORKERS = 512
_WORKER_IDLE_SECONDS = 10


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="clientagent-loop", daemon=True)
        self.loop = asyncio.new_event_loop()
        self.blocked = False

    def run(self) -> None:
        while True:
            # A handler's `sys.exit()` reaches its caller through its task, and is not for us.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()


class _Workers:
    """A pool that grows at once. `ThreadPoolExecutor` would be waited for at exit, and its few
    threads would deadlock when each makes a blocking call that needs another."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], Callable[[], None]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0

    def submit(self, job: Callable[[], Callable[[], None]]) -> None:
        """Run a job, and then what it returns, by which time its thread counts as free."""
        with self._lock:
            if self._threads <= self._unfinished and self._threads < MAX_WORKERS:
                threading.Thread(target=self._work, name="clientagent-worker", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                report = self._jobs.get(timeout=_WORKER_IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._unfinished -= 1
                report()
                del report


_loops: list[_LoopThread] = []
_loops_lock = threading.Lock()
_workers = _Workers()
# A child shares these with its parent. Collecting them would close what the parent still uses.
_inherited: list[object] = []
# The first of the loops that the running code may use. It passes to all that the code starts.
_first_loop = contextvars.ContextVar("first_loop", default=0)


def background_loop() -> asyncio.AbstractEventLoop:
    """A running loop that the caller won't stop by waiting.

    There is one, and another for each depth to which blocking calls are nested in async handlers.
    A loop only ever waits for later ones, so no two can wait for each other.
    """
    current = threading.current_thread()
    with _loops_lock:
        if current in _loops:
            _first_loop.set(_loops.index(current) + 1)
        for thread in _loops[_first_loop.get() :]:
            if not thread.blocked:
                return thread.loop
        thread = _LoopThread()
        thread.start()
        _loops.append(thread)
        return thread.loop


def wait(future: concurrent.futures.Future[T]) -> T:
    """The future's result, once it has one."""
    current = threading.current_thread()
    if isinstance(current, _LoopThread):
        current.blocked = True
        try:
            return future.result()
        finally:
            current.blocked = False
    if sys.platform == "win32":
        # There, Ctrl-C does not interrupt the wait for a lock.
        while not concurrent.futures.wait([future], timeout=0.1).done:
            pass
    return future.result()


async def offload(function: Callable[[], T]) -> T:
    """Call a function in a worker thread, with the caller's context variables."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[T] | BaseException] = loop.create_future()
    context = contextvars.copy_context()

    def job() -> Callable[[], None]:
        if done.cancelled():
            return lambda: None
        outcome: tuple[T] | BaseException
        try:
            outcome = (context.run(function),)
        except BaseException as error:
            outcome = error
        return lambda: call_soon(loop, lambda: None if done.done() else done.set_result(outcome))

    _workers.submit(job)
    outcome = await done
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]


def _start_afresh() -> None:
    global _loops, _loops_lock, _workers
    _inherited.append(_loops)
    _loops, _loops_lock, _workers = [], threading.Lock(), _Workers()
    _first_loop.set(0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

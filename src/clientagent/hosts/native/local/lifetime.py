"""Keeps xllamacpp's servers alive, and gets them safely past an exit and a fork.

A server has no `close`: it stops when its last reference goes, so all references are here.
"""

import atexit
import ctypes
import os
import socket
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any

_servers: list[Any] = []


def keep(server: Any, key: str) -> None:
    """Let `server` run until `stop_all`."""
    _servers.append(server)
    # A stop that comes before its queue has begun to run is lost, and is then awaited for ever.
    # This is the cheapest request that the queue itself answers.
    with closing(HTTPConnection(server.listening_address.removeprefix("http://"))) as connection:
        connection.request("GET", "/lora-adapters", headers={"authorization": f"Bearer {key}"})
        connection.getresponse().read()


def stop_all() -> None:
    """Stop the servers before C++ frees its globals under their threads, which is a crash."""
    if os.name == "nt":
        # Windows ends a process's other threads before it frees anything.
        _leak()
    while _servers:
        _hang_up(_servers[-1].listening_address)
        _servers.pop()


def disown() -> None:
    """In a forked child, leave the parent's servers alone: their threads are not here."""
    _leak()
    if "xllamacpp" in sys.modules:
        atexit.register(_skip_c_destructors)


def _leak() -> None:
    while _servers:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_servers.pop()))


def _hang_up(address: str) -> None:
    """End a server's connections: when it stops, it waits for ever on one that awaits a reply."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # Most descriptors are not connected sockets.
            blocking = os.get_blocking(descriptor)
            borrowed = socket.socket(fileno=descriptor)
            try:
                # Wrapping it applied any default timeout.
                os.set_blocking(descriptor, blocking)
                if borrowed.family == socket.AF_INET and borrowed.getpeername():
                    host, port = borrowed.getsockname()
                    if address == f"http://{host}:{port}":
                        borrowed.shutdown(socket.SHUT_RDWR)
            finally:
                borrowed.detach()


def _skip_c_destructors() -> None:
    """Make the child end with `_exit`, once Python has finished and flushed its files.

    The fork left the thread of llama.cpp's logger behind, and both the logger's destructor and
    a server's try to join it. Being registered later, this runs before `stop_all`.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        _leak()
        libc.on_exit(libc._exit, None)

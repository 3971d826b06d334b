"""Child processes that speak on their pipes, and never outlive this process.

On POSIX a child joins the process group of a guard: a shell that waits for a pipe from us to
close, and then ends its group. The pipe closes however we end, so that covers SIGKILL too.
Threads serve the pipes, so a child belongs to no event loop.
"""

import atexit
import concurrent.futures
import os
import queue
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from clientagent.servers import McpServer

# All that a child gets of our environment, which holds the user's keys.
_INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES"),
    *("PROCESSOR_ARCHITECTURE", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)
_GUARD = "trap '' HUP INT TERM; read line; sleep 1; kill -s TERM 0; sleep 1; kill -s KILL 0"
_LAST_CHANCE = 2.5
_KEPT_STDERR = 2**13

_running: set["Child"] = set()
# A fork shares these with its parent. Collecting them would warn that they still run.
_inherited: list["Child"] = []


class Child:
    def __init__(self, server: McpServer, feed: Callable[[bytes], None]) -> None:
        self.stderr = b""
        self.ended: concurrent.futures.Future[int] = concurrent.futures.Future()
        # Now no waiter that gives up can cancel it.
        self.ended.set_running_or_notify_cancel()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env.update(server.env)
        command = os.path.expanduser(server.command)
        line: str | list[str] = [command, *server.args]
        flags = 0
        self._guard: subprocess.Popen[bytes] | None = None
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        if sys.platform == "win32":
            # There `npx` is `npx.cmd`, which only a search finds.
            line = windows_line(shutil.which(command, path=env.get("PATH")) or command, server.args)
            # With a console of its own, it is spared the Ctrl-C that stops a reply.
            flags = subprocess.CREATE_NO_WINDOW
        else:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                bufsize=0,
                stdin=pipe,
                stdout=nowhere,
                stderr=nowhere,
                env={"PATH": f"{os.defpath}:{env.get('PATH', '/bin')}"},
                process_group=0,
            )
        try:
            self._process = subprocess.Popen(
                line,
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd=os.path.expanduser(server.cwd) or None,
                env=env,
                creationflags=flags,
                process_group=self._guard.pid if self._guard else None,
            )
        except BaseException:
            self._end_group()
            raise
        assert self._process.stdin is not None
        self._stdin = self._process.stdin
        self._writing = threading.Lock()
        self._queued = 0
        if sys.platform != "win32":
            self._room = select.poll()
            self._room.register(self._stdin, select.POLLOUT)
        _running.add(self)
        self._readers = [
            _start(self._read, self._process.stdout, feed),
            _start(self._read, self._process.stderr, self._keep_stderr),
        ]
        _start(self._write_queued)
        _start(self._reap)

    def write(self, data: bytes) -> None:
        with self._writing, suppress(OSError, ValueError):
            # Waking a thread costs more than the rest of a call, so what can't block goes now.
            fits = sys.platform != "win32" and len(data) <= select.PIPE_BUF and self._room.poll(0)
            if fits and not self._queued:
                self._stdin.write(data)
            else:
                self._queued += 1
                self._outbox.put(data)

    def stop(self) -> None:
        self._outbox.put(None)
        if self._guard is not None and self._guard.stdin is not None:
            self._guard.stdin.close()

    def _read(self, pipe: IO[bytes], feed: Callable[[bytes], None]) -> None:
        with pipe:
            while data := pipe.read(2**16):
                feed(data)
        if pipe is self._process.stdout:
            self.stop()

    def _keep_stderr(self, data: bytes) -> None:
        self.stderr = (self.stderr + data)[-_KEPT_STDERR:]

    def _write_queued(self) -> None:
        with suppress(OSError):
            while (data := self._outbox.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[self._stdin.write(rest) :]
                with self._writing:
                    self._queued -= 1
        with self._writing:
            self._stdin.close()
        self.stop()
        if concurrent.futures.wait([self.ended], _LAST_CHANCE).not_done:
            # There is no guard, or the child has left its group.
            if sys.platform == "win32":
                tree = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
                subprocess.run(tree, capture_output=True)
            self._process.kill()

    def _reap(self) -> None:
        status = self._process.wait()
        self._end_group()
        self.stop()
        for reader in self._readers:
            reader.join(0.5)
        _running.discard(self)
        self.ended.set_result(status)

    def _end_group(self) -> None:
        if sys.platform != "win32" and self._guard is not None:
            # The group's id can't be anyone else's until the guard has been waited for.
            with self._guard, suppress(OSError):
                os.killpg(self._guard.pid, signal.SIGKILL)


def windows_line(program: str, args: Sequence[str]) -> str:
    """The command line. A batch file's is read by cmd.exe, where `&` would start another."""
    if not program.lower().endswith((".cmd", ".bat")):
        return subprocess.list2cmdline([program, *args])
    if any(re.search("[\r\n]", word) for word in args):
        raise ValueError("an argument of a batch file can't have a line break")

    def quoted(word: str) -> str:
        word = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
        # An empty slice of a variable, after each percent sign, keeps it from naming one.
        return '"' + word.replace("%", "%%cd:~,%") + '"'

    shell = os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")
    return f'"{shell}" /e:ON /v:OFF /d /c "{" ".join(map(quoted, [program, *args]))}"'


def _start(job: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=job, args=arguments, name="clientagent-child", daemon=True)
    thread.start()
    return thread


@atexit.register
def _stop_all() -> None:
    children = _running.copy()
    for child in children:
        child.stop()
    with suppress(KeyboardInterrupt):
        concurrent.futures.wait([child.ended for child in children], _LAST_CHANCE + 1)


def _disown() -> None:
    """Close a fork's copies of the pipes, which would hide the parent's end from its children."""
    for child in _running:
        for process in (child._process, child._guard):
            if process is not None and process.stdin is not None:
                process.stdin.close()
    _inherited.extend(_running)
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)

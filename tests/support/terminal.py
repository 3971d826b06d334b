"""Running the command as a user does: on a terminal whose screen can be read, or in a pipe."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import pexpect
import pyte

COMMAND = (sys.executable, "-m", "clientagent")
UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
ENTER, TAB, ESCAPE, CTRL_C, CTRL_D = "\r", "\t", "\x1b", "\x03", "\x04"


def run(*args, stdin=b"", env=None, command=COMMAND):
    """The finished process. Its `stdout` and `stderr` are text, with their line ends untouched."""
    done = subprocess.run(
        [*command, *map(str, args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        timeout=60,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Terminal:
    """The command on a pty. `raw` is all that it wrote, and `screen` is a `pyte` screen."""

    def __init__(self, *args, env=None, rows=24, columns=80, command=COMMAND):
        inherited = {k: v for k, v in os.environ.items() if k not in ("LINES", "COLUMNS")}
        self.raw = ""
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.Stream(self.screen)
        self.process = pexpect.spawn(
            command[0],
            [*command[1:], *map(str, args)],
            env={**inherited, "TERM": "xterm-256color", **(env or {})},
            dimensions=(rows, columns),
            encoding="utf-8",
        )
        self.process.delaybeforesend = None
        # Programs ask a terminal where its cursor is.
        self.screen.write_process_input = self._answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    @property
    def visible(self):
        """What is on the screen now."""
        return "\n".join(row.rstrip() for row in self.screen.display).rstrip()

    @property
    def text(self):
        """What has scrolled away, and then what is on the screen."""
        columns = range(self.screen.columns)
        gone = ("".join(row[x].data for x in columns).rstrip() for row in self.screen.history.top)
        return "\n".join([*gone, self.visible])

    def type(self, keys):
        self.process.send(keys)

    def enter(self, line=""):
        self.type(line + ENTER)

    def wait_for(self, expected, seconds=30):
        """Read until the screen shows this text, or until this function returns true."""
        happened = expected if callable(expected) else lambda: expected in self.visible
        deadline = time.monotonic() + seconds
        while not happened():
            alive = self._read() and time.monotonic() < deadline
            assert alive or happened(), f"Waited for {expected!r}, and saw:\n{self.text}"

    def wait(self, seconds=30):
        """Read to the end, and return the exit status."""
        deadline = time.monotonic() + seconds
        while self._read():
            assert time.monotonic() < deadline, f"It did not end:\n{self.text}"
        self.process.wait()
        assert "Traceback" not in self.raw, self.text
        return self.process.exitstatus

    def _answer(self, report):
        with suppress(OSError):
            self.type(report)

    def _read(self):
        try:
            output = self.process.read_nonblocking(65536, 0.05)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += output
        self._stream.feed(output)
        return True

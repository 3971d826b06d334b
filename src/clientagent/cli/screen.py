"""Showing a reply while it arrives: as it is in a pipe, and as Markdown on a terminal."""

import asyncio
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import click

from clientagent.cli.console import safe
from clientagent.cli.markdown import LONGEST_STYLED, Renderer, unstyled


class Screen:
    """Writes the text as it is. Pieces that arrive together cost one write."""

    _frame_seconds = 0.0

    def __init__(self) -> None:
        self._unwritten: list[str] = []
        self._in_line = False
        self._frame: asyncio.TimerHandle | None = None
        self._failure: OSError | None = None

    def add(self, text: str) -> None:
        """Show the next piece, in a moment."""
        self._unwritten.append(text)
        if self._frame is None:
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            assert task is not None
            self._frame = loop.call_later(self._frame_seconds, self._next_frame, task)

    def thinking(self) -> None:
        """Show that the model is at work, until its next words."""

    def finish(self) -> None:
        """Write all that is left, and end the line. More may be added after that."""
        if self._frame is not None:
            self._frame.cancel()
        if self._failure is not None:
            raise self._failure
        self._write(last=True)

    def make_way(self) -> None:
        """Let something else be written to the terminal."""
        if sys.stdout.isatty():
            self.finish()

    def _next_frame(self, reader: asyncio.Task[object]) -> None:
        try:
            self._write(last=False)
        except OSError as error:
            # Nobody is reading, so the rest of the reply is not worth paying for.
            self._failure = error
            reader.cancel()

    def _write(self, last: bool) -> None:
        text = "".join(self._unwritten)
        self._unwritten, self._frame = [], None
        self._draw(text, last)
        sys.stdout.flush()

    def _draw(self, text: str, last: bool) -> None:
        if text:
            self._in_line = not text.endswith("\n")
        if last and self._in_line:
            text, self._in_line = text + "\n", False
        sys.stdout.write(safe(text) if sys.stdout.isatty() else text)


class MarkdownScreen(Screen):
    """Prints each finished line once, and below them redraws a draft that fits on the screen."""

    _frame_seconds = 1 / 30

    def __init__(self) -> None:
        super().__init__()
        self._renderer = Renderer(80)
        self._line: list[str] = []
        self._draft_height = 0
        self._while_drafting = ExitStack()
        self._thinking = False

    def thinking(self) -> None:
        if not self._thinking:
            self._thinking = True
            self.add("")

    def _draw(self, text: str, last: bool) -> None:
        renderer = self._renderer
        renderer.width, height = shutil.get_terminal_size()
        self._thinking = self._thinking and not text and not last
        first, *others = text.split("\n")
        self._line.append(first)
        rows = []
        for line in others:
            rows += renderer.add(self._take_line())
            self._line.append(line)
        if last:
            if line := self._take_line():
                rows += renderer.add(line)
            rows += renderer.finish()
        tail = "".join(self._line[-height * 30 :])[-LONGEST_STYLED:]
        draft = renderer.preview(safe(tail.removesuffix("\r")), max(1, height - 2))
        if self._thinking and not draft:
            draft = ["\x1b[2mThinking…"]

        erase = f"\r\x1b[{self._draft_height}A\x1b[J" if self._draft_height else ""
        settled = "".join(f"{row}\n" for row in rows)
        unsettled = "".join(f"{row}\n" for row in draft)
        if draft:
            # With the terminal's own wrapping off, the draft's height is known for certain.
            unsettled = f"\x1b[?7l{unsettled}\x1b[0m\x1b[?7h"
        if draft and not self._draft_height:
            self._while_drafting.enter_context(_typing_unseen())
        elif not draft:
            self._while_drafting.close()
        self._draft_height = len(draft)
        frame = erase + settled + unsettled
        click.echo(unstyled(frame) if os.environ.get("NO_COLOR") else frame, nl=False)

    def _take_line(self) -> str:
        line, self._line = "".join(self._line), []
        return safe(line.removesuffix("\r"))


@contextmanager
def _typing_unseen() -> Iterator[None]:
    """An echoed Enter would move the cursor, and leave a row of the draft behind."""
    with ExitStack() as restore:
        if sys.platform != "win32":
            import termios

            with suppress(OSError, termios.error):
                # A job in the background would be stopped for changing the terminal.
                if os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp():
                    modes = termios.tcgetattr(sys.stdout)
                    quiet = [*modes[:3], modes[3] & ~termios.ECHO, *modes[4:]]
                    termios.tcsetattr(sys.stdout, termios.TCSANOW, quiet)
                    restore.callback(termios.tcsetattr, sys.stdout, termios.TCSANOW, modes)
        yield


def open_screen(raw: bool) -> Screen:
    """The screen that suits where the output goes."""
    plain = raw or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb"
    return Screen() if plain else MarkdownScreen()

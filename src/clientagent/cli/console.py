"""Telling the user things. Whatever a model, server or file said reaches a terminal as text."""

import json
import logging
import re
import sys
import threading
from collections.abc import Sequence

import click

from clientagent.errors import AgentError, Cause

# Control characters but for tab and line feed, and the marks that reorder what is shown.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_REMEDIES: dict[Cause | None, str] = {
    Cause.NO_PROFILE: "Run `clientagent config` to set up a profile, or name a model for one call: "
    "-p ollama/llama3.2, -p local/smollm2.",
    Cause.BAD_KEY: "To give a stored profile another key: clientagent profiles set ID --key",
    Cause.UNKNOWN_MODEL: "`clientagent models` lists the provider's models.",
}


def safe(text: str) -> str:
    """The text with each character that a terminal would obey written out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def safe_line(text: str) -> str:
    """`safe`, and on one line, so that it can't pass for another row or message."""
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def interactive() -> bool:
    """Whether there is a person to ask."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def note(text: str) -> None:
    """Say something that is no part of the result."""
    click.secho(safe(text), err=True, dim=True)


def print_error(error: Exception) -> None:
    """Say what went wrong and what to do about it."""
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    click.echo(click.style("Error: ", fg="red", bold=True) + safe(cause), err=True)
    if isinstance(error, AgentError):
        print_remedy(error.cause)


def print_remedy(cause: Cause | None) -> None:
    """Name the command that helps, if one does."""
    if cause in _REMEDIES:
        click.echo(_REMEDIES[cause], err=True)


class Warnings(logging.Handler):
    """Shows what the library logs, such as a server's tool that had to be left out."""

    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {record.getMessage()}")


def print_table(rows: Sequence[Sequence[str]], head: Sequence[str] = ()) -> None:
    """Print rows in columns under a head, or in a pipe alone, with tabs between the cells."""
    if head and rows and sys.stdout.isatty():
        rows = [head, *rows]
    cells = [[safe_line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        click.echo("".join("\t".join(row).rstrip("\t") + "\n" for row in cells), nl=False)
        return
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(value: object) -> None:
    """Print JSON. Written as escapes, the characters that a terminal obeys mean the same."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    click.echo(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def open_page(url: str) -> None:
    """Show a page in the user's browser, some of which don't return until they are closed."""
    import webbrowser

    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

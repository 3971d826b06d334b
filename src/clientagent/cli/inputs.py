"""Reading the text that the user hands the command, in a file or a pipe."""

import sys
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import click

from clientagent.cli.console import note
from clientagent.errors import InputError, LimitError
from clientagent.wire.jsontext import loads
from clientagent.wire.plaintext import decode_text

MAX_INPUT_BYTES = 32 * 2**20


def _decode(content: bytes, name: str) -> str:
    if len(content) > MAX_INPUT_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB.")
    if (text := decode_text(content)) is not None:
        return text
    raise InputError(
        f"{name} is not UTF-8 text. Convert text to UTF-8, and attach any other file with -a."
    )


def read_text(file: BinaryIO, name: str) -> str:
    """All of a file as text."""
    return _decode(file.read(MAX_INPUT_BYTES + 1), name)


def json_object(text: str, name: str) -> dict[str, Any]:
    """The object that a text is the JSON of."""
    try:
        value = loads(text)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InputError(f'{name} must be an object, as in {{"name": "value"}}.')
    return value


def piped_text() -> str:
    """What is piped in, or nothing if the input is a terminal or closed."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    # A slow program and an input that nobody will ever close look the same from here.
    waiting = threading.Timer(3, note, ["Waiting for the piped input to end."])
    if sys.stderr.isatty():
        waiting.start()
    try:
        return read_text(sys.stdin.buffer, "The piped input")
    finally:
        waiting.cancel()


def piped_lines() -> Iterator[str]:
    """Each line that is piped in, as soon as it is there."""
    while sys.stdin is not None and (line := sys.stdin.buffer.readline(MAX_INPUT_BYTES + 1)):
        yield _decode(line, "The piped input")


def read_secret(label: str) -> str:
    """A secret, typed unseen or piped in as one line. An argument would be seen by others."""
    if sys.stdin is not None and sys.stdin.isatty():
        typed: str = click.prompt(label, hide_input=True, err=True)
        return typed
    if not (line := next(piped_lines(), "").strip()):
        raise InputError(f"{label}: nothing was piped in. Pipe it in, or type it on a terminal.")
    return line

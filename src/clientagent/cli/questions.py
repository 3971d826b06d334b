"""What the person at the terminal is asked in mid-call. A prompt never blocks the loop."""

import asyncio
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from clientagent.cli.console import interactive, note, open_page, safe_line
from clientagent.core.mcp_access import McpOptions
from clientagent.messages import Json

if TYPE_CHECKING:
    from clientagent.mcp import Elicitation

_TYPES = {"integer": click.INT, "number": click.FLOAT, "boolean": click.BOOL}

terminal = asyncio.Lock()
"""Held while a server's question is open, since the other calls of its round run on."""


def mcp_options(make_way: Callable[[], None] = lambda: None) -> McpOptions:
    """The options that let a server ask its questions and for a sign-in, if anyone is there."""

    async def open_url(url: str) -> None:
        make_way()
        note(f"Sign in here:\n{safe_line(url)}")
        open_page(url)

    async def on_elicit(question: "Elicitation") -> Json | bool | None:
        async with terminal:
            make_way()
            try:
                return await _answers(question)
            except EOFError:
                return None

    if not interactive():
        return {"open_url": open_url}
    return {"open_url": open_url, "auto_login": True, "on_elicit": on_elicit}


async def choice(question: str) -> str:
    """The first letter of a yes or an always. What was typed before the question is no answer."""
    try:
        typed = (await _line(question, afresh=True)).lower()
    except EOFError:
        return ""
    return typed[0] if typed in ("y", "yes", "a", "always") else ""


async def _answers(question: "Elicitation") -> Json | bool:
    click.echo(safe_line(f"{question.server} asks: {question.message}"), err=True)
    if question.url:
        click.echo(f"Open {safe_line(question.url)}", err=True)
        return await choice("Have you done so? [y/N]: ") == "y"
    if await choice("Answer? [y/N]: ") != "y":
        return False
    required = question.schema.get("required") or ()
    fields = (question.schema.get("properties") or {}).items()
    answers = {name: await _field(name, field, name in required) for name, field in fields}
    return {name: answer for name, answer in answers.items() if answer is not None}


async def _field(name: str, schema: Json, required: bool) -> Any:
    kind, inner = str(schema.get("type")), schema.get("items", schema)
    titled = inner.get("oneOf") or inner.get("anyOf") or ()
    choices = inner.get("enum") or [option["const"] for option in titled]
    one: Any = click.Choice(choices) if choices else _TYPES.get(kind, click.STRING)
    label = f"{schema.get('title') or name} ({', '.join(map(str, choices)) or kind})"
    label += f" [{schema['default']}]" if "default" in schema else ""
    while True:
        typed = await _line(safe_line(f"{label}: "))
        try:
            if typed and kind == "array":
                return [one(item.strip()) for item in typed.split(",")]
            if typed:
                return one(typed)
        except click.BadParameter as error:
            note(error.message)
        else:
            if "default" in schema or not required:
                return None


async def _line(question: str, afresh: bool = False) -> str:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    prompt: PromptSession[str] = PromptSession(output=create_output(sys.stderr))
    if afresh:
        clear_typeahead(prompt.input)
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return (await prompt.prompt_async(question, handle_sigint=False)).strip()
    except KeyboardInterrupt:
        # The prompt read Ctrl-C as a key, and it is meant for the whole turn. The wait lets that
        # be cancelled before it asks its next question.
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(1)
        raise EOFError from None

"""`clientagent ask`: one prompt, one reply."""

import asyncio
import json
from dataclasses import asdict
from typing import Any, BinaryIO

import click

from clientagent import Agent, InputError, Reply
from clientagent.cli.console import print_json
from clientagent.cli.inputs import piped_text, read_text
from clientagent.cli.options import call_options, given
from clientagent.cli.turns import Turns, note_stop
from clientagent.wire.jsontext import loads


@click.command("ask")
@click.argument("words", nargs=-1, metavar="PROMPT")
@call_options
@click.option("--schema", type=click.File("rb"), help="Answer in JSON that fits this JSON Schema.")
@click.option("--json", "as_json", is_flag=True, help="Print the reply and its usage as JSON.")
def command(
    words: tuple[str, ...],
    profile: str | None,
    yes: bool,
    raw: bool,
    schema: BinaryIO | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Ask one question.

    Piped input is the question's context, or with no PROMPT the question itself.
    """
    options = given(options)
    if schema is not None:
        options["output"] = _read_schema(schema)
    prompt, context = " ".join(words), piped_text()
    if not words:
        prompt, context = context, ""
    if not prompt.strip():
        raise click.UsageError('Give a prompt, as in: clientagent ask "What is a monad?"')
    turns = Turns(yes, raw)

    async def ask(agent: Agent) -> None:
        async with agent:
            if not as_json and schema is None:
                await turns.show(agent.stream(prompt, context=context, **options))
                return
            reply = await agent.ask(prompt, context=context, **options)
            result = _described(reply) if as_json else reply.output
            print_json(json.dumps(result, indent=2, ensure_ascii=False))
            note_stop(reply)

    asyncio.run(ask(turns.open_agent(profile)))


def _read_schema(file: BinaryIO) -> object:
    text = read_text(file, f"The schema {file.name}")
    try:
        schema = loads(text)
    except ValueError as error:
        raise InputError(f"The schema {file.name} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise InputError(f'The schema {file.name} must be an object, as in {{"type": "array"}}.')
    return schema


def _described(reply: Reply) -> dict[str, Any]:
    return {
        "text": reply.text,
        "output": reply.output,
        "reasoning": reply.reasoning,
        "stop_reason": reply.stop_reason,
        "usage": asdict(reply.usage),
        "tool_calls": [
            {
                "name": call.name,
                "arguments": call.arguments,
                "result": result.content,
                "is_error": result.is_error,
            }
            for step in reply.steps
            for call, result in zip(step.tool_calls, step.tool_results, strict=True)
        ],
    }

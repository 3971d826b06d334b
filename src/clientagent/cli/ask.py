"""`clientagent ask`: one prompt, one reply."""

import asyncio
from dataclasses import asdict
from typing import Any, BinaryIO

import click

from clientagent import Agent, Reply
from clientagent.cli.console import print_json
from clientagent.cli.inputs import json_object, piped_text, read_text
from clientagent.cli.options import call_options, given
from clientagent.cli.turns import Turns, note_stop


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
        name = f"The schema {schema.name}"
        options["output"] = json_object(read_text(schema, name), name)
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
            print_json(_described(reply) if as_json else reply.output)
            note_stop(reply)

    asyncio.run(ask(turns.open_agent(profile)))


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

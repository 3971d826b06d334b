"""A turn as `ask` and `chat` show it: the reply on stdout, and everything else on stderr."""

import json
import sys

import click

from clientagent import (
    Agent,
    Chunk,
    Event,
    NoProfileError,
    ReasoningChunk,
    Reply,
    Stream,
    ToolCall,
    ToolResult,
    create_agent,
)
from clientagent.cli.console import interactive, note, safe, safe_line
from clientagent.cli.questions import choice, mcp_options, terminal
from clientagent.cli.screen import open_screen

_STOPS = {
    "length": "The reply was cut off at the token limit. A higher --max-tokens may give it room.",
    "refusal": "The model refused to answer, or the provider filtered the reply.",
    "other": "The reply may not be whole: the provider ended it for a reason of its own.",
}


class Turns:
    """Shows an agent's replies, and asks the user before its tools run."""

    def __init__(self, yes: bool, raw: bool) -> None:
        self._yes = yes
        self._raw = raw
        self._screen = open_screen(raw)
        self._always: set[tuple[str, str]] = set()

    def open_agent(self, profile: str | None) -> Agent:
        """An agent that is ready to be asked. A person with no profile is offered the panel."""
        asking = mcp_options(lambda: self._screen.make_way())
        agent = create_agent(profile, on_event=self._on_event, approve=self._approve, **asking)
        if agent.is_ready():
            return agent
        question = "No profile is active. Set one up now?"
        if interactive() and sys.stdout.isatty() and click.confirm(question, True, err=True):
            agent.open_config_panel()
            if agent.is_ready():
                return agent
        if stored := ", ".join(profile.id for profile in agent.list_profiles()):
            raise NoProfileError(
                f"No profile is active. Choose one with `clientagent profiles use ID`: {stored}."
            )
        raise NoProfileError("There is no profile yet.")

    async def show(self, stream: Stream) -> None:
        """Show a reply while it arrives."""
        screen = self._screen = open_screen(self._raw)
        async with stream:
            try:
                async for event in stream.events():
                    if isinstance(event, Chunk):
                        screen.add(event.text)
                    elif isinstance(event, ReasoningChunk):
                        screen.thinking()
                    elif isinstance(event, ToolResult) and sys.stderr.isatty():
                        said = " ".join(event.content[:200].split())
                        outcome = f": {said}" if event.is_error else " ran."
                        async with terminal:
                            self._note(safe_line(event.name + outcome))
            finally:
                screen.finish()
        assert stream.reply is not None
        note_stop(stream.reply)

    def _note(self, text: str) -> None:
        self._screen.make_way()
        note(text)

    def _on_event(self, event: Event) -> None:
        about = event.payload
        if event.type == "request:retry" and sys.stderr.isatty():
            self._note(f"{about['error']} Trying again in {about['delay']:.1f} s.")
        elif event.type == "request:fallback":
            self._note(f"{about['error']} Going on with {about['to']}.")

    async def _approve(self, call: ToolCall) -> bool:
        if self._yes or (call.server, call.name) in self._always:
            return True
        tool = safe_line(f"{call.name} of the server {call.server}")
        if not interactive():
            self._note(f"Denied {tool}, as there is nobody to ask. --yes allows tool calls.")
            return False
        self._screen.make_way()
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        click.secho(safe(arguments), err=True, fg="cyan")
        answer = await choice(f"Run {tool}? [y]es, [N]o, [a]lways for now: ")
        if answer == "a":
            self._always.add((call.server, call.name))
        return bool(answer)


def note_stop(reply: Reply) -> None:
    """Say why a reply ended, unless the model had finished."""
    if reply.stop_reason in _STOPS:
        note(_STOPS[reply.stop_reason])

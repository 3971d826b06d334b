"""The tool loop: one prompt, as many rounds as the model needs, one reply.

Every way of asking ends here: plain or streamed, async or blocking, with a session or without.
"""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from clientagent.core.conversation import Conversation, Ticket, inside
from clientagent.core.exchange import Exchange, Sink
from clientagent.core.toolbox import answer
from clientagent.errors import AbortError, AgentError, InputError, MaxRoundsError
from clientagent.events import Chunk, StreamEvent
from clientagent.interrupts import Abortable, AbortSignal
from clientagent.messages import Message, Part, Reply, Step, Text, ToolCall, ToolResult, Usage
from clientagent.providers.codec import Query
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.history import short_id
from clientagent.tools.tool import Tool
from clientagent.wire.jsontext import mend

if TYPE_CHECKING:
    from clientagent.core.agent import Agent


class CallOptions(TypedDict, total=False):
    """What `ask` and `stream` take beside the prompt."""

    context: str | None
    """Text added to the user's message, for this turn only."""
    instructions: str | None
    """The app's instructions for this call, after the agent's and the session's."""
    signal: AbortSignal | None
    """Stops the call when it is aborted."""
    max_rounds: int | None
    """How many requests the turn may make."""


class Turn:
    """One call of `ask` or `stream`."""

    def __init__(
        self, agent: "Agent", conversation: Conversation | None, prompt: str, options: CallOptions
    ) -> None:
        if unknown := options.keys() - CallOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        self.agent = agent
        self.conversation = conversation
        self.signal = options.get("signal")
        self._prompt = prompt
        self._options = options
        self._steps: list[Step] = []
        self._exchange: Exchange | None = None
        self._listening: list[asyncio.Task[None]] = []
        self._about: dict[str, Any] = {}
        self._blank_line_due = False

    async def run(self, ticket: Ticket, sink: Sink | None = None) -> Reply:
        """Run the turn, streaming into the sink if there is one."""
        self._sink = sink
        self._prompt = _text("prompt", self._prompt).lstrip("\ufeff").strip()
        if not self._prompt:
            raise InputError("Prompt must be a non-empty string.")
        if not isinstance(self.signal, AbortSignal | None):
            raise InputError("signal must be the `.signal` of an AbortController.")
        profile = self.agent._active_profile()
        self._about = {"method": "stream" if sink else "ask", "profile_id": profile.id}

        outer = inside.get()
        ahead = None if self.conversation is None else self.conversation.join(ticket)
        try:
            if self.conversation is not None:
                inside.set((*outer, ticket))
            self._tell("request:start", prompt=self._prompt)
            with Abortable(self.signal) if self.signal else nullcontext():
                if ahead is not None:
                    await asyncio.wrap_future(ahead)
                reply = await self._converse(await self.agent._endpoint(profile), ticket)
        except BaseException as error:
            shown = error if isinstance(error, Exception) else AbortError("The call was stopped.")
            self.describe(shown)
            self._leave(ticket, outer)
            self._tell("request:error", prompt=self._prompt, error=shown)
            if shown is error:
                await self._heard()
            raise
        self._leave(ticket, outer)
        self._tell("request:end", prompt=self._prompt, response=reply)
        await self._heard()
        return reply

    def describe(self, error: Exception) -> None:
        """Put on an error what the turn has said, done and spent so far."""
        if isinstance(error, AgentError):
            error.steps = tuple(self._steps)
            error.usage = self._usage()
            error.text = self._steps[-1].text if self._steps else ""
            if self._exchange is not None and self._exchange.reader is not None:
                decoder = self._exchange.reader.decoder
                error.text = mend(str(decoder.text)) or error.text
                error.usage += decoder.usage

    async def _converse(self, endpoint: Endpoint, ticket: Ticket) -> Reply:
        agent, conversation = self.agent, self.conversation
        max_rounds = self._options.get("max_rounds")
        max_rounds = agent._max_rounds if max_rounds is None else positive("max_rounds", max_rounds)
        context = _text("context", self._options.get("context")).lstrip("\ufeff")
        prompt = Message("user", (Text(self._prompt),))
        asked = prompt
        if context.strip():
            asked = Message("user", (Text(f"{self._prompt}\n\n[Context]\n{context}"),))
        earlier = conversation.messages if conversation else ()
        messages = [*earlier, asked]
        tools = agent._tools
        if endpoint.profile.enabled_mcp_servers:
            tools = await agent._with_mcp_tools(tools, endpoint.profile)
        query = Query(
            await self._system(endpoint),
            messages,
            [tool.spec for tool in tools.values()],
            stream=self._sink is not None,
        )
        issuer = endpoint.issuer(query)

        while True:
            parts, step = await self._round(endpoint, query, issuer)
            if any(isinstance(part, ToolCall) for part in parts):
                parts = _identified(parts, messages, endpoint, tools)
                calls = tuple(part for part in parts if isinstance(part, ToolCall))
                step = replace(step, tool_calls=calls)
            self._steps.append(step)
            messages.append(Message("assistant", tuple(parts), issuer))
            if not step.tool_calls:
                break
            if len(self._steps) >= max_rounds:
                raise MaxRoundsError(
                    f"The model was still calling tools after {max_rounds} rounds. "
                    "Raise `max_rounds` if the task needs more."
                )
            messages.append(Message("tool", await self._run_tools(step, tools), issuer))

        await self._checkpoint()
        if conversation is not None:
            said = messages[len(earlier) + 1 :]
            if asked is not prompt and endpoint.wire.signs_prefix:
                # Without the context that they signed, the signatures would be refused.
                said = [replace(message, issuer="") for message in said]
            conversation.commit(ticket, [prompt, *said])
        steps = tuple(self._steps)
        return Reply(step.text, step.reasoning, step.stop_reason, self._usage(), steps, step.raw)

    async def _system(self, endpoint: Endpoint) -> str:
        layers = [endpoint.profile.system_prompt, self.agent._instructions]
        if self.conversation is not None:
            layers += [await self.agent._agents_md_text(), self.conversation.instructions]
        layers.append(_text("instructions", self._options.get("instructions")))
        return "\n\n".join([text for layer in layers if (text := layer.strip())])

    async def _round(
        self, endpoint: Endpoint, query: Query, issuer: str
    ) -> tuple[list[Part], Step]:
        if self.signal is not None:
            self.signal.raise_if_aborted()
        sink = self._sink
        self._blank_line_due = any(step.text for step in self._steps)
        emit = None
        if sink is not None:
            plain = self.agent._events.listener is None and not self._blank_line_due
            emit = sink.emit if plain else self._emit
        self._exchange = Exchange(self.agent._link, endpoint, emit, sink)
        result = await self._exchange.run(endpoint.request(query, issuer), self._retrying)
        self._exchange = None
        return result

    async def _run_tools(self, step: Step, tools: Mapping[str, Tool]) -> tuple[ToolResult, ...]:
        calls = step.tool_calls
        for call in calls:
            self._emit(call)
        await self._checkpoint()
        finished: dict[str, ToolResult] = {}

        async def run(call: ToolCall) -> None:
            self._tell("tool:start", name=call.name, call=call)
            result = finished[call.id] = await answer(call, tools)
            self._tell("tool:end", name=call.name, call=call, result=result)
            self._emit(result)

        try:
            await (run(calls[0]) if len(calls) == 1 else asyncio.gather(*map(run, calls)))
        finally:
            results = tuple(finished[call.id] for call in calls if call.id in finished)
            self._steps[-1] = replace(step, tool_results=results)
        return results

    async def _checkpoint(self) -> None:
        """Before anything that can't be undone, let a caller who means to stop do so."""
        if self._sink is not None:
            await self._sink.drained()
        if self.signal is not None:
            self.signal.raise_if_aborted()

    def _emit(self, event: StreamEvent) -> None:
        if self._sink is None:
            return
        if type(event) is Chunk:
            if self._blank_line_due:
                self._blank_line_due = False
                self._emit(Chunk("\n\n"))
            self._tell("token", chunk=event)
        self._sink.emit(event)

    def _retrying(self, attempt: int, delay: float, error: AgentError) -> None:
        self._tell("request:retry", prompt=self._prompt, attempt=attempt, delay=delay, error=error)

    def _tell(self, type: str, **payload: Any) -> None:
        events = self.agent._events
        if events.listener is not None and (task := events.emit(type, **self._about, **payload)):
            self._listening.append(task)

    async def _heard(self) -> None:
        """Let async listeners finish, or the last event could be lost with the caller's loop."""
        if self._listening:
            await asyncio.wait(self._listening)

    def _leave(self, ticket: Ticket, outer: tuple[Ticket, ...]) -> None:
        if self.conversation is not None:
            self.conversation.leave(ticket)
            inside.set(outer)

    def _usage(self) -> Usage:
        return sum((step.usage for step in self._steps), Usage())


def _identified(
    parts: list[Part], messages: list[Message], endpoint: Endpoint, tools: Mapping[str, Tool]
) -> list[Part]:
    """The parts with each call under its tool's own name, and an id that no other call has."""
    taken = {part.id for m in messages for part in m.parts if isinstance(part, ToolCall)}
    identified = []
    for part in parts:
        if isinstance(part, ToolCall):
            while not part.id or part.id in taken:
                part = replace(part, id=short_id(f"{len(taken)} {part.id}"))
            taken.add(part.id)
            if part.name not in tools:
                names = (name for name in tools if endpoint.wire.tool_name(name) == part.name)
                part = replace(part, name=next(names, part.name))
        identified.append(part)
    return identified


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | None):
        raise InputError(f"{name} must be a string, not {type(value).__name__}.")
    return value or ""


def positive(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return value

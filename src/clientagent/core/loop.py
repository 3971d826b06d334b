"""The tool loop: one prompt, as many rounds as the model needs, one reply.

Every way of asking ends here: plain or streamed, async or blocking, with a session or without.
"""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from clientagent.core import attachments, toolbox
from clientagent.core.budget import Caps, estimate_all
from clientagent.core.conversation import Conversation
from clientagent.core.exchange import Exchange
from clientagent.core.listeners import log
from clientagent.core.models import check_takes_tools
from clientagent.core.options import CallOptions
from clientagent.core.reporter import Reporter
from clientagent.core.route import Route
from clientagent.errors import (
    AgentError,
    LimitError,
    MaxRoundsError,
    NetworkError,
    OutageError,
    OutputError,
    ProviderError,
    RateLimitError,
)
from clientagent.messages import Message, Part, Reply, Step, Text, ToolCall, ToolResult, Usage
from clientagent.profiles import Profile
from clientagent.providers.codec import Decoder, Query
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.history import short_id
from clientagent.tools.output import Output, output_for
from clientagent.tools.tool import Tool
from clientagent.wire.jsontext import mend
from clientagent.wire.plaintext import clean_text

if TYPE_CHECKING:
    from clientagent.core.agent import Agent

_SCHEMA_REFUSED = re.compile(
    r"(?i)response_format|output_config|text\.format|mime type|json.?mode|structured output"
    r"|schema|grammar"
)


class Loop:
    """The rounds of one turn."""

    def __init__(
        self,
        agent: "Agent",
        conversation: Conversation | None,
        options: CallOptions,
        reporter: Reporter,
    ) -> None:
        self._agent = agent
        self._conversation = conversation
        self._options = options
        self._reporter = reporter
        self._steps: list[Step] = []
        self._spent: list[Usage] = []
        self._exchange: Exchange | None = None
        # Every message that is sent, and those of them that only served to mend an answer.
        self._turn: list[Message] = []
        self._repairs: list[Message] = []

    async def run(self, prompt: str, profile: Profile) -> tuple[Reply, list[Message]]:
        """The reply, and the turn as a conversation keeps it."""
        options, turn = self._options, self._turn
        wanted = options.get("output")
        output = None if wanted is None else output_for(wanted)
        route, tools, kept = await self._prepare(prompt, profile, output)
        max_rounds = options.get("max_rounds") or 16
        answer = None
        while True:
            self._check_caps(going_on=True)
            step = await self._round(route, tools, output)
            self._check_caps(going_on=bool(step.tool_calls))
            if route.forced and len(self._steps) == 1:
                _check_forced(route.forced, step)
            if step.tool_calls:
                if len(self._steps) - len(self._repairs) // 2 >= max_rounds:
                    raise MaxRoundsError(
                        f"The model was still calling tools after {max_rounds} rounds. "
                        "Raise `max_rounds` if the task needs more."
                    )
                turn.append(Message("tool", await self._run_tools(step, tools), turn[-1].issuer))
                continue
            try:
                answer = output and await self._read_answer(step, output)
                break
            except (ValueError, LimitError) as misfit:
                self._send_back(str(misfit))
                route.repairing = True

        await self._checkpoint()
        said = [m for m in turn[1:] if not any(m is repair for repair in self._repairs)]
        if (self._repairs or kept is not turn[0]) and route.endpoint.wire.signs_prefix:
            # Without all that they signed, the signatures would be refused.
            said = [replace(message, issuer="") for message in said]
        usage, steps = Usage.total(self._spent), tuple(self._steps)
        reply = Reply(step.text, step.reasoning, step.stop_reason, usage, steps, step.raw, answer)
        return reply, [kept, *said]

    def describe(self, error: AgentError) -> None:
        """Put on an error what the turn has said, done and spent so far."""
        error.steps = tuple(self._steps)
        error.text = self._steps[-1].text if self._steps else ""
        if self._exchange is not None and self._exchange.reader is not None:
            error.text = mend(str(self._exchange.reader.decoder.text)) or error.text
        error.usage = Usage.total(self._spent)

    async def _prepare(
        self, prompt: str, profile: Profile, output: Output | None
    ) -> tuple[Route, Mapping[str, Tool], Message]:
        agent, conversation, options = self._agent, self._conversation, self._options
        endpoint = await agent._endpoint(profile)
        given = options.get("attachments")
        files = await attachments.gather(given, agent._link, endpoint.carries) if given else ()
        kept = asked = Message("user", (Text(prompt), *files))
        if (context := options.get("context")) and (context := clean_text(context)).strip():
            asked = Message("user", (Text(f"{prompt}\n\n[Context]\n{context}"), *files))
        self._turn.append(asked)

        tools = agent._tools
        if profile.enabled_mcp_servers:
            tools = await agent._with_mcp_tools(tools, profile)
        if tools and endpoint.preset.embedded:
            await check_takes_tools(agent._link, endpoint, profile.model)
        instructions: list[str | None] = [agent._instructions]
        if conversation is not None:
            instructions += [await agent._agents_md_text(), conversation.instructions]
        instructions += [options.get("instructions"), output.instructions if output else None]
        route = Route(agent, conversation, options, self._turn, tools, output)
        route.begin(endpoint, instructions)
        if conversation is not None and route.left_out:
            turns = sum(m.role == "user" for m in conversation.messages[: route.left_out])
            self._reporter.tell("session:trimmed", turns=turns)
        return route, tools, kept

    async def _round(self, route: Route, tools: Mapping[str, Tool], output: Output | None) -> Step:
        """Get the model's next message, from a fallback profile if need be."""
        reporter = self._reporter
        while True:
            if signal := self._options.get("signal"):
                signal.raise_if_aborted()
            endpoint, query = route.endpoint, route.query(reporter.sink is not None)
            issuer = endpoint.issuer(query)
            emit = reporter.begin_round(any(step.text for step in self._steps), output)
            exchange = self._exchange = Exchange(self._agent._link, endpoint, emit, reporter.sink)
            try:
                with self._agent._tracer.round(endpoint, query) as record:
                    parts, step = await exchange.run(endpoint.request(query, issuer), reporter)
                    parts, step = self._finished(parts, step, endpoint, tools)
                    record(step)
                break
            except BaseException as error:
                if exchange.reader is not None:
                    self._spend_unfinished(exchange.reader.decoder, endpoint, query)
                if query.output is not None and _refuses_schema(error):
                    route.constrained = False
                elif not await self._fell_back(route, error):
                    raise
        self._exchange = None
        reporter.end_round()
        self._steps.append(step)
        self._turn.append(Message("assistant", tuple(parts), issuer))
        return step

    async def _fell_back(self, route: Route, error: BaseException) -> bool:
        if not isinstance(error, OutageError | RateLimitError | NetworkError):
            return False
        assert self._exchange is not None
        spoken = self._exchange.spoken or any(step.text for step in self._steps)
        if (spoken and self._reporter.sink is not None) or not await route.fall_back():
            return False
        log.info("Falling back to profile %r: %s", route.endpoint.profile.id, error)
        self._reporter.tell("request:fallback", to=route.endpoint.profile.id, error=error)
        return True

    def _finished(
        self, parts: list[Part], step: Step, endpoint: Endpoint, tools: Mapping[str, Tool]
    ) -> tuple[list[Part], Step]:
        """The round with its cost, and its calls as the app knows them."""
        calls: tuple[ToolCall, ...] = ()
        if any(isinstance(part, ToolCall) for part in parts):
            earlier = self._conversation.messages if self._conversation else ()
            parts = _identified(parts, [*earlier, *self._turn], endpoint, tools)
            calls = tuple(part for part in parts if isinstance(part, ToolCall))
        usage = self._spend(step.usage, endpoint, step.raw)
        log.debug("The reply stopped with %r, after %s tokens", step.stop_reason, usage.counts[:2])
        return parts, Step(step.text, step.reasoning, calls, (), step.stop_reason, usage, step.raw)

    def _spend(self, usage: Usage, endpoint: Endpoint, raw: Any = None) -> Usage:
        usage = endpoint.priced(usage, self._agent._price, raw)
        self._spent.append(usage)
        if self._conversation is not None:
            self._conversation.spent.append(usage)
        return usage

    def _spend_unfinished(self, decoder: Decoder, endpoint: Endpoint, query: Query) -> None:
        """Most wires report usage last, so a reply that is stopped would slip past any cap."""
        if (counts := decoder.usage.counts)[0]:
            self._spend(decoder.usage, endpoint)
        said = f"{decoder.reasoning}{decoder.text}"
        if said and self._conversation is not None and (caps := self._conversation.caps):
            sent = 0 if counts[0] else estimate_all(query.system, *query.earlier, *query.turn)
            caps.unreported += max(0, round(sent + estimate_all(said)) - (counts[1] or 0))

    def _check_caps(self, going_on: bool) -> None:
        tokens, cost = self._options.get("token_cap"), self._options.get("cost_cap")
        if tokens or cost:
            Caps("turn", tokens, cost).check(self._spent, going_on)
        if self._conversation is not None and self._conversation.caps is not None:
            self._conversation.caps.check(self._conversation.spent, going_on)

    async def _read_answer(self, step: Step, output: Output) -> Any:
        if step.stop_reason == "length":
            if " " in step.text.strip() and not re.search(r"[{\[<`]", step.text):
                raise ValueError("it is prose, and not JSON")  # More tokens would not help.
            raise OutputError("The answer was cut off by the token limit. Raise `max_tokens`.")
        if step.stop_reason == "refusal":
            raise OutputError(f"The model refused to answer. {step.text[:500]}".strip())
        return await output.read(step.text)

    def _send_back(self, problem: str) -> None:
        retries = self._options.get("output_retries")
        if (attempts := len(self._repairs) // 2 + 1) > (2 if retries is None else retries):
            raise OutputError(
                f"The model's answer does not fit the type asked for, after {attempts} "
                f"attempt{'s' * (attempts > 1)}: {problem[:1000]}"
            ) from None
        words = f"That answer does not fit the schema: {problem[:1000]}\nGive the corrected JSON."
        self._turn.append(Message("user", (Text(mend(words)),)))
        self._repairs += self._turn[-2:]

    async def _run_tools(self, step: Step, tools: Mapping[str, Tool]) -> tuple[ToolResult, ...]:
        calls, reporter = step.tool_calls, self._reporter
        for call in calls:
            reporter.emit(call)
        await self._checkpoint()
        # One by one, since a person may be asked.
        approve = self._options.get("approve")
        if self._options.get("tool_choice") == "none":  # Some servers ignore it.
            approve = _no_tools
        denials = {call.id: await toolbox.denial(call, tools, approve) for call in calls}
        finished: dict[str, ToolResult] = {}

        async def run(call: ToolCall) -> None:
            reporter.tell("tool:start", name=call.name, call=call)
            with self._agent._tracer.tool(call) as record:
                result = finished[call.id] = denials[call.id] or await toolbox.answer(call, tools)
                record(result)
            reporter.tell("tool:end", name=call.name, call=call, result=result)
            reporter.emit(result)

        try:
            if signal := self._options.get("signal"):
                signal.raise_if_aborted()
            await (run(calls[0]) if len(calls) == 1 else asyncio.gather(*map(run, calls)))
        finally:
            results = tuple(finished[call.id] for call in calls if call.id in finished)
            self._steps[-1] = replace(step, tool_results=results)
        return results

    async def _checkpoint(self) -> None:
        """Before anything that can't be undone, let a caller who means to stop do so."""
        if self._reporter.sink is not None:
            await self._reporter.sink.drained()
        if signal := self._options.get("signal"):
            signal.raise_if_aborted()


def _check_forced(choice: str, step: Step) -> None:
    """Some servers ignore `tool_choice`, and the model then makes up what the tool would say."""
    called = any(choice in ("required", call.name) for call in step.tool_calls)
    if not called and step.stop_reason != "refusal":
        cut = step.stop_reason == "length"
        raise OutputError(
            f"The model did not make the call that tool_choice={choice!r} demands. "
            + ("Raise `max_tokens`." if cut else "Ask for it in the prompt, or use another model.")
        )


def _no_tools(call: ToolCall) -> str:
    return "Answer without tools."


def _refuses_schema(error: BaseException) -> bool:
    """Many models take no schema, or not this one. The answer is validated all the same."""
    return (
        type(error) is ProviderError
        and error.status in (400, 422)
        and bool(_SCHEMA_REFUSED.search(str(error)))
    )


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
            if part.name in tools and tools[part.name].server:
                part = replace(part, server=tools[part.name].server)
        identified.append(part)
    return identified

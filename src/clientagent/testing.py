"""A scripted provider, for testing an app with no network.

    provider = ScriptedProvider(call("forecast", city="Oslo"), "Take a coat.")
    agent = provider.agent()

It is a transport that speaks the chat wire, so everything above the socket runs for real.
A request that is for no model, such as one to an MCP server, goes to the network.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from clientagent.core.agent import Agent, AgentOptions
from clientagent.hosts import current_host
from clientagent.messages import Json, StopReason, ToolCall, Usage
from clientagent.ports import Receiver, Request
from clientagent.profiles import Profile
from clientagent.wire.jsontext import dumps, loads

__all__ = ["Answer", "Failure", "ScriptedProvider", "call"]

_FINISH = {"end": "stop", "length": "length", "refusal": "content_filter", "other": "other"}


@dataclass(frozen=True, slots=True)
class Answer:
    """One scripted reply. With `cut_off`, the connection closes before it is finished."""

    text: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    stop_reason: StopReason = "end"
    usage: Usage | None = None
    cut_off: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    """One scripted HTTP error. Where it is retried, it is retried at once."""

    status: int
    message: str = "Scripted failure"


Line: TypeAlias = str | ToolCall | Sequence[ToolCall] | Answer | Failure


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted call of a tool. A list of them is one round of parallel calls."""
    return ToolCall("", name, arguments)


class ScriptedProvider:
    """Answers each request with the script's next line, or with what a function makes of it."""

    profile = Profile(
        id="scripted", provider="scripted", model="scripted", base_url="https://scripted.invalid"
    )

    def __init__(self, *script: Line | Callable[[Json], Line]) -> None:
        self.script = deque(script)
        """The lines not yet used."""
        self.requests: list[Json] = []
        """The body of each request so far, in OpenAI's chat format."""
        self._network = current_host().transport()

    def agent(self, **options: Unpack[AgentOptions]) -> Agent:
        """An agent that talks to this provider, and never touches the user's settings."""
        defaults: AgentOptions = {"storage_type": "memory", "transport": self}
        return Agent(current_host(), self.profile, **(defaults | options))

    async def send(self, request: Request, receiver: Receiver) -> None:
        if (body := _for_a_model(request)) is None:
            await self._network.send(request, receiver)
            return
        self.requests.append(body)
        if not self.script:
            raise AssertionError(f"The script has no line for request {len(self.requests)}.")
        line = self.script.popleft()
        line = line(body) if callable(line) else line
        if isinstance(line, Failure):
            receiver.start(line.status, {"retry-after": "0"})
            reads = [dumps({"error": {"message": line.message}})]
        else:
            receiver.start(200, {})
            reads = _streamed(_answer(line)) if body.get("stream") else _plain(_answer(line))
        for read in reads:
            await asyncio.sleep(0)
            if (pause := receiver.feed(read)) is not None:
                await pause

    async def close(self) -> None:
        await self._network.close()


def _for_a_model(request: Request) -> Json | None:
    """The body, whatever its wire: a test that names another profile must spend no money."""
    with suppress(ValueError):
        body: Json = loads(request.body or b"")
        if body.keys() & {"messages", "input", "contents"}:
            return body
    return None


def _answer(line: str | ToolCall | Sequence[ToolCall] | Answer) -> Answer:
    if isinstance(line, str):
        return Answer(line)
    if isinstance(line, Answer):
        return line
    calls = [line] if isinstance(line, ToolCall) else line
    if not (isinstance(calls, Sequence) and all(isinstance(c, ToolCall) for c in calls)):
        raise TypeError(
            "A script's line is text, a `call`, a list of calls, an `Answer` or a `Failure`, "
            f"not {line!r}."
        )
    return Answer(tool_calls=calls)


def _calls(answer: Answer) -> list[Json]:
    return [
        {"index": index, "id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
        for index, c in enumerate(answer.tool_calls)
    ]


def _ending(answer: Answer, **choice: Json) -> Json:
    usage = answer.usage or Usage()
    return {
        "choices": [{**choice, "finish_reason": _FINISH[answer.stop_reason]}],
        "usage": {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens},
    }


def _plain(answer: Answer) -> list[bytes]:
    message = {"content": answer.text, "reasoning": answer.reasoning, "tool_calls": _calls(answer)}
    body = dumps(_ending(answer, message=message))
    return [body[:-1] if answer.cut_off else body]


def _streamed(answer: Answer) -> list[bytes]:
    deltas: list[Json] = [
        {field: word}
        for field, text in (("reasoning", answer.reasoning), ("content", answer.text))
        for word in re.findall(r"\s*\S+|\s+", text)
    ]
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    if not answer.cut_off:
        events.append(_ending(answer, delta={"tool_calls": _calls(answer)}))
    return [b"data: %b\n\n" % dumps(event) for event in events]

"""A conversation and its replies, as values that belong to no provider.

A part's `state` is what its provider wants back untouched: a signature, encrypted reasoning, an
item id. `Message.issuer` says who that is, and nobody else is ever sent it.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
StopReason: TypeAlias = Literal["end", "length", "refusal", "other"]


@dataclass(frozen=True, slots=True)
class Text:
    """Words that a person sees."""

    text: str
    state: Json | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The model's thinking. The text is empty where the provider hides it."""

    text: str
    state: Json | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Opaque:
    """Something that only its issuer understands, such as a tool that the provider ran."""

    state: Json = field(repr=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The model's request to run a tool. `problem` says why its arguments were unreadable."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"

    id: str
    name: str
    arguments: Json
    problem: str | None = None
    state: Json | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model is told about one of its calls."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"

    call_id: str
    name: str
    content: str
    is_error: bool = False


Part: TypeAlias = Text | Reasoning | Opaque | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a transcript. A `tool` message answers every call of the one before it."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    issuer: str = ""
    # The message as last sent, so that a long conversation is not encoded anew for each request.
    encoded: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `parameters` is a JSON Schema of an object."""

    name: str
    description: str
    parameters: Json
    encoded: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens spent, cached and reasoning ones included. `None` means not reported."""

    input_tokens: int | None = None
    output_tokens: int | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
        )


def _sum(a: int | None, b: int | None) -> int | None:
    return b if a is None else a if b is None else a + b


@dataclass(frozen=True, slots=True)
class Step:
    """One round of a turn: what the model said, and the tools that ran because of it."""

    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    tool_results: tuple[ToolResult, ...]
    stop_reason: StopReason
    usage: Usage
    raw: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer to one prompt. `text`, `reasoning` and `raw` are those of the last round."""

    text: str
    reasoning: str
    stop_reason: StopReason
    usage: Usage
    steps: tuple[Step, ...] = field(repr=False)
    raw: Any = field(repr=False)
    output: Any = None

    def __str__(self) -> str:
        return self.text

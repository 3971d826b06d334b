"""A conversation and its replies, as values that belong to no provider.

A part's `state` is what its provider wants back untouched: a signature, encrypted reasoning, an
item id. `Message.issuer` says who that is, and nobody else is ever sent it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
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
class Attachment:
    """A file for the model: its bytes, or a URL that the provider fetches."""

    media_type: str = ""
    data: bytes = field(default=b"", repr=False)
    url: str = field(default="", repr=False)
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes | bytearray | memoryview):
            raise TypeError(f"An attachment's data is bytes, not {type(self.data).__name__}.")
        object.__setattr__(self, "data", bytes(self.data))
        # `mimetypes` gives `None` for a name that it does not know.
        object.__setattr__(self, "media_type", self.media_type or "")


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The model's request to run a tool.

    `problem` says why its arguments were unreadable, and `server` which MCP server has the tool.
    """

    type: ClassVar[Literal["tool_call"]] = "tool_call"

    id: str
    name: str
    arguments: Json
    problem: str | None = None
    state: Json | None = field(default=None, repr=False)
    server: str = ""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model is told about one of its calls."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"

    call_id: str
    name: str
    content: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()


Part: TypeAlias = Text | Attachment | Reasoning | Opaque | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a transcript. A `tool` message answers every call of the one before it."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    issuer: str = ""
    # The message as last sent, so that a long conversation is not encoded anew for each request.
    encoded: dict[str, list[bytes]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `parameters` is a JSON Schema of an object."""

    name: str
    description: str
    parameters: Json
    encoded: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Model:
    """A model on offer. `id` is what a profile's `model` takes."""

    id: str
    name: str


@dataclass(frozen=True, slots=True)
class OutputSpec:
    """The JSON Schema of a typed answer, with an object at its root."""

    schema: Json
    # The schema cut down to what strict decoders take, if that still admits a right answer.
    closed: Json | None
    # Whether `closed` lost nothing and requires every property, as OpenAI's strict mode demands.
    strict: bool


class _Cost:
    """A field that may be given as a function, since the price list takes long to load."""

    def __get__(self, usage: "Usage | None", owner: object = None) -> float | None:
        if usage is None:
            return None
        cost: float | Callable[[], float | None] | None = vars(usage)["cost"]
        if callable(cost):
            cost = vars(usage)["cost"] = cost()
        return cost

    def __set__(self, usage: "Usage", cost: float | Callable[[], float | None] | None) -> None:
        vars(usage)["cost"] = cost


@dataclass(frozen=True)
class Usage:
    """What was spent. `None` means not known.

    `input_tokens` includes those read from and written to the provider's cache, `output_tokens`
    includes reasoning, and `cost` is in US dollars.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: _Cost = _Cost()

    @property
    def counts(self) -> tuple[int | None, int | None, int | None, int | None, int | None]:
        """The five counts of tokens, in the order of the fields."""
        return (
            self.input_tokens,
            self.output_tokens,
            self.cached_tokens,
            self.cache_write_tokens,
            self.reasoning_tokens,
        )

    @staticmethod
    def total(usages: "list[Usage]") -> "Usage":
        """The sum. It has a cost only if every part has one."""
        if len(usages) < 2:
            return usages[0] if usages else Usage()
        a, b, c, d, e = map(_sum, zip(*[usage.counts for usage in usages], strict=True))
        return Usage(a, b, c, d, e, partial(_total_cost, tuple(usages)))


def _sum(counts: tuple[int | None, ...]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _total_cost(usages: tuple[Usage, ...]) -> float | None:
    costs = [cost for usage in usages if (cost := usage.cost) is not None]
    return sum(costs) if len(costs) == len(usages) else None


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

"""What a caller can watch: a stream's pieces, and the events of `on_event`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from clientagent.messages import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Chunk:
    """The next piece of visible text. `raw` is the provider's event that carried it."""

    type: ClassVar[Literal["text"]] = "text"

    text: str
    raw: Any = field(default=None, repr=False)

    @property
    def delta(self) -> str:
        """The same as `text`."""
        return self.text


@dataclass(frozen=True, slots=True)
class ReasoningChunk:
    """The next piece of the model's readable thinking."""

    type: ClassVar[Literal["reasoning"]] = "reasoning"

    text: str
    raw: Any = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class PartialOutput:
    """A typed answer as far as it has come: plain JSON values, not yet validated."""

    type: ClassVar[Literal["output"]] = "output"

    value: Any


StreamEvent: TypeAlias = Chunk | ReasoningChunk | ToolCall | ToolResult | PartialOutput


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in an agent, such as `request:start` or `profile:saved`."""

    type: str
    payload: dict[str, Any]

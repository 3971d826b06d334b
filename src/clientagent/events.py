"""What a caller can watch: a stream's pieces, and the events of `on_event`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from clientagent.messages import ToolCall, ToolResult


@dataclass(frozen=True, slots=True, init=False)
class Chunk:
    """The next piece of visible text. `raw` is the provider's event that carried it."""

    type: ClassVar[Literal["text"]] = "text"

    text: str
    raw: Any = field(repr=False)
    # The JSON that `raw` was read from, if known, which spares a page writing it again.
    _source: bytes = field(repr=False, compare=False)

    def __init__(self, text: str, raw: Any = None, _source: bytes = b"") -> None:
        # One is made for each word, and a frozen class's usual way takes twice as long.
        _set_text(self, text)
        _set_raw(self, raw)
        _set_source(self, _source)

    @property
    def delta(self) -> str:
        """The same as `text`."""
        return self.text


_set_text, _set_raw, _set_source = (vars(Chunk)[name].__set__ for name in Chunk.__slots__)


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

"""What servers send, as values. A result's `raw` is the whole JSON-RPC response."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from clientagent.messages import Json
from clientagent.wire.jsontext import dumps, mend

T = TypeVar("T")


def text_of(value: Any) -> str:
    """A field that should be text, whatever the server made of it."""
    return mend(value) if isinstance(value, str) else ""


def object_of(value: Any) -> Json:
    """A field that should be an object."""
    return value if isinstance(value, dict) else {}


def list_of(value: Any, kind: type[T]) -> list[T]:
    """A field that should be a list of one kind of thing."""
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


@dataclass(frozen=True, slots=True)
class McpInfo:
    """What a server says about itself, and how it was reached."""

    name: str
    version: str
    protocol_version: str
    transport: str
    capabilities: Json
    instructions: str = field(repr=False)
    raw: Json = field(repr=False)


@dataclass(frozen=True, slots=True)
class McpTool:
    """A server's tool. `raw` is its whole definition."""

    name: str
    description: str
    input_schema: Json = field(repr=False)
    raw: Json = field(repr=False)

    @classmethod
    def of(cls, raw: Json) -> "McpTool":
        about = text_of(raw.get("description") or raw.get("title"))
        return cls(text_of(raw.get("name")), about, object_of(raw.get("inputSchema")), raw)


@dataclass(frozen=True, slots=True)
class McpItem:
    """A resource, a template of resources, or a prompt, which has no `uri`."""

    name: str
    description: str
    uri: str
    raw: Json = field(repr=False)

    @classmethod
    def of(cls, raw: Json) -> "McpItem":
        uri = text_of(raw.get("uri") or raw.get("uriTemplate"))
        return cls(text_of(raw.get("name")), text_of(raw.get("description")), uri, raw)


class McpList(list[T]):
    """The items of every page. `raw` is the last response, with all of them in its result."""

    def __init__(self, items: Iterable[T], raw: Json) -> None:
        super().__init__(items)
        self.raw = raw


@dataclass(frozen=True, slots=True)
class McpResult:
    """A server's answer. `content` has the blocks of a tool result, a resource or a prompt."""

    raw: Json

    @property
    def result(self) -> Json:
        """The response's `result`."""
        return object_of(self.raw["result"])

    @property
    def content(self) -> list[Json]:
        """The blocks, as the server sent them."""
        result = self.result
        if "messages" in result:
            return [object_of(item.get("content")) for item in list_of(result["messages"], dict)]
        return list_of(result.get("content", result.get("contents")), dict)

    @property
    def structured(self) -> Any:
        """A tool's structured result, or `None`."""
        return self.result.get("structuredContent")

    @property
    def is_error(self) -> bool:
        """Whether the tool says that it failed."""
        return bool(self.result.get("isError"))

    @property
    def text(self) -> str:
        """The text of the blocks, a line apart. Where there is none, `structured` as JSON."""
        blocks = (object_of(block.get("resource", block)) for block in self.content)
        texts = [text_of(block["text"]) for block in blocks if "text" in block]
        if not texts and self.structured is not None:
            return dumps(self.structured).decode()
        return "\n".join(texts)


@dataclass(frozen=True, slots=True)
class McpProgress:
    """How far a call has come. `total` is `None` if the server does not know it."""

    progress: float
    total: float | None
    message: str


@dataclass(frozen=True, slots=True)
class Elicitation:
    """A server's question to the user: a form to fill in (`schema`), or a page to visit (`url`)."""

    server: str
    message: str
    schema: Json
    url: str

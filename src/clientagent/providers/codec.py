"""What a wire's codec is: it writes a request's JSON, and reads a reply's into neutral parts."""

import math
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from clientagent.errors import LimitError
from clientagent.events import Chunk, ReasoningChunk, StreamEvent
from clientagent.messages import (
    Attachment,
    Json,
    Message,
    Model,
    OutputSpec,
    Part,
    StopReason,
    ToolCall,
    ToolSpec,
    Usage,
)
from clientagent.profiles import Profile
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import Base64, dumps, loads, mend

Effort: TypeAlias = Literal["none", "low", "medium", "high"]

MAX_ARGUMENT_DEPTH = 100
IMAGES = frozenset(("image/png", "image/jpeg", "image/gif", "image/webp"))
PDF = "application/pdf"
# The values of `tool_choice` that are no tool's name.
MODES = ("auto", "none", "required")
# What Google documents in place of the thought signature of a call that Gemini did not make.
UNSIGNED = "skip_thought_signature_validator"
# For the models that are given a number of tokens to think with, and not a level.
THINKING_TOKENS: dict[Effort, int] = {"none": 0, "low": 2048, "medium": 8192, "high": 24576}


@dataclass(slots=True)
class Query:
    """What one request asks of a model, on any wire."""

    system: str
    # The whole turns before this one, and this one so far.
    earlier: Sequence[Message]
    turn: Sequence[Message]
    tools: Sequence[ToolSpec]
    stream: bool
    # `auto`, `none`, `required`, or a tool's name.
    tool_choice: str | None = None
    effort: Effort | None = None
    output: OutputSpec | None = None
    # How many messages before `earlier` are not sent.
    left_out: int = 0
    # Whether a later request is likely to begin with all of this one, or with its system prompt.
    sent_again: bool = False
    system_sent_again: bool = False

    def settings(self) -> tuple[object, ...]:
        """All that `Wire.body` and the tools' declarations are made from."""
        asked = (self.system, self.tools, self.stream, self.tool_choice, self.effort, self.output)
        return (*asked, self.sent_again, self.system_sent_again)


class Reported(Exception):
    """The provider reported an error inside a successful response."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class Trickle:
    """Text that arrives in pieces. Each is passed on at once, but for half a character."""

    def __init__(self, emit: Callable[[StreamEvent], None] | None, visible: bool) -> None:
        self._visible = visible
        self._emit = emit
        self._pieces: list[str] = []
        self._half = ""
        self.source = b""
        """The JSON of the event that is being read, if it was well-formed."""

    def add(self, text: str, raw: Any) -> None:
        if self._half or not text.isascii():
            text, self._half = self._half + text, ""
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._half = text[:-1], text[-1]
            text = mend(text)
        if text:
            self._pieces.append(text)
            if (emit := self._emit) is not None:
                emit(Chunk(text, raw, self.source) if self._visible else ReasoningChunk(text, raw))

    def complete(self, whole: str, raw: Any) -> None:
        """Pass on the end of the text that no piece carried: for a plain reply, all of it."""
        self._half, self.source = "", b""
        so_far = str(self)
        if whole.startswith(so_far):
            self.add(whole[len(so_far) :], raw)

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def __str__(self) -> str:
        return "".join(self._pieces) + self._half


class Decoder(ABC):
    """Reads one reply, whole or event by event.

    It may trust the shape of the JSON: its caller turns the `TypeError` or the like of a wrong
    shape into a `BadReplyError`.
    """

    # Set once the wire has said why the reply ended, and so that it is whole.
    stop: StopReason | None = None
    # Set once the wire has said that nothing more will come.
    closed = False
    usage = Usage()
    raw: Any = None

    def __init__(self, profile: Profile, emit: Callable[[StreamEvent], None] | None) -> None:
        self.profile = profile
        self.text = Trickle(emit, visible=True)
        self.reasoning = Trickle(emit, visible=False)

    @abstractmethod
    def event(self, event: Json) -> None:
        """Take one event of a stream, passing its text to `text` and `reasoning`."""

    @abstractmethod
    def whole(self, reply: Json) -> None:
        """Take a plain reply. Leave `stop` unset if this is no reply of the wire."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """The finished reply."""

    def done(self) -> None:
        """Take a `[DONE]` marker. Only on chat does it say that the reply is whole."""
        self.closed = True


class Wire(ABC):
    """One protocol for talking to a model."""

    decoder: ClassVar[type[Decoder]]
    # The field of a request that lists the conversation.
    history_field: ClassVar[str]
    # The names of tools that the wire allows.
    names: ClassVar[re.Pattern[str]] = re.compile(r"[a-zA-Z0-9_-]{1,64}")
    # Whether a signature holds only while all that was sent before it stays the same.
    signs_prefix: ClassVar[bool] = False
    # Whether opaque state is refused from any account but the one that was given it.
    seals_to_account: ClassVar[bool] = False
    # The kinds of file that it carries as bytes, and as a URL.
    files: ClassVar[frozenset[str]] = IMAGES | {PDF}
    links: ClassVar[frozenset[str]] = IMAGES | {PDF}

    @abstractmethod
    def path(self, base: str, model: str, stream: bool) -> str:
        """The endpoint's path (and query), given the base URL's."""

    def headers(self, key: str, in_page: bool) -> dict[str, str]:
        """The wire's own headers. A page may send only what the provider's CORS policy lists."""
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, query: Query, profile: Profile, preset: Preset) -> Json:
        """The request but for its conversation and tools."""

    @abstractmethod
    def message(self, message: Message, preset: Preset) -> list[Json]:
        """A message's entries in the conversation. Any state on its parts is this provider's."""

    @abstractmethod
    def tool(self, tool: ToolSpec) -> Json:
        """A tool's declaration."""

    def tools(self, declarations: bytes) -> bytes:
        """The entries of the request's `tools`, given the declarations joined by commas."""
        return declarations

    @abstractmethod
    def models_path(self, base: str, cursor: str) -> str:
        """The path (and query) of one page of the list of models."""

    def models(self, page: Any) -> tuple[list[Model], str]:
        """A page's models, and the cursor of the next if there is one."""
        listed = page if isinstance(page, list) else page["data"] or []
        models = [named_model(m["id"], m.get("display_name") or m.get("name")) for m in listed]
        more = isinstance(page, dict) and page.get("has_more")
        return models, str(page["last_id"]) if more else ""

    def schema_with_tools(self, model: str) -> bool:
        """Whether the model still calls tools while its answer is held to a schema."""
        return True

    def unsigned_call(self, preset: Preset) -> Json | None:
        """The state for another model's call in the turn under way, where a call needs one."""
        return None

    def tool_name(self, name: str) -> str:
        """A tool's own name if the wire allows it, or else a like one that no other tool gets."""
        if self.names.fullmatch(name):
            return name
        stem = re.sub(r"^(?![a-zA-Z_])|[^a-zA-Z0-9_-]", "_", name)
        return f"{stem[:55]}_{zlib.crc32(dumps(name)):08x}"


def without_none(**fields: Any) -> Json:
    """The fields that are set."""
    return {name: value for name, value in fields.items() if value is not None}


def named_model(id: str, name: str | None) -> Model:
    return Model(mend(id), mend(name or id))


def in_base64(file: Attachment) -> Base64:
    return Base64("", file.data)


def as_url(file: Attachment) -> str | Base64:
    """The file's own URL, or a `data:` URL of its bytes."""
    return file.url or Base64(f"data:{file.media_type};base64,", file.data)


def count(value: Any) -> int | None:
    """A token count, if this is one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None


def total(*values: Any) -> int | None:
    """The sum of the token counts that were reported, if any was."""
    counts = [number for value in values if (number := count(value)) is not None]
    return sum(counts) if counts else None


def tool_call(id: Any, name: Any, arguments: Any, state: Json | None = None) -> ToolCall:
    """A call from arguments as providers send them: JSON text, an object, or nothing."""
    problem = None
    try:
        if isinstance(arguments, str):
            arguments = loads(arguments) if arguments.strip() else None
        if isinstance(arguments, str):  # Some models encode their arguments twice.
            arguments = loads(arguments)
        arguments = _mended({} if arguments is None else arguments, MAX_ARGUMENT_DEPTH)
        if not isinstance(arguments, dict):
            problem = "The arguments must be a JSON object."
    except ValueError as error:
        problem = f"The arguments are not valid JSON: {error}."
    except (LimitError, RecursionError):
        problem = f"The arguments are nested more than {MAX_ARGUMENT_DEPTH} deep."
    call_id, name = mend(str(id or "")), mend(str(name or ""))
    return ToolCall(call_id, name, {} if problem else arguments, problem, state)


def _mended(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return mend(value)
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {mend(key): _mended(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_mended(item, depth - 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number")
    return value

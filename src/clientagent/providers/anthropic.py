"""Anthropic's Messages API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from clientagent.errors import InputError
from clientagent.events import StreamEvent
from clientagent.messages import (
    Attachment,
    Json,
    Message,
    Opaque,
    Part,
    Reasoning,
    StopReason,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from clientagent.profiles import Profile
from clientagent.providers.codec import (
    PDF,
    THINKING_TOKENS,
    Decoder,
    Effort,
    Query,
    Wire,
    count,
    in_base64,
    tool_call,
    total,
    without_none,
)
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import mend

_STOPS: dict[str, StopReason] = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use"), "end"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "refusal": "refusal",
}
# Each kind of delta: the field that carries it, and the kind of block that it implies.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "tool_use"),
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# `max_tokens` is required, and more than the model can give is refused. The first match counts.
_DEFAULT_MAX_TOKENS = (
    (re.compile(r"claude-3-(haiku|sonnet|opus)"), 4096),
    (re.compile(r"claude-3[-.]5"), 8192),
    (re.compile(r"claude"), 32000),
    (re.compile(r""), 8192),
)
# From 4.6 on, models take a level of effort, and later ones refuse a number of tokens.
_THINKS_BY_LEVEL = re.compile(r"claude-[a-z]+-(4[-.][6-9](?!\d)|[5-9])|claude-mythos")
# From 4.7 on, they refuse a temperature.
_NO_TEMPERATURE = re.compile(r"claude-[a-z]+-(4[-.][7-9](?!\d)|[5-9])|claude-mythos")
_ALWAYS_THINKS = re.compile(r"claude-(fable|mythos|(opus|sonnet)-(5[-.][5-9](?!\d)|[6-9]))")
_NEVER_FORCED = re.compile(r"claude-((fable|mythos)-5[-.][1-9]|(opus|sonnet)-5[-.][5-9])(?!\d)")
_LEAST_THINKING = 1024
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
# Writing to the cache costs a quarter more, and reading from it a tenth.
_CACHE = {"type": "ephemeral"}


@dataclass(slots=True)
class _Block:
    start: Json
    deltas: dict[str, list[str]] = field(default_factory=dict)

    def joined(self, name: str) -> str:
        return mend((self.start.get(name) or "") + "".join(self.deltas.get(name, ())))

    def part(self) -> Part:
        block = self.start
        match block.get("type"):
            case "text":
                return Text(self.joined("text"))
            case "thinking":
                return Reasoning(self.joined("thinking"), {"signature": self.joined("signature")})
            case "redacted_thinking":
                return Reasoning("", block)
        call = tool_call(
            block.get("id"), block.get("name"), self.joined("partial_json") or block.get("input")
        )
        if block.get("type") == "tool_use":
            return call
        return Opaque(block | {"input": call.arguments} if "input" in block else block)


class AnthropicDecoder(Decoder):
    def __init__(self, profile: Profile, emit: Callable[[StreamEvent], None] | None) -> None:
        super().__init__(profile, emit)
        self._blocks: list[_Block] = []
        self._open: dict[Any, _Block] = {}
        self._counts: Json = {}

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                delta = event.get("delta") or {}
                if known := _DELTAS.get(delta.get("type") or "text_delta"):
                    name, kind = known
                    index = event.get("index") or 0
                    block = self._open.get(index) or self._start(index, {"type": kind})
                    piece = delta.get(name) or ""
                    block.deltas.setdefault(name, []).append(piece)
                    self._pass_on(name, piece, event)
            case "content_block_start":
                start = event.get("content_block") or {}
                self._start(event.get("index") or 0, start)
                if (kind := str(start.get("type"))) in ("text", "thinking"):
                    self._pass_on(kind, start.get(kind) or "", event)
            case "message_start":
                message = event.get("message") or {}
                self._blocks += [_Block(block) for block in message.get("content") or ()]
                self._count(message.get("usage"))
            case "message_delta":
                self.raw = event
                self._count(event.get("usage"))
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self.stop = _STOPS.get(reason, "other")
            case "message_stop":
                self.stop = self.stop or "end"
                self.closed = True

    def whole(self, reply: Json) -> None:
        if isinstance(reply.get("content"), list) or reply.get("stop_reason"):
            self._blocks = [_Block(block) for block in reply.get("content") or ()]
            self._count(reply.get("usage"))
            self.stop = _STOPS.get(reply.get("stop_reason") or "end_turn", "other")

    def parts(self) -> list[Part]:
        return [block.part() for block in self._blocks]

    def _start(self, index: Any, start: Json) -> _Block:
        block = self._open[index] = _Block(start)
        self._blocks.append(block)
        return block

    def _pass_on(self, name: str, piece: str, event: Json) -> None:
        if name == "text":
            self.text.add(piece, event)
        elif name == "thinking":
            self.reasoning.add(piece, event)

    def _count(self, usage: Json | None) -> None:
        """Later figures replace earlier ones, each on its own."""
        counts = self._counts = self._counts | without_none(**usage or {})
        self.usage = Usage(
            total(*map(counts.get, _INPUT_COUNTS)),
            count(counts.get("output_tokens")),
            count(counts.get("cache_read_input_tokens")),
            count(counts.get("cache_creation_input_tokens")),
            count((counts.get("output_tokens_details") or {}).get("thinking_tokens")),
        )


class Anthropic(Wire):
    decoder = AnthropicDecoder
    history_field = "messages"
    names = re.compile(r"[a-zA-Z0-9_-]{1,128}")
    signs_prefix = True

    def path(self, base: str, model: str, stream: bool) -> str:
        if base.endswith("/messages"):
            return base
        return base.removesuffix("/v1") + "/v1/messages"

    def models_path(self, base: str, cursor: str) -> str:
        path = self.path(base, "", False).removesuffix("messages") + "models?limit=1000"
        return f"{path}&after_id={quote(cursor, safe='')}" if cursor else path

    def headers(self, key: str, in_page: bool) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key:
            headers["x-api-key"] = key
        if in_page:
            headers["anthropic-dangerous-direct-browser-access"] = "true"
        return headers

    def body(self, query: Query, profile: Profile, preset: Preset) -> Json:
        defaults = (limit for models, limit in _DEFAULT_MAX_TOKENS if models.search(profile.model))
        max_tokens = profile.max_tokens or next(defaults)
        model, effort, choice = profile.model, query.effort, query.tool_choice
        if effort == "none" and _ALWAYS_THINKS.search(model):
            effort = "low"
        thinking = effort and _thinking(effort, model, max_tokens)
        if choice not in (None, "auto", "none"):
            _check_forcing(model, thinking)
        # A model that thinks refuses any temperature but its own.
        tempered = effort in (None, "none") and not _NO_TEMPERATURE.search(model)
        closed = query.output and query.output.closed
        output = without_none(
            effort=effort if thinking == {"type": "adaptive"} else None,
            format=closed and {"type": "json_schema", "schema": closed},
        )
        body = without_none(
            model=profile.model,
            stream=query.stream,
            max_tokens=max_tokens,
            system=query.system or None,
            temperature=profile.temperature if tempered else None,
            thinking=thinking,
            output_config=output or None,
            cache_control=_CACHE if query.sent_again else None,
        )
        if query.system_sent_again:
            body["system"] = [{"type": "text", "text": query.system, "cache_control": _CACHE}]
        if choice in _CHOICES:
            body["tool_choice"] = {"type": _CHOICES[choice]}
        elif choice:
            body["tool_choice"] = {"type": "tool", "name": self.tool_name(choice)}
        return body

    def message(self, message: Message, preset: Preset) -> list[Json]:
        match message:
            case Message("user", (Text(text),)):
                return [{"role": "user", "content": text}]
        role = "assistant" if message.role == "assistant" else "user"
        blocks = [block for part in message.parts if (block := _block(part))]
        return [{"role": role, "content": blocks}]

    def tool(self, tool: ToolSpec) -> Json:
        return without_none(
            name=tool.name, description=tool.description or None, input_schema=tool.parameters
        )


def _thinking(effort: Effort, model: str, max_tokens: int) -> Json:
    if effort == "none":
        return {"type": "disabled"}
    if _THINKS_BY_LEVEL.search(model):
        return {"type": "adaptive"}
    if max_tokens <= _LEAST_THINKING:
        raise InputError(f"{model} can think only if max_tokens is above {_LEAST_THINKING}.")
    # Thinking counts against `max_tokens`, and must leave room for the answer.
    tokens = max(_LEAST_THINKING, min(THINKING_TOKENS[effort], max_tokens * 3 // 4))
    return {"type": "enabled", "budget_tokens": tokens}


def _check_forcing(model: str, thinking: Json | None) -> None:
    if _NEVER_FORCED.search(model):
        raise InputError(
            f"{model} can't be forced to call a tool. Leave out tool_choice, and ask for the "
            "call in the prompt."
        )
    if thinking and thinking["type"] == "enabled":
        raise InputError(
            f"{model} can't think and be forced to call a tool at once. Leave out tool_choice "
            "or reasoning_effort."
        )


def _block(part: Part) -> Json | None:
    match part:
        case Text(text):
            return {"type": "text", "text": text} if text.strip() else None
        case Reasoning(text, {"signature": signature}):
            return {"type": "thinking", "thinking": text, "signature": signature}
        case ToolCall(id, name, arguments):
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case Attachment(media_type, _, url):
            source = {"type": "base64", "media_type": media_type, "data": in_base64(part)}
            kind = "document" if media_type == PDF else "image"
            return {"type": kind, "source": {"type": "url", "url": url} if url else source}
        case ToolResult(call_id, _, text, is_error, files):
            parts: list[Part] = [Text(text), *files] if files else []
            blocks = [block for part in parts if (block := _block(part))]
            return without_none(
                type="tool_result",
                tool_use_id=call_id,
                content=blocks or (text if text.strip() else None),
                is_error=is_error or None,
            )
    return part.state

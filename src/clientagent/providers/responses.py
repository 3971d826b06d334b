"""OpenAI's Responses API, stateless: nothing is stored there, and every item is sent back."""

import re
from collections.abc import Callable
from typing import Any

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
)
from clientagent.profiles import Profile
from clientagent.providers.chat import Chat, openai_path, openai_schema, openai_usage, pdf_name
from clientagent.providers.codec import (
    MODES,
    PDF,
    Decoder,
    Query,
    Reported,
    Wire,
    as_url,
    count,
    tool_call,
    without_none,
)
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import dumps, mend

_INCOMPLETE: dict[Any, StopReason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# These have refused a request for encrypted reasoning, of which they have none.
_NO_REASONING = re.compile(r"^(ft:)?(gpt-[34]|chatgpt)|^gpt-.*-chat")


class ResponsesDecoder(Decoder):
    def __init__(self, profile: Profile, emit: Callable[[StreamEvent], None] | None) -> None:
        super().__init__(profile, emit)
        # The last event repeats all items, but some servers leave its `output` empty.
        self._streamed: dict[Any, Json] = {}
        self._arguments: dict[Any, list[str]] = {}
        self._output: list[Json] = []
        self._refused = False

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.text.add(event.get("delta") or "", event)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.add(event.get("delta") or "", event)
            case "response.refusal.delta":
                self._refused = True
                self.text.add(event.get("delta") or "", event)
            case "response.function_call_arguments.delta":
                key = event.get("output_index", event.get("item_id"))
                self._arguments.setdefault(key, []).append(event.get("delta") or "")
            case "response.output_item.added" | "response.output_item.done":
                item = event.get("item") or {}
                key = event.get("output_index", item.get("id") or item.get("call_id"))
                self._streamed[key] = item
            case kind if kind in _LAST_EVENTS:
                self.closed = True
                self.raw = event.get("response") or {}
                self._finish(self.raw, self.raw.get("status") or kind.removeprefix("response."))

    def whole(self, reply: Json) -> None:
        if isinstance(reply.get("output"), list) or reply.get("status") == "incomplete":
            self._finish(reply, reply.get("status") or "completed")

    def _finish(self, response: Json, status: str) -> None:
        if response.get("error") or status not in ("completed", "incomplete", "done"):
            raise Reported(response if response.get("error") else f"The response is {status}.")
        usage = response.get("usage") or {}
        counts = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        self.usage = openai_usage(usage, *counts)
        self._output = response.get("output") or []
        if len(self._output) < len(self._streamed):
            self._output = [
                item | {"arguments": "".join(self._arguments[key])}
                if key in self._arguments and not item.get("arguments")
                else item
                for key, item in self._streamed.items()
            ]
        messages = [item for item in self._output if item.get("type") == "message"]
        if self._refused or any(_words(item.get("content"), "refusal") for item in messages):
            self.stop = "refusal"
        elif status == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.stop = _INCOMPLETE.get(reason, "other")
            self._output = [item for item in self._output if item.get("type") != "function_call"]
        elif self.profile.max_tokens and self.usage.output_tokens == self.profile.max_tokens:
            self.stop = "length"  # llama.cpp and Ollama call a cut-off reply completed.
        else:
            self.stop = "end"

    def parts(self) -> list[Part]:
        parts = [_part(item) for item in self._output]
        if self.reasoning and not any(isinstance(p, Reasoning) and p.text for p in parts):
            parts.insert(0, Reasoning(mend(str(self.reasoning))))
        if self.text and not any(isinstance(p, Text) and p.text for p in parts):
            at = next((i for i, p in enumerate(parts) if isinstance(p, ToolCall)), len(parts))
            parts.insert(at, Text(mend(str(self.text))))
        return parts


def _part(item: Json) -> Part:
    match item.get("type"):
        case "message":
            state = without_none(id=item.get("id"), phase=item.get("phase"))
            return Text(_words(item.get("content"), "text", "refusal"), state)
        case "reasoning":
            summary, content = _words(item.get("summary"), "text"), item.get("content")
            thinking = _words(content, "text")
            # Unstored, an item with nothing but its id would be looked up and not found.
            sendable = item.get("encrypted_content") or thinking
            state = without_none(
                **{"summary": [], **item, "status": None, "content": content or None}
            )
            text = summary if summary == thinking else summary + thinking
            return Reasoning(text, state if sendable else None)
        case "function_call":
            state = without_none(id=item.get("id"), namespace=item.get("namespace"))
            return tool_call(item.get("call_id"), item.get("name"), item.get("arguments"), state)
    return Opaque(without_none(**item))


def _words(parts: list[Json] | None, *fields: str) -> str:
    return mend("".join(part.get(field) or "" for part in parts or () for field in fields))


class Responses(Wire):
    decoder = ResponsesDecoder
    history_field = "input"
    seals_to_account = True

    def path(self, base: str, model: str, stream: bool) -> str:
        return openai_path(base, "/responses")

    def models_path(self, base: str, cursor: str) -> str:
        return Chat().models_path(base, cursor)

    def body(self, query: Query, profile: Profile, preset: Preset) -> Json:
        body = without_none(
            model=profile.model,
            stream=query.stream,
            instructions=query.system or None,
            temperature=profile.temperature,
            max_output_tokens=profile.max_tokens,
            reasoning=query.effort and {"effort": query.effort},
            text=query.output
            and {"format": {"type": "json_schema", **openai_schema(query.output)}},
        )
        if preset.store_option:
            body["store"] = False
            if not _NO_REASONING.search(profile.model):
                body["include"] = ["reasoning.encrypted_content"]
        if (choice := query.tool_choice) in MODES:
            body["tool_choice"] = choice
        elif choice:
            body["tool_choice"] = {"type": "function", "name": self.tool_name(choice)}
        return body

    def message(self, message: Message, preset: Preset) -> list[Json]:
        if any(isinstance(part, Attachment) for part in message.parts):
            parts = [part for part in message.parts if isinstance(part, Text | Attachment)]
            return [{"type": "message", "role": "user", "content": [*map(_content, parts)]}]
        return [item for part in message.parts if (item := _item(message.role, part))]

    def tool(self, tool: ToolSpec) -> Json:
        return without_none(
            type="function",
            name=tool.name,
            description=tool.description or None,
            parameters=tool.parameters,
            # Strict mode, the default here, makes every optional parameter required.
            strict=False,
        )


def _item(role: str, part: Part) -> Json | None:
    match part:
        case Text(text="") | Reasoning(state=None):
            return None
        case Text(text, {"id": _} as state):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            return {
                "type": "message",
                "role": role,
                "status": "completed",
                "content": content,
                **(state or {}),
            }
        case Text(text, state):
            return {"type": "message", "role": role, "content": text, **(state or {})}
        case ToolCall(id, name, arguments, _, state):
            call = {"call_id": id, "name": name, "arguments": dumps(arguments).decode()}
            return {"type": "function_call", **call, **(state or {})}
        case ToolResult(call_id, _, text, _, files):
            output = [_content(Text(text)), *map(_content, files)] if files else text
            return {"type": "function_call_output", "call_id": call_id, "output": output}
        case Attachment():
            return _content(part)
    return part.state


def _content(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.media_type != PDF:
        return {"type": "input_image", "image_url": as_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": pdf_name(part), "file_data": as_url(part)}

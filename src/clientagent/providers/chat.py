"""OpenAI's chat completions, as it and its many imitators speak it."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from clientagent.events import StreamEvent
from clientagent.messages import (
    Attachment,
    Json,
    Message,
    OutputSpec,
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
from clientagent.providers.chat_calls import CallAssembler
from clientagent.providers.codec import (
    IMAGES,
    MODES,
    PDF,
    UNSIGNED,
    Decoder,
    Query,
    Reported,
    Wire,
    as_url,
    count,
    in_base64,
    without_none,
)
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import dumps, mend

_STOPS: dict[str, StopReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "end"),
    **dict.fromkeys(("tool_calls", "function_call"), "end"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "sensitive"), "refusal"),
}
# The server gave up in mid-reply. The last two are vLLM's and DeepSeek's.
_FAILURES = ("error", "abort", "insufficient_system_resource")


def openai_path(base: str, endpoint: str) -> str:
    """The endpoint under a base URL that may have one of OpenAI's endpoints on it already."""
    return re.sub(r"/(chat/completions|responses)$", "", base) + endpoint


def openai_usage(usage: Json, input: int | None, output: int | None) -> Usage:
    """The details of chat's or Responses' usage, and the cost that some hosts add to it."""
    read = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    written = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity
        cost = cost.get("total_cost")
    elif (ticks := count(usage.get("cost_in_usd_ticks"))) is not None:  # xAI
        cost = ticks / 1e10
    elif usage.get("is_byok") and cost is not None:  # OpenRouter's fee, beside the vendor's bill
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        cost = None if count(upstream) is None else cost + upstream
    return Usage(
        input,
        output,
        count(read.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))),
        count(read.get("cache_write_tokens")),
        count(written.get("reasoning_tokens")),
        None if count(cost) is None else cost,
    )


def openai_schema(output: OutputSpec) -> Json:
    schema = output.closed if output.strict else output.schema
    return {"name": "answer", "schema": schema, "strict": output.strict}


class ChatDecoder(Decoder):
    def __init__(self, profile: Profile, emit: Callable[[StreamEvent], None] | None) -> None:
        super().__init__(profile, emit)
        self._calls = CallAssembler()
        self._answered = False
        self._refused = False
        # Where the thinking came, for it goes back the same way.
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._extra_content: Json | None = None

    def event(self, event: Json) -> None:
        if usage := event.get("usage"):
            self._count(usage)
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            self._answered = True
            delta = choice.get("delta") or {}
            if len(delta) == 1 and type(content := delta.get("content")) is str and content:
                self.text.add(content, event)
            else:
                self._read(delta, event)
                if choice.get("error"):
                    raise Reported(choice)
            if reason := choice.get("finish_reason"):
                if "delta" not in choice and not self.text and choice.get("message"):
                    self._read(choice["message"], event)
                self._finish(reason, choice)
                self._count((event.get("x_groq") or {}).get("usage") or choice.get("usage"))

    def whole(self, reply: Json) -> None:
        choice = (reply.get("choices") or [{}])[0]
        if choice.get("error"):
            raise Reported(choice)
        if (message := choice.get("message")) is not None:
            self._read(message, reply, streamed=False)
        elif choice.get("finish_reason") in (None, "", "stop"):
            return
        self._finish(choice.get("finish_reason") or "stop", choice)
        self._count(reply.get("usage"))

    def done(self) -> None:
        super().done()
        if self._answered and self.stop is None:
            self._finish("stop", {})

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        thinking = mend(str(self.reasoning))
        if self._details:
            details = [_joined(detail) for detail in self._details]
            parts.append(Reasoning(thinking, {"reasoning_details": details}))
        elif thinking:
            parts.append(Reasoning(thinking, {"field": self._reasoning_field}))
        if (text := mend(str(self.text))) or self._extra_content:
            parts.append(Text(text, self._extra_content))
        return [*parts, *self._calls.finish()]

    def _read(self, delta: Json, raw: Json, streamed: bool = True) -> None:
        field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        thinking = delta.get(field)
        if thinking and isinstance(thinking, str):
            self._reasoning_field = field
            self.reasoning.add(thinking, raw)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail, streamed)
            if not thinking:
                self.reasoning.add(detail.get("text") or detail.get("summary") or "", raw)

        content = delta.get("content") or ""
        if isinstance(content, list):
            if thinking := _texts([t for p in content for t in p.get("thinking") or ()]):
                self._reasoning_field = "content"
                self.reasoning.add(thinking, raw)
            content = _texts(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            content += refusal
        self.text.add(content, raw)

        for call in delta.get("tool_calls") or ():
            self._calls.add(call, streamed)
        if extra := delta.get("extra_content"):  # Gemini's thought signature
            self._extra_content = {"extra_content": extra}

    def _add_detail(self, detail: Json, streamed: bool) -> None:
        """OpenRouter streams one block of thinking in many fragments, its signature last."""
        words = next((key for key in ("text", "summary") if key in detail), None)
        last = self._details[-1] if self._details else None
        if not (
            streamed
            and last is not None
            and "data" not in detail
            and (last.get("type"), last.get("index")) == (detail.get("type"), detail.get("index"))
            and not (last.get("signature") and words and detail[words])
        ):
            last = {}
            self._details.append(last)
        for key, value in detail.items():
            if key == words:
                last.setdefault(key, []).append(value or "")
            elif value or key not in last:
                last[key] = value

    def _finish(self, reason: str, choice: Json) -> None:
        if reason in _FAILURES or choice.get("error"):
            raise Reported(choice | {"message": f"It gave up the reply ({reason})"})
        self.stop = "refusal" if self._refused else _STOPS.get(reason.lower(), "other")

    def _count(self, usage: Json | None) -> None:
        if not usage:
            return
        prompt, output = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
        # Gemini and xAI count thinking only in the total.
        if prompt is not None and (everything := count(usage.get("total_tokens"))):
            output = max(output or 0, everything - prompt)
        if prompt is not None or output is not None:
            self.usage = openai_usage(usage, prompt, output)


def _texts(parts: list[Any]) -> str:
    return "".join(
        part if isinstance(part, str) else part.get("text") or ""
        for part in parts
        if isinstance(part, str) or part.get("type", "text") in ("text", "output_text")
    )


def _joined(detail: Json) -> Json:
    return {
        key: mend("".join(value)) if key in ("text", "summary") and value is not None else value
        for key, value in detail.items()
    }


class Chat(Wire):
    decoder = ChatDecoder
    history_field = "messages"
    files = IMAGES | {PDF, "audio/wav", "audio/mpeg"}
    links = IMAGES

    def path(self, base: str, model: str, stream: bool) -> str:
        return openai_path(base, "/chat/completions")

    def models_path(self, base: str, cursor: str) -> str:
        return openai_path(base, f"/models?after={quote(cursor, safe='')}" if cursor else "/models")

    def body(self, query: Query, profile: Profile, preset: Preset) -> Json:
        body = without_none(
            model=profile.model,
            stream=query.stream,
            temperature=profile.temperature,
            reasoning_effort=query.effort,
            **{preset.max_tokens_field: profile.max_tokens},
        )
        if query.system:
            body["messages"] = [{"role": "system", "content": query.system}]
        if query.stream and preset.stream_options:
            body["stream_options"] = {"include_usage": True}
        if (choice := query.tool_choice) in MODES:
            body["tool_choice"] = choice
        elif choice:
            body["tool_choice"] = {"type": "function", "function": {"name": self.tool_name(choice)}}
        if query.output:
            schema = openai_schema(query.output)
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def message(self, message: Message, preset: Preset) -> list[Json]:
        if message.role == "tool":
            results = [part for part in message.parts if isinstance(part, ToolResult)]
            entries: list[Json] = [
                {"role": "tool", "tool_call_id": r.call_id, "content": r.content} for r in results
            ]
            # A result holds only text here.
            if files := [_content(file, preset) for r in results for file in r.attachments]:
                lead = {"type": "text", "text": "The tools also returned these files."}
                if preset.answers_tools:
                    entries.append({"role": "assistant", "content": "OK"})
                entries.append({"role": "user", "content": [lead, *files]})
            return entries
        if any(isinstance(part, Attachment) for part in message.parts):
            parts = [part for part in message.parts if isinstance(part, Text | Attachment)]
            return [{"role": "user", "content": [_content(part, preset) for part in parts]}]
        text = "".join(part.text for part in message.parts if isinstance(part, Text))
        entry: Json = {"role": message.role, "content": text or None}
        for part in message.parts:
            if isinstance(part, ToolCall):
                function = {"name": part.name, "arguments": dumps(part.arguments).decode()}
                call = {"id": part.id, "type": "function", "function": function}
                entry.setdefault("tool_calls", []).append(call | (part.state or {}))
            elif isinstance(part, Reasoning) and part.state:
                entry |= _echo(part.text, part.state, text)
            elif isinstance(part, Text) and part.state:
                entry |= part.state
        if preset.needs_reasoning_content and "tool_calls" in entry:
            entry.setdefault("reasoning_content", "")
        return [entry]

    def tool(self, tool: ToolSpec) -> Json:
        function = without_none(
            name=tool.name, description=tool.description or None, parameters=tool.parameters
        )
        return {"type": "function", "function": function}

    def unsigned_call(self, preset: Preset) -> Json | None:
        signature = {"extra_content": {"google": {"thought_signature": UNSIGNED}}}
        return signature if preset.signs_calls else None


def _content(part: Text | Attachment, preset: Preset) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.media_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": as_url(part)}}
    if part.media_type != PDF:
        format = "wav" if part.media_type == "audio/wav" else "mp3"
        return {"type": "input_audio", "input_audio": {"data": in_base64(part), "format": format}}
    if preset.document_urls:
        return {"type": "document_url", "document_url": as_url(part)}
    return {"type": "file", "file": {"filename": pdf_name(part), "file_data": as_url(part)}}


def pdf_name(file: Attachment) -> str:
    """OpenAI wants a name, and reads the kind of file from it."""
    return file.name if file.name.lower().endswith(".pdf") else f"{file.name or 'document'}.pdf"


def _echo(thinking: str, state: Json, text: str) -> Json:
    match state.get("field"):
        case None:
            return state
        case "content":  # Mistral
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            return {"content": [thought, {"type": "text", "text": text}] if text else [thought]}
        case field:
            return {field: thinking}

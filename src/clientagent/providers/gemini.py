"""Google's `generateContent`."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from clientagent.events import StreamEvent
from clientagent.messages import (
    Attachment,
    Json,
    Message,
    Model,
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
    IMAGES,
    PDF,
    THINKING_TOKENS,
    UNSIGNED,
    Decoder,
    Effort,
    Query,
    Wire,
    count,
    in_base64,
    named_model,
    tool_call,
    total,
    without_none,
)
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import mend

_FILTERS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "MODEL_ARMOR",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
)
_STOPS: dict[str, StopReason] = {
    "STOP": "end",
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERS, "refusal"),
}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_AUDIO = {f"audio/{kind}" for kind in ("wav", "mpeg", "ogg", "flac", "mp4", "aac")}
# These think by a number of tokens, and refuse a schema beside tools.
_BEFORE_3 = re.compile(r"gemini-[12]\b")
# The others refuse to stop thinking, and get the least that they take.
_CAN_STOP_THINKING = re.compile(r"gemini-([12]\.\d|3(\.[0-6])?)-flash|gemma")


class GeminiDecoder(Decoder):
    def __init__(self, profile: Profile, emit: Callable[[StreamEvent], None] | None) -> None:
        super().__init__(profile, emit)
        # Each part as it came, with the text of the unsigned fragments that went on with it.
        self._parts: list[tuple[Json, list[str]]] = []
        self._counts: Json = {}

    def event(self, event: Json, streamed: bool = True) -> None:
        if (counts := event.get("usageMetadata")) and "promptTokenCount" in counts:
            self._counts = counts
        elif counts:
            self._counts = self._counts | counts
        for candidate in event.get("candidates") or ():
            if candidate.get("index"):
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                text = part.get("text") or ""
                if self._parts and _same_run(self._parts[-1][0], part):
                    self._parts[-1][1].append(text)
                else:
                    self._parts.append((part, [text]))
                if streamed:
                    (self.reasoning if part.get("thought") else self.text).add(text, event)
            reason = candidate.get("finishReason")
            if reason and reason != "FINISH_REASON_UNSPECIFIED":
                self.stop = _STOPS.get(reason, "other")
        if (feedback := event.get("promptFeedback")) and feedback.get("blockReason"):
            self.stop = "refusal"
        if self.stop:
            self._count()

    def whole(self, reply: Json) -> None:
        self.event(reply, streamed=False)
        if self.stop is None and self._parts:
            self.stop = "end"
            self._count()

    def _count(self) -> None:
        counts = self._counts
        prompt = total(counts.get("promptTokenCount"), counts.get("toolUsePromptTokenCount"))
        output = total(counts.get("candidatesTokenCount"), counts.get("thoughtsTokenCount"))
        # Google leaves out the counts that are zero.
        self.usage = Usage(
            prompt,
            output if prompt is None else output or 0,
            cached_tokens=count(counts.get("cachedContentTokenCount")),
            reasoning_tokens=count(counts.get("thoughtsTokenCount")),
        )

    def parts(self) -> list[Part]:
        return [_part(part, mend("".join(texts))) for part, texts in self._parts]


def _same_run(first: Json, second: Json) -> bool:
    """Whether two parts are one text in two pieces. A signed part must go back as it came."""
    return (
        "text" in first
        and "text" in second
        and first.get("thought") == second.get("thought")
        and "thoughtSignature" not in first
        and "thoughtSignature" not in second
    )


def _part(part: Json, text: str) -> Part:
    state = without_none(thoughtSignature=part.get("thoughtSignature")) or None
    if call := part.get("functionCall"):
        return tool_call(call.get("id"), call.get("name"), call.get("args"), state)
    if part.keys() - {"thought", "thoughtSignature"} and "text" not in part:
        return Opaque(part)
    return Reasoning(text, state) if part.get("thought") else Text(text, state)


class Gemini(Wire):
    decoder = GeminiDecoder
    history_field = "contents"
    # Newer references also allow dots, colons and 128 characters, but not all of them agree.
    names = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
    files = IMAGES - {"image/gif"} | _AUDIO | {PDF, "image/heic"}
    # Only some models fetch a URL, so the bytes are always sent.
    links = frozenset()

    def path(self, base: str, model: str, stream: bool) -> str:
        collection, _, name = model.partition("/")
        if collection not in ("models", "tunedModels"):
            collection, name = "models", model
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{_root(base)}/{collection}/{quote(name, safe='')}:{method}"

    def models_path(self, base: str, cursor: str) -> str:
        path = f"{_root(base)}/models?pageSize=1000"
        return f"{path}&pageToken={quote(cursor, safe='')}" if cursor else path

    def models(self, page: Any) -> tuple[list[Model], str]:
        models = [
            named_model(model["name"].removeprefix("models/"), model.get("displayName"))
            for model in (page["models"] if page else ())
            if "generateContent" in model.get("supportedGenerationMethods", ["generateContent"])
        ]
        return models, str(page.get("nextPageToken") or "")

    def headers(self, key: str, in_page: bool) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def body(self, query: Query, profile: Profile, preset: Preset) -> Json:
        config = without_none(
            temperature=profile.temperature,
            maxOutputTokens=profile.max_tokens,
            thinkingConfig=query.effort and _thinking(query.effort, profile.model),
            responseMimeType=query.output and "application/json",
            responseJsonSchema=query.output and query.output.schema,
        )
        calling: Json | None = None
        if (choice := query.tool_choice) in _MODES:
            calling = {"mode": _MODES[choice]}
        elif choice:
            calling = {"mode": "ANY", "allowedFunctionNames": [self.tool_name(choice)]}
        return without_none(
            toolConfig=calling and {"functionCallingConfig": calling},
            systemInstruction={"parts": [{"text": query.system}]} if query.system else None,
            generationConfig=config or None,
        )

    def message(self, message: Message, preset: Preset) -> list[Json]:
        role = "model" if message.role == "assistant" else "user"
        files = [
            f for part in message.parts if isinstance(part, ToolResult) for f in part.attachments
        ]
        parts = [written for part in (*message.parts, *files) if (written := _write(part))]
        return [{"role": role, "parts": parts}]

    def tool(self, tool: ToolSpec) -> Json:
        # `parameters` takes only a subset of OpenAPI's schemas. This field takes JSON Schema.
        return {
            "name": tool.name,
            "description": tool.description,
            "parametersJsonSchema": tool.parameters,
        }

    def tools(self, declarations: bytes) -> bytes:
        return b'{"functionDeclarations":[%b]}' % declarations

    def schema_with_tools(self, model: str) -> bool:
        return not _BEFORE_3.search(model)

    def unsigned_call(self, preset: Preset) -> Json | None:
        return {"thoughtSignature": UNSIGNED}


def _root(base: str) -> str:
    return re.sub(r"/(models|tunedModels)(/[^/]*)?$", "", base)


def _thinking(effort: Effort, model: str) -> Json:
    shown = {} if effort == "none" else {"includeThoughts": True}
    if effort == "none" and not _CAN_STOP_THINKING.search(model):
        return {"thinkingBudget": 128} if _BEFORE_3.search(model) else {"thinkingLevel": "LOW"}
    if _BEFORE_3.search(model):
        return {"thinkingBudget": THINKING_TOKENS[effort], **shown}
    return {"thinkingLevel": "MINIMAL" if effort == "none" else effort.upper(), **shown}


def _write(part: Part) -> Json | None:
    match part:
        case Text(text, state):
            return {"text": text, **(state or {})} if text or state else None
        case Reasoning(text, state):
            return state and {"text": text, "thought": True, **state}
        case ToolCall(id, name, arguments, _, state):
            return {"functionCall": {"id": id, "name": name, "args": arguments}, **(state or {})}
        case Attachment(media_type):
            return {"inlineData": {"mimeType": media_type, "data": in_base64(part)}}
        case ToolResult(call_id, name, content, is_error):
            response = {"error" if is_error else "output": content}
            return {"functionResponse": {"id": call_id, "name": name, "response": response}}
    return part.state

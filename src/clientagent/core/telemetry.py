"""Spans and metrics by OpenTelemetry's GenAI conventions, on the app's global providers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import metrics, trace

from clientagent.core.tracing import Tracer
from clientagent.messages import (
    Attachment,
    Json,
    Message,
    Part,
    Reasoning,
    Reply,
    Step,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from clientagent.profiles import Profile
from clientagent.providers.codec import Query, without_none
from clientagent.providers.endpoint import Endpoint
from clientagent.wire.jsontext import dumps

# The conventions' own names, where they differ from ours.
_PROVIDERS = {
    "google": "gcp.gemini",
    "azure-openai": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_STOPS = {"end": "stop", "refusal": "content_filter"}
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read.input_tokens",
    "cache_creation.input_tokens",
    "reasoning.output_tokens",
)


class Telemetry(Tracer):
    """With `content`, spans also hold prompts, replies, and tools' arguments and results."""

    def __init__(self, content: bool) -> None:
        self._content = content
        self._tracer = trace.get_tracer("clientagent")
        meter = metrics.get_meter("clientagent")
        self._tokens = meter.create_histogram("gen_ai.client.token.usage", "{token}")
        self._seconds = meter.create_histogram("gen_ai.client.operation.duration", "s")
        self._keys: set[str] = set()

    @contextmanager
    def turn(self, profile: Profile) -> Iterator[Callable[[Reply], None]]:
        with self._span("invoke_agent", _about("invoke_agent", profile)) as span:
            yield lambda reply: span.set_attributes(_usage(reply.usage))

    @contextmanager
    def round(self, endpoint: Endpoint, query: Query) -> Iterator[Callable[[Step], None]]:
        profile, address = endpoint.profile, urlsplit(endpoint.origin)
        self._keys |= endpoint.credentials
        operation = "generate_content" if profile.provider_type == "google-native" else "chat"
        about = _about(operation, profile)
        if address.hostname:
            port = address.port or (443 if address.scheme == "https" else 80)
            about |= {"server.address": address.hostname, "server.port": port}
        request = {
            "gen_ai.request.stream": query.stream,
            "gen_ai.request.temperature": profile.temperature,
            "gen_ai.request.max_tokens": profile.max_tokens,
            "gen_ai.output.type": query.output and "json",
        }

        def record(step: Step) -> None:
            reason = (
                "tool_call" if step.tool_calls else _STOPS.get(step.stop_reason, step.stop_reason)
            )
            span.set_attributes(_usage(step.usage) | {"gen_ai.response.finish_reasons": [reason]})
            for kind, count in zip(("input", "output"), step.usage.counts, strict=False):
                if count is not None:
                    self._tokens.record(count, about | {"gen_ai.token.type": kind})
            said = Message("assistant", (Text(step.text), *step.tool_calls))
            self._note(span, "output.messages", [_message(said) | {"finish_reason": reason}])

        began = time.monotonic()
        name, attributes = f"{operation} {profile.model}", about | without_none(**request)
        try:
            with self._span(name, attributes, trace.SpanKind.CLIENT) as span:
                if self._content:
                    self._note(span, "system_instructions", [_part(Text(query.system))])
                    sent = (*query.earlier, *query.turn)
                    self._note(span, "input.messages", [*map(_message, sent)])
                yield record
        except Exception as error:
            about["error.type"] = type(error).__name__
            raise
        finally:
            self._seconds.record(time.monotonic() - began, about)

    @contextmanager
    def tool(self, call: ToolCall) -> Iterator[Callable[[ToolResult], None]]:
        def record(result: ToolResult) -> None:
            self._note(span, "tool.call.result", result.content)
            if result.is_error:
                _fail(span, "ToolError")

        about = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        with self._span(f"execute_tool {call.name}", about) as span:
            self._note(span, "tool.call.arguments", call.arguments)
            yield record

    @contextmanager
    def _span(
        self, name: str, attributes: Json, kind: trace.SpanKind = trace.SpanKind.INTERNAL
    ) -> Iterator[trace.Span]:
        # An error's message may quote the prompt, so only its class is recorded.
        with self._tracer.start_as_current_span(
            name,
            kind=kind,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except BaseException as error:
                _fail(span, type(error).__name__)
                raise

    def _note(self, span: trace.Span, name: str, content: Any) -> None:
        if self._content:
            text = content if isinstance(content, str) else dumps(content).decode()
            for key in self._keys.copy():
                text = text.replace(key, "[hidden]")
            span.set_attribute(f"gen_ai.{name}", text)


def _fail(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


def _about(operation: str, profile: Profile) -> Json:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(profile.provider, profile.provider),
        "gen_ai.request.model": profile.model,
    }


def _usage(usage: Usage) -> Json:
    counts = zip(_COUNTS, usage.counts, strict=True)
    return {f"gen_ai.usage.{name}": count for name, count in counts if count is not None}


def _message(message: Message) -> Json:
    return {"role": message.role, "parts": [p for part in message.parts if (p := _part(part))]}


def _part(part: Part) -> Json | None:
    match part:
        case Text(text):
            return {"type": "text", "content": text}
        case Reasoning(text):
            return {"type": "reasoning", "content": text}
        case Attachment(media_type):
            return {"type": "file", "mime_type": media_type}
        case ToolCall(id, name, arguments):
            return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
        case ToolResult(call_id, _, content):
            return {"type": "tool_call_response", "id": call_id, "response": content}
    return None

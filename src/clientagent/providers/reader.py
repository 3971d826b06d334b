"""A successful response's bytes, read into one round of a turn.

The body decides how it is read, not the request or the content type: servers ignore `stream`,
and proxies answer with pages of their own. Nothing counts as a reply until the wire says that it
is whole.
"""

from collections.abc import Callable
from typing import Any

from clientagent import entries
from clientagent.errors import AgentError, CutOffError, LimitError, SettingsError
from clientagent.events import StreamEvent
from clientagent.messages import Part, Reasoning, Step, Text, ToolCall
from clientagent.providers import failures
from clientagent.providers.codec import Reported
from clientagent.providers.endpoint import Endpoint
from clientagent.wire.jsontext import loads, loads_clean, loads_with_halves
from clientagent.wire.sse import FIELDS, MAX_EVENT_BYTES, EventParser

MAX_STREAM_BYTES = 512 * 2**20
# What a decoder raises on JSON of a shape that its wire does not have.
WRONG_SHAPE = (AttributeError, TypeError, LookupError, ValueError, OverflowError)
_PADDING = b" \t\r\n\xef\xbb\xbf"


def _is_error(payload: Any) -> bool:
    return type(payload) is dict and (
        payload.get("type") == "error"
        or payload.get("object") == "error"
        or ("error" in payload and bool(payload["error"]))
    )


def _check_states(parts: list[Part]) -> None:
    """What can't be sent back or saved, such as `Infinity`, would spoil a session for good."""
    for part in parts:
        if state := getattr(part, "state", None):
            for value in state.values():
                if type(value) is not str:
                    entries.json_object("state", state)
                    break


class ReplyReader:
    """Takes a body read by read, and passes its text to `emit` as it comes."""

    def __init__(
        self, endpoint: Endpoint, status: int, emit: Callable[[StreamEvent], None] | None
    ) -> None:
        self.decoder = endpoint.wire.decoder(endpoint.profile, emit)
        self._endpoint = endpoint
        self._status = status
        self._body = bytearray()
        self._plain = False
        self._events: EventParser | None = None
        self._last: Any = None
        self._size = 0

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > (limit := MAX_STREAM_BYTES if self._events else MAX_EVENT_BYTES):
            raise LimitError(f"The reply is larger than the limit of {limit >> 20} MiB.")
        if self._events is None:
            self._body += data
            first = b"" if self._plain else data.lstrip(_PADDING)[:1]
            self._plain = self._plain or first in (b"{", b"[", b"<")
            if self._plain or not first:
                return
            self._events = EventParser()
            data = bytes(self._body)
        if not self.decoder.closed:
            self._read_events(self._events.feed(data))

    def finish(self) -> tuple[list[Part], Step]:
        """At the end of the body: the reply's parts, and its round before any tool has run."""
        decoder = self.decoder
        if self._events is None:
            self._read_plain()
        else:
            self._end_stream(self._events)
        assert decoder.stop is not None
        try:
            parts = decoder.parts()
            _check_states(parts)
        except (*WRONG_SHAPE, SettingsError):
            raise failures.bad_reply(self._endpoint, self._last, self._status) from None
        if decoder.stop in ("length", "refusal"):
            # The last call may be cut short, and the model never finished its plan.
            parts = [part for part in parts if not isinstance(part, ToolCall)]
        raw = decoder.raw or self._last
        text = "".join([part.text for part in parts if isinstance(part, Text)])
        reasoning = "".join([part.text for part in parts if isinstance(part, Reasoning)])
        decoder.reasoning.complete(reasoning, raw)
        decoder.text.complete(text, raw)
        return parts, Step(text, reasoning, (), (), decoder.stop, decoder.usage, raw)

    def _read_events(self, events: list[tuple[str, bytes]], complete: bool = True) -> None:
        decoder = self.decoder
        for name, data in events:
            if decoder.closed:
                return
            try:
                event = loads_clean(data)
                decoder.text.source = data
            except ValueError:
                decoder.text.source = b""
                text = data.decode("utf-8", "replace").strip()
                try:
                    event = text if text == "[DONE]" else loads_with_halves(text)
                except ValueError:
                    event = text
                if event is text:
                    self._read_text_event(name, text, complete)
                    continue
            if type(event) is dict:
                if name and "type" not in event:
                    event["type"] = name
                self._last = event
                self._decode(decoder.event, event, None)
            elif name == "error" or (type(event) is list and any(map(_is_error, event))):
                raise failures.failure(self._endpoint, event, None)

    def _read_text_event(self, name: str, data: str, complete: bool) -> None:
        if data == "[DONE]":
            self.decoder.done()
        elif complete and name == "error":
            raise failures.failure(self._endpoint, data, None)
        elif complete and data and (data[0] == "{" or name in ("", "message")):
            # Skipping it could leave a hole in a reply that looks whole.
            raise failures.bad_reply(self._endpoint, f"An event is not JSON: {data}", None)

    def _decode(self, take: Callable[[Any], None], payload: Any, status: int | None) -> None:
        try:
            if _is_error(payload):
                raise Reported(payload)
            take(payload)
        except Reported as reported:
            raise failures.failure(self._endpoint, reported.payload, status) from None
        except WRONG_SHAPE:
            raise failures.bad_reply(self._endpoint, payload, status) from None

    def _end_stream(self, events: EventParser) -> None:
        if not self.decoder.closed:
            self._read_events(events.unfinished(), complete=False)
        words = bytes(events.stray).strip()
        stray = failures.parsed_or_text(words.removeprefix(b"error:")) if words else None
        # llama.cpp has sent its errors in a field named `error`, and then `[DONE]`.
        if words.startswith(b"error:") or _is_error(stray):
            raise failures.failure(self._endpoint, stray, None)
        if self.decoder.stop is not None:
            return
        if self.decoder.closed and not (self.decoder.text or self.decoder.reasoning):
            raise failures.bad_reply(self._endpoint, self._last or "It held no reply", self._status)
        if self._last is None and not any(field.startswith(words) for field in FIELDS):
            raise failures.bad_reply(self._endpoint, stray, self._status)
        raise self._cut_off()

    def _read_plain(self) -> None:
        try:
            payload = self._last = loads_clean(bytes(self._body))
        except ValueError:
            payload = self._last = self._parsed_leniently()
        if isinstance(payload, list):  # Gemini's stream, where a proxy has dropped `alt=sse`
            for event in payload:
                self._decode(self.decoder.event, event, self._status)
        else:
            self._decode(self.decoder.whole, payload, self._status)
        if self.decoder.stop is None:
            raise failures.bad_reply(self._endpoint, payload, self._status)

    def _parsed_leniently(self) -> Any:
        body = self._body.decode("utf-8-sig", "replace").strip()
        try:
            return loads(body)
        except ValueError:
            if body.startswith("<"):
                raise failures.bad_reply(self._endpoint, body, self._status) from None
            raise self._cut_off() from None

    def _cut_off(self) -> AgentError:
        return CutOffError(
            f"{self._endpoint.preset.label} closed the connection before the reply was finished. "
            "Ask again."
        )

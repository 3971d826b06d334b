"""The one pass that makes any message fit the provider that is asked next."""

import re
import zlib
from dataclasses import replace

from clientagent.messages import Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from clientagent.providers.codec import Wire
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import dumps

# Providers refuse an empty message, and some refuse two of the user's in a row.
_NOTHING_SAID = Text("(no reply)")


def fit(message: Message, issuer: str, wire: Wire, preset: Preset) -> Message:
    """The message as `issuer` may see it and accepts it."""
    if message.role == "user":
        return message
    own = message.issuer == issuer
    parts: list[Part] = []
    for part in message.parts:
        if not own:
            if isinstance(part, Reasoning | Opaque):
                continue
            part = _foreign(part, preset)
        if isinstance(part, ToolCall | ToolResult) and not wire.names.fullmatch(part.name):
            part = replace(part, name=wire.tool_name(part.name))
        parts.append(part)
    if message.role == "assistant" and not any(isinstance(part, ToolCall) for part in parts):
        if not any(isinstance(part, Text) and part.text.strip() for part in parts):
            return Message("assistant", (_NOTHING_SAID,))
        # Thinking is refused without what followed it, and a cut-off reply can end in either.
        while not isinstance(parts[-1], Text):
            parts.pop()
    return Message(message.role, tuple(parts))


def _foreign(part: Text | ToolCall | ToolResult, preset: Preset) -> Part:
    match part:
        case Text(text):
            return Text(text)
        case ToolCall():
            return replace(part, id=_call_id(part.id, preset), state=None)
    return replace(part, call_id=_call_id(part.call_id, preset))


def _call_id(id: str, preset: Preset) -> str:
    return id if re.fullmatch(preset.call_id, id) else short_id(id)


def short_id(seed: str) -> str:
    """Nine letters and digits: the one form of a call's id that every provider accepts."""
    return f"c{zlib.crc32(dumps(seed)):08x}"

"""The one pass that makes any message fit the provider that is asked next."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace

from clientagent.messages import (
    Attachment,
    Json,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from clientagent.providers.codec import Wire
from clientagent.providers.presets import Preset
from clientagent.wire.jsontext import dumps

# Providers refuse an empty message, and some refuse two of the user's in a row.
_NOTHING_SAID = Text("(no reply)")


def carries(file: Attachment, wire: Wire, preset: Preset) -> bool:
    """Whether the file can be sent as it is. Text goes in the message's own words."""
    if file.url:
        return file.media_type in wire.links and preset.fetches_urls
    return file.media_type in wire.files or file.media_type == "text/plain"


def has_files(message: Message) -> bool:
    for part in message.parts:
        if type(part) is Attachment or (type(part) is ToolResult and part.attachments):
            return True
    return False


def fit(message: Message, issuer: str, wire: Wire, preset: Preset, under_way: bool) -> Message:
    """The message as `issuer` may see it and accepts it."""
    if message.role == "user":
        if len(message.parts) == 1 and isinstance(message.parts[0], Text):
            return message
        words = "".join(part.text for part in message.parts if isinstance(part, Text))
        given = [part for part in message.parts if isinstance(part, Attachment)]
        words, files = _with_files(words, given, wire, preset)
        return Message("user", (Text(words), *files))
    own = message.issuer == issuer
    parts: list[Part] = []
    for part in message.parts:
        if not own:
            if isinstance(part, Reasoning | Opaque | Attachment):
                continue
            if isinstance(part, Text) and not part.text.strip():
                continue
            part = _foreign(part, preset, wire.unsigned_call(preset) if under_way else None)
        if isinstance(part, ToolResult) and part.attachments:
            words, files = _with_files(part.content, part.attachments, wire, preset)
            part = replace(part, content=words, attachments=files)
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


def _with_files(
    words: str, given: Sequence[Attachment], wire: Wire, preset: Preset
) -> tuple[str, tuple[Attachment, ...]]:
    """The words with text files added, and the other files. The model is told of any it can't get.

    That is only a tool's file, or one from a turn with another provider: a new one is refused.
    """
    texts, files = [words], []
    for file in given:
        label = f"[Attachment: {file.name}]" if file.name else "[Attachment]"
        if not carries(file, wire, preset):
            texts.append(f"{label}\n(A file of type {file.media_type}, which you can't be sent.)")
        elif file.media_type == "text/plain":
            texts.append(f"{label}\n{file.data.decode('utf-8', 'replace')}")
        else:
            files.append(file)
    return "\n\n".join(texts), tuple(files)


def _foreign(part: Text | ToolCall | ToolResult, preset: Preset, call_state: Json | None) -> Part:
    match part:
        case Text(text):
            return Text(text)
        case ToolCall():
            return replace(part, id=_call_id(part.id, preset), state=call_state)
    return replace(part, call_id=_call_id(part.call_id, preset))


def _call_id(id: str, preset: Preset) -> str:
    return id if re.fullmatch(preset.call_id, id) else short_id(id)


def short_id(seed: str) -> str:
    """Nine letters and digits: the one form of a call's id that every provider accepts."""
    return f"c{zlib.crc32(dumps(seed)):08x}"

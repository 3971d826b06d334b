"""A conversation as JSON text, the same on every host.

Version 1: `{"version", "instructions", "usage", "messages"}`. A message is `{"role", "issuer",
"parts"}`, and a part is its `type` and its fields, with an attachment's bytes in base64.
"""

import base64
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from clientagent.core.conversation import Conversation
from clientagent.errors import InputError, LimitError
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
    Usage,
)
from clientagent.wire.jsontext import dumps, loads_past_bom

FORMAT_VERSION = 1
MAX_SAVED_BYTES = 512 * 2**20

_STATE: Any = dict | None
# Each kind of part: its name in the format, and the JSON types of its fields.
_PARTS: dict[type[Part], tuple[str, dict[str, Any]]] = {
    Text: ("text", {"text": str, "state": _STATE}),
    Reasoning: ("reasoning", {"text": str, "state": _STATE}),
    Opaque: ("opaque", {"state": dict}),
    Attachment: ("attachment", {"media_type": str, "data": str, "url": str, "name": str}),
    ToolCall: (
        "tool_call",
        {
            "id": str,
            "name": str,
            "arguments": dict,
            "problem": str | None,
            "state": _STATE,
            "server": str,
        },
    ),
    ToolResult: (
        "tool_result",
        {"call_id": str, "name": str, "content": str, "is_error": bool, "attachments": list},
    ),
}
_ALLOWED: dict[str, tuple[type[Part], ...]] = {
    "user": (Text, Attachment),
    "assistant": (Text, Reasoning, Opaque, ToolCall),
    "tool": (ToolResult,),
}


def write(conversation: Conversation) -> str:
    """The whole transcript, but for any key that a person, a tool or a model has put in it."""
    keys = [dumps(key)[1:-1] for key in sorted(conversation.keys.copy(), key=len, reverse=True)]
    changed = False

    def hide(data: bytes) -> bytes:
        nonlocal changed
        for key in keys:
            if key in data:
                data, changed = data.replace(key, b"[hidden]"), True
        return data

    messages = [
        {"role": m.role, "issuer": m.issuer, "parts": [_written(part, hide) for part in m.parts]}
        for m in conversation.messages
    ]
    spent = conversation.spent.copy()
    document = {
        "version": FORMAT_VERSION,
        "instructions": conversation.instructions,
        "usage": asdict(Usage.total(spent)) if spent else None,
        "messages": messages,
    }
    text = hide(dumps(document))
    if changed:  # Signatures over other words than were signed would be refused.
        text = hide(dumps(document | {"messages": [m | {"issuer": ""} for m in messages]}))
    return text.decode()


def _written(part: Part, hide: Callable[[bytes], bytes]) -> Json:
    kind, types = _PARTS[type(part)]
    written = {"type": kind} | {name: getattr(part, name) for name in types}
    if isinstance(part, Attachment):
        data = hide(part.data) if part.media_type == "text/plain" else part.data
        written["data"] = base64.b64encode(data).decode()
    elif isinstance(part, ToolResult):
        written["attachments"] = [_written(file, hide) for file in part.attachments]
    return written


def read(saved: str | bytes | Mapping[str, Any]) -> Conversation:
    """The conversation, if it is whole and in an order that providers accept."""
    try:
        document = _document(saved)
        conversation = Conversation(_typed(document["instructions"], str, "instructions"))
        if usage := document["usage"]:
            kinds = {name: float | int | None if name == "cost" else int | None for name in usage}
            conversation.spent.append(Usage(**_fields(usage, kinds)))
        conversation.messages = tuple(map(_message, _typed(document["messages"], list, "messages")))
        _check_order(conversation.messages)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"This is not a saved session: it lacks {error}.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"This is not a saved session, or it is damaged: {error}.") from None
    return conversation


def _document(saved: str | bytes | Mapping[str, Any]) -> Json:
    text = dumps(dict(saved)) if isinstance(saved, Mapping) else _typed(saved, str | bytes, "it")
    if len(text) > MAX_SAVED_BYTES:
        raise LimitError(f"The session is larger than the limit of {MAX_SAVED_BYTES >> 20} MiB.")
    document: Json = _typed(loads_past_bom(text, finite=True), dict, "it")
    if _typed(document["version"], int | float, "its version") != FORMAT_VERSION:
        raise InputError(
            f"The session has format version {document['version']!r:.20}, and this clientagent "
            f"reads version {FORMAT_VERSION}. Upgrade to resume it."
        )
    return document


def _message(saved: Any) -> Message:
    fields = _fields(saved, {"role": str, "issuer": str, "parts": list})
    if (allowed := _ALLOWED.get(fields["role"])) is None:
        raise ValueError(f"the role {fields['role']!r:.40} is none of {', '.join(_ALLOWED)}")
    parts = tuple(_part(part, allowed) for part in fields["parts"])
    return Message(fields["role"], parts, fields["issuer"])


def _part(saved: Any, allowed: tuple[type[Part], ...]) -> Part:
    name = _fields(saved, {"type": str})["type"]
    kind = next((kind for kind in allowed if _PARTS[kind][0] == name), None)
    if kind is None:
        raise ValueError(f"a part of type {name!r:.40} is out of place")
    fields = _fields(saved, _PARTS[kind][1])
    if kind is Attachment:
        fields["data"] = base64.b64decode(fields["data"], validate=True)
    elif kind is ToolResult:
        fields["attachments"] = tuple(_part(item, (Attachment,)) for item in fields["attachments"])
    return kind(**fields)


def _fields(saved: Any, types: Mapping[str, Any]) -> Json:
    _typed(saved, dict, "an entry")
    return {name: _typed(saved[name], kind, name) for name, kind in types.items()}


def _typed(value: Any, kind: Any, name: str) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is of type {type(value).__name__}")
    return value


def _check_order(messages: tuple[Message, ...]) -> None:
    due: str = "user"
    calls: list[str] = []
    for index, message in enumerate(messages, 1):
        answered = [part.call_id for part in message.parts if isinstance(part, ToolResult)]
        if message.role != due or answered != calls or (due == "user" and not message.parts):
            raise ValueError(f"message {index} is out of order")
        calls = [part.id for part in message.parts if isinstance(part, ToolCall)]
        due = "tool" if calls else "user" if message.role == "assistant" else "assistant"
    if due != "user":
        raise ValueError("its last turn is not whole")

"""Putting chat's tool calls together from fragments.

OpenAI gives each call an `index` and an `id`. Its imitators leave out either, repeat either, or
send a fragment under the wrong index, so a call's start is told by everything a fragment has.
"""

from dataclasses import dataclass, field
from typing import Any

from clientagent.messages import Json, ToolCall
from clientagent.providers.codec import tool_call
from clientagent.wire.jsontext import loads


@dataclass(slots=True)
class _Draft:
    index: Any
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    # The arguments, where they came as an object.
    parsed: Any = None
    state: Json | None = None
    # Whether its name came again after its arguments, as a next call's would.
    named_again: bool = False

    def is_whole(self) -> bool:
        if not self.fragments or not self.fragments[-1].rstrip().endswith("}"):
            return self.parsed is not None
        try:
            loads("".join(self.fragments))
        except ValueError:
            return False
        return True


class CallAssembler:
    """Collects the entries of `tool_calls`, whole or in fragments."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[Any, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}

    def add(self, entry: Json, streamed: bool) -> None:
        if entry.get("type") not in (None, "", "function"):  # The provider runs it.
            return
        function = entry.get("function") or {}
        index, id, name = entry.get("index"), entry.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments")

        draft = self._continued(index, id, name) if streamed else None
        if draft is not None:
            draft.named_again |= bool(name and (draft.fragments or draft.parsed is not None))
            opens = isinstance(arguments, dict) or (arguments or "").lstrip().startswith("{")
            if opens and draft.named_again and draft.is_whole():
                id, name, draft = id or draft.id, draft.name, None
        if draft is None:
            draft = _Draft(index if streamed else len(self._drafts))
            self._drafts.append(draft)
            self._by_index[index] = draft
        if id and not draft.id:
            draft.id = id
            self._by_id[id] = draft
        draft.name = draft.name or name
        if not isinstance(arguments, str | None):
            draft.parsed = arguments
        elif arguments:
            draft.fragments.append(arguments)
        if extra := entry.get("extra_content"):  # Gemini's thought signature
            draft.state = {"extra_content": extra}

    def finish(self) -> list[ToolCall]:
        calls = []
        seen = set()
        for draft in self._drafts:
            text = "".join(draft.fragments)
            identity = (draft.index, draft.id, draft.name, text, repr(draft.parsed))
            # A server may send a call a second time, whole, in its last chunk.
            if (draft.name or text) and not (draft.id and identity in seen):
                seen.add(identity)
                calls.append(tool_call(draft.id, draft.name, text or draft.parsed, draft.state))
        return calls

    def _continued(self, index: Any, id: str, name: str) -> _Draft | None:
        """The call that a fragment goes on with, or `None` if it starts one."""
        draft = self._by_index.get(index)
        if draft is None:
            starts = name or (id and id not in self._by_id) or not self._drafts
            return None if starts else self._by_id.get(id, self._drafts[-1])
        if id and draft.id and id != draft.id:
            draft = self._by_id.get(id, None if name else draft)
        return None if draft is None or (name and draft.name not in ("", name)) else draft

"""Putting chat's tool calls together from fragments.

OpenAI gives each call an `index` and an `id`. Its imitators leave out either, repeat either, or
send a fragment under the wrong index, so a call's start is told by everything a fragment has.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from clientagent.messages import Json, ToolCall
from clientagent.providers.codec import tool_call

_SIGNS = re.compile(r'\\.?|["{}]', re.DOTALL)


class _Braces:
    """Tells whether growing JSON text is a finished object, and reads each fragment only once."""

    def __init__(self) -> None:
        self._read = 0
        self._backslash = ""
        self._in_string = False
        self._depth: int | None = None

    def are_closed(self, fragments: list[str]) -> bool:
        text = self._backslash + "".join(fragments[self._read :])
        self._read, self._backslash = len(fragments), ""
        for sign in _SIGNS.findall(text):
            if sign == "\\":
                self._backslash = sign
            elif sign == '"':
                self._in_string = not self._in_string
            elif sign in "{}" and not self._in_string:
                self._depth = (self._depth or 0) + (1 if sign == "{" else -1)
        return self._depth == 0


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
    braces: _Braces = field(default_factory=_Braces)

    def has_arguments(self) -> bool:
        return bool(self.fragments) or self.parsed is not None

    def is_whole(self) -> bool:
        return self.parsed is not None or self.braces.are_closed(self.fragments)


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
        text = arguments.lstrip() if isinstance(arguments, str) else ""
        opens = isinstance(arguments, dict) or text.startswith("{")

        draft = self._continued(index, id, name, bool(text) and not opens) if streamed else None
        if draft is not None:
            draft.named_again |= bool(name) and draft.has_arguments()
            if opens and draft.named_again and draft.is_whole():
                id, name, draft = id or draft.id, draft.name, None
            elif opens and draft.fragments == ["{}"]:  # That only held the arguments' place.
                draft.fragments, draft.braces = [], _Braces()
        if draft is None:
            draft = _Draft(index if streamed else len(self._drafts))
            self._drafts.append(draft)
            self._by_index[index] = draft
        if id and not draft.id:
            draft.id = id
            self._by_id[id] = draft
        if name != draft.name:
            draft.name += name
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
            call = tool_call(draft.id, draft.name, text or draft.parsed, draft.state)
            identity = (draft.index, call.id, call.name, repr(call.arguments), call.problem)
            # A server may send a call a second time, whole, in its last chunk.
            if (draft.name or text) and not (draft.id and identity in seen):
                seen.add(identity)
                calls.append(call)
        return calls

    def _continued(self, index: Any, id: str, name: str, midway: bool) -> _Draft | None:
        """The call that a fragment goes on with, or `None` if it starts one.

        `midway` says that its text can't be the start of any arguments.
        """
        draft = self._labelled(index, id, name)
        if draft is None and midway and self._drafts:
            last = self._drafts[-1]
            if last.name == name and last.fragments and not last.is_whole():
                return last
        return draft

    def _labelled(self, index: Any, id: str, name: str) -> _Draft | None:
        draft = self._by_index.get(index)
        if draft is None:
            starts = name or (id and id not in self._by_id) or not self._drafts
            return None if starts else self._by_id.get(id, self._drafts[-1])
        if id and draft.id and id != draft.id:
            draft = self._by_id.get(id, None if name else draft)
        if draft is None or not name or draft.name in ("", name):
            return draft
        # Where calls have ids, another name without one is the rest of this call's name.
        return draft if draft.id and not id and not draft.has_arguments() else None

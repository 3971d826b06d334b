"""What a panel shows, as plain values. A view draws these and knows nothing else.

No screen holds a key, a header's value or a variable's value, whether stored or just typed. All
text is plain, and some of it comes from servers and imported files: a view shows it as text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

FieldKind: TypeAlias = Literal["text", "lines", "secret", "select", "combo", "switch", "file"]
Tone: TypeAlias = Literal["plain", "primary", "quiet", "danger"]

ON = "on"
"""The value of a switch that is on. One that is off has the empty value."""


@dataclass(frozen=True, slots=True)
class Action:
    """A button. Enter in a field means the screen's `primary` one."""

    name: str
    label: str
    tone: Tone = "plain"
    hint: str = ""


@dataclass(frozen=True, slots=True)
class Option:
    value: str
    label: str = ""


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class Field:
    """An input. A `select` takes one of its options, and a `combo` any text as well.

    A `secret` or a `file` has no `value`: `filled` says whether the panel holds what the user gave.
    """

    name: str
    label: str
    kind: FieldKind = "text"
    value: str = ""
    filled: bool = False
    options: Sequence[Option] = ()
    placeholder: str = ""
    hint: str = ""
    error: str = ""
    link: Link | None = None
    action: Action | None = None

    def matching(self, text: str) -> list[Option]:
        """The options that hold every word of the text."""
        words = text.casefold().split()
        return [
            option
            for option in self.options
            if all(word in f"{option.value} {option.label}".casefold() for word in words)
        ]


@dataclass(frozen=True, slots=True)
class Note:
    """A paragraph. `code` is to be shown whole and exactly."""

    name: str
    text: str
    style: Literal["plain", "success", "code"] = "plain"


@dataclass(frozen=True, slots=True)
class Group:
    """Items that belong together. A `card` is one stored entry, and a `fold` starts shut."""

    name: str
    label: str
    items: Sequence["Item"]
    style: Literal["section", "row", "card", "fold"] = "section"
    detail: str = ""
    badge: str = ""


Item: TypeAlias = Field | Action | Note | Group


@dataclass(frozen=True, slots=True)
class Screen:
    """One step of a panel. Each item has a name of its own, and keeps it as the screen changes.

    While `busy`, an action is running, `feedback` says which, and the controls include "stop".
    """

    name: str
    title: str
    items: Sequence[Item]
    controls: Sequence[Action]
    error: str = ""
    feedback: str = ""
    busy: bool = False
    focus: str = ""
    """The item to start at, if not the title."""

    def __iter__(self) -> Iterator[Item]:
        """Every item in reading order, those inside groups and the controls included."""
        return walk([*self.items, *self.controls])


@dataclass(frozen=True, slots=True, repr=False)
class Download:
    """A file for the view to save. It may hold keys, so it is never shown."""

    name: str
    text: str


def walk(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item, Group):
            yield from walk(item.items)
        elif isinstance(item, Field) and item.action:
            yield item.action

"""A screen as lines of styled text, and the places on them that the cursor can stop at."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

from clientagent.panels.screens import Action, Field, Group, Item, Note, Option, Screen

ACCENT, GOOD, BAD, MUTED = "ansicyan", "ansigreen", "ansired", "dim"
LIST_HEIGHT = 8

_CURSOR = ("[SetCursorPosition]", "")
_WIDEST_LABEL = 28


@dataclass
class Place:
    """Where the user is on a screen. `buffer` has the text, or the search, of the field there."""

    buffer: Buffer
    focus: str = ""
    choices: Sequence[Option] = ()
    chosen: int = 0
    unfolded: set[str] = field(default_factory=set)
    paths: dict[str, str] = field(default_factory=dict)


def shown(text: str) -> str:
    """The text on one line, with whatever a terminal would obey written out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\n", "↵"))


def wrapped(text: str, width: int) -> list[str]:
    lines = map(shown, text.splitlines())
    return [part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)]


class Lines:
    """`text` is what to show, and `rows` has the names of the stops on each line that has any."""

    def __init__(self, screen: Screen, place: Place, width: int) -> None:
        self.text: StyleAndTextTuples = []
        self.rows: list[list[str]] = []
        self._place, self._width = place, max(width, 24)
        labels = [len(i.label) for i in screen if isinstance(i, Field) and i.kind != "switch"]
        self._column = min(max([8, *labels]), _WIDEST_LABEL, self._width // 3) + 4
        for item in screen.items:
            if isinstance(item, Note) and item.style != "code":
                self._paragraph(item.text, GOOD if item.style == "success" else "", 2)
                self._gap()
            else:
                self._item(item)
        self._gap()
        self._buttons(screen.controls)
        self.text.pop()

    def _item(self, item: Item) -> None:
        if isinstance(item, Action):
            self._buttons([item])
        elif isinstance(item, Field):
            self._field(item)
        elif isinstance(item, Group):
            self._group(item)
        else:
            self._note(item)

    def _line(self, *parts: tuple[str, str]) -> None:
        self.text += [*parts, ("", "\n")]

    def _gap(self) -> None:
        if self.text and self.text[-2:] != [("", "\n")] * 2:
            self._line()

    def _paragraph(self, text: str, style: str, indent: int) -> None:
        if len(max(text.split(), key=len, default="")) > self._width - indent:
            indent = 4
        for line in wrapped(text, self._width - indent):
            self._line(("", " " * indent), (style, line))

    def _stop(self, name: str, text: str, style: str = "") -> list[tuple[str, str]]:
        """The start of a line that the cursor can stop at."""
        self.rows.append([name])
        if name == self._place.focus:
            return [_CURSOR, (f"{ACCENT} bold", f"> {text}")]
        return [(style, f"  {text}")]

    def _note(self, note: Note) -> None:
        """Each line is a stop, so that a note of any length can be scrolled through."""
        text, width = shown(note.text), self._width - 2
        code = [text[at : at + width] for at in range(0, len(text), width)]
        for index, line in enumerate(code if note.style == "code" else wrapped(text, width)):
            self._line(*self._stop(f"{note.name}#{index}", line, "bold" * (note.style == "code")))
        if note.style == "code":
            self._gap()

    def _buttons(self, actions: Sequence[Action], indent: int = 2) -> None:
        self.rows.append([action.name for action in actions])
        parts, used = [("", " " * indent)], indent
        for action in actions:
            label = f"[ {shown(action.label)} ]"
            if (used := used + len(label) + 1) > self._width:
                parts.append(("", "\n" + " " * indent))
                used = indent + len(label) + 1
            style = {"primary": "bold", "danger": BAD}.get(action.tone, "")
            here = action.name == self._place.focus
            parts += [_CURSOR, (f"{ACCENT} bold reverse", label)] if here else [(style, label)]
            parts.append(("", " "))
        self._line(*parts)
        for action in actions:
            self._paragraph(action.hint, MUTED, indent + 2)

    def _group(self, group: Group) -> None:
        if group.style != "row":
            self._gap()
        if group.style == "fold":
            unfolded = group.name in self._place.unfolded
            self._line(*self._stop(group.name, f"{'▾' if unfolded else '▸'} {group.label}"))
            if not unfolded:
                return
        elif group.label:
            self._line(("bold", f"  {shown(group.label)}"), (GOOD, f"  {shown(group.badge)}"))
            self._paragraph(group.detail, MUTED, 2)
        if group.style == "card":
            self._buttons([item for item in group.items if isinstance(item, Action)])
        else:
            for item in group.items:
                self._item(item)

    def _field(self, item: Field) -> None:
        label, indent = shown(item.label), 6 if item.kind == "switch" else self._column
        if item.kind == "switch":
            self._line(*self._stop(item.name, f"[{'x' if item.value else ' '}] {label}"))
        else:
            label += " " * max(indent - 2 - get_cwidth(label), 2)
            self._line(*self._stop(item.name, label), *self._value(item))
        if item.name == self._place.focus and self._place.choices:
            self._choices(indent)
        self._paragraph(item.error, BAD, indent)
        self._paragraph(item.hint, MUTED, indent)
        if item.link:
            self._paragraph(f"{item.link.label}: {item.link.url}", MUTED, indent)
        if item.action:
            self._buttons([item.action], indent)

    def _value(self, item: Field) -> list[tuple[str, str]]:
        place, here = self._place, item.name == self._place.focus
        text = place.buffer.text if here else place.paths.get(item.name, item.value)
        if item.kind == "select" and not (here and text):
            label = next((o.label for o in item.options if o.value == item.value), item.value)
            return [_CURSOR] * here + [("", shown(label)), (MUTED, " ▾")]
        at = place.buffer.cursor_position if here else 0
        if item.kind == "secret":
            text = "•" * min(len(text), 32)
        if not text:
            return [_CURSOR] * here + [(MUTED, shown(item.value or item.placeholder))]
        if not here and len(text) > (room := self._width - self._column):
            text = text[: room - 1] + "…"
        # The cursor needs a cell to stand on at the end.
        return [("", shown(text[:at])), *[_CURSOR] * here, ("", shown(text[at:]) + " " * here)]

    def _choices(self, indent: int) -> None:
        choices, chosen = self._place.choices, self._place.chosen
        first = max(min(chosen - LIST_HEIGHT // 2, len(choices) - LIST_HEIGHT), 0)
        for index, option in enumerate(choices[first : first + LIST_HEIGHT], first):
            mark, style = (">", f"{ACCENT} bold") if index == chosen else (" ", "")
            self._line((style, f"{mark:>{indent - 1}} {shown(option.label)}"))
        if len(choices) > LIST_HEIGHT:
            self._line((MUTED, f"{'':{indent}}{chosen + 1}/{len(choices)}"))

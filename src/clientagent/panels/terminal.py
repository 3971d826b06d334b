"""The panels in a terminal. They appear under the prompt, and leave nothing on the screen."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    ScrollOffsets,
    Window,
)
from prompt_toolkit.patch_stdout import patch_stdout

from clientagent.errors import AgentError
from clientagent.panels.panel import Panel
from clientagent.panels.screens import ON, Action, Download, Field, Group, Option, Screen, walk
from clientagent.panels.terminal_lines import (
    ACCENT,
    BAD,
    GOOD,
    LIST_HEIGHT,
    MUTED,
    Lines,
    Place,
    shown,
    wrapped,
)

_TYPED = ("text", "lines", "secret", "select", "combo", "file")


class _Body(BufferControl):
    """Shows the whole screen, while the usual editing keys work on the focused field's buffer."""

    def __init__(self, buffer: Buffer, text: FormattedTextControl) -> None:
        super().__init__(buffer)
        self._text = text

    def create_content(self, width: int, height: int, preview_search: bool = False) -> Any:
        return self._text.create_content(width, height)

    def preferred_height(self, *args: Any, **options: Any) -> int | None:
        return self._text.preferred_height(*args, **options)


class TerminalView:
    """`read` gives the bytes at a path that the user typed, and `save` says where it put a file."""

    def __init__(
        self, panel: Panel, read: Callable[[str], bytes], save: Callable[[Download], str]
    ) -> None:
        self._panel, self._read, self._save = panel, read, save
        self._screen = Screen("", "", (), ())
        self._problem = ""
        self._buffer = Buffer(read_only=Condition(lambda: self._kind not in _TYPED))
        self._buffer.on_text_changed += lambda _: self._typed()
        self._place = Place(self._buffer)
        body = _Body(self._buffer, FormattedTextControl(lambda: self._lines().text))
        margins = ScrollOffsets(
            # A window that is no taller than its margin would scroll, though all of it fits.
            top=lambda: min(len(self._lines().rows) - 1, 4),
            bottom=lambda: 4 + LIST_HEIGHT * bool(self._place.choices),
        )
        line = partial(Window, wrap_lines=True, dont_extend_height=True)
        self._body = line(body, scroll_offsets=margins, height=self._body_height)
        title = FormattedTextControl(lambda: [("bold", f"  {shown(self._screen.title)}\n")])
        foot = line(FormattedTextControl(self._foot), height=self._foot_height)
        self._app: Application[None] = Application(
            Layout(HSplit([Window(title, height=2), self._body, foot])),
            key_bindings=self._keys(),
            erase_when_done=True,
        )
        self._app.ttimeoutlen = 0.05

    def run(self) -> None:
        """Block until the panel is closed. Ctrl-C raises `KeyboardInterrupt`."""
        self._panel.on_change = self._changed
        self._changed()
        in_loop = False
        with suppress(RuntimeError):
            in_loop = asyncio.get_running_loop().is_running()
        # What is printed meanwhile, such as the address of a sign-in, goes above the panel.
        with patch_stdout():
            self._app.run(in_thread=in_loop)

    # Drawing

    @property
    def _width(self) -> int:
        return min(max(self._app.output.get_size().columns - 1, 24), 100)

    def _lines(self) -> Lines:
        return Lines(self._screen, self._place, self._width)

    def _foot(self) -> StyleAndTextTuples:
        screen, say, view = self._screen, self._panel.say, self._body.render_info
        if self._place.choices:
            keys = say("keys_list")
        elif self._kind in ("text", "secret", "combo", "file", "lines") and self._primary:
            keys = say("keys_lines" if self._kind == "lines" else "keys", enter=self._primary.label)
        else:
            keys = say("keys", enter=say("key_press" if self._kind == "" else "key_change"))
        more = view is not None and view.last_visible_line() < view.content_height - 1
        said = [
            (BAD, self._problem or screen.error),
            (ACCENT if screen.busy else GOOD, screen.feedback),
            (MUTED, keys),
        ]
        lines = [(s, f"\n  {line}") for s, text in said for line in wrapped(text, self._width - 2)]
        return [(MUTED, "  ↓" * more), *lines]

    def _body_height(self) -> Dimension:
        """A sign-in prints its address if no browser opens, and that must stay in sight."""
        signing_in = self._screen.feedback == self._panel.say("signing_in")
        return Dimension(max=6 if signing_in else None)

    def _foot_height(self) -> int:
        return min(len(self._foot()), max(self._app.output.get_size().rows - 8, 2))

    def _changed(self) -> None:
        """Follow the panel to a new screen, or to a field that it found fault with or filled."""
        if self._panel.closed:
            if not self._app.is_done:
                self._app.exit()
            return
        was, now = self._screen, self._panel.screen
        self._screen = now
        known = {i.name: i for i in was if isinstance(i, Field)} if now.name == was.name else {}
        if now.name != was.name:
            self._place = Place(self._buffer)
            self._focus(now.focus, listing=True)
        for item in now:
            if isinstance(item, Group) and any(getattr(i, "error", "") for i in walk(item.items)):
                self._place.unfolded.add(item.name)
        for item in now:
            if isinstance(item, Field) and (old := known.get(item.name)):
                if item.error and not old.error:
                    self._focus(item.name)
                elif item.options and not old.options:
                    self._focus(item.name, listing=True)
        stops = self._stops()
        if self._place.focus not in stops:
            self._focus(stops[0])
        self._app.invalidate()

    # The focus

    @property
    def _item(self) -> object:
        return next((item for item in self._screen if item.name == self._place.focus), None)

    @property
    def _kind(self) -> str:
        return item.kind if isinstance(item := self._item, Field) else ""

    @property
    def _primary(self) -> Action | None:
        return next(
            (a for a in self._screen if isinstance(a, Action) and a.tone == "primary"), None
        )

    def _stops(self) -> list[str]:
        return [name for row in self._lines().rows for name in row]

    def _focus(self, name: str, *, listing: bool = False) -> None:
        """A secret and a search start empty, so what is typed next replaces the value."""
        self._place.focus, self._place.choices, text = name, (), ""
        if isinstance(item := self._item, Field) and item.kind not in ("select", "switch"):
            text = self._place.paths.get(name, item.value)
        if listing and isinstance(item, Field):
            self._list(item, "")
        self._buffer.reset(Document("" if self._place.choices else text))

    def _step(self, step: int) -> None:
        stops = self._stops()
        self._focus(stops[(stops.index(self._place.focus) + step) % len(stops)])

    def _move(self, step: int) -> None:
        place = self._place
        if place.choices:
            place.chosen = min(max(place.chosen + step, 0), len(place.choices) - 1)
            return
        rows = self._lines().rows
        at = next(index for index, row in enumerate(rows) if place.focus in row) + step
        row = rows[at % len(rows) if abs(step) == 1 else min(max(at, 0), len(rows) - 1)]
        self._focus(self._primary.name if self._primary and self._primary.name in row else row[0])

    # Input

    def _list(self, item: Field, search: str) -> None:
        """A combo's list ends with the typed text, so that any name can be given."""
        choices = [
            Option(o.value, o.label if item.kind == "select" else f"{o.value}  {o.label}")
            for o in item.matching(search)
        ]
        values = [choice.value for choice in choices]
        wanted = search.strip() or item.value
        if item.kind == "combo" and item.options and search.strip() and wanted not in values:
            choices.append(Option(wanted, self._panel.say("as_typed", text=wanted)))
        self._place.choices = choices
        self._place.chosen = values.index(wanted) if wanted in values else 0

    def _typed(self) -> None:
        item, text, self._problem = self._item, self._buffer.text, ""
        if isinstance(item, Field):
            if item.kind == "file":
                self._place.paths[item.name] = text
            elif item.kind != "select":
                self._panel.set(item.name, text)
            self._list(item, text)

    def _paste(self, text: str) -> None:
        text = "\n".join(text.splitlines())
        if self._kind in _TYPED:
            self._buffer.insert_text(text if self._kind == "lines" else text.strip())

    def _enter(self) -> None:
        item, place = self._item, self._place
        if isinstance(item, Action):
            self._start(item.name)
        elif isinstance(item, Group):
            place.unfolded ^= {item.name}
        elif not isinstance(item, Field):
            self._move(1)
        elif place.choices:
            self._panel.set(item.name, place.choices[place.chosen].value)
            self._focus(item.name)
            if len(self._screen.items) == 1 and self._primary:
                self._start(self._primary.name)
            else:
                self._move(1)
        elif item.kind == "switch":
            self._panel.set(item.name, "" if item.value else ON)
        elif item.kind == "select":
            self._focus(item.name, listing=True)
        elif self._primary:
            self._start(self._primary.name)

    def _escape(self) -> None:
        names = [action.name for action in self._screen.controls]
        if self._place.choices and len(self._screen.items) > 1:
            self._focus(self._place.focus)
        else:
            self._start(next((n for n in ("stop", "back", "cancel") if n in names), ""))

    def _start(self, name: str) -> None:
        """Run an action, or with no name close the panel."""
        if name:
            self._app.create_background_task(self._act(name))
        else:
            self._panel.close()

    async def _act(self, name: str) -> None:
        was, self._problem = self._screen, ""
        try:
            if self._primary and name == self._primary.name:
                for field, path in self._place.paths.items():
                    self._panel.set(field, self._read(path) if path.strip() else b"")
            if download := await self._panel.act(name):
                self._panel.tell(self._panel.say("exported", path=self._save(download)))
        except AgentError as error:
            self._problem = str(error)
        known = {item.name for item in was}
        added = [i.name for i in self._screen if isinstance(i, Field) and i.name not in known]
        if added and self._screen.name == was.name and added[0] in self._stops():
            self._focus(added[0])
        self._app.invalidate()

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        def bind(key: str, handler: Callable[[], object], *kinds: str) -> None:
            def handle(event: KeyPressEvent) -> None:
                handler()

            applies = Condition(lambda: not kinds or self._kind in kinds)
            keys.add(key, filter=applies, eager=True)(handle)

        moves = {"up": -1, "down": 1, "pageup": -LIST_HEIGHT, "pagedown": LIST_HEIGHT}
        for key, step in moves.items():
            bind(key, partial(self._move, step))
        for key, arrow, step in (("s-tab", "left", -1), ("tab", "right", 1)):
            bind(key, partial(self._step, step))
            bind(arrow, partial(self._step, step), "", "switch")
        bind("enter", self._enter)
        bind(" ", self._enter, "", "switch")
        bind("escape", self._escape)
        bind("c-j", partial(self._buffer.insert_text, "\n"), "lines")
        bind("backspace", self._erase_secret, "secret")
        for key in ("c-c", "<sigint>"):
            bind(key, self._interrupt)
        keys.add("<bracketed-paste>")(lambda event: self._paste(event.data))
        return keys

    def _erase_secret(self) -> None:
        if not self._buffer.delete_before_cursor():
            self._typed()

    def _interrupt(self) -> None:
        self._app.exit(exception=KeyboardInterrupt)
        self._panel.close()

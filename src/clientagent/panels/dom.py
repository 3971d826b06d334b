"""The panels in a page: a modal `<dialog>`, with one listener for all that happens inside it."""

import asyncio
import pkgutil
from collections.abc import Coroutine, Mapping
from functools import cache
from typing import Any, ClassVar
from urllib.parse import quote

from pyodide.ffi import create_proxy

import js
from clientagent.core.agent import Agent
from clientagent.core.document import MAX_IMPORT_BYTES
from clientagent.panels.dom_nodes import Node, draw, patch
from clientagent.panels.model import new_panel
from clientagent.panels.panel import Panel
from clientagent.panels.screens import ON, Field, Screen
from clientagent.ports import PanelKind

_EVENTS = ("click", "input", "keydown", "submit", "close")
_STEPS = {"ArrowDown": 1, "ArrowUp": -1}


def open_panel(
    kind: PanelKind, agent: Agent, dialog_class: str | None, strings: Mapping[str, Any]
) -> None:
    """Show a panel, in place of any that is open."""
    panel = new_panel(kind, agent, strings, in_page=True)
    if _Dialog.current is not None:
        _Dialog.current.panel.close()
    if not js.document.adoptedStyleSheets.includes(_style_sheet()):
        js.document.adoptedStyleSheets.push(_style_sheet())
    _Dialog.current = _Dialog(panel, dialog_class or "")


@cache
def _style_sheet() -> Any:
    """Unlike a `<style>` element, this is allowed under a strict content security policy."""
    sheet = js.CSSStyleSheet.new()
    sheet.replaceSync((pkgutil.get_data("clientagent.panels", "panel.css") or b"").decode())
    return sheet


class _Dialog:
    current: ClassVar["_Dialog | None"] = None

    def __init__(self, panel: Panel, dialog_class: str) -> None:
        self.panel = panel
        self._screen = Screen("", "", (), ())
        self._nodes: list[Node] = []
        self._searches: dict[str, str] = {}
        self._tasks: set[asyncio.Future[None]] = set()

        self._overlay = js.document.createElement("div")
        self._overlay.className = "client-agent-js-profile-overlay"
        self._dialog = js.document.createElement("dialog")
        self._dialog.className = f"client-agent-js-profile-dlg {dialog_class}".strip()
        self._dialog.setAttribute("aria-labelledby", "caj-title")
        self._listener = create_proxy(self._handle)
        for event in _EVENTS:
            self._dialog.addEventListener(event, self._listener)
        self._overlay.append(self._dialog)
        js.document.body.append(self._overlay)
        self._dialog.showModal()
        panel.on_change = self._draw
        self._draw()

    def _draw(self) -> None:
        if self.panel.closed:
            self._remove()
            return
        was, now = self._screen, self.panel.screen
        if now.name != was.name or now.busy:
            self._searches.clear()
        nodes = draw(now, self.panel.say("close"), self._searches)
        patch(self._dialog, self._nodes, nodes)
        self._screen, self._nodes = now, nodes
        if now.name != was.name or not self._dialog.matches(":focus-within"):
            self._focus(now.focus)

    def _remove(self) -> None:
        self.panel.on_change = lambda: None
        for event in _EVENTS:
            self._dialog.removeEventListener(event, self._listener)
        self._listener.destroy()
        # Closing gives the focus back to whatever had it before.
        self._dialog.close()
        self._overlay.remove()
        _Dialog.current = None

    def _focus(self, name: str) -> None:
        name = js.CSS.escape(name)
        found = self._dialog.querySelector(f'[name="{name}"], [data-action="{name}"]')
        if found and (fold := found.closest("details")):
            fold.open = True
        (found or self._dialog.querySelector("h2")).focus()

    def _handle(self, event: Any) -> None:
        kind, target = event.type, event.target
        if kind == "close":
            self.panel.close()
        elif kind == "submit":
            event.preventDefault()
        elif kind == "input":
            self._take(target)
        elif kind == "keydown":
            if target.role == "combobox" and event.key in _STEPS:
                event.preventDefault()
                self._step(target.name, _STEPS[event.key])
        elif button := target.closest("[data-action]"):
            event.preventDefault()
            self._start(self._act(button.dataset.action))
        elif option := target.closest("[role=option]"):
            self._choose(option.parentNode.getAttribute("data-for"), option.dataset.value)

    def _take(self, input: Any) -> None:
        if input.type == "file":
            self._start(self._read(input.name, input.files.item(0)))
        elif input.type == "checkbox":
            self.panel.set(input.name, ON * input.checked)
        else:
            if input.role == "combobox":
                self._searches[input.name] = input.value
            self.panel.set(input.name, input.value)

    def _step(self, name: str, step: int) -> None:
        field = next(f for f in self._screen if isinstance(f, Field) and f.name == name)
        if values := [option.value for option in field.matching(self._searches.get(name, ""))]:
            at = values.index(field.value) + step if field.value in values else min(step, 0)
            self._choose(name, values[at % len(values)])

    def _choose(self, name: str, value: str) -> None:
        self.panel.set(name, value)
        self._focus(name)
        if option := self._dialog.querySelector("[aria-selected]"):
            option.scrollIntoView(js.JSON.parse('{"block": "nearest"}'))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _read(self, name: str, file: Any) -> None:
        # One byte past the limit is enough for the import to refuse it.
        data = (await file.slice(0, MAX_IMPORT_BYTES + 1).arrayBuffer()).to_bytes() if file else b""
        self.panel.set(name, data)

    async def _act(self, name: str) -> None:
        was = self._screen
        if download := await self.panel.act(name):
            link = js.document.createElement("a")
            link.href = f"data:application/json;charset=utf-8,{quote(download.text)}"
            link.download = download.name
            link.click()
        elif not self.panel.closed:
            self._go_on_from(was)

    def _go_on_from(self, was: Screen) -> None:
        """Move to the field that an action found fault with, added, or gave its options."""
        known = {(item.name, bool(item.options)) for item in was if isinstance(item, Field)}
        for item in self._screen:
            if isinstance(item, Field):
                new = self._screen.name == was.name and (item.name, bool(item.options)) not in known
                if item.error or new:
                    self._focus(item.name)
                    return

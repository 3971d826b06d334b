"""The panels in a notebook: the elements of the page's dialog, in one widget.

A notebook saves its widgets' state, and a stock password box keeps its text there. So this widget's
state is constant: what is typed, drawn or exported travels in messages, which nothing saves.
"""

import asyncio
import pkgutil
from dataclasses import asdict
from typing import Any

from clientagent.core.document import MAX_IMPORT_BYTES
from clientagent.errors import InputError
from clientagent.panels.dom_nodes import draw
from clientagent.panels.panel import Panel

try:
    from anywidget import AnyWidget
    from IPython.display import display
    from traitlets import Int, Unicode
except ImportError:
    raise InputError(
        "The settings panels in a notebook need the extra `notebook`. Install "
        "clientagent[notebook] and reload the page, or run `clientagent config` in a terminal."
    ) from None


def _source(name: str) -> str:
    return (pkgutil.get_data("clientagent.panels", name) or b"").decode()


class NotebookView(AnyWidget):
    _esm = _source("notebook.js")
    styles = Unicode(_source("panel.css") + _source("notebook.css")).tag(sync=True)
    waiting = Unicode().tag(sync=True)
    most_bytes = Int(MAX_IMPORT_BYTES).tag(sync=True)

    def __init__(self, panel: Panel) -> None:
        super().__init__(waiting=panel.say("no_kernel"))
        self._panel = panel
        self._searches: dict[str, str] = {}
        self._screen_name = ""
        self._tasks: set[asyncio.Future[None]] = set()
        self._stamp = ""
        self.on_msg(self._receive)
        panel.on_change = self._draw

    def __repr__(self) -> str:
        """What a front end with no widgets shows."""
        return self._panel.say("no_widgets")

    def run(self) -> None:
        """Show the panel under the running cell, and return at once."""
        # JupyterLite can wait for its stored settings in a cell, but not in a message's handler.
        self._draw()
        display(self)  # type: ignore[no-untyped-call]

    def _receive(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self._stamp, name = message["stamp"], message.get("name", "")
        if message["type"] == "set":
            if message.get("search"):
                self._searches[name] = message["value"]
            self._panel.set(name, bytes(buffers[0]) if buffers else message["value"])
        elif message["type"] == "act":
            self._tasks.add(task := asyncio.ensure_future(self._act(name)))
            task.add_done_callback(self._tasks.discard)
        self._draw()

    async def _act(self, name: str) -> None:
        if download := await self._panel.act(name):
            self.send({"download": asdict(download)})

    def _draw(self) -> None:
        """`stamp` names the last input, so a late drawing never undoes what was typed since."""
        panel, stamp = self._panel, self._stamp
        if panel.closed:
            self.send({"stamp": stamp, "closed": panel.say("panel_closed")})
            return
        screen = panel.screen
        if screen.name != self._screen_name or screen.busy:
            self._searches.clear()
        self._screen_name = screen.name
        nodes = [asdict(node) for node in draw(screen, panel.say("close"), self._searches)]
        self.send({"stamp": stamp, "nodes": nodes, "screen": screen.name, "focus": screen.focus})

"""An open panel: it gives a view the current screen, and takes the user's input."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from clientagent.core.agent import Agent
from clientagent.errors import AgentError, SettingsError
from clientagent.panels.screens import Action, Download, Field, Screen
from clientagent.panels.strings import Strings

Page: TypeAlias = Callable[[], Screen]
Handler: TypeAlias = Callable[[], object]


class Panel:
    """A view draws `screen`, reports with `set` and `act`, and draws again on `on_change`."""

    def __init__(
        self,
        agent: Agent,
        home: Callable[["Panel"], Page],
        strings: Mapping[str, Any] | None,
        in_page: bool,
    ) -> None:
        self.agent = agent
        self.say = Strings(strings or {})
        self.in_page = in_page
        self.closed = False
        self.on_change: Callable[[], object] = lambda: None
        # Drawing a page fills these, so only what is on the screen can be used.
        self.handlers: dict[str, Handler] = {}
        self.setters: dict[str, Callable[[Any], object]] = {}
        self.field_errors: dict[str, str] = {}
        self._error = self._feedback = ""
        self._home = home
        self._page: Page | None = None
        self._running: asyncio.Future[object] | None = None

    # For views

    @property
    def screen(self) -> Screen:
        """What to show now."""
        self.handlers = {"close": self.close, "stop": lambda: None}
        self.setters = {}
        try:
            self._page = self._page or self._home(self)
            screen = self._page()
        except AgentError as error:
            close = Action("close", self.say("close"))
            return Screen("unreadable", self.say("unreadable"), (), [close], str(error))
        busy = self._running is not None
        controls = [Action("stop", self.say("stop"), "quiet")] if busy else []
        controls += screen.controls
        return replace(
            screen, controls=controls, error=self._error, feedback=self._feedback, busy=busy
        )

    def set(self, name: str, value: str | bytes) -> None:
        """Take a field's new value: text, an option's value, `ON` or "", or a file's bytes."""
        if name in (item.name for item in self.screen):
            if self._running is None:
                self._clear()
            try:
                self.setters[name](value)
            except AgentError as error:
                self._fail(error)
            self.on_change()

    async def act(self, name: str) -> Download | None:
        """Run one of the screen's actions or "close", in place of any that is running.

        It returns when the action ends, and cancelling it stops the action.
        """
        if name not in ("close", *(item.name for item in self.screen)):
            return None
        self._stop()
        self._clear()
        result = None
        try:
            result = self.handlers[name]()
            if isinstance(result, Awaitable):
                await self._run(result)
        except AgentError as error:
            self._fail(error)
        finally:
            self.on_change()
        return result if isinstance(result, Download) else None

    def close(self) -> None:
        """Stop what is running, and forget what was typed."""
        self._stop()
        self.closed = True
        self._page = None
        self.on_change()

    # For pages

    def go(self, page: Page | None = None, feedback: str = "") -> None:
        """Show a page, or the panel's first."""
        self._page = page
        self._feedback = feedback

    def tell(self, feedback: str) -> None:
        """Say how an action is getting on, or how it ended."""
        self._feedback = feedback
        self.on_change()

    async def _run(self, work: Awaitable[object]) -> None:
        task = self._running = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task])
        finally:
            if self._running is task:
                self._stop()
        if not task.cancelled():
            task.result()

    def _stop(self) -> None:
        if self._running is not None and self._running.cancel():
            self._feedback = ""
        self._running = None

    def _clear(self) -> None:
        self.field_errors = {}
        self._error = self._feedback = ""

    def _fail(self, error: AgentError) -> None:
        self._error, self._feedback = str(error), ""
        name = error.field if isinstance(error, SettingsError) else None
        for item in self.screen:
            if isinstance(item, Field) and item.name == name:
                # The core calls a field by its name in code, and the user knows it by its label.
                self.field_errors[item.name] = (
                    item.label + self._error.removeprefix(item.name)
                    if self._error.startswith(f"{item.name} ")
                    else self._error
                )
                self._error = self.say("see_field", field=item.label)

"""The browser host."""

import asyncio
import concurrent.futures
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pyodide.ffi import JsException, can_run_sync, run_sync

import js
from clientagent import urls
from clientagent.errors import InputError, LocalModelError
from clientagent.hosts.browser import indexed
from clientagent.hosts.browser.storage import WebStore
from clientagent.hosts.browser.transport import FetchTransport
from clientagent.hosts.browser.web import Timeout, find, js_object
from clientagent.ports import (
    STATE_PREFIX,
    PanelKind,
    Process,
    Redirect,
    StorageType,
    Timer,
    Transport,
)
from clientagent.servers import McpServer

T = TypeVar("T")

IN_WORKER = hasattr(js, "WorkerGlobalScope")


class BrowserHost:
    in_page = True

    def __init__(self, fetch: Any = None) -> None:
        self._fetch = fetch
        self.origin = str(getattr(find("location"), "origin", ""))
        if find("document") and f"state={STATE_PREFIX}" in getattr(find("location"), "search", ""):
            from clientagent.hosts.browser.sign_in import hand_back

            hand_back()

    @property
    def environ(self) -> Mapping[str, str]:
        return {}

    def transport(self) -> Transport:
        return FetchTransport(self._fetch)

    def default_storage_key(self) -> str:
        host = getattr(find("location"), "host", "")
        return f"clientagentjs_{re.sub('[^a-zA-Z0-9]', '_', host)}" if host else "clientagentjs"

    def default_storage_type(self, key: str) -> StorageType:
        if IN_WORKER:
            return "local"
        remembered = self.store("local", key)
        return "local" if remembered is not None and remembered.is_used() else "session"

    def store(self, storage_type: StorageType, key: str) -> WebStore | None:
        if IN_WORKER and storage_type == "local":
            return WebStore(indexed.storage, "IndexedDB", key)
        name = f"{storage_type}Storage"
        try:
            storage = None if storage_type == "memory" else getattr(js, name, None)
        except JsException:
            return WebStore(None, name, key)
        return WebStore(storage, name, key) if hasattr(storage, "getItem") else None

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        return Timeout(seconds, callback)

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    def background_loop(self) -> asyncio.AbstractEventLoop:
        if not can_run_sync():
            raise InputError(
                "This call can't block here: that takes a browser with JSPI, and Python that was "
                "started asynchronously. Use `await agent.ask(...)` or `async for` instead."
            )
        return asyncio.get_running_loop()

    def listening_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_event_loop()

    def spawn(self, server: McpServer, feed: Callable[[bytes], None]) -> Process:
        raise OSError("a page can't run commands. Give the server's URL")

    def open_redirect(self, open_url: Callable[[str], object] | None, uri: str | None) -> Redirect:
        from clientagent.hosts.browser.sign_in import PopupRedirect

        return PopupRedirect(self, open_url, uri)

    def wait(self, future: concurrent.futures.Future[T]) -> T:
        result: T = run_sync(asyncio.wrap_future(future, loop=self.background_loop()))
        return result

    async def read_text(self, location: str) -> str:
        try:
            response = await (self._fetch or js.fetch)(location, js_object(method="GET"))
            if response.ok:
                return str(await response.text())
            problem = f"status {response.status}"
        except JsException as error:
            problem = error.message
        js.console.warn(f"clientagent: {urls.public(location)} is ignored ({problem}).")
        return ""

    def open_panel(
        self, kind: PanelKind, agent: Any, dialog_class: str | None, strings: Mapping[str, Any]
    ) -> Any:
        if "pyodide_kernel" in sys.modules:  # JupyterLite
            from clientagent.panels.model import new_panel
            from clientagent.panels.notebook import NotebookView

            return NotebookView(new_panel(kind, agent, strings, in_page=True)).run()
        if find("document") is None:
            raise InputError(
                "The settings panels need a page's DOM, which a worker or Node does not have. "
                "Open them in the page, or save a profile from code."
            )
        from clientagent.panels.dom import open_panel

        return open_panel(kind, agent, dialog_class, strings)

    async def serve_model(self, model: str) -> tuple[str, str]:
        raise LocalModelError(
            "The embedded model can't run in a page. Serve the page with "
            f"`clientagent web -p local/{model}`, or use a local server such as Ollama."
        )

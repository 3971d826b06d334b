"""The native host."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from clientagent.errors import InputError, LimitError
from clientagent.hosts.native import threads
from clientagent.hosts.native.files import FileStore
from clientagent.hosts.native.transport import HttpTransport
from clientagent.ports import PanelKind, Process, Redirect, StorageType, Store, Timer, Transport
from clientagent.servers import McpServer
from clientagent.wire.plaintext import decode_text

T = TypeVar("T")

MAX_TEXT_BYTES = 16 * 2**20


class NativeHost:
    in_page = False
    origin = ""

    @property
    def environ(self) -> Mapping[str, str]:
        return os.environ

    def transport(self) -> Transport:
        return HttpTransport()

    def default_storage_key(self) -> str:
        return "clientagentjs"

    def default_storage_type(self, key: str) -> StorageType:
        return "local"

    def store(self, storage_type: StorageType, key: str) -> Store | None:
        return FileStore(key) if storage_type == "local" else None

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def offload(self, function: Callable[[], T]) -> T:
        return await threads.offload(function)

    def background_loop(self) -> asyncio.AbstractEventLoop:
        return threads.background_loop()

    def listening_loop(self) -> asyncio.AbstractEventLoop:
        return _listening_loop(os.getpid())

    def spawn(self, server: McpServer, feed: Callable[[bytes], None]) -> Process:
        from clientagent.hosts.native.children import Child

        return Child(server, feed)

    def open_redirect(self, open_url: Callable[[str], object] | None, uri: str | None) -> Redirect:
        from clientagent.hosts.native.redirect import LoopbackRedirect

        return LoopbackRedirect(open_url, uri)

    def wait(self, future: concurrent.futures.Future[T]) -> T:
        return threads.wait(future)

    async def read_text(self, location: str) -> str:
        try:
            with Path(location).expanduser().open("rb") as file:
                data = file.read(MAX_TEXT_BYTES + 1)
        except OSError as error:
            raise InputError(f"Can't read {location}: {error.strerror}.") from None
        if len(data) > MAX_TEXT_BYTES:
            raise LimitError(f"{location} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB.")
        if (text := decode_text(data)) is None:
            raise InputError(f"{location} is not UTF-8 text. Save it as UTF-8.")
        return text

    def open_panel(
        self, kind: PanelKind, agent: Any, dialog_class: str | None, strings: Mapping[str, Any]
    ) -> Any:
        from clientagent.hosts.native.views import open_panel

        return open_panel(kind, agent, strings)

    async def serve_model(self, model: str) -> tuple[str, str]:
        from clientagent.hosts.native.local import serve

        served = await threads.offload(lambda: serve(model))
        return served.base_url, served.api_key


@cache
def _listening_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork has no threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="clientagent-listener", daemon=True).start()
    return loop

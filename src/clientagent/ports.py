"""What a host provides. The core reaches the network, storage, time and threads only here."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from clientagent import urls
from clientagent.messages import Json
from clientagent.servers import McpServer

T = TypeVar("T")
StorageType: TypeAlias = Literal["memory", "session", "local"]
PanelKind: TypeAlias = Literal["config", "mcp"]

# How the `state` of our sign-ins begins, so that a page can tell when one has come back to it.
STATE_PREFIX = "clientagent."


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """One HTTP request. Its URL and headers may hold secrets."""

    url: str
    headers: Mapping[str, str]
    body: bytes | None = None
    method: str = "POST"

    def __repr__(self) -> str:
        return f"Request({self.method} {urls.public(self.url)})"


class Receiver(Protocol):
    """Takes a response by push. What either method raises ends the request and comes out of it."""

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Take the status and headers, which are looked up by lower-case name."""

    def feed(self, data: bytes) -> Awaitable[None] | None:
        """Take one read of the body. If an awaitable comes back, read on only after it."""


class Transport(Protocol):
    """Sends HTTP requests. It neither retries nor times out: the core does both."""

    async def send(self, request: Request, receiver: Receiver) -> None:
        """Return at the end of the body, or raise `NetworkError`. Cancelling closes at once.

        A redirect to another origin is never followed.
        """

    async def close(self) -> None:
        """Give up idle connections. The transport stays usable."""


class Store(Protocol):
    """Holds one settings document: `profiles`, `activeProfile`, `mcpServers` and `mcpTokens`.

    Entries are raw JSON, so that the unreadable ones survive. Failures are `StorageError`.
    """

    def load(self) -> Json:
        """The document, not to be changed. It may be the same object while nothing changes."""

    def edit(self) -> AbstractContextManager[Json]:
        """A fresh copy to change. It is stored whole on a clean exit, and otherwise not at all."""

    def vacate(self) -> None:
        """Remove what has been moved to another store, unless other programs share it."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Process(Protocol):
    """A running command. Any thread may use it, and nothing here blocks."""

    stderr: bytes
    """The end of what it has written there."""
    ended: concurrent.futures.Future[int]
    """Its exit status, once it and its own children are gone."""

    def write(self, data: bytes) -> None:
        """Send this to its standard input."""

    def stop(self) -> None:
        """Close its input, and end it soon if it does not end by itself."""


class Redirect(Protocol):
    """The way back from a sign-in page. Failures are `SignInError`."""

    uri: str

    async def follow(
        self, url: str, is_ours: Callable[[Mapping[str, str]], bool]
    ) -> Mapping[str, str]:
        """Show the user a page, and return the first query that comes back and `is_ours`."""

    def close(self) -> None:
        """Stop waiting."""


class Host(Protocol):
    """A platform: CPython with sockets, files and threads, or Pyodide with the web's APIs."""

    in_page: bool
    origin: str
    """The page's origin, or empty."""

    @property
    def environ(self) -> Mapping[str, str]:
        """The environment variables."""

    def transport(self) -> Transport:
        """A transport for one agent."""

    def default_storage_key(self) -> str:
        """The `storage_key` of an agent that names none."""

    def default_storage_type(self, key: str) -> StorageType:
        """The `storage_type` of an agent that names none."""

    def store(self, storage_type: StorageType, key: str) -> Store | None:
        """The store of that type, or `None` where that is the agent's own memory."""

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        """Call back on the running loop. A cancelled timer keeps nothing alive."""

    async def offload(self, function: Callable[[], T]) -> T:
        """Run blocking code without stopping the loop, where the platform can."""

    def background_loop(self) -> asyncio.AbstractEventLoop:
        """A loop that goes on running while the calling code is in `wait`."""

    def listening_loop(self) -> asyncio.AbstractEventLoop:
        """A loop for streams that outlast a call. No code of the app's can block it."""

    def spawn(self, server: McpServer, feed: Callable[[bytes], None]) -> Process:
        """Run a server's command, or raise `OSError`. Any thread may `feed` its output."""

    def open_redirect(self, open_url: Callable[[str], object] | None, uri: str | None) -> Redirect:
        """Get ready for a sign-in. The arguments take the place of the host's own choices."""

    def wait(self, future: concurrent.futures.Future[T]) -> T:
        """Block until the future has a result."""

    async def read_text(self, location: str) -> str:
        """The text at a path, or in a page at a URL."""

    def open_panel(
        self, kind: PanelKind, agent: Any, dialog_class: str | None, strings: Mapping[str, Any]
    ) -> Any:
        """Show the agent's settings in the view that fits, and return that view."""

    async def serve_model(self, model: str) -> tuple[str, str]:
        """Start the embedded model if need be, and return its base URL and key."""

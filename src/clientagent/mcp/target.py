"""One server as the client reaches it: its entry with the variables filled in, and its secrets.

Every `McpError` is made here, so that each names its server and none holds a secret.
"""

import re
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from clientagent import entries
from clientagent.errors import IdleTimeoutError, LimitError, McpError, NetworkError, SettingsError
from clientagent.interrupts import Watchdog, sleep
from clientagent.ports import Host, Request, Transport
from clientagent.servers import VARIABLE, McpServer
from clientagent.wire import jsonrpc
from clientagent.wire.jsontext import dumps, loads, mend
from clientagent.wire.sse import EventParser

MAX_OPENING_SECONDS = 120
_SHORTEST_SECRET = 8
_MAX_QUOTE = 2000
# Any argument may be a token, but a path or a package's name makes an error readable.
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)[\w.~+-]{16,}=*|[\w-]{32,}")
_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@")


class Target:
    def __init__(
        self, stored: McpServer, host: Host, transport: Transport, timeout: float | None
    ) -> None:
        self.id = stored.id
        self.stored = stored
        self.host = host
        self.transport = transport
        self.timeout = timeout
        self.patience = min(timeout or MAX_OPENING_SECONDS, MAX_OPENING_SECONDS)
        """How long the server may be silent when no tool is at work."""
        self.token = ""
        self.challenge: dict[str, str] = {}
        """What the last refusal asked for. An error's copy is dropped if it quotes a secret."""
        self.secrets: set[str] = set()
        self.server = server = self._filled_in(stored)
        parts = urlsplit(server.url)
        self.secrets |= {parts.query, *dict(parse_qsl(parts.query)).values(), server.client_secret}
        self.secrets |= set(parts.path.split("/")) - set(server.public_url.split("/"))
        for value in (*server.headers.values(), *server.env.values()):
            self.secrets |= {value, value.rpartition(" ")[2]}
        for value in (server.url, *server.args, *server.env.values()):
            self.secrets.update(_PASSWORD.findall(value))
        words = (word for argument in server.args for word in re.split("[ =:]", argument))
        self.secrets.update(filter(_LIKE_A_TOKEN.fullmatch, words))

    def _filled_in(self, server: McpServer) -> McpServer:
        if names := ", ".join(server.unapproved_env):
            raise self.error(
                f"asks for {names} from your environment, which is not read until you approve. "
                "Check the entry, and run `clientagent mcp enable` or call `approve_mcp_server`."
            )

        def value(found: re.Match[str]) -> str:
            if given := self.host.environ.get(found[1]):
                self.secrets.add(given)
            elif found[2] is None:
                raise self.error(f"needs the environment variable {found[1]}, which is not set.")
            return given or found[2]

        def fill(text: str) -> str:
            return VARIABLE.sub(value, text)

        texts = ("url", "command", "cwd", "client_id", "client_secret")
        fields: dict[str, Any] = {name: fill(getattr(server, name)) for name in texts}
        try:
            server = replace(
                server,
                args=[fill(argument) for argument in server.args],
                headers={name.lower(): fill(text) for name, text in server.headers.items()},
                env={name: fill(text) for name, text in server.env.items()},
                **fields,
            )
            if server.url:
                entries.check_url("url", server.url)
        except SettingsError as error:
            raise self.error(f"has an entry that can't be used: {error}") from None
        return server

    def error(self, what: str, kind: type[McpError] = McpError, **fields: Any) -> McpError:
        """An error whose message goes on from the server's name."""
        error = kind(f"MCP server {self.id!r} {self.redact(what)}")
        if fields.get("data") is not None:
            written = dumps(repr(fields["data"])).decode()
            if self.redact(written) != written:
                fields["data"] = None
        vars(error).update(fields, server=self.id)
        return error

    def redact(self, text: str) -> str:
        """The text without this server's secrets, which servers like to echo."""
        for secret in sorted(self.secrets.copy(), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return mend(text)

    def quote(self, said: object) -> str:
        """The start of what a server said. Secrets go first, or half of one could be left."""
        text = said.decode("utf-8", "replace") if isinstance(said, bytearray) else str(said)
        return " ".join(self.redact(text[: 8 * _MAX_QUOTE])[:_MAX_QUOTE].split())

    @contextmanager
    def patiently(self, who: str = "It") -> Iterator[Watchdog]:
        """A block that may last as long as the server may be silent when no tool is at work."""
        try:
            with Watchdog(self.host, self.patience, who) as watchdog:
                yield watchdog
        except IdleTimeoutError as error:
            raise self.error(f"gave no answer. {error}") from error

    async def fetch(self, request: Request, response: "Response") -> None:
        """Send an HTTP request. A `NetworkError` is the cause of the error that it becomes."""
        try:
            await self.transport.send(request, response)
        except NetworkError as error:
            raise self.error(f"gave no answer. {error}") from error
        except LimitError as error:
            raise self.error(f"sent too much. {error}") from None


class Response:
    """Receives an HTTP response: its events as they come if it is a stream, or else its body."""

    def __init__(
        self, watchdog: Watchdog | None, on_event: Callable[[str, str], None] | None = None
    ) -> None:
        self.status = 0
        self.headers: Mapping[str, str] = {}
        self.body = bytearray()
        self.events: EventParser | None = None
        self._watchdog = watchdog
        self._on_event = on_event

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.headers = status, headers
        if self.ok and "text/event-stream" in headers.get("content-type", "").lower():
            self.events = EventParser()

    def feed(self, data: bytes) -> Awaitable[None] | None:
        # A comment only keeps the connection open, and goes on coming while a tool hangs.
        if self._watchdog is not None and data[:1] != b":":
            self._watchdog.heard()
        if self.events is None or self._on_event is None:
            self.body += data
            jsonrpc.check_size(len(self.body))
        else:
            for name, event in self.events.feed(data):
                self._on_event(name, event.decode("utf-8", "replace"))
        return None

    def json(self) -> Any:
        """The body's value, or `None` if it is not JSON."""
        try:
            return loads(bytes(self.body))
        except (ValueError, LimitError):
            return None


class Gate:
    """A lock for tasks that may be on different loops. It is seldom contended, so it polls."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            await sleep(self._host, 0.02)

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()

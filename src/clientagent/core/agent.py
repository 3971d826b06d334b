"""The agent: settings, tools and a connection, ready to be asked."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack, cast

from clientagent.core import saved as saved_sessions
from clientagent.core.asker import Asker
from clientagent.core.blocking import block_on
from clientagent.core.budget import Caps
from clientagent.core.connection import Connection
from clientagent.core.conversation import Conversation
from clientagent.core.listeners import Emitter, Listener
from clientagent.core.mcp_access import McpOptions
from clientagent.core.options import (
    CallOptions,
    ProfileChoice,
    SessionOptions,
    TurnOptions,
    check_names,
    check_values,
)
from clientagent.core.panel_access import PanelAccess, PanelOptions
from clientagent.core.session import Session
from clientagent.core.settings import Settings
from clientagent.core.toolbox import Toolbox
from clientagent.core.tracing import Tracer
from clientagent.core.turn import Turn
from clientagent.errors import InputError
from clientagent.fetching import Link
from clientagent.ports import Host, StorageType, Transport
from clientagent.providers.endpoint import Price


class AgentOptions(TurnOptions, PanelOptions, McpOptions, total=False):
    """What `create_agent` takes beside the profile."""

    instructions: str | None
    """The app's instructions, after the profile's system prompt."""
    agents_md: str | os.PathLike[str] | None
    """A file (in a page, a URL) whose text instructs every session."""
    storage_type: StorageType | None
    """Where settings are kept."""
    storage_key: str | None
    """Separates one app's settings from another's."""
    on_event: Listener | None
    """Called with every event."""
    max_retries: int | None
    """How often a failed request is tried again. The default is 2."""
    timeout: float | None
    """How many seconds a server may send nothing. The default is 600."""
    price: Price | None
    """The cost of a request whose provider reports none, from its provider, model and usage."""
    telemetry: bool | Literal["content"]
    """Whether to report to OpenTelemetry, and with `"content"` also what was said."""
    transport: Transport | None
    """Sends the requests in place of the host's own transport."""


class Agent(Connection, PanelAccess, Toolbox, Asker):
    """Asks a model on the user's behalf. Make one with `create_agent`."""

    def __init__(
        self,
        host: Host,
        profile: ProfileChoice | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        check_names(options, AgentOptions.__optional_keys__)
        check_values(options)
        events = Emitter(host, options.get("on_event"))
        Settings.__init__(
            self, host, events, options.get("storage_type"), options.get("storage_key")
        )
        Toolbox.__init__(self, host)
        PanelAccess.__init__(self, host, options)
        max_retries = 2 if (given := options.get("max_retries")) is None else given
        timeout = options.get("timeout", 600)
        self._link = Link(host, options.get("transport") or host.transport(), max_retries, timeout)
        self._set_up_mcp(self._link, options)
        shared = {
            name: value for name, value in options.items() if name in TurnOptions.__optional_keys__
        }
        self._turn_options = cast(CallOptions, shared)
        self._price = options.get("price")
        self._tracer = _tracer(options.get("telemetry", False))
        self._instructions = options.get("instructions") or ""
        self._agents_md = os.fspath(options.get("agents_md") or "")
        self._agents_md_read: str | None = None
        self._endpoints = {}
        if profile is not None:
            self._chosen = self._named(profile)
        self._check_fallback(options)

    def create_session(
        self,
        saved: str | bytes | Mapping[str, Any] | None = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Start a conversation that remembers its turns, or resume what `to_json` saved."""
        check_names(options, SessionOptions.__optional_keys__)
        check_values(options)
        conversation = Conversation() if saved is None else saved_sessions.read(saved)
        if (instructions := options.get("instructions")) is not None:
            conversation.instructions = instructions
        conversation.token_budget = options.get("token_budget")
        if any(caps := (options.get("token_cap"), options.get("cost_cap"))):
            conversation.caps = Caps("session", *caps)
        return Session(self, conversation)

    async def aclose(self) -> None:
        """Close idle connections now. An agent that is never closed leaks nothing either."""
        await self._close_mcp()
        await self._link.transport.close()

    def close(self) -> None:
        """`aclose`, blocking."""
        block_on(self._host, self.aclose())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _turn(self, prompt: str, options: CallOptions) -> Turn:
        return Turn(self, None, prompt, options)

    def _check_fallback(self, options: TurnOptions) -> None:
        """A mistyped name shows now, and not in the outage that it was meant for."""
        for choice in options.get("fallback") or ():
            self._named(choice)

    async def _agents_md_text(self) -> str:
        if self._agents_md_read is None:
            location = self._agents_md
            self._agents_md_read = await self._host.read_text(location) if location else ""
        return self._agents_md_read


def _tracer(telemetry: bool | Literal["content"]) -> Tracer:
    if not telemetry:
        return Tracer()
    try:
        from clientagent.core.telemetry import Telemetry
    except ImportError:
        raise InputError(
            "telemetry needs OpenTelemetry. Install clientagent with its extra `otel`."
        ) from None
    return Telemetry(content=telemetry == "content")

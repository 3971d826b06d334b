"""The agent: settings, tools and a connection, ready to be asked."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, Unpack

from clientagent.core.asker import Asker
from clientagent.core.blocking import block_on
from clientagent.core.conversation import Conversation
from clientagent.core.exchange import Link
from clientagent.core.listeners import Emitter, Listener
from clientagent.core.mcp_access import McpAccess, McpOptions
from clientagent.core.panel_access import PanelAccess, PanelOptions
from clientagent.core.session import Session
from clientagent.core.settings import Settings
from clientagent.core.toolbox import Toolbox
from clientagent.core.turn import CallOptions, Turn, positive
from clientagent.errors import InputError
from clientagent.ports import Host, StorageType, Transport
from clientagent.profiles import Profile
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.presets import PRESETS


class AgentOptions(PanelOptions, McpOptions, total=False):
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
    max_retries: int
    """How often a failed request is tried again. The default is 2."""
    timeout: float | None
    """How many seconds a server may send nothing. The default is 600."""
    max_rounds: int
    """How many requests one turn may make. The default is 16."""
    transport: Transport | None
    """Sends the requests in place of the host's own transport."""


class Agent(McpAccess, PanelAccess, Toolbox, Asker):
    """Asks a model on the user's behalf. Make one with `create_agent`."""

    def __init__(
        self,
        host: Host,
        profile: str | Profile | Mapping[str, Any] | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        if unknown := options.keys() - AgentOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        events = Emitter(host, options.get("on_event"))
        Settings.__init__(
            self, host, events, options.get("storage_type"), options.get("storage_key")
        )
        Toolbox.__init__(self, host)
        PanelAccess.__init__(self, host, options)
        max_retries, timeout = options.get("max_retries", 2), options.get("timeout", 600)
        if not isinstance(max_retries, int) or max_retries < 0:
            raise InputError(f"max_retries must be 0 or more, not {max_retries!r}.")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InputError(f"timeout must be a positive number or None, not {timeout!r}.")
        self._link = Link(host, options.get("transport") or host.transport(), max_retries, timeout)
        self._set_up_mcp(self._link, options)
        self._max_rounds = positive("max_rounds", options.get("max_rounds", 16))
        self._instructions = options.get("instructions") or ""
        self._agents_md = os.fspath(options.get("agents_md") or "")
        self._agents_md_read: str | None = None
        self._last_endpoint: tuple[Profile, Endpoint] | None = None
        if profile is not None:
            self._chosen = self._named(profile)

    def create_session(self, *, instructions: str | None = None) -> Session:
        """Start a conversation that remembers its turns."""
        return Session(self, Conversation(instructions or ""))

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

    async def _endpoint(self, profile: Profile) -> Endpoint:
        host = self._host
        preset = PRESETS.get(profile.provider)
        if preset is not None and preset.embedded and not profile.base_url:
            base_url, key = await host.serve_model(profile.model)
            served = replace(profile, base_url=base_url, api_key=key)
            return Endpoint(served, host.environ, host.in_page)
        if (last := self._last_endpoint) is not None and last[0] is profile:
            variables = last[1].variables.items()
            if all(host.environ.get(name) == value for name, value in variables):
                return last[1]
        endpoint = Endpoint(profile, host.environ, host.in_page)
        self._last_endpoint = (profile, endpoint)
        return endpoint

    async def _agents_md_text(self) -> str:
        if self._agents_md_read is None:
            location = self._agents_md
            self._agents_md_read = await self._host.read_text(location) if location else ""
        return self._agents_md_read

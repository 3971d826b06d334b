"""An agent's MCP servers: their entries in the settings, and the way to the client.

The client is imported with the first call that needs it.
"""

import asyncio
import os
import weakref
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from clientagent import entries, urls
from clientagent.core import document
from clientagent.core.document import PROFILES, SERVERS, TOKENS, ImportReport
from clientagent.core.settings import Settings
from clientagent.errors import InputError, McpError
from clientagent.fetching import Link
from clientagent.interrupts import AbortSignal, abortable
from clientagent.messages import Json
from clientagent.profiles import Profile
from clientagent.servers import McpServer
from clientagent.tools.tool import Tool

if TYPE_CHECKING:
    from clientagent import mcp
    from clientagent.mcp.client import Client

T = TypeVar("T")


class McpOptions(TypedDict, total=False):
    """The options of `create_agent` for MCP servers and for signing in."""

    on_elicit: "Callable[[mcp.Elicitation], Any] | None"
    """Puts a server's question to the user. Returns the values, `False` (no) or `None` (cancel)."""
    auto_login: bool
    """Whether a call may start a sign-in. By default it raises `McpLoginError`."""
    open_url: Callable[[str], object] | None
    """Shows a sign-in page, in place of the user's browser or a popup."""
    redirect_uri: str | None
    """Where a sign-in comes back to. The default is a free port on loopback, or this page."""
    client_metadata_url: str | None
    """The app's OAuth client metadata document, for servers that take one as a client id."""


class McpAccess(Settings):
    """Methods that take a server's `id` connect when they need to, and raise `McpError`."""

    def _set_up_mcp(self, link: Link, options: McpOptions) -> None:
        self._link = link
        self._mcp_options = options
        self._mcp_clients: dict[str, Client] = {}
        # The settings that the clients were last held against, and the process that made them.
        self._mcp_checked: tuple[Json | None, int] = (None, os.getpid())

    # Entries

    def save_mcp_server(self, id: str, server: McpServer | Mapping[str, Any]) -> McpServer:
        """Store a server under an id, in place of any that is there, and return it."""
        server = McpServer.of(server)
        server.check_url()
        # A variable that the user has just written is approved. An edit approves no other.
        approved = set(server.variables)
        if old := self.load_mcp_server(entries.line("id", id) or server.id):
            moved = (urls.origin(old.url), old.command) != (urls.origin(server.url), server.command)
            approved -= set(old.variables if moved else old.unapproved_env)
        return self._save_server(id, replace(server, approved_env=sorted(approved)))

    def approve_mcp_server(self, id: str) -> McpServer:
        """Turn a server on and let it have its variables, once the user has seen its entry."""
        server = self._stored_server(id)
        return self._save_server(id, replace(server, enabled=True, approved_env=server.variables))

    def load_mcp_server(self, id: str) -> McpServer | None:
        """The stored server of that id."""
        return SERVERS.get(self._store.load(), entries.line("id", id))

    def list_mcp_servers(self) -> list[McpServer]:
        """The stored servers, by name."""
        return self._list(SERVERS)

    get_mcp_server_config = load_mcp_server
    list_configured_mcp_servers = list_mcp_servers

    def delete_mcp_server(self, id: str) -> bool:
        """Remove a server, also from the profiles, and return whether there was one."""
        id = entries.line("id", id)
        if found := id in SERVERS.raw(self._store.load()):
            self._remove_servers([id])
            self._events.emit("mcp:deleted", id=id)
        return found

    def clear_mcp_servers(self) -> None:
        """Remove every server."""
        self._remove_servers(list(SERVERS.raw(self._store.load())))
        self._events.emit("mcp:cleared")

    def import_mcp_servers(
        self, text: str | bytes, *, values: Callable[[str], str | None] | None = None
    ) -> ImportReport:
        """Merge in the servers of Claude Desktop's, Cursor's or VS Code's file.

        `values` fills in an editor's placeholders, such as `workspaceFolder` and `input:token`.
        A command, and a variable, waits for `approve_mcp_server`.
        """
        from clientagent.mcp.configs import read_config

        incoming = {SERVERS.key: read_config(text, values)}
        with self._store.edit() as stored:
            ids, lost, disabled = document.import_servers(stored, incoming, replacing=False)
        for id in ids:
            self._events.emit("mcp:saved", id=id)
        return ImportReport((), ids, document.active_id(stored), lost, disabled)

    # What servers offer

    async def initialize_mcp(self, id: str, *, signal: AbortSignal | None = None) -> "mcp.McpInfo":
        """Check that a server answers, and return what it says about itself."""
        return await _abortable(signal, self._mcp(id).info)

    async def list_mcp_tools(
        self, id: str, *, signal: AbortSignal | None = None
    ) -> "mcp.McpList[mcp.McpTool]":
        """A server's tools."""
        return await _abortable(signal, self._mcp(id).tools)

    async def call_mcp_tool(
        self,
        id: str,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        on_progress: "Callable[[mcp.McpProgress], object] | None" = None,
        signal: AbortSignal | None = None,
    ) -> "mcp.McpResult":
        """Run a server's tool. A tool that fails gives a result whose `is_error` is true."""
        params = {"name": name, "arguments": _object("arguments", arguments)}
        return await _abortable(signal, self._mcp(id).request, "tools/call", params, on_progress)

    async def list_mcp_resources(
        self, id: str, *, templates: bool = False, signal: AbortSignal | None = None
    ) -> "mcp.McpList[mcp.McpItem]":
        """A server's resources, or its templates of them."""
        kind = "resourceTemplates" if templates else "resources"
        return await _abortable(signal, self._mcp(id).items, kind)

    async def read_mcp_resource(
        self, id: str, uri: str, *, signal: AbortSignal | None = None
    ) -> "mcp.McpResult":
        """The contents of a resource."""
        return await self.request_mcp(id, "resources/read", {"uri": uri}, signal=signal)

    async def list_mcp_prompts(
        self, id: str, *, signal: AbortSignal | None = None
    ) -> "mcp.McpList[mcp.McpItem]":
        """A server's prompts."""
        return await _abortable(signal, self._mcp(id).items, "prompts")

    async def get_mcp_prompt(
        self,
        id: str,
        name: str,
        arguments: Mapping[str, str] | None = None,
        *,
        signal: AbortSignal | None = None,
    ) -> "mcp.McpResult":
        """A prompt, filled in."""
        params = {"name": name, "arguments": _object("arguments", arguments)}
        return await self.request_mcp(id, "prompts/get", params, signal=signal)

    async def request_mcp(
        self,
        id: str,
        method: str,
        params: Mapping[str, Any] | None = None,
        *,
        signal: AbortSignal | None = None,
    ) -> "mcp.McpResult":
        """Send a server any request."""
        if not isinstance(method, str) or not (method := method.strip()):
            raise InputError("MCP request requires method.")
        return await _abortable(signal, self._mcp(id).request, method, _object("params", params))

    # Signing in

    async def login_mcp(self, id: str, *, signal: AbortSignal | None = None) -> None:
        """Have the user sign in to a server. In a page, call this from a click."""
        await _abortable(signal, self._mcp(id).auth.login)

    def logout_mcp(self, id: str) -> bool:
        """Forget the sign-in to a server, and return whether there was one."""
        id = entries.line("id", id)
        signed_in = self.is_mcp_logged_in(id)
        self._keep_tokens(id, None)
        if client := self._mcp_clients.pop(id, None):
            client.retire()
        return signed_in

    def is_mcp_logged_in(self, id: str) -> bool:
        """Whether a sign-in to the server is stored."""
        return "accessToken" in self._tokens(entries.line("id", id))

    def _tokens(self, id: str) -> Json:
        entry: Json = document.tokens(self._store.load()).get(id, {})
        return entry

    def _keep_tokens(self, id: str, entry: Json | None) -> None:
        with self._store.edit() as stored:
            stored[TOKENS] = document.tokens(stored) | {id: entry}
            document.prune_tokens(stored)

    def _stored_server(self, id: str) -> McpServer:
        id, there = entries.line("id", id), SERVERS.raw(self._store.load())
        if id not in there:
            hint = f"The stored ones are: {', '.join(there)}." if there else "None is stored."
            raise _unusable(id, f"MCP server not found: {id}. {hint}")
        return SERVERS.read(id, there[id])

    def _save_server(self, id: str, server: McpServer) -> McpServer:
        saved = self._save(SERVERS, id, server)
        self._check_clients()
        self._events.emit("mcp:saved", id=saved.id)
        return saved

    def _remove_servers(self, ids: Collection[str]) -> None:
        with self._store.edit() as stored:
            stored[SERVERS.key] = {k: v for k, v in SERVERS.raw(stored).items() if k not in ids}
            document.prune_tokens(stored)
            for id, profile in PROFILES.entries(stored).items():
                left = [server for server in profile.enabled_mcp_servers if server not in ids]
                if len(left) < len(profile.enabled_mcp_servers):
                    PROFILES.put(stored, id, replace(profile, enabled_mcp_servers=left).to_json())
        self._check_clients()

    def _check_clients(self) -> None:
        """Let go of the clients whose entries have changed, here or in another program."""
        stored, pid = self._store.load(), os.getpid()
        if self._mcp_checked[1] != pid:
            self._mcp_clients = {}
        elif self._mcp_checked[0] is stored:
            return
        for id, client in self._mcp_clients.copy().items():
            if client.serves(SERVERS.get(stored, id)):
                client.auth.reload()
            else:
                self._mcp_clients.pop(id, None)
                client.retire()
        self._mcp_checked = (stored, pid)

    def _mcp(self, id: str) -> "Client":
        self._check_clients()
        if isinstance(id, str) and (client := self._mcp_clients.get(id)):
            return client
        from clientagent.mcp.auth import Authorizer
        from clientagent.mcp.client import Client
        from clientagent.mcp.target import Target

        server, link, options = self._stored_server(id), self._link, self._mcp_options
        if not server.enabled:
            raise _unusable(
                server.id,
                f"MCP server is disabled: {server.id}. Check its entry, and turn it on in the "
                "settings or with `clientagent mcp enable`.",
            )
        target = Target(server, link.host, link.transport, link.timeout)
        # With no cycle, an agent that is dropped ends its servers at once.
        auth = Authorizer(target, weakref.proxy(self), options)
        client = Client(target, auth, options.get("on_elicit"))
        return self._mcp_clients.setdefault(server.id, client)

    async def _with_mcp_tools(
        self, tools: Mapping[str, Tool], profile: Profile
    ) -> Mapping[str, Tool]:
        """The app's tools, and those of the profile's servers under names of their own."""
        from clientagent.mcp.toolset import joined

        self._check_clients()
        ids = dict.fromkeys(profile.enabled_mcp_servers)
        on = [id for id in ids if id in self._mcp_clients or self._stored_server(id).enabled]
        return await joined(tools, [*map(self._mcp, on)], profile.mcp_tools, self._events.emit)

    async def _close_mcp(self) -> None:
        if self._mcp_checked[1] == os.getpid():
            clients, self._mcp_clients = self._mcp_clients, {}
            await asyncio.gather(*(client.close() for client in clients.values()))


async def _abortable(
    signal: AbortSignal | None, work: Callable[..., Awaitable[T]], *arguments: Any
) -> T:
    if not isinstance(signal, AbortSignal | None):
        raise InputError("signal must be the `.signal` of an AbortController.")
    with abortable(signal):
        return await work(*arguments)


def _object(name: str, value: Mapping[str, Any] | None) -> Json:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{name} must be one dict, not {type(value).__name__}.")
    return dict(value or {})


def _unusable(id: str, message: str) -> McpError:
    error = McpError(message)
    error.server = id
    return error

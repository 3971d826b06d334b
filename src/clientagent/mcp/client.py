"""The client of one server: it connects when it must, and repeats only what can't have run."""

import copy
import logging
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

from clientagent.errors import LimitError, McpError, McpLoginError, NetworkError
from clientagent.mcp import callbacks, headers, opening
from clientagent.mcp.auth import Authorizer
from clientagent.mcp.peer import STATELESS, Peer
from clientagent.mcp.target import Gate, Target
from clientagent.mcp.values import (
    Elicitation,
    McpInfo,
    McpItem,
    McpList,
    McpProgress,
    McpResult,
    McpTool,
    list_of,
    object_of,
)
from clientagent.messages import Json
from clientagent.servers import McpServer

MAX_PAGES = 1000
MAX_QUESTION_ROUNDS = 32
_MAX_SIGN_INS = 3
_HEADER_MISMATCH = -32020
# How long a list is trusted whose server announces changes where this client doesn't hear them.
_UNHEARD_SECONDS = 5
_RETIRED = "was changed, signed out of or closed while it was in use. Try again."
_LISTS = {"resourceTemplates": "resources/templates/list"}
_HARMLESS = {
    *("tools/list", "prompts/list", "prompts/get", "server/discover", "ping"),
    *("resources/list", "resources/templates/list", "resources/read"),
}

log = logging.getLogger("clientagent")


@dataclass(frozen=True, slots=True)
class _Listing:
    """A server's tools, and what they stay true for."""

    tools: McpList[McpTool]
    mirrors: dict[str, headers.Mirrors]
    state: tuple[Peer, int, str]
    until: float


class Client:
    def __init__(
        self, target: Target, auth: Authorizer, on_elicit: Callable[[Elicitation], Any] | None
    ) -> None:
        self.target = target
        self.auth = auth
        self._ask = partial(callbacks.elicit, target, on_elicit) if on_elicit else None
        self._peer: Peer | None = None
        self._farewell: Callable[[], object] = lambda: None
        self._gate = Gate(target.host)
        self._failure: McpError | None = None
        self._listing: _Listing | None = None
        self._retired = False

    def serves(self, server: McpServer | None) -> bool:
        """Whether the entry is still this client's, but for its name and dates."""
        ours = self.target.stored
        labels: Json = {name: getattr(ours, name) for name in ("name", "created_at", "updated_at")}
        return server is not None and replace(server, **labels) == ours

    def retire(self) -> None:
        """Let the calls in flight finish, and then close."""
        self._retired = True
        self._farewell()

    async def close(self) -> None:
        self.retire()
        if self._peer is not None:
            await self._peer.close()

    async def info(self) -> McpInfo:
        before = self._peer
        await self.request("initialize", {})
        if before is not None and before is self._peer:
            try:
                await self.request("server/discover" if before.meta else "ping", {})
            except McpError as error:
                # An error in JSON-RPC is an answer too.
                if error.code is None or error.status is not None:
                    raise
        assert self._peer is not None
        return self._peer.info

    async def items(self, kind: str) -> McpList[McpItem]:
        raw, _ = await self._pages(kind)
        return McpList(map(McpItem.of, raw["result"][kind]), raw)

    async def tools(self) -> McpList[McpTool]:
        listing = self._listing
        if listing is None or listing.state != self._state() or monotonic() >= listing.until:
            listing = await self._list_tools()
        return McpList(listing.tools, listing.tools.raw)

    def _state(self) -> tuple[Peer, int, str] | None:
        peer = self._peer
        return (peer, peer.tool_changes, self.target.token) if peer and peer.usable else None

    async def _list_tools(self) -> _Listing:
        before, changes = self._peer, self._peer.tool_changes if self._peer else 0
        raw, seconds = await self._pages("tools")
        peer = self._peer
        assert peer is not None
        tools, mirrors = {}, {}
        for tool in map(McpTool.of, raw["result"]["tools"]):
            try:
                if _mirrors_headers(peer):
                    mirrors[tool.name] = headers.mirrors(tool.input_schema)
            except (ValueError, LimitError) as error:
                log.warning(
                    "MCP server %r: tool %r is left out: %s", self.target.id, tool.name, error
                )
            else:
                tools[tool.name] = tool
        tools.pop("", None)
        raw["result"]["tools"] = [tool.raw for tool in tools.values()]
        if _announces_changes(peer):
            heard = peer.hears_changes and peer.version != STATELESS
            seconds = math.inf if heard else min(seconds, _UNHEARD_SECONDS)
        state = (peer, changes if peer is before else 0, self.target.token)
        self._listing = _Listing(
            McpList(tools.values(), raw), mirrors, state, monotonic() + seconds
        )
        return self._listing

    async def _pages(self, kind: str) -> tuple[Json, float]:
        """One response with the items of every page, and the seconds for which it is fresh."""
        items: list[Json] = []
        cursors: set[str] = set()
        params: Json = {}
        seconds = math.inf
        while len(cursors) < MAX_PAGES:
            try:
                raw = (await self.request(_LISTS.get(kind, f"{kind}/list"), params)).raw
            except McpError as error:
                offered = self._peer is None or kind in self._peer.info.capabilities
                if error.code != -32601 or params or offered:
                    raise
                raw = {"jsonrpc": "2.0", "id": None, "result": {kind: []}}
            result = raw["result"]
            # Servers written in Go send null for an empty list.
            if not isinstance(result.get(kind, False), list | None):
                raise self.target.error(f"answered without a list of its {kind}.")
            items += list_of(result[kind], dict)
            ttl = result.get("ttlMs")
            seconds = min(seconds, ttl / 1000 if isinstance(ttl, int) and ttl < 2**53 else 0)
            cursor = result.get("nextCursor")
            # An empty cursor is a cursor since 2026-07-28. Older servers mean the end by it.
            if not isinstance(cursor, str) or not (cursor or "resultType" in result):
                return {**raw, "result": {**result, kind: items}}, seconds
            if cursor in cursors:
                break
            cursors.add(cursor)
            params = {"cursor": cursor}
        raise self.target.error(f"lists its {kind} in a circle, or on over {MAX_PAGES} pages.")

    async def request(
        self, method: str, params: Json, on_progress: Callable[[McpProgress], object] | None = None
    ) -> McpResult:
        """Send a request, after connecting, signing in or reconnecting as needed."""
        sign_ins, repeated = 0, False
        while True:
            if self.auth.is_due():
                await self.auth.renew()
            token, peer = self.target.token, self._peer
            try:
                if peer is None or not peer.usable:
                    peer = None
                    peer = await self._connect()
                if method == "initialize":
                    return McpResult(peer.info.raw)
                return McpResult(await self._converse(peer, method, params, on_progress))
            except McpLoginError as error:
                sign_ins += 1
                if sign_ins > _MAX_SIGN_INS or not await self.auth.recover(error, token, sign_ins):
                    raise
            except McpError as error:
                if peer is not None and opening.timed_out(error):
                    peer.retire()
                if repeated or peer is None:
                    raise
                repeated = True
                # In the older revisions, this code is a server's own and may follow a tool's run.
                if error.code == _HEADER_MISMATCH and _mirrors_headers(peer):
                    self._listing = None
                elif not _may_repeat(method, peer, error):
                    raise

    async def _connect(self) -> Peer:
        earlier = self._failure
        async with self._gate:
            if self._peer is not None and self._peer.usable:
                return self._peer
            if self._failure is not None and self._failure is not earlier:
                # Those who queued behind a failed attempt don't each wait for their own.
                raise copy.copy(self._failure)
            if self._retired:
                raise self.target.error(_RETIRED)
            try:
                capabilities: Json = {"elicitation": {"form": {}, "url": {}}} if self._ask else {}
                peer = await opening.connect(self.target, capabilities)
            except McpError as error:
                if not isinstance(error, McpLoginError):
                    self._failure = copy.copy(error)
                raise
            self._farewell()
            self._peer, self._listing = peer, None
            self._farewell = farewell = weakref.finalize(self, peer.retire)
            # At exit the host ends every child. A fork must leave its parent's alone.
            farewell.atexit = False
            if self._retired:
                await peer.close()
                raise self.target.error(_RETIRED)
            if self._ask is not None:
                await peer.listen()
            return peer

    async def _converse(
        self,
        peer: Peer,
        method: str,
        params: Json,
        on_progress: Callable[[McpProgress], object] | None,
    ) -> Json:
        """One request, sent again with the answers for as long as the server has questions."""
        target, extra = self.target, {}
        if method == "tools/call" and _mirrors_headers(peer):
            wanted = (self._listing or await self._list_tools()).mirrors
            extra = headers.mirrored(
                wanted.get(str(params.get("name")), {}), params.get("arguments")
            )
        if self._ask is not None:
            await peer.listen()
        progress = partial(callbacks.report, on_progress) if on_progress else None
        answers: Json = {}
        for _ in range(MAX_QUESTION_ROUNDS):
            try:
                response = await peer.request(
                    method, params | answers, target.timeout, extra, progress, self._ask
                )
            finally:
                if method == "tools/call" and not (peer.hears_changes and not peer.meta):
                    peer.tool_changes += _announces_changes(peer)
            result = response["result"]
            if (kind := result.get("resultType", "complete")) == "complete":
                if method == "tools/call" and not _is_tool_result(result):
                    raise target.error("answered a tool call with no content. It may have run.")
                return response
            if kind != "input_required":
                raise target.error(f"gave a result of the unknown type {target.quote(kind)!r}.")
            answers = {"requestState": result["requestState"]} if "requestState" in result else {}
            for key, question in object_of(result.get("inputRequests")).items():
                if self._ask is None or object_of(question).get("method") != "elicitation/create":
                    raise target.error(
                        f"asks for {target.quote(object_of(question).get('method'))}. Of a "
                        "server's requests only questions to the user are answered, by `on_elicit`."
                    )
                answer = await self._ask(object_of(question.get("params")))
                answers.setdefault("inputResponses", {})[key] = answer
        raise target.error(f"was still asking for input after {MAX_QUESTION_ROUNDS} rounds.")


def _is_tool_result(result: Json) -> bool:
    has_blocks = isinstance(result.get("content", False), list | None)
    return has_blocks or not result.keys().isdisjoint(("structuredContent", "isError"))


def _mirrors_headers(peer: Peer) -> bool:
    return peer.version == STATELESS and peer.transport != "stdio"


def _announces_changes(peer: Peer) -> bool:
    return bool(object_of(peer.info.capabilities.get("tools")).get("listChanged"))


def _may_repeat(method: str, peer: Peer, error: McpError) -> bool:
    if peer.expired and error.status in (400, 404):
        return True
    dropped = isinstance(error.__cause__, NetworkError) and error.__cause__.retryable
    return method in _HARMLESS and (dropped or (not peer.usable and bool(error.status)))

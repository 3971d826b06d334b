"""Finding out which transport and which revision of the protocol a server speaks."""

from collections.abc import Awaitable, Callable

from clientagent.errors import IdleTimeoutError, McpError, McpLoginError
from clientagent.mcp.http import SsePeer, StreamablePeer
from clientagent.mcp.peer import HANDSHAKES, STATELESS, Peer, notification
from clientagent.mcp.stdio import StdioPeer
from clientagent.mcp.target import Target
from clientagent.mcp.values import McpInfo, list_of, object_of, text_of
from clientagent.messages import Json
from clientagent.version import VERSION

CLIENT = {"name": "clientagent", "version": VERSION}
UNSUPPORTED_VERSION = -32022
_PREFIX = "io.modelcontextprotocol/"
# A command that knows only the handshake may ignore what comes before it.
_PROBE_SECONDS = 3


def timed_out(error: McpError) -> bool:
    return isinstance(error.__cause__, IdleTimeoutError)


async def connect(target: Target, capabilities: Json) -> Peer:
    """A connection that is ready for requests."""

    async def opened(peer: Peer, greet: Callable[[Peer, Json], Awaitable[None]]) -> Peer:
        try:
            await peer.open()
            await greet(peer, capabilities)
        except BaseException:
            peer.retire()
            raise
        return peer

    if target.server.command:
        peer = StdioPeer(target)
        try:
            return await opened(peer, _either)
        except McpError as error:
            # Some exit at any first message but the handshake.
            if peer.version != STATELESS or error.code is not None or timed_out(error):
                raise
        return await opened(StdioPeer(target), _shake_hands)
    if target.server.transport == "sse":
        return await opened(SsePeer(target), _shake_hands)
    try:
        return await opened(StreamablePeer(target), _either)
    except McpError as error:
        # A page is not shown the status of a refusal that lacks CORS headers.
        hidden = target.host.in_page and error.__cause__ and not timed_out(error)
        if error.code == UNSUPPORTED_VERSION or not (hidden or error.status in (400, 404, 405)):
            raise
        first = error
    try:
        return await opened(SsePeer(target), _shake_hands)
    except McpLoginError:
        raise
    except McpError:
        pass
    raise first


async def _either(peer: Peer, capabilities: Json) -> None:
    patience = peer.target.patience
    is_command = isinstance(peer, StdioPeer)
    try:
        seconds = min(_PROBE_SECONDS, patience / 2) if is_command else patience
        if await _discover(peer, capabilities, seconds):
            return
        silent = False
    except McpError as error:
        silent = timed_out(error)
        if isinstance(error, McpLoginError) or not peer.usable or (silent and not is_command):
            raise
    try:
        await _shake_hands(peer, capabilities)
    except McpError as error:
        # It was only slow to start, and has taken the first message as our choice.
        if not (silent and error.code and await _discover(peer, capabilities, patience)):
            raise


async def _discover(peer: Peer, capabilities: Json, seconds: float) -> bool:
    peer.version = STATELESS
    about = {"protocolVersion": STATELESS, "clientInfo": CLIENT, "clientCapabilities": capabilities}
    peer.meta = {_PREFIX + name: value for name, value in about.items()}
    try:
        response = await peer.request("server/discover", {}, seconds)
    except McpError as error:
        offered = list_of(object_of(error.data).get("supported"), str)
        if error.code != UNSUPPORTED_VERSION or STATELESS not in offered:
            raise
        response = await peer.request("server/discover", {}, seconds)
    if STATELESS not in list_of(response["result"].get("supportedVersions"), str):
        return False
    _note(peer, response)
    return True


async def _shake_hands(peer: Peer, capabilities: Json) -> None:
    peer.version, peer.meta = "", {}
    offer = {"protocolVersion": HANDSHAKES[0], "capabilities": capabilities, "clientInfo": CLIENT}
    response = await peer.request("initialize", offer, peer.target.patience)
    if (version := response["result"].get("protocolVersion")) not in HANDSHAKES:
        raise peer.target.error(
            f"speaks the revision {peer.target.quote(version)[:40]} of the protocol, and this "
            f"client {', '.join((STATELESS, *HANDSHAKES))}. Upgrade the older of the two."
        )
    peer.version = version
    try:
        with peer.target.patiently():
            await peer.send(notification("notifications/initialized", {}))
    except McpError as error:
        # Hand-written servers refuse every method that they don't know, and then work.
        if error.status is None or isinstance(error, McpLoginError):
            raise
    _note(peer, response)


def _note(peer: Peer, response: Json) -> None:
    result = response["result"]
    stateless = object_of(result.get("_meta")).get(_PREFIX + "serverInfo")
    server = object_of(stateless or result.get("serverInfo"))
    peer.info = McpInfo(
        name=text_of(server.get("name")),
        version=text_of(server.get("version")),
        protocol_version=peer.version,
        transport=peer.transport,
        capabilities=object_of(result.get("capabilities")),
        instructions=text_of(result.get("instructions")),
        raw=response,
    )

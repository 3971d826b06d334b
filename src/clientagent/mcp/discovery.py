"""Finding the authorization server that speaks for an MCP server, and talking to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from clientagent import urls
from clientagent.errors import McpError, McpLoginError
from clientagent.mcp.pkce import is_secure
from clientagent.mcp.target import Response, Target
from clientagent.mcp.values import list_of, object_of, text_of
from clientagent.messages import Json
from clientagent.ports import Request

_RESOURCE = "/.well-known/oauth-protected-resource"
_OAUTH = "/.well-known/oauth-authorization-server"
_OPENID = "/.well-known/openid-configuration"


@dataclass(frozen=True, slots=True)
class Authority:
    """An authorization server's metadata, and what to ask it for."""

    metadata: Json
    resource: str
    scopes: list[str]


def failure(target: Target, reason: str) -> McpError:
    return target.error(f"can't be signed in to. {reason}", McpLoginError)


async def exchange(target: Target, request: Request) -> Response:
    """One request with a small answer."""
    with target.patiently(urls.origin(request.url)) as watchdog:
        await target.fetch(request, response := Response(watchdog))
    return response


def checked(target: Target, url: object, address: str) -> str:
    """An address that a server gave, if it is safe to go to."""
    url = text_of(url)
    if not is_secure(url):
        raise failure(target, f"It names {urls.public(url)[:200]!r}, which is not on HTTPS.")
    if urls.is_private(url) and not urls.is_private(address):
        raise failure(target, "It is on the internet, and names an address on your network.")
    return url


async def discover(target: Target, address: str, challenge: Mapping[str, str]) -> Authority:
    """`address` is the MCP server's absolute URL, without secrets."""
    origin, path = _split(address)
    named = challenge.get("resource_metadata")
    places = [named] if named else [origin + _RESOURCE + path, origin + _RESOURCE]
    protected = await _first(target, places, address)
    resource = text_of(protected.get("resource")) or origin + path
    resource_origin, resource_path = _split(resource)
    if resource_origin != origin or not f"{path}/".startswith(f"{resource_path}/"):
        raise failure(target, f"Its metadata is that of another server, {resource[:200]!r}.")

    # Before 2025-06-18 a server was its own authorization server.
    issuers = list_of(protected.get("authorization_servers"), str) or [origin]
    origin, path = _split(checked(target, issuers[0], address))
    places = [origin + _OAUTH + path, origin + _OPENID + path, origin + path + _OPENID]
    if not (metadata := await _first(target, places, address)):
        raise failure(
            target,
            f"No OAuth metadata was found at {origin}. If it takes a key, put that in its headers.",
        )
    if text_of(metadata.get("issuer")).removesuffix("/") != issuers[0].removesuffix("/"):
        raise failure(target, f"The OAuth metadata at {origin} is that of another issuer.")
    if "S256" not in list_of(metadata.get("code_challenge_methods_supported"), str):
        raise failure(target, f"{origin} does not offer PKCE with S256.")
    for endpoint in ("authorization_endpoint", "token_endpoint"):
        checked(target, metadata.get(endpoint), address)
    return Authority(metadata, resource, list_of(protected.get("scopes_supported"), str))


def _split(url: str) -> tuple[str, str]:
    origin = urls.origin(url)
    return origin, urlsplit(url).path.rstrip("/") if origin else ""


async def _first(target: Target, places: list[str], address: str) -> Json:
    for url in dict.fromkeys(places):
        request = Request(
            checked(target, url, address), {"accept": "application/json"}, None, "GET"
        )
        try:
            response = await exchange(target, request)
        except McpError:
            # A page is not shown a 404 that lacks CORS headers.
            if not target.host.in_page:
                raise
        else:
            if response.ok and (found := object_of(response.json())):
                return found
    return {}

"""Why a `fetch` failed. Browsers give one and the same error for every cause."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from pyodide.ffi import JsException

import js
from clientagent import urls
from clientagent.errors import Cause, NetworkError
from clientagent.hosts.browser.web import find, js_object

_PROBE_MS = 3000


async def explain(url: str, reason: str, own_fetch: bool) -> NetworkError:
    """The error for a request that got no response."""
    location = find("location")
    page = str(getattr(location, "origin", ""))
    origin = urls.origin(url) or page
    if page and not own_fetch and origin != page:
        if await _answers(origin):
            return _error(
                Cause.CORS,
                f"{origin} answers, but did not let this page read the answer (CORS). It must "
                f"allow the origin {page} and the request's headers. Some servers leave that out "
                "only when they refuse a request, so check the key and the address too.",
            )
        permission = _permission_for(origin)
        state = await _state_of(permission) if permission else None
        if state == "denied":
            return _error(
                Cause.LOCAL_NETWORK,
                f"The browser does not let this page reach {origin}: local network access is "
                "blocked. Allow it in the site's settings, beside the address bar. Only a page on "
                "https:// or localhost can be allowed.",
            )
        exempt = permission == "loopback-network" or state == "granted"
        if page.startswith("https:") and origin.startswith("http:") and not exempt:
            return _error(
                Cause.MIXED_CONTENT,
                f"A page on https:// may not call {origin} (mixed content). Give the server "
                "https://, or run it on localhost.",
            )
    policy = " and that the page's Content-Security-Policy allows it," if page else ""
    return _error(
        Cause.UNREACHABLE,
        f"Can't reach {origin or urls.public(url)}: {reason.rstrip('.')}. Check the address,"
        f"{policy} and that the server is running.",
    )


def _error(cause: Cause, message: str) -> NetworkError:
    return NetworkError(message, retryable=cause is Cause.UNREACHABLE, cause=cause)


async def _answers(origin: str) -> bool:
    """Whether the server answers a request that needs no CORS, and that carries no secret."""
    init = js_object(
        method="HEAD",
        mode="no-cors",
        credentials="omit",
        cache="no-store",
        signal=js.AbortSignal.timeout(_PROBE_MS),
    )
    try:
        await js.fetch(origin, init)
    except JsException:
        return False
    return True


def _permission_for(origin: str) -> str | None:
    host = urlsplit(origin).hostname or ""
    try:
        address = ip_address(host)
        loopback, private = address.is_loopback, address.is_private
    except ValueError:
        loopback, private = f".{host}".endswith(".localhost"), host.endswith(".local")
    return "loopback-network" if loopback else "local-network" if private else None


async def _state_of(permission: str) -> str | None:
    # Most browsers have no such permission.
    with suppress(JsException, AttributeError):
        return str((await js.navigator.permissions.query(js_object(name=permission))).state)
    return None

"""Which part of a URL says where it leads, and which parts may hold a secret."""

import ipaddress
import re
from urllib.parse import urlsplit, urlunsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> str:
    """The scheme, host and port, spelled one way. Empty if the URL is not absolute HTTP."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return ""
    # Browsers end the host at a backslash and Python does not, so the two would disagree.
    if parts.scheme not in _DEFAULT_PORTS or not host or "\\" in parts.netloc or " " in host:
        return ""
    if ":" in host:
        host = f"[{host}]"
    suffix = "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{host}{suffix}"


def is_private(url: str) -> bool:
    """Whether the URL's host is, by its look, this device or on its own network."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan"))


def names_a_secret(name: str) -> bool:
    """Whether a header or a query's parameter of this name holds a credential, by its look."""
    return bool(re.search(r"(?i)key|token|auth|secret|pass|cookie|sig|cred|^code$", name))


def is_page_path(url: str) -> bool:
    """Whether the URL is a path on a page's own origin, such as `/api/v1`."""
    return url.startswith("/") and url[1:2] not in ("/", "\\")


def is_usable(url: str) -> bool:
    """Whether a request can go to the URL, at least from a page."""
    return bool(origin(url) or is_page_path(url)) and url.isprintable()


def public(url: str) -> str:
    """The URL without its credentials, query and fragment: safe to show or export."""
    if re.match(r"(?s)[^/?#]*[/?#].*@", url.split("://", 1)[-1]) and not is_usable(url):
        return ""  # A password may have one of these signs in it, and then nothing marks its end.
    address = url.partition("#")[0].partition("?")[0]
    scheme, slashes, rest = address.partition("://")
    if not slashes:
        return address if is_page_path(address) else address.rpartition("@")[2]
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def with_secrets_of(url: str, other: str) -> str:
    """The URL, with the credentials and query of `other` (on the same origin) where it has none."""
    if url in (other, public(other)):
        return other
    new, old = urlsplit(url), urlsplit(other)
    netloc = new.netloc if "@" in new.netloc or "@" not in old.netloc else old.netloc
    return urlunsplit((new.scheme, netloc, new.path, new.query or old.query, old.fragment))

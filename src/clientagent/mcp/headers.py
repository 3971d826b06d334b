"""MCP's HTTP headers: those that mirror a request, and a server's challenge to sign in."""

import base64
import re
from typing import Any, TypeAlias

from clientagent.mcp.values import object_of
from clientagent.messages import Json
from clientagent.tools import schemas

# For each header, the names that lead from a tool's arguments to its value.
Mirrors: TypeAlias = dict[str, tuple[str, ...]]

_MARK = "x-mcp-header"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PARAMETER = re.compile(r'(?<![\w-])([\w-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,"]+))')


def standard(message: Json) -> dict[str, str]:
    """The headers that every request of the stateless revision has."""
    method = message.get("method", "")
    headers = {"mcp-method": _encoded(method)}
    if method in _NAMED_BY:
        headers["mcp-name"] = _encoded(message["params"].get(_NAMED_BY[method], ""))
    return headers


def mirrors(schema: Json) -> Mirrors:
    """The arguments that a tool wants in headers too. `ValueError` if it asks wrongly."""
    marked: list[Json] = []

    def note(part: Json) -> Json:
        if _MARK in part:
            marked.append(part)
        return part

    schemas.rewrite(schema, note)
    found: Mirrors = {}
    reachable: list[tuple[tuple[str, ...], Json]] = [((), schema)] if marked else []
    for path, part in reachable:
        properties = object_of(part.get("properties")).items()
        reachable += [((*path, name), object_of(inner)) for name, inner in properties]
        if path and isinstance(name := part.get(_MARK), str) and _TOKEN.fullmatch(name):
            kinds = part["type"] if isinstance(part.get("type"), list) else [part.get("type")]
            kinds = [kind for kind in kinds if kind != "null"]
            if kinds and all(kind in ("string", "integer", "boolean") for kind in kinds):
                found[f"mcp-param-{name.lower()}"] = path
    if len(found) != len(marked):
        raise ValueError(f"an {_MARK} is repeated, badly named, or not on a plain property")
    return found


def mirrored(wanted: Mirrors, arguments: Any) -> dict[str, str]:
    """The headers for one call."""
    headers = {}
    for header, path in wanted.items():
        value = arguments
        for name in path:
            value = object_of(value).get(name)
        if value is not None:
            headers[header] = _encoded(value)
    return headers


def _encoded(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    plain = text.isascii() and text.isprintable() and text == text.strip()
    if plain and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{base64.b64encode(text.encode('utf-8', 'replace')).decode()}?="


def challenge(header: str) -> dict[str, str]:
    """The parameters of a `WWW-Authenticate` header."""
    return {
        name.lower(): re.sub(r"\\(.)", r"\1", quoted) or bare
        for name, quoted, bare in _PARAMETER.findall(header[:8192])
    }

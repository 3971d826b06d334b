"""The files in which Claude Desktop, Cursor and VS Code keep their servers, as our entries."""

import re
from collections.abc import Callable
from typing import Any

from clientagent import entries
from clientagent.errors import LimitError, SettingsError
from clientagent.messages import Json
from clientagent.servers import McpServer
from clientagent.wire.jsontext import loads_past_bom, mend
from clientagent.wire.plaintext import decode_text

MAX_CONFIG_BYTES = 16 * 2**20
# The parser for comments is slow.
MAX_COMMENTED_BYTES = 2**18

_PLACEHOLDER = re.compile(
    r"\$\{(input:[^${}]+|workspaceFolder(?:Basename|:[^${}]+)?|userHome|pathSeparator|/)\}"
)
# Cursor also takes "npx -y server" as a command. With quotes in it, where words end is a guess.
_WHOLE_LINE = r"""[\w.-]+ [^"']+"""
_RENAMED = {"serverurl": "url", "httpurl": "url", "environment": "env"}


def read_config(text: str | bytes, values: Callable[[str], str | None] | None) -> Json:
    """The servers by id, in the stored form."""
    if not isinstance(text, str | bytes):
        raise SettingsError(f"An import must be JSON text, not {type(text).__name__}.")
    config = _folded(_parse(text))
    # VS Code's settings.json has them one level down.
    config = _folded(config.get("mcp")) | config
    servers = config.get("mcpservers") or config.get("servers") or config.get("mcp.servers")
    if not isinstance(servers, dict):
        raise SettingsError(
            'The file has no servers: it needs an "mcpServers" or "servers" object.'
        )
    found = {}
    for id, entry in servers.items():
        try:
            found[id] = _server(_filled_in(entry, values)).to_json() | {"name": ""}
        except SettingsError as error:
            raise SettingsError(f"MCP server {id!r}: {error}", error.field) from None
    return found


def _parse(text: str | bytes) -> Any:
    if len(text) > MAX_CONFIG_BYTES:
        raise LimitError(f"The file is larger than the limit of {MAX_CONFIG_BYTES >> 20} MiB.")
    try:
        return loads_past_bom(text)
    except ValueError as error:
        if len(text) > MAX_COMMENTED_BYTES:
            raise LimitError(
                f"The file is not plain JSON ({error}), and is larger than the limit of "
                f"{MAX_COMMENTED_BYTES >> 10} KiB for JSON with comments."
            ) from None
    import json5

    if (decoded := decode_text(text) if isinstance(text, bytes) else text) is None:
        raise SettingsError("The file is not UTF-8 text. Save it as UTF-8.")
    try:
        return json5.loads(decoded)
    except RecursionError:
        raise LimitError("The JSON is nested too deeply to be read.") from None
    except ValueError as error:
        problem = mend(str(error)).replace("<string>:", "line ")
        raise SettingsError(f"The file is not valid JSON: {problem}") from None


def _folded(value: Any) -> Json:
    items = value.items() if isinstance(value, dict) else ()
    return {key.strip().lower(): item for key, item in items}


def _filled_in(value: Any, values: Callable[[str], str | None] | None, depth: int = 0) -> Any:
    def fill(found: re.Match[str]) -> str:
        given = values(found[1]) if values else None
        if given is None:
            raise SettingsError(f"{found[0]} has no value here. Write the value in its place.")
        return given

    if isinstance(value, dict) and depth < 2:
        return {key: _filled_in(item, values, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < 2:
        return [_filled_in(item, values, depth + 1) for item in value]
    return _PLACEHOLDER.sub(fill, value) if isinstance(value, str) else value


def _server(entry: Any) -> McpServer:
    if not isinstance(entry, dict):
        raise SettingsError("Expected an object with a url or a command.")
    fields = {_RENAMED.get(key, key): value for key, value in _folded(entry).items()}
    if fields.get("envfile"):
        raise SettingsError("envFile is not read. Put its variables in env, and remove it.", "env")
    if not fields.get("args") and re.fullmatch(_WHOLE_LINE, str(fields.get("command")).strip()):
        fields["command"], *fields["args"] = fields["command"].split()
    kind = entries.line("type", fields.get("type") or fields.get("transport")).lower()
    off = fields.get("disabled") is not None and entries.switch("disabled", fields["disabled"])
    oauth = {
        k.replace("_", ""): v for k, v in _folded(fields.get("oauth") or fields.get("auth")).items()
    }
    scopes = oauth.get("scopes")
    server = McpServer.of(
        {name: fields.get(name) for name in ("url", "headers", "command", "args", "env", "cwd")}
        | {
            "transport": "sse" if kind == "sse" else "",
            "enabled": not off and entries.switch("enabled", fields.get("enabled")),
            "client_id": oauth.get("clientid"),
            "client_secret": oauth.get("clientsecret"),
            "scope": scopes
            if isinstance(scopes, str)
            else " ".join(entries.texts("scopes", scopes)),
        }
    )
    server.check_url()
    return server

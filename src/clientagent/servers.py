"""An MCP server's entry in the settings: an address, or a command to run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from clientagent import entries, urls
from clientagent.errors import SettingsError
from clientagent.messages import Json

# `${NAME}`, `${env:NAME}` and `${NAME:-default}`, as editors' files have them.
VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^${}]*))?\}", re.ASCII)
# Hosted servers often give each user an address with the key in its path.
_KEY_IN_PATH = re.compile(
    r"(?<=/)(?=[^/]*?(?:[^\W_]{20}|[\da-f]{4}-[\da-f]{12}))(?=[^/]*\d)[^/]+", re.ASCII
)
# A bare name with more words, an option, an assignment or a URL. A path may have spaces.
_COMMAND_LINE = re.compile(r"^[^\s/\\$]+\s|\s--?\w|\s[\w+]+(=|://)")

_READERS: dict[str, entries.Reader] = {
    "id": entries.line,
    "name": entries.line,
    "transport": lambda name, value: entries.line(name, value).lower(),
    "url": entries.line,
    "headers": entries.headers,
    "command": entries.line,
    "args": entries.texts,
    "env": entries.variables,
    "cwd": entries.line,
    "client_id": entries.line,
    "client_secret": entries.line,
    "scope": entries.line,
    "approved_env": entries.texts,
    "enabled": entries.switch,
    "created_at": entries.line,
    "updated_at": entries.line,
    "unknown": entries.json_object,
}


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class McpServer:
    """An MCP server: `url` and `headers`, or `command`, `args`, `env` and `cwd`.

    `client_id`, `client_secret` and `scope` are for a sign-in that the user has registered.
    `approved_env` is kept by the agent: the environment variables that this server may be given.
    """

    id: str = ""
    name: str = ""
    transport: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    command: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    client_id: str = ""
    client_secret: str = ""
    scope: str = ""
    approved_env: Sequence[str] = ()
    enabled: bool = True
    created_at: str = ""
    updated_at: str = ""
    unknown: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        entries.clean(self, _READERS)
        if bool(self.url) == bool(self.command):
            raise SettingsError("A server needs a url or a command, and not both.", "url")
        if _COMMAND_LINE.search(self.command):
            # It could never run, and a key in it would be listed and exported.
            raise SettingsError(
                "command is the program alone: put each further word in args, or give it "
                "unquoted after `--`. Start a relative path that has spaces with ./",
                "command",
            )
        usual = "stdio" if self.command else "streamable-http"
        object.__setattr__(self, "transport", self.transport or usual)
        object.__setattr__(self, "name", self.name or self.id)

    def __repr__(self) -> str:
        where = f"command={self.command!r}" if self.command else f"url={self.public_url!r}"
        return f"McpServer(id={self.id!r}, {where}, enabled={self.enabled})"

    @classmethod
    def of(cls, data: "McpServer | Mapping[str, Any]") -> "McpServer":
        """A server from a mapping whose names are in snake_case or camelCase."""
        return data if isinstance(data, McpServer) else cls(**entries.arguments(data, _READERS))

    @property
    def public_url(self) -> str:
        """The URL without what may be a secret: safe to show or export."""
        url = urls.public(self.url)
        path = urlsplit(url).path if urls.is_usable(url) else ""
        return url.removesuffix(path) + _KEY_IN_PATH.sub("HIDDEN", path)

    def check_url(self) -> None:
        """Refuse a URL that no request can go to. One with a variable is checked once filled in."""
        if self.url and not VARIABLE.search(self.url):
            entries.check_url("url", self.url)

    @property
    def variables(self) -> tuple[str, ...]:
        """The environment variables that the entry names."""
        texts = [self.url, self.command, self.cwd, self.client_id, self.client_secret]
        texts += [*self.args, *self.headers.values(), *self.env.values()]
        return tuple(sorted({found[1] for text in texts for found in VARIABLE.finditer(text)}))

    @property
    def unapproved_env(self) -> tuple[str, ...]:
        """The variables that are not read until the user has approved them."""
        return tuple(name for name in self.variables if name not in self.approved_env)

    def to_json(self) -> Json:
        """The stored form, secrets included."""
        where: Json = (
            {"command": self.command, "args": list(self.args), "env": dict(self.env)}
            if self.command
            else {"url": self.url, "headers": dict(self.headers)}
        )
        ours = {
            "cwd": self.cwd,
            "clientId": self.client_id,
            "clientSecret": self.client_secret,
            "scope": self.scope,
            "approvedEnv": list(self.approved_env),
        }
        return {
            "id": self.id,
            "name": self.name,
            "transport": self.transport,
            **where,
            **{name: value for name, value in ours.items() if value},
            "enabled": self.enabled,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            **self.unknown,
        }

    def without_secrets(self) -> "McpServer":
        """A copy with only the fields known to be harmless. Any argument may be a token."""
        emptied: Json = dict.fromkeys(("headers", "args", "env", "cwd", "client_secret", "unknown"))
        return replace(self, url=self.public_url, approved_env=(), **emptied)

    def with_secrets_of(self, other: "McpServer") -> "McpServer":
        """A copy that takes from `other` what `without_secrets` removes and this one lacks."""
        url = other.url if self.url == other.public_url else self.url
        return replace(
            self,
            url=url and urls.with_secrets_of(url, other.url),
            headers={**other.headers, **self.headers},
            args=self.args or other.args,
            env={**other.env, **self.env},
            cwd=self.cwd or other.cwd,
            client_secret=self.client_secret or other.client_secret,
            approved_env=self.approved_env or other.approved_env,
            unknown={**other.unknown, **self.unknown},
        )

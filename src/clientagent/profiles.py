"""A profile: the user's choice of provider, model and key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clientagent import entries, urls
from clientagent.errors import SettingsError
from clientagent.messages import Json


def _ids(name: str, value: Any) -> tuple[str, ...]:
    return tuple(id.strip() for id in entries.texts(name, value) if id.strip())


def _variable(name: str, value: Any) -> str:
    """Messages show this name, so a key that was pasted in its place must not pass."""
    text = entries.line(name, value)
    if text and (not text.isidentifier() or re.search(r"[a-zA-Z0-9]{24}", text)):
        raise SettingsError(
            f"{name} must be the name of an environment variable, such as MY_KEY. "
            "The key itself goes in api_key.",
            name,
        )
    return text


_READERS: dict[str, entries.Reader] = {
    "provider": entries.required,
    "model": entries.required,
    "id": entries.line,
    "name": entries.line,
    "provider_type": lambda name, value: entries.line(name, value).lower() or None,
    "api_key": entries.header_value,
    "api_key_env": _variable,
    "api_key_in_keychain": lambda name, value: value is not None and entries.switch(name, value),
    "base_url": lambda name, value: entries.line(name, value) or None,
    "system_prompt": entries.text,
    "temperature": entries.number,
    "max_tokens": entries.whole_number,
    "enabled_mcp_servers": _ids,
    "fallback": _ids,
    "mcp_tools": lambda name, value: {
        server: entries.texts(name, tools)
        for server, tools in entries.json_object(name, value).items()
    },
    "created_at": entries.line,
    "updated_at": entries.line,
    "headers": entries.headers,
    "extra_body": entries.json_object,
    "unknown": entries.json_object,
}
_KEY_PLACES = ("api_key", "api_key_env", "api_key_in_keychain")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Profile:
    """Where requests go and how. Only `provider` and `model` are required.

    `api_key_env` and `api_key_in_keychain` say where the key is kept if not in `api_key`.
    `fallback` names the profiles to try on an outage or a rate limit.
    `mcp_tools` names, for a server's id, the only tools of that server that the model sees.
    `unknown` holds the fields of a stored entry that this version does not know.
    """

    provider: str
    model: str
    id: str = ""
    name: str = ""
    provider_type: str | None = None
    api_key: str = ""
    api_key_env: str = ""
    api_key_in_keychain: bool = False
    base_url: str | None = None
    system_prompt: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    enabled_mcp_servers: Sequence[str] = ()
    mcp_tools: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fallback: Sequence[str] = ()
    created_at: str = ""
    updated_at: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    unknown: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        entries.clean(self, _READERS)
        object.__setattr__(self, "name", self.name or self.id)

    def __repr__(self) -> str:
        where = f", base_url={urls.public(self.base_url)!r}" if self.base_url else ""
        return f"Profile(id={self.id!r}, provider={self.provider!r}, model={self.model!r}{where})"

    @classmethod
    def of(cls, data: "Profile | Mapping[str, Any]") -> "Profile":
        """A profile from a mapping whose names are in snake_case or camelCase."""
        if isinstance(data, Profile):
            return data
        return cls(**{"provider": "", "model": "", **entries.arguments(data, _READERS)})

    def to_json(self) -> Json:
        """The stored form, secrets included."""
        entry = {
            "id": self.id,
            "name": self.name,
            "provider": self.provider,
            "providerType": self.provider_type,
            "apiKey": self.api_key,
            "baseURL": self.base_url,
            "model": self.model,
            "systemPrompt": self.system_prompt,
            "temperature": self.temperature,
            "maxTokens": self.max_tokens,
            "enabledMcpServers": list(self.enabled_mcp_servers),
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
        }
        ours = {
            "apiKeyEnv": self.api_key_env,
            "apiKeyInKeychain": self.api_key_in_keychain,
            "fallback": list(self.fallback),
            "headers": dict(self.headers),
            "extraBody": dict(self.extra_body),
            "mcpTools": {server: list(tools) for server, tools in self.mcp_tools.items()},
        }
        return entry | {name: value for name, value in ours.items() if value} | dict(self.unknown)

    def without_secrets(self) -> "Profile":
        """A copy with only the fields known to be harmless."""
        base_url = self.base_url and urls.public(self.base_url)
        emptied: Json = dict.fromkeys((*_KEY_PLACES, "headers", "extra_body", "unknown"))
        return replace(self, base_url=base_url, **emptied)

    def with_secrets_of(self, other: "Profile") -> "Profile":
        """A copy that takes from `other` what `without_secrets` removes and this one lacks."""
        base_url = self.base_url
        if base_url and other.base_url:
            base_url = urls.with_secrets_of(base_url, other.base_url)
        return replace(
            self,
            **{name: getattr(self, name) or getattr(other, name) for name in _KEY_PLACES},
            base_url=base_url,
            headers={**other.headers, **self.headers},
            extra_body={**other.extra_body, **self.extra_body},
            unknown={**other.unknown, **self.unknown},
        )

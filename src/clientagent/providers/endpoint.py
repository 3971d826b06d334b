"""A profile resolved into an address, a wire and headers, and the requests that it gets."""

import logging
import math
import re
import time
import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

from clientagent import entries, urls
from clientagent.errors import SettingsError
from clientagent.messages import Attachment, Json, Message, ToolSpec, Usage
from clientagent.ports import Request
from clientagent.profiles import Profile
from clientagent.providers import WIRES, history
from clientagent.providers.codec import Query
from clientagent.providers.presets import PRESETS, Preset, preset_for
from clientagent.providers.prices import ListedPrice
from clientagent.wire.jsontext import dumps, dumps_with_files

# From a provider's name, a model and its tokens to US dollars, or `None` to use the price list.
Price: TypeAlias = Callable[[str, str, Usage], float | None]

# Providers cache no prompt shorter than about this many characters, and for so many seconds.
_CACHEABLE = 2000
_CACHE_SECONDS = 300
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_BY_ORIGIN = {
    urls.origin(preset.base_url): preset
    for preset in PRESETS.values()
    if preset.base_url.startswith("https:")
}


def with_wire(profile: Profile, *, stored: bool = False) -> Profile:
    """The profile with its `provider_type` filled in, and a preset's name in lower case."""
    preset = preset_for(profile.provider)
    usual = "openai-compatible" if stored and preset.chat_when_unnamed else preset.wire
    provider = profile.provider.lower()
    if provider in WIRES:
        usual = provider
    elif provider not in PRESETS:
        provider = profile.provider
    wire = profile.provider_type or usual
    if wire not in WIRES:
        raise SettingsError(
            f"provider_type must be one of {', '.join(WIRES)}, not {wire!r}.", "provider_type"
        )
    if (provider, wire) == (profile.provider, profile.provider_type):
        return profile
    return replace(profile, provider=provider, provider_type=wire)


def destination(profile: Profile) -> str:
    """Where the profile's key goes. Secrets carry over only between profiles that agree on it."""
    url = profile.base_url or preset_for(profile.provider).base_url
    return urls.origin(url) or url or profile.provider


class Endpoint:
    """Everything about a profile that is the same for each of its requests."""

    def __init__(self, profile: Profile, environ: Mapping[str, str], in_page: bool) -> None:
        """The profile has been through `with_wire`."""
        self.profile = profile
        self._environ = environ
        self._in_page = in_page
        self.wire = WIRES[profile.provider_type or ""]
        self._variables: dict[str, str | None] = {}
        named = preset_for(profile.provider)
        usual_url = named.base_url
        if profile.provider_type == "openai-compatible":
            usual_url = named.chat_url or usual_url
        usual_url = _PLACEHOLDER.sub(
            lambda match: self._read(match[1]).rstrip("/") or match[0], usual_url
        )
        url = _checked(profile.base_url or usual_url, profile, in_page)
        self.origin = urls.origin(url)
        at_home = self.origin == urls.origin(usual_url)

        self.preset: Preset = named
        if profile.provider not in PRESETS:
            self.preset = _BY_ORIGIN.get(self.origin) or Preset(self.origin or url)
        usual_variable = named.key_variable if at_home else ""
        self.key_variable = "" if in_page else profile.api_key_env or usual_variable
        self.key = profile.api_key
        if self.key_variable and not self.key:
            name = self.key_variable
            self.key = entries.header_value(name, self._read(name))

        parts = urlsplit(url)
        self._base = parts.path.rstrip("/") or (urlsplit(usual_url).path if at_home else "")
        self._query = parts.query
        self._urls = {
            stream: self._url(self.wire.path(self._base, profile.model, stream))
            for stream in (False, True)
        }

        self.headers = {"content-type": "application/json", **self.wire.headers(self.key, in_page)}
        password = unquote(parts.password or "")
        if parts.username or password:
            if "authorization" in self.headers:
                raise SettingsError(
                    f"Profile {profile.id!r} has both a key and a password in its base_url, "
                    "and only one can be sent.",
                    "base_url",
                )
            login = f"{unquote(parts.username or '')}:{password}"
            self.headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self.headers |= {name.lower(): value for name, value in profile.headers.items()}

        self._secrets = {self.key, password, parts.query, *dict(parse_qsl(parts.query)).values()}
        for value in (*profile.headers.values(), self.headers.get("authorization", "")):
            self._secrets |= {value, value.rpartition(" ")[2]}
        given = [("key", self.key), ("password", password), *parse_qsl(parts.query)]
        given += [(name, value.rpartition(" ")[2]) for name, value in self.headers.items()]
        self.credentials = {v for name, v in given if len(v) >= 12 and urls.names_a_secret(name)}
        """Those of its secrets that are surely no ordinary words, and so are hidden in any text."""
        place = "" if named.embedded else self.origin
        if self.wire.seals_to_account:
            place += f" {zlib.crc32(self.key.encode()) & 0xFFFF:04x}"
        self._issuer = f"{profile.provider} {profile.provider_type} {place} {profile.model}"
        self._last_head: tuple[object, bytes] = (None, b"")
        self._last_system = ("", 0.0)
        self.schema_with_tools = self.preset.schema_with_tools and self.wire.schema_with_tools(
            profile.model
        )

    def _url(self, path: str) -> str:
        return self.origin + path + (self._query and ("&" if "?" in path else "?") + self._query)

    def _read(self, name: str) -> str:
        value = self._variables[name] = self._environ.get(name)
        return value or ""

    def is_current(self) -> bool:
        """Whether the environment variables that this was made from are unchanged."""
        return all(self._environ.get(name) == value for name, value in self._variables.items())

    def varied(self, **fields: Any) -> "Endpoint":
        """The endpoint of a profile that differs in these fields."""
        return Endpoint(replace(self.profile, **fields), self._environ, self._in_page)

    def models_request(self, cursor: str) -> Request:
        """The request for one page of the list of models."""
        headers = {name: value for name, value in self.headers.items() if name != "content-type"}
        return Request(self._url(self.wire.models_path(self._base, cursor)), headers, method="GET")

    @property
    def address(self) -> str:
        """The URL of a plain request, safe to show."""
        return urls.public(self._urls[False])

    def redact(self, text: str) -> str:
        """The text without this endpoint's secrets, which servers like to echo."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= 8:
                text = text.replace(secret, "[hidden]")
            elif len(secret) >= 4 and secret == self.key:
                # A stand-in such as "test" is also a word, so it is hidden only as a whole one.
                text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "[hidden]", text)
        return text

    def carries(self, file: Attachment) -> bool:
        """Whether the file can be sent here as it is."""
        return history.carries(file, self.wire, self.preset)

    def repeats(self, system: str) -> bool:
        """Whether a system prompt worth caching was also the last request's, a moment ago."""
        if len(system) < _CACHEABLE:
            return False
        (last, then), self._last_system = self._last_system, (system, time.monotonic())
        return system == last and time.monotonic() - then < _CACHE_SECONDS

    def priced(self, usage: Usage, price: Price | None, raw: Any) -> Usage:
        """The usage with its cost: as reported, or by the app's prices, or by the list."""
        if usage.cost is not None:
            return usage
        try:
            if (
                price
                and (cost := price(self.profile.provider, self.profile.model, usage)) is not None
            ):
                if not 0 <= cost < math.inf:
                    raise ValueError(f"{cost!r} is no cost")
                return Usage(*usage.counts, float(cost))
        except Exception:  # The reply is paid for, so it is kept.
            logging.getLogger("clientagent").exception("price failed, so the cost is not known")
            return usage
        if not self.origin.startswith("https:"):
            return usage
        details = isinstance(raw, dict) and (raw.get("usage") or raw.get("usageMetadata"))
        listed = ListedPrice(self.address, self.profile.model, usage, time.time(), details)
        return Usage(*usage.counts, listed)

    def issuer(self, query: Query) -> str:
        """Who the opaque state in the reply to this query may go back to."""
        if not self.wire.signs_prefix:
            return self._issuer
        preamble = dumps(query.system) + b"".join(map(self._tool, query.tools))
        return f"{self._issuer} {zlib.crc32(preamble):08x} {query.left_out}"

    def request(self, query: Query, issuer: str) -> Request:
        """The HTTP request. Each message, and all that stands before them, is encoded once."""
        settings, head = self._last_head
        if settings != (wanted := query.settings()):
            self._last_head = (wanted, head := self._head(query))
        pieces: list[bytes | memoryview] = [head]
        for messages, under_way in ((query.earlier, False), (query.turn, True)):
            for message in messages:
                pieces += message.encoded.get(issuer) or self._message(message, issuer, under_way)
        if head.endswith(b"["):
            pieces[1] = memoryview(pieces[1])[1:]
        pieces.append(b"]}")
        return Request(self._urls[query.stream], self.headers, b"".join(pieces))

    def _head(self, query: Query) -> bytes:
        """The request's JSON, left open inside its list of messages."""
        wire = self.wire
        body = wire.body(query, self.profile, self.preset)
        if self.profile.extra_body:
            body = _merged(body, self.profile.extra_body)
        opening = dumps({wire.history_field: _listed(body.pop(wire.history_field, None))})[1:-2]
        fields = []
        if query.tools:
            given = map(dumps, _listed(body.pop("tools", None)))
            ours = wire.tools(b",".join(map(self._tool, query.tools)))
            fields.append(b'"tools":[%b]' % b",".join((*given, ours)))
        if body:
            fields.insert(0, dumps(body)[1:-1])
        return b"{" + b",".join((*fields, opening))

    def _message(self, message: Message, issuer: str, under_way: bool) -> list[bytes]:
        """The message's entries, with a comma before them. A file is a piece of its own."""
        fitted = history.fit(message, issuer, self.wire, self.preset, under_way)
        written = self.wire.message(fitted, self.preset)
        pieces = dumps_with_files(written) if history.has_files(fitted) else [dumps(written)]
        pieces[0] = b"," + pieces[0][1:]
        pieces[-1] = pieces[-1][:-1]
        message.encoded.clear()
        message.encoded[issuer] = pieces
        return pieces

    def _tool(self, tool: ToolSpec) -> bytes:
        wire = self.profile.provider_type or ""
        if (encoded := tool.encoded.get(wire)) is None:
            renamed = replace(tool, name=self.wire.tool_name(tool.name))
            encoded = tool.encoded[wire] = dumps(self.wire.tool(renamed))
        return encoded


def _checked(url: str, profile: Profile, in_page: bool) -> str:
    if not url:
        raise SettingsError(
            f"The provider {profile.provider!r} needs a base_url. "
            f"These need none: {', '.join(PRESETS)}.",
            "base_url",
        )
    if gap := _PLACEHOLDER.search(urls.public(url)):
        remedy = "Fill it in" if profile.base_url else f"Give a base_url, or set {gap[1]}"
        raise SettingsError(
            f"The address of profile {profile.id!r} lacks a part: {urls.public(url)}. {remedy}.",
            "base_url",
        )
    entries.check_url("base_url", url)
    if urls.is_page_path(url) and not in_page:
        raise SettingsError(f"base_url {urls.public(url)!r} needs a host.", "base_url")
    return url


def _listed(given: Any) -> list[Any]:
    if not isinstance(given, list | None):
        raise SettingsError("In extra_body, messages and tools must be lists.", "extra_body")
    return given or []


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """Objects merge, lists add up, `None` removes a field, and any other value replaces it."""
    merged = dict(body)
    for name, value in extra.items():
        ours = merged.pop(name, None)
        if isinstance(ours, dict) and isinstance(value, dict):
            merged[name] = _merged(ours, value)
        elif isinstance(ours, list) and isinstance(value, list):
            merged[name] = ours + [item for item in value if item not in ours]
        elif value is not None:
            merged[name] = value
    return merged

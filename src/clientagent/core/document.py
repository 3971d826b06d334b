"""The settings document in ClientAgentJS's format, as pure functions: read, export, import, merge.

A secret passes from a stored entry to a new one only if both lead to the same place. An entry
that can't be read stays as it is until it is deleted by name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from clientagent import urls
from clientagent.errors import LimitError, SettingsError
from clientagent.messages import Json
from clientagent.profiles import Profile
from clientagent.providers.endpoint import destination, with_wire
from clientagent.servers import McpServer
from clientagent.wire.jsontext import loads_past_bom

MAX_IMPORT_BYTES = 16 * 2**20
# The table of sign-ins, by server id. Each names the `url` that it is for, and none is exported.
TOKENS = "mcpTokens"

Entry = TypeVar("Entry", Profile, McpServer)


@dataclass(frozen=True, slots=True)
class Section(Generic[Entry]):
    """One of the document's two tables of entries."""

    key: str
    noun: str
    parse: Callable[[Any], Entry]
    # Whether a new entry leads where an old one does, and so may have its secrets.
    same_place: Callable[[Entry, Entry], bool]

    def raw(self, document: Json) -> Json:
        return document.get(self.key) or {}

    def read(self, id: str, raw: Any) -> Entry:
        """An entry under its id, or a `SettingsError` that names it."""
        try:
            return self.parse({**raw, "id": id} if isinstance(raw, Mapping) else raw)
        except (SettingsError, LimitError) as error:
            culprit = error.field if isinstance(error, SettingsError) else None
            raise SettingsError(f"{self.noun} {id!r}: {error}", culprit) from None

    def get(self, document: Json, id: str) -> Entry | None:
        """The entry, if it is there and readable."""
        try:
            return self.read(id, self.raw(document)[id])
        except (KeyError, SettingsError):
            return None

    def entries(self, document: Json) -> dict[str, Entry]:
        return {id: entry for id in self.raw(document) if (entry := self.get(document, id))}

    def replaceable(self, document: Json, id: str) -> Entry | None:
        """The entry that saving under this id would replace."""
        if id not in self.raw(document):
            return None
        try:
            return self.read(id, self.raw(document)[id])
        except SettingsError as error:
            raise SettingsError(
                f"A stored entry has this id and can't be read, so it is not overwritten. {error} "
                "Choose another id, or delete that entry first.",
                "id",
            ) from None

    def put(self, document: Json, id: str, raw: Any) -> None:
        document[self.key] = self.raw(document)
        document[self.key][id] = raw


def _same_server(new: McpServer, old: McpServer) -> bool:
    if new.command or old.command:
        # The program of `npx` or `uvx` is an argument, and a variable can load other code.
        same_env = new.env.keys() <= old.env.keys() and (not new.env or new.env == old.env)
        same_program = new.command == old.command and new.args in ((), old.args)
        return same_program and same_env and new.cwd in ("", old.cwd)
    return (urls.origin(new.url) or new.url) == (urls.origin(old.url) or old.url)


PROFILES: Section[Profile] = Section(
    "profiles",
    "Profile",
    lambda raw: with_wire(Profile.of(raw), stored=True),
    lambda new, old: destination(new) == destination(old),
)
SERVERS: Section[McpServer] = Section("mcpServers", "MCP server", McpServer.of, _same_server)


@dataclass(frozen=True, slots=True)
class ImportReport:
    """What an import did. Each tuple holds ids."""

    profiles: tuple[str, ...]
    mcp_servers: tuple[str, ...]
    active_profile: str | None
    lost_secrets: tuple[str, ...]
    """Stored entries whose secrets are gone, since they were removed or now lead elsewhere."""
    disabled_servers: tuple[str, ...]
    """Servers that run a command, and are off until the user has seen it and turns them on."""
    unread_variables: Mapping[str, str] = field(default_factory=dict)
    """By profile, the variable that it named for its key. Only the user can set that again."""


def active_id(document: Json) -> str | None:
    id = document.get("activeProfile")
    return id.strip() if isinstance(id, str) and id.strip() in PROFILES.raw(document) else None


def export(document: Json, include_secrets: bool, with_key: Callable[[Profile], Profile]) -> Json:
    def written(section: Section[Entry], whole: Callable[[Entry], Entry]) -> Json:
        return {
            id: (whole(entry) if include_secrets else entry.without_secrets()).to_json()
            for id, entry in section.entries(document).items()
        }

    profiles, active = written(PROFILES, with_key), active_id(document)
    return {
        "profiles": profiles,
        "activeProfile": active if active in profiles else None,
        "mcpServers": written(SERVERS, lambda server: server),
    }


def parse_export(text: str | bytes) -> Json:
    """An export's document, with its outer shape checked."""
    if not isinstance(text, str | bytes):
        raise SettingsError(f"An import must be JSON text, not {type(text).__name__}.")
    if len(text) > MAX_IMPORT_BYTES:
        raise LimitError(f"The import is larger than the limit of {MAX_IMPORT_BYTES >> 20} MiB.")
    try:
        document = loads_past_bom(text)
    except ValueError as error:
        raise SettingsError(f"The import is not valid JSON: {error}.") from None
    if not (
        isinstance(document, dict)
        and isinstance(document.get("profiles"), dict)
        and isinstance(SERVERS.raw(document), dict)
    ):
        raise SettingsError(
            'The import is not an export of settings: it needs a "profiles" object.'
        )
    return document


def import_into(document: Json, incoming: Json, replacing: bool) -> ImportReport:
    """Change the document. If this raises, the document must be thrown away."""
    named = PROFILES.entries(incoming)
    # Only the user says which variable or keychain a host is sent a key from.
    harmless = {
        id: replace(profile, api_key_env="", api_key_in_keychain=False).to_json()
        for id, profile in named.items()
    }
    incoming = incoming | {PROFILES.key: PROFILES.raw(incoming) | harmless}
    profiles, lost_keys = _import_section(PROFILES, document, incoming, replacing)
    unread = {
        p.id: p.api_key_env
        for p in named.values()
        if p.api_key_env not in ("", profiles[p.id].api_key_env)
    }
    servers, lost_tokens, disabled = import_servers(document, incoming, replacing)
    # A merge must not quietly send the user's prompts somewhere else.
    if replacing or active_id(document) is None:
        document["activeProfile"] = incoming.get("activeProfile")
    active = document["activeProfile"] = active_id(document)
    lost = (*lost_keys, *lost_tokens)
    return ImportReport(tuple(profiles), servers, active, lost, disabled, unread)


def import_servers(
    document: Json, incoming: Json, replacing: bool
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The ids of the servers that came in, that lost secrets, and that were turned off."""
    old_servers = SERVERS.entries(document)
    servers, lost_tokens = _import_section(SERVERS, document, incoming, replacing)
    disabled = []
    for id, server in servers.items():
        old = old_servers.get(id)
        if old is not None and not _same_server(server, old):
            old = None
        # Only the user approves anything, whatever the import says of itself.
        server = replace(server, approved_env=old.approved_env if old else ())
        seen = old is not None and old.enabled and server.unknown == old.unknown
        if server.command and server.enabled and not seen:
            server = replace(server, enabled=False)
            disabled.append(id)
        SERVERS.put(document, id, server.to_json())
    lost = dict.fromkeys([*lost_tokens, *prune_tokens(document)])
    return tuple(servers), tuple(lost), tuple(disabled)


def tokens(document: Json) -> Json:
    """The sign-ins that are for the address which their server has now."""
    table = document.get(TOKENS)
    return {
        id: entry
        for id, entry in (table.items() if isinstance(table, dict) else ())
        if isinstance(entry, dict)
        and (server := SERVERS.get(document, id))
        and entry.get("url") == server.url
    }


def prune_tokens(document: Json) -> list[str]:
    """Remove the sign-ins of servers that are gone or have moved, and return their ids."""
    if not isinstance(table := document.get(TOKENS), dict):
        return []
    kept = document[TOKENS] = tokens(document)
    return [id for id in table if id not in kept]


def _import_section(
    section: Section[Entry], document: Json, incoming: Json, replacing: bool
) -> tuple[dict[str, Entry], list[str]]:
    imported: dict[str, Entry] = {}
    lost = []
    for key, raw in section.raw(incoming).items():
        entry = section.read(key, raw)
        if not entry.id or entry.id in imported:
            raise SettingsError(f"{section.noun} {key!r}: its id is empty or given twice.", "id")
        old = section.replaceable(document, entry.id)
        if old is not None and section.same_place(entry, old):
            entry = entry.with_secrets_of(old)
        elif old is not None and old != old.without_secrets():
            lost.append(entry.id)
        imported[entry.id] = entry
        section.put(document, entry.id, entry.to_json())
    if replacing:
        for id, old in section.entries(document).items():
            if id not in imported:
                del document[section.key][id]
                if old != old.without_secrets():
                    lost.append(id)
    return imported, lost


def move_into(document: Json, source: Json) -> None:
    """Merge a user's own settings from another store, losing nothing of either."""
    _move_section(PROFILES, document, source)
    _move_section(SERVERS, document, source)
    document["activeProfile"] = active_id(source) or active_id(document)
    if moving := tokens(source):
        document[TOKENS] = tokens(document) | moving
    prune_tokens(document)


def _move_section(section: Section[Entry], document: Json, source: Json) -> None:
    for id, raw in section.raw(source).items():
        there = section.raw(document)
        new, old = section.get(source, id), section.get(document, id)
        if new is not None and old is not None and section.same_place(new, old):
            raw = new.with_secrets_of(old).to_json()
        elif (
            id in there
            and there[id] != raw
            and (old is None or new is None or old != old.without_secrets())
        ):
            aside = id
            while aside in there or aside in section.raw(source):
                aside += "-old"
            there[aside] = there[id]
        section.put(document, id, raw)

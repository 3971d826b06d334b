"""An agent's settings: its profiles, and where they and its MCP servers are kept."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from clientagent import entries
from clientagent.core import document
from clientagent.core.document import PROFILES, Entry, ImportReport, Section
from clientagent.core.keychain import Keychain
from clientagent.core.listeners import Emitter
from clientagent.core.memory import MemoryStore
from clientagent.errors import InputError, NoProfileError, SettingsError, StorageError
from clientagent.messages import Json
from clientagent.ports import Host, StorageType, Store
from clientagent.profiles import Profile
from clientagent.providers.endpoint import with_wire
from clientagent.providers.presets import PRESETS
from clientagent.wire.jsontext import mend


class Settings:
    """What the user has chosen. Every read is fresh, and every change is all or nothing."""

    def __init__(
        self, host: Host, events: Emitter, storage_type: StorageType | None, storage_key: str | None
    ) -> None:
        self._host = host
        self._events = events
        self._storage_key = storage_key or host.default_storage_key()
        self._storage_type = storage_type or host.default_storage_type(self._storage_key)
        self._store = self._open(self._storage_type)
        self._keychain = Keychain(self._storage_key)
        # This agent's own choice, in place of the stored active profile: a profile, or an id.
        self._chosen: Profile | str | None = None
        self._last_read: tuple[Json, str | None, Profile] | None = None

    # Profiles

    def is_ready(self) -> bool:
        """Whether there is a usable active profile. It need not have a key."""
        return self.get_active_profile() is not None

    def get_active_profile(self) -> Profile | None:
        """The profile that requests use."""
        try:
            return self._active_profile()
        except NoProfileError:
            return None

    def set_active_profile(self, id: str | None) -> str | None:
        """Make a stored profile the active one, or none with `None`. Returns the id."""
        id = entries.line("id", id) or None
        with self._keychain.edit(self._store) as stored:
            if id is not None:
                _stored_profile(stored, id)
            stored["activeProfile"] = id
        self._chosen = None
        self._events.emit("profile:active", id=id)
        return id

    def save_profile(self, id: str, profile: Profile | Mapping[str, Any]) -> Profile:
        """Store a profile under an id, in place of any that is there, and return it."""
        profile = with_wire(Profile.of(profile))
        if profile.base_url:
            entries.check_url("base_url", profile.base_url)
        saved = self._save(PROFILES, id, profile)
        self._events.emit("profile:saved", id=saved.id)
        return saved

    def load_profile(self, id: str) -> Profile | None:
        """The stored profile of that id, with its key also if that is in an open keychain."""
        profile = PROFILES.get(self._store.load(), entries.line("id", id))
        with suppress(SettingsError):
            profile = profile and self._keychain.filled(profile)
        return profile

    def list_profiles(self) -> list[Profile]:
        """The stored profiles, by name."""
        return self._list(PROFILES)

    def delete_profile(self, id: str) -> bool:
        """Remove a profile, and return whether there was one."""
        return self._delete(PROFILES, id, "profile:deleted")

    def clear_profiles(self) -> None:
        """Remove every profile."""
        with self._keychain.edit(self._store) as stored:
            stored.update(profiles={}, activeProfile=None)
        self._events.emit("profile:cleared")

    # All of it

    def export_profiles(self, *, include_secrets: bool = False) -> str:
        """Profiles and servers as JSON. Unless asked, only fields known to be harmless."""
        exported = document.export(self._store.load(), include_secrets, self._keychain.filled)
        return mend(json.dumps(exported, indent=2, ensure_ascii=False))

    def import_profiles(self, text: str | bytes, *, replace: bool = False) -> ImportReport:
        """Merge an export into the settings, or with `replace` put it in their place.

        A stored entry keeps its secrets if its id and origin are unchanged.
        """
        incoming = document.parse_export(text)
        with self._keychain.edit(self._store) as stored:
            report = document.import_into(stored, incoming, replace)
        self._events.emit(
            "profile:imported",
            profile_count=len(report.profiles),
            mcp_server_count=len(report.mcp_servers),
            active_profile=report.active_profile,
        )
        return report

    @property
    def storage_type(self) -> StorageType:
        """Where the settings are kept."""
        return self._storage_type

    def set_storage_type(self, storage_type: StorageType) -> StorageType:
        """Move the settings into another kind of storage, merging with what is there."""
        if storage_type != self._storage_type:
            source, target = self._store, self._open(storage_type)
            moving = source.load()
            with target.edit() as stored:
                document.move_into(stored, moving)
            self._store, self._storage_type = target, storage_type
            source.vacate()
            self._events.emit("storage:changed", storage_type=storage_type)
        return storage_type

    def _open(self, storage_type: StorageType) -> Store:
        if storage_type not in get_args(StorageType):
            raise InputError(
                f"Unsupported storage type {storage_type!r}. Use memory, session or local."
            )
        return self._host.store(storage_type, self._storage_key) or MemoryStore()

    def _named(self, choice: str | Profile | Mapping[str, Any]) -> Profile | str:
        """A stored profile's id, or the profile that `provider/model` or a mapping describes."""
        if isinstance(choice, str):
            id = choice.strip()
            provider, _, model = id.partition("/")
            if provider.strip().lower() not in PRESETS or not model:
                _stored_profile(self._store.load(), id)
                return id
            with suppress(StorageError):
                if self.load_profile(id):
                    return id
            choice = {"provider": provider, "model": model}
        profile = with_wire(Profile.of(choice))
        if profile.unknown and not isinstance(choice, Profile):
            name = min(profile.unknown)
            raise SettingsError(
                f"A profile has no field {name!r}. A provider's own options go in extra_body.", name
            )
        return profile if profile.id else replace(profile, id=f"{profile.provider}/{profile.model}")

    def _profile(self, choice: str | Profile | Mapping[str, Any] | None) -> Profile:
        """The profile that a call names, or else the active one."""
        if choice is None:
            return self._active_profile()
        named = self._named(choice)
        return named if isinstance(named, Profile) else _stored_profile(self._store.load(), named)

    def _active_profile(self) -> Profile:
        if isinstance(self._chosen, Profile):
            return self._chosen
        stored, last = self._store.load(), self._last_read
        if last is not None and last[0] is stored and last[1] == self._chosen:
            return last[2]
        if (id := self._chosen or document.active_id(stored)) is None:
            raise NoProfileError(
                "An active profile must be configured before calling ask or stream. Save one and "
                "make it active, or name a provider and model, such as 'ollama/llama3.2'."
            )
        profile = _stored_profile(stored, id)
        self._last_read = (stored, self._chosen, profile)
        return profile

    def _save(self, section: Section[Entry], id: str, entry: Entry) -> Entry:
        id = entries.required("id", entries.line("id", id) or entry.id)
        seconds, fraction = divmod(time.time(), 1)
        now = time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(fraction * 1000):03}Z", time.gmtime(seconds))
        with self._keychain.edit(self._store) as stored:
            old = section.replaceable(stored, id)
            # What we don't know may be a secret, so it stays only with its origin.
            kept = old.unknown if old is not None and section.same_place(entry, old) else {}
            entry = replace(
                entry,
                id=id,
                created_at=entry.created_at or (old.created_at if old else "") or now,
                updated_at=now,
                unknown={**kept, **entry.unknown},
            )
            section.put(stored, id, entry.to_json())
            document.prune_tokens(stored)
        return entry

    def _list(self, section: Section[Entry]) -> list[Entry]:
        found = section.entries(self._store.load()).values()
        return sorted(found, key=lambda entry: entry.name.casefold())

    def _delete(self, section: Section[Entry], id: str, event: str) -> bool:
        id = entries.line("id", id)
        with self._keychain.edit(self._store) as stored:
            found = id in section.raw(stored)
            section.raw(stored).pop(id, None)
            document.prune_tokens(stored)
            stored["activeProfile"] = document.active_id(stored)
        if found:
            self._events.emit(event, id=id)
        return found


def _stored_profile(stored: Json, id: str) -> Profile:
    there = PROFILES.raw(stored)
    if id not in there:
        if re.search(r"^sk-|^[\w-]*[^\W_]{24}", id):
            raise NoProfileError(
                "Profile not found, and its name looks like a key. Give a key as the api_key of "
                'a profile: {"provider": ..., "model": ..., "api_key": ...}.'
            )
        hint = f"The stored ones are: {', '.join(there)}." if there else "None is stored."
        if "/" in id:
            hint += f" The providers for provider/model are: {', '.join(PRESETS)}."
        raise NoProfileError(f"Profile not found: {id}. {hint}")
    try:
        return PROFILES.read(id, there[id])
    except SettingsError as error:
        raise NoProfileError(f"{error} Mend or delete that profile.", error.field) from None

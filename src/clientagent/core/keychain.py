"""Keys kept in the system's keychain, each under its profile's id and the origin it is for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from clientagent.core.document import PROFILES
from clientagent.errors import SettingsError
from clientagent.messages import Json
from clientagent.ports import Store
from clientagent.profiles import Profile
from clientagent.providers.endpoint import destination

_FIELD = "api_key_in_keychain"


class Keychain:
    def __init__(self, storage_key: str) -> None:
        self._service = f"clientagent {storage_key}"

    def filled(self, profile: Profile) -> Profile:
        """The profile with its key, if that is in the keychain."""
        if not profile.api_key_in_keychain or profile.api_key:
            return profile
        if not (key := self._call("get_password", _account(profile))):
            raise SettingsError(
                f"The keychain has no key of profile {profile.id!r} for {destination(profile)}. "
                "Give the key again.",
                "api_key",
            )
        return replace(profile, api_key=key)

    @contextmanager
    def edit(self, store: Store) -> Iterator[Json]:
        """`Store.edit`, with keys moved to the keychain, and those no longer used removed."""
        with store.edit() as stored:
            before = _kept(stored)
            yield stored
            after = _kept(stored)
            for account, profile in after.items():
                if profile.api_key:
                    self._call("set_password", account, profile.api_key)
                    PROFILES.put(stored, profile.id, replace(profile, api_key="").to_json())
                elif account not in before:
                    self.filled(profile)
        for account in before.keys() - after.keys():
            with suppress(SettingsError):
                self._call("delete_password", account)

    def _call(self, method: str, *arguments: str) -> Any:
        try:
            import keyring
        except ImportError:
            raise SettingsError(
                "The keychain needs clientagent's extra `keyring`, and a page has none.", _FIELD
            ) from None
        try:
            return getattr(keyring, method)(self._service, *arguments)
        except Exception as error:  # Each system's backend has errors of its own.
            problem = type(error).__name__
        raise SettingsError(
            f"The system's keychain can't be used ({problem}). Unlock it, or keep the key in "
            "the settings file or a variable.",
            _FIELD,
        )


def _account(profile: Profile) -> str:
    return f"{profile.id} {destination(profile)}"


def _kept(stored: Json) -> dict[str, Profile]:
    raws = PROFILES.raw(stored).items()
    marked = [id for id, raw in raws if isinstance(raw, dict) and raw.get("apiKeyInKeychain")]
    profiles = filter(None, (PROFILES.get(stored, id) for id in marked))
    return {_account(profile): profile for profile in profiles if profile.api_key_in_keychain}

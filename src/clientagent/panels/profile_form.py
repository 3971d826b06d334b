"""Editing one profile. Its secrets stay only while it leads where it did."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from clientagent import entries, urls
from clientagent.errors import BadKeyError, Cause, SettingsError
from clientagent.messages import Json
from clientagent.panels.form import MASK, Form, SecretRows, unused
from clientagent.panels.panel import Panel
from clientagent.panels.screens import ON, Field, Group, Item, Link, Option, Screen
from clientagent.profiles import Profile
from clientagent.providers import WIRES
from clientagent.providers.endpoint import destination, with_wire
from clientagent.providers.presets import PRESETS, Preset, preset_for

OTHER = "openai-compatible"
# A profile needs a model, and the form needs a profile before one is chosen.
NO_MODEL = "-"

_PLAIN = (
    "name",
    "provider",
    "provider_type",
    "model",
    "system_prompt",
    "temperature",
    "max_tokens",
)
# The field that the user must change, for each of the doctor's causes.
_CULPRITS: dict[Cause | None, str] = {
    Cause.BAD_KEY: "api_key",
    Cause.UNKNOWN_MODEL: "model",
    Cause.NOT_AN_API: "base_url",
}


class ProfileForm(Form):
    def __init__(self, panel: Panel, stored: Profile | None = None) -> None:
        super().__init__(panel)
        self.models: Sequence[Option] = ()
        self.start_from(stored or Profile(provider="openai", model=NO_MODEL))
        if stored is None:
            self.initial["model"] = ""

    def start_from(self, stored: Profile) -> None:
        """Forget what was typed. A profile with no id is saved as a new one."""
        self.stored = stored
        self.typed.clear()
        values = {name: getattr(stored, name) for name in _PLAIN}
        self.initial = {name: entries.text(name, value) for name, value in values.items()}
        self.initial["base_url"] = urls.public(stored.base_url or "")
        place = "keychain" if stored.api_key_in_keychain else "file"
        self.initial["key_place"] = "variable" if stored.api_key_env else place
        self.initial |= {f"server:{id}": ON for id in stored.enabled_mcp_servers}
        self._headers = SecretRows(self, "headers", stored.headers)

    # What the fields add up to

    @property
    def preset(self) -> Preset:
        return preset_for(self.get("provider"))

    @property
    def _place(self) -> Profile:
        return Profile(provider=self.get("provider"), model=NO_MODEL, base_url=self.get("base_url"))

    @property
    def _kept(self) -> Profile:
        """The stored profile, or one with no secrets if the form now leads elsewhere."""
        return self.stored if destination(self._place) == destination(self.stored) else self._place

    def profile(self, *, model: str = "") -> Profile:
        if self._place.base_url:
            entries.check_url("base_url", self._place.base_url)
        elif self._needs_address:
            raise SettingsError(self.say("address_needed"), "base_url")
        fields: Json = {name: self.get(name) for name in (*_PLAIN, "base_url")}
        fields["name"] = fields["name"].strip() or self._usual_name
        fields["model"] = model or fields["model"]
        switches = self.initial | self.typed
        fields["enabled_mcp_servers"] = [
            name.removeprefix("server:")
            for name, on in switches.items()
            if name.startswith("server:") and on
        ]
        profile = replace(self.stored.without_secrets(), **fields).with_secrets_of(self._kept)
        headers = self._headers.read(self._kept.headers)
        return with_wire(replace(profile, headers=headers, **self._key()))

    def _key(self) -> Json:
        """The fields that say where the key is. It is in one place only."""
        kept, place = self._kept, self.get("key_place")
        if place == "variable":
            name = entries.required("api_key_env", self.typed.get("api_key_env", kept.api_key_env))
            return {"api_key": "", "api_key_env": name, "api_key_in_keychain": False}
        key = self.get("api_key").strip() or kept.api_key
        locked_away = kept.api_key_in_keychain and not key
        if locked_away and place != "keychain":
            raise SettingsError(self.say("key_locked"), "api_key")
        in_keychain = place == "keychain" and bool(key or locked_away)
        return {"api_key": key, "api_key_env": "", "api_key_in_keychain": in_keychain}

    @property
    def _needs_address(self) -> bool:
        usual = self.preset.base_url
        return "{" in usual or not (usual or self.preset.embedded)

    @property
    def _usual_name(self) -> str:
        name = self.preset.label
        if self.get("provider") == OTHER:
            name = destination(self._place).partition("://")[2] or self.say("new_profile")
        others = [p.name for p in self.agent.list_profiles() if p.id != self.stored.id]
        return unused(name, " ", others)

    # Fields

    def connection_fields(self) -> list[Item]:
        """Where requests go, and with which key."""
        labels = {
            name: preset.label
            for name, preset in PRESETS.items()
            if not (preset.embedded and self.panel.in_page)
        }
        labels[OTHER] = self.say("other_provider")
        labels.setdefault(self.initial["provider"], self.initial["provider"])
        options = [Option(*pair) for pair in labels.items()]
        items: list[Item] = [self.field("provider", "select", self.set_provider, options=options)]
        if self._shows_address:
            items.append(self._address_field())
        if self.preset.embedded:
            return items
        if self.get("key_place") == "variable":
            variable = self.typed.get("api_key_env", self._kept.api_key_env)
            usual = self.preset.key_variable
            items.append(self.field("api_key_env", value=variable, placeholder=usual))
        else:
            items.append(self._key_field())
        if not self.panel.in_page:
            places = [
                Option(key, self.say(f"in_{key}")) for key in ("file", "variable", "keychain")
            ]
            items.append(self.field("key_place", "select", options=places))
        return items

    @property
    def _shows_address(self) -> bool:
        """An address of the user's own is never hidden in the fold."""
        own = self.initial["base_url"] and self.get("provider") == self.initial["provider"]
        return bool(own) or self._needs_address or self.preset.base_url.startswith("http:")

    def _address_field(self) -> Field:
        field = self.field("base_url", placeholder=self.preset.base_url or "https://example.com/v1")
        url = self.stored.base_url or ""
        if self._kept is not self.stored or url == urls.public(url):
            return field
        forget = self.button("remove:base_url", partial(self._forget, base_url=urls.public(url)))
        return replace(field, hint=self.say("address_hidden"), action=forget)

    def _key_field(self) -> Field:
        preset, kept = self.preset, self._kept
        link = None
        if preset.key_page:
            link = Link(self.say("get_key", provider=preset.label), preset.key_page)
        field = self.field("api_key", "secret", self.set_key, link=link)
        if field.filled:
            return field
        if kept.api_key or kept.api_key_in_keychain:
            forget = self.button(
                "forget_key", partial(self._forget, api_key="", api_key_in_keychain=False)
            )
            return replace(field, placeholder=MASK, hint=self.say("key_kept"), action=forget)
        if self.stored.api_key or self.stored.api_key_in_keychain:
            return replace(field, hint=self.say("key_dropped"))
        if preset.key_variable and not self.panel.in_page and not self.get("base_url"):
            return replace(field, hint=self.say("key_from", variable=preset.key_variable))
        return field

    def set_provider(self, provider: str) -> None:
        if provider != self.get("provider"):
            self.models = ()
            for name in ("base_url", "provider_type", "model"):
                self.typed[name] = (
                    self.initial[name] if provider == self.initial["provider"] else ""
                )
        self.typed["provider"] = provider

    def set_key(self, key: str) -> None:
        self.typed["api_key"] = key

    def _forget(self, **emptied: Any) -> None:
        self.stored = replace(self.stored, **emptied)

    # The page

    def editor(self) -> Screen:
        wires = [Option("", self.say("usual_wire")), *(Option(wire, wire) for wire in WIRES)]
        advanced: list[Item] = [
            self.field("system_prompt", "lines"),
            Group("limits", "", [self.field("temperature"), self.field("max_tokens")], "row"),
            *([] if self._shows_address else [self._address_field()]),
            self.field("provider_type", "select", options=wires),
            *([] if self.stored.id else [self.field("id")]),
            self._headers.group(self._kept.headers),
        ]
        browse = self.button("list_models", self.list_models)
        items = [
            self.field("name", placeholder=self._usual_name),
            *self.connection_fields(),
            self.field("model", "combo", options=self.models, action=browse),
        ]
        servers = dict.fromkeys(self.stored.enabled_mcp_servers, "")
        servers |= {server.id: server.name for server in self.agent.list_mcp_servers()}
        switches = [
            self.field(f"server:{id}", "switch", label=name or id) for id, name in servers.items()
        ]
        if switches:
            items.append(Group("servers", self.say("mcp_servers"), switches))
        items.append(Group("advanced", self.say("advanced"), advanced, "fold"))
        controls = [
            self.leads_to("cancel", None),
            self.button("test", self.test),
            self.button("save", self._save, "primary"),
        ]
        title = self.say("edit_profile" if self.stored.id else "new_profile")
        return Screen("profile", title, items, controls)

    async def list_models(self) -> None:
        profile = self.profile(model=NO_MODEL)
        self.panel.tell(self.say("listing"))
        try:
            models = await self.agent.list_models(_named(profile))
        except BadKeyError as error:
            raise SettingsError(_about_form(error, profile), "api_key") from None
        self.models = [Option(m.id, m.name if m.name != m.id else "") for m in models]
        self.panel.tell(self.say("models_found", count=len(models)))

    async def test(self) -> Profile:
        """The profile as it was tested, or an error that says what is wrong with it."""
        profile = self.profile()
        self.panel.tell(self.say("testing", model=profile.model))
        await self.examine(profile)
        self.panel.tell(self.say("works", model=profile.model))
        return profile

    async def examine(self, profile: Profile) -> None:
        if not (diagnosis := await self.agent.check(_named(profile))).ok:
            raise SettingsError(_about_form(diagnosis, profile), _CULPRITS.get(diagnosis.cause))

    def store(self, profile: Profile) -> Profile:
        taken = [other.id for other in self.agent.list_profiles()]
        return self.agent.save_profile(profile.id or self.new_id(profile.name, taken), profile)

    def _save(self) -> None:
        saved = self.store(self.profile())
        if not self.agent.is_ready():
            self.agent.set_active_profile(saved.id)
        self.panel.go(None, self.say("saved", name=saved.name))


def _named(profile: Profile) -> Profile:
    """Errors call a profile by its id, which a new one does not have yet."""
    return replace(profile, id=profile.id or profile.name)


def _about_form(problem: object, profile: Profile) -> str:
    """The core's words, without a profile that the user is looking at or has not made yet."""
    mention = f"(, and| of| for) profile {re.escape(repr(_named(profile).id))}( has none)?"
    words = re.sub(mention, "", str(problem))
    return words.replace(" in the profile", " here").replace("the profile's", "the")

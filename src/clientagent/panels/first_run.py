"""From no profile to one that is tested and active: by a key, a sign-in, or a local server."""

from collections.abc import Sequence
from dataclasses import replace

from clientagent.errors import ProviderError, SettingsError
from clientagent.panels.panel import Panel
from clientagent.panels.profile_form import NO_MODEL, ProfileForm
from clientagent.panels.screens import Group, Item, Note, Option, Screen
from clientagent.panels.storage import Transfer, remember_switch
from clientagent.profiles import Profile
from clientagent.providers.presets import preset_for

# A key that says whose it is picks its provider, so that it is not sent to another by mistake.
_KEY_PREFIXES = {
    "sk-ant-": "anthropic",
    "sk-or-": "openrouter",
    "sk-proj-": "openai",
    "AIza": "google",
    "AQ.": "google",
    "gsk_": "groq",
    "xai-": "xai",
    "hf_": "huggingface",
    "csk-": "cerebras",
    "pplx-": "perplexity",
    "fw_": "fireworks",
}


class FirstRun(ProfileForm):
    def __init__(self, panel: Panel, local_urls: Sequence[str] | None) -> None:
        super().__init__(panel)
        self._local_urls = local_urls
        self._local: dict[str, Profile] = {}

    def welcome(self) -> Screen:
        ways = [
            self.button("openrouter", self._sign_in),
            self.button("find_local", self._find_local),
        ]
        items = [
            self.note("welcome_note"),
            *self.connection_fields(),
            self.button("connect", self._connect, "primary"),
            Group("ways", self.say("no_key"), ways),
        ]
        controls = [
            self.leads_to("back", None)
            if self.agent.list_profiles()
            else self.leads_to("import", Transfer(self.panel).importing),
            self.leads_to("by_hand", self.editor),
        ]
        return Screen("welcome", self.say("welcome"), items, controls, focus="api_key")

    def set_key(self, key: str) -> None:
        super().set_key(key)
        for prefix, provider in _KEY_PREFIXES.items():
            if key.strip().startswith(prefix) and "provider" not in self.typed:
                self.initial |= {"provider": provider, "provider_type": "", "base_url": ""}

    async def _connect(self) -> None:
        profile = self.profile(model=NO_MODEL)
        if self.panel.in_page and self.preset.key_page and not profile.api_key:
            raise SettingsError(self.say("key_needed"), "api_key")
        try:
            await self.list_models()
        except ProviderError:
            # Either the address is wrong, or this server answers prompts and lists no models.
            self.models = ()
            try:
                await self.examine(profile)
            except SettingsError as error:
                if error.field in ("base_url", "api_key"):
                    raise
        self.panel.go(self._choose_model)
        if len(self.models) == 1:
            self.typed["model"] = self.models[0].value
            await self._finish()

    async def _sign_in(self) -> None:
        self.panel.tell(self.say("signing_in"))
        key = await self.agent.sign_in_with_openrouter()
        self.start_from(Profile(provider="openrouter", model="openrouter/auto", api_key=key))
        await self._connect()

    async def _find_local(self) -> None:
        self.panel.tell(self.say("looking"))
        found = await self.agent.find_local_models(self._local_urls)
        if not found:
            raise SettingsError(self.say("none_in_page" if self.panel.in_page else "none_local"))
        self._local = {str(index): profile for index, profile in enumerate(found)}
        self.typed["local_model"] = "0"
        self.panel.go(self._choose_local)
        if len(found) == 1:
            await self._finish_local()

    def _choose_model(self) -> Screen:
        hint = self.say("search_models" if self.models else "no_models", count=len(self.models))
        field = self.field("model", "combo", options=self.models, hint=hint)
        controls = [
            self.leads_to("back", self.welcome),
            self.button("finish", self._finish, "primary"),
        ]
        return Screen("model", self.say("choose_model"), [field], controls, focus=field.name)

    def _choose_local(self) -> Screen:
        options = [
            Option(key, f"{found.model} ({preset_for(found.provider).label})")
            for key, found in self._local.items()
        ]
        field = self.field("local_model", "select", options=options)
        controls = [
            self.leads_to("back", self.welcome),
            self.button("finish", self._finish_local, "primary"),
        ]
        return Screen("local", self.say("choose_model"), [field], controls, focus=field.name)

    async def _finish_local(self) -> None:
        choice = self.get("local_model")
        self.start_from(replace(self._local[choice], id="", name=""))
        self.typed["local_model"] = choice
        await self._finish()

    async def _finish(self) -> None:
        saved = self.store(await self.test())
        self.agent.set_active_profile(saved.id)
        self.start_from(saved)
        self.panel.go(self._ready)

    def _ready(self) -> Screen:
        said = self.say("ready_note", name=self.stored.name, model=self.stored.model)
        items: list[Item] = [Note("ready_note", said, "success"), *remember_switch(self)]
        controls = [
            self.leads_to("all_profiles", None),
            self.button("done", self.panel.close, "primary"),
        ]
        return Screen("ready", self.say("ready"), items, controls, focus="done")

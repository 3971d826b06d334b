"""The profile panel's first page: the stored profiles, or the first run if there are none."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from clientagent.panels.first_run import FirstRun
from clientagent.panels.form import Form
from clientagent.panels.panel import Page, Panel
from clientagent.panels.profile_form import ProfileForm
from clientagent.panels.screens import Group, Item, Screen
from clientagent.panels.storage import Transfer, remember_switch
from clientagent.profiles import Profile
from clientagent.providers.endpoint import destination


class ProfileList(Form):
    def __init__(self, panel: Panel, local_urls: Sequence[str] | None) -> None:
        super().__init__(panel)
        self._first_run = FirstRun(panel, local_urls)

    def home(self) -> Page:
        return self._listing if self.agent.list_profiles() else self._first_run.welcome

    def _listing(self) -> Screen:
        active = self.agent.get_active_profile()
        items: list[Item] = [] if active else [self.note("none_active")]
        for profile in self.agent.list_profiles():
            items.append(self._card(profile, active is not None and active.id == profile.id))
        transfer = Transfer(self.panel)
        controls = [
            self.leads_to("import", transfer.importing),
            self.leads_to("export", transfer.exporting),
            self.leads_to("add_profile", self._first_run.welcome, "plain"),
            self.button("done", self.panel.close, "primary"),
        ]
        return Screen("profiles", self.say("profiles"), items + remember_switch(self), controls)

    def _card(self, profile: Profile, active: bool) -> Group:
        id, name = profile.id, profile.name
        title, warning = self.say("delete_title", name=name), self.note("delete_note")
        question = self.question("delete", title, [warning], partial(self._delete, profile))
        actions = [
            self.button(f"edit:{id}", partial(self._edit, profile), "quiet"),
            self.button(f"duplicate:{id}", partial(self._duplicate, profile), "quiet"),
            self.leads_to(f"delete:{id}", question),
        ]
        if not active:
            actions.insert(0, self.button(f"use:{id}", partial(self._use, profile)))
        # The host, since an imported profile can call itself anything.
        detail = f"{profile.model} · {destination(profile).rpartition('://')[2]}"
        return Group(f"profile:{id}", name, actions, "card", detail, self.say("active") * active)

    def _edit(self, profile: Profile) -> None:
        self.panel.go(ProfileForm(self.panel, self._with_key(profile)).editor)

    def _duplicate(self, profile: Profile) -> None:
        name = self.say("copy_of", name=profile.name)
        copy = replace(self._with_key(profile), id="", name=name, created_at="")
        self.panel.go(ProfileForm(self.panel, copy).editor)

    def _with_key(self, listed: Profile) -> Profile:
        """A list leaves a key in the keychain."""
        return self.agent.load_profile(listed.id) or listed

    def _use(self, profile: Profile) -> None:
        self.agent.set_active_profile(profile.id)
        self.panel.tell(self.say("now_active", name=profile.name))

    def _delete(self, profile: Profile) -> str:
        self.agent.delete_profile(profile.id)
        return self.say("deleted", name=profile.name)

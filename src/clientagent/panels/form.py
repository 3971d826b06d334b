"""What every page of a panel is made with: fields that remember, and buttons that act."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from clientagent import entries
from clientagent.errors import SettingsError
from clientagent.panels.panel import Handler, Page, Panel
from clientagent.panels.screens import Action, Field, FieldKind, Group, Item, Note, Screen, Tone

MASK = "••••••••"


class Form:
    """Holds what the user typed over what was stored. A field's name is its label's key."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.agent, self.say = panel, panel.agent, panel.say
        self.initial: dict[str, str] = {}
        self.typed: dict[str, str] = {}

    def get(self, name: str) -> str:
        return self.typed.get(name, self.initial.get(name, ""))

    def field(
        self,
        name: str,
        kind: FieldKind = "text",
        on_set: Callable[[Any], object] | None = None,
        **looks: Any,
    ) -> Field:
        self.panel.setters[name] = on_set or partial(self.typed.__setitem__, name)
        looks = {"value": self.get(name), "hint": self.say.hint(name), **looks}
        label = looks.pop("label", None) or self.say(name)
        field = Field(name, label, kind, error=self.panel.field_errors.get(name, ""), **looks)
        if kind == "secret" and field.value:
            return replace(field, value="", filled=True, placeholder=MASK)
        return field

    def button(self, name: str, handler: Handler, tone: Tone = "plain") -> Action:
        """The name is a label's key, then perhaps a colon and what the button acts on."""
        self.panel.handlers[name] = handler
        key = name.partition(":")[0]
        return Action(name, self.say(key), tone, self.say.hint(key))

    def leads_to(self, name: str, page: Page | None, tone: Tone = "quiet") -> Action:
        return self.button(name, partial(self.panel.go, page), tone)

    def note(self, key: str, **values: object) -> Note:
        return Note(key, self.say(key, **values))

    def question(
        self, verb: str, title: str, notes: Sequence[Note], handler: Callable[[], str]
    ) -> Page:
        """A page that asks before doing what can't be undone. The handler says what it did."""

        def page() -> Screen:
            agree = self.button(verb, lambda: self.panel.go(None, handler()), "danger")
            return Screen(verb, title, notes, [self.leads_to("cancel", None, "plain"), agree])

        return page

    def new_id(self, name: str, taken: Collection[str]) -> str:
        """The id that the user typed, or a free one made from the name."""
        if id := entries.line("id", self.get("id")):
            if id in taken:
                raise SettingsError(self.say("id_taken"), "id")
            return id
        return unused(re.sub(r"[\W_]+", "-", name.lower()).strip("-") or "new", "-", taken)


class SecretRows:
    """Headers or variables: a row for each, whose stored value stays unless another is typed."""

    def __init__(self, form: Form, name: str, stored: Collection[str]) -> None:
        self._form, self._name = form, name
        self._rows = [f"{name}.{index}" for index in range(len(stored))]
        self._made = len(stored)
        form.initial |= {f"{row}.name": key for row, key in zip(self._rows, stored, strict=True)}

    def group(self, kept: Mapping[str, str]) -> Group:
        form, say = self._form, self._form.say
        items: list[Item] = []
        for row in self._rows:
            mask = MASK if form.get(f"{row}.name") in kept else ""
            cells: list[Item] = [
                form.field(f"{row}.name", label=say(f"{self._name}_name")),
                form.field(f"{row}.value", "secret", label=say("value"), placeholder=mask),
                form.button(f"remove:{row}", partial(self._rows.remove, row), "quiet"),
            ]
            items.append(Group(row, "", cells, "row"))
        items.append(form.button(f"{self._name}_add", self._add))
        return Group(self._name, say(self._name), items)

    def read(self, kept: Mapping[str, str]) -> dict[str, str]:
        """`kept` has the stored values that may still be used."""
        found = {}
        for row in self._rows:
            name, value = self._form.get(f"{row}.name").strip(), self._form.get(f"{row}.value")
            if self._name == "headers":
                # The core would refuse these too, but could not say in which row.
                entries.headers(f"{row}.name", {name or "-": ""})
                entries.header_value(f"{row}.value", value)
            if name and not value and name not in kept:
                raise SettingsError(self._form.say("value_needed", name=name), f"{row}.value")
            if value and not name:
                raise SettingsError(self._form.say("name_needed"), f"{row}.name")
            if name:
                found[name] = value or kept[name]
        return found

    def _add(self) -> None:
        self._rows.append(f"{self._name}.{self._made}")
        self._made += 1


def unused(stem: str, joiner: str, taken: Collection[str]) -> str:
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}{joiner}{count}"
    return name

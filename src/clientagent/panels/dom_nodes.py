"""A screen as a tree of element descriptions, and bringing real elements in line with one.

Text only ever becomes a text node or an attribute's value. An element that is still wanted stays
in place, and with it the focus, the caret and a key that was typed.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clientagent.panels.screens import ON, Action, Field, Group, Item, Note, Screen, walk

# Typing narrows the list, so every option can still be reached.
_MOST_OPTIONS = 500


@dataclass(slots=True)
class Node:
    tag: str
    key: str
    attributes: dict[str, str]
    content: "str | list[Node]"
    element: Any = None


def node(
    tag: str, css: str, content: str | Sequence[Node | None] = "", /, key: str = "", **more: object
) -> Node:
    """An attribute that is `None` or `False` is left out. `aria_label` is `aria-label`."""
    attributes = {
        name.rstrip("_").replace("_", "-"): "true" if value is True else str(value)
        for name, value in {"class": css or None, **more}.items()
        if value is not None and value is not False
    }
    children = content if isinstance(content, str) else [child for child in content if child]
    return Node(tag, f"{tag} {key or css}", attributes, children)


def patch(parent: Any, old: Sequence[Node], new: Sequence[Node]) -> None:
    """Make the parent's children, which match `old`, match `new`. Their order never changes."""
    wanted = {child.key for child in new}
    for child in old:
        if child.key not in wanted:
            child.element.remove()
    before = {child.key: child for child in old}
    previous = None
    for child in new:
        if (was := before.get(child.key)) is None:
            was = Node(child.tag, "", {}, "", parent.ownerDocument.createElement(child.tag))
            if previous is None:
                parent.prepend(was.element)
            else:
                previous.after(was.element)
        previous = child.element = was.element
        _update(was, child)


def _update(was: Node, now: Node) -> None:
    element = now.element
    if isinstance(now.content, list):
        patch(element, was.content if isinstance(was.content, list) else [], now.content)
    elif now.content != was.content:
        element.textContent = now.content
    for name in was.attributes.keys() - now.attributes.keys() - {"open"}:
        element.removeAttribute(name)
    for name, value in now.attributes.items():
        if name == "checked":
            element.checked = value == ON
        elif name == "value" and now.tag != "option":
            if element.value != value:
                element.value = value
        elif was.attributes.get(name) != value:
            element.setAttribute(name, value)


def draw(screen: Screen, close: str, searches: Mapping[str, str]) -> list[Node]:
    """The dialog's children. `searches` has what was typed into each combo."""
    header = [
        node("h2", "", screen.title, id="caj-title", tabindex=-1),
        node("button", "caj-close-btn", type="button", aria_label=close, data_action="close"),
    ]
    items = [_item(item, searches) for item in screen.items]
    # Apps count on finding each of the six classes, whatever the screen.
    if not any(isinstance(item, Field) for item in screen):
        items.append(node("div", "caj-field", hidden=True))
    notes = " ".join(_id(item.name) for item in screen.items if isinstance(item, Note))
    named = {"role": "group", "aria_labelledby": "caj-title", "aria_describedby": notes or None}
    controls = [_button(action) for action in screen.controls]
    form = [
        node("div", "caj-body", items, key=screen.name, **named),
        node("p", "caj-error", screen.error, role="alert"),
        node("p", "caj-feedback", screen.feedback, role="status", data_busy=screen.busy),
        node("div", "caj-controls", controls, key=f"{screen.name} controls"),
    ]
    return [node("div", "caj-dialog-header", header), node("form", "", form, novalidate=True)]


def _id(name: str) -> str:
    return "caj-" + re.sub(r"[^a-zA-Z0-9]", lambda found: f"_{ord(found[0]):x}_", name)


def _item(item: Item, searches: Mapping[str, str]) -> Node:
    if isinstance(item, Action):
        return _button(item)
    if isinstance(item, Field):
        return _field(item, searches.get(item.name, ""))
    if isinstance(item, Group):
        return _group(item, [_item(inner, searches) for inner in item.items])
    return node("p", f"caj-note caj-{item.style}", item.text, key=item.name, id=_id(item.name))


def _button(action: Action) -> Node:
    hint = node("small", "", action.hint) if action.hint else None
    return node(
        "button",
        f"caj-button caj-{'way' if hint else action.tone}",
        [node("span", "", action.label), hint],
        key=action.name,
        type="submit" if action.tone == "primary" else "button",
        data_action=action.name,
    )


def _group(group: Group, items: list[Node]) -> Node:
    css, key, id = f"caj-{group.style}", group.name, _id(group.name)
    if group.style == "fold":
        failed = any(isinstance(item, Field) and item.error for item in walk(group.items))
        inside = [node("summary", "", group.label), node("div", "caj-section", items)]
        return node("details", css, inside, key=key, open=failed)
    if not group.label:
        return node("div", css, items, key=key)
    heading = [node("h3", "", group.label, id=id)]
    if group.style == "card":
        heading += [node("span", "caj-badge", group.badge)] if group.badge else []
        items = [node("p", "caj-hint", group.detail), node("div", "caj-actions", items)]
    inside = [node("div", "caj-heading", heading), *items]
    return node("div", css, inside, key=key, role="group", aria_labelledby=id)


def _field(field: Field, search: str) -> Node:
    id = _id(field.name)
    lines = {"field-error": field.error, "hint": field.hint}
    below = [node("p", f"caj-{k}", text, id=f"{id}-{k}") for k, text in lines.items() if text]
    common: dict[str, Any] = {
        "id": id,
        "name": field.name,
        "aria_invalid": bool(field.error),
        "aria_describedby": " ".join(line.attributes["id"] for line in below) or None,
    }
    label = node("label", "caj-field-label", field.label, for_=id)
    if field.kind == "switch":
        switch = node("input", "", type="checkbox", role="switch", checked=field.value, **common)
        return node("div", "caj-field caj-switch", [label, switch, *below], key=field.name)

    link = choices = None
    if field.link:
        link = node("a", "", field.link.label, href=field.link.url, target="_blank", rel="noopener")
    if field.kind == "combo":
        choices, relations = _listbox(field, search)
        common |= relations
    control = [_control(field, common), _button(field.action) if field.action else None]
    inside = [label, link, node("div", "caj-control", control), *below, choices]
    return node("div", "caj-field", inside, key=field.name)


def _control(field: Field, common: dict[str, Any]) -> Node:
    if field.kind == "select":
        options = [node("option", "", o.label, key=o.value, value=o.value) for o in field.options]
        return node("select", "", options, value=field.value, **common)
    if field.kind == "file":
        return node("input", "", type="file", accept=".json,application/json", **common)
    if field.kind == "lines":
        return node("textarea", "", rows=3, value=field.value, **common)
    secret = field.kind == "secret"
    return node(
        "input",
        "",
        type="password" if secret else "text",
        # Browsers ignore "off" on a password, and would fill in the user's login to this site.
        autocomplete="new-password" if secret else "off",
        autocapitalize="none",
        spellcheck="false",
        placeholder=field.placeholder or None,
        value=None if field.filled else field.value,
        **common,
    )


def _listbox(field: Field, search: str) -> tuple[Node, dict[str, object]]:
    """A combo's options, and the attributes that tie its input to them."""
    id = _id(field.name)
    found = {option.value: option for option in field.matching(search)[:_MOST_OPTIONS]}
    options = [
        node(
            "li",
            "",
            [node("span", "", value), node("small", "", option.label)],
            key=value,
            id=f"{id}-{_id(value)}",
            role="option",
            aria_selected=value == field.value,
            data_value=value,
        )
        for value, option in found.items()
    ]
    named: dict[str, Any] = {"id": f"{id}-list", "aria_label": field.label, "data_for": field.name}
    return node("ul", "", options, role="listbox", tabindex=-1, hidden=not found, **named), {
        "role": "combobox",
        "aria_autocomplete": "list",
        "aria_controls": f"{id}-list",
        "aria_expanded": "true" if found else "false",
        "aria_activedescendant": f"{id}-{_id(field.value)}" if field.value in found else None,
    }

"""Reading the fields of a settings entry as people type them, for profiles and servers alike.

Each reader takes a field's name and any value, and returns the clean value or raises a
`SettingsError` that names the field. No message quotes a value that may be a secret.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from clientagent import urls
from clientagent.errors import InputError, SettingsError
from clientagent.messages import Json
from clientagent.wire import jsontext

Reader: TypeAlias = Callable[[str, Any], Any]

MAX_DEPTH = 100

# Copying from a page or a document brings invisible characters along.
_PADDING = " \t\r\n\u00a0\u2060\u3000\ufeff" + "".join(
    map(chr, [*range(0x2000, 0x2010), *range(0x2028, 0x2030)])
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def text(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise SettingsError(f"{name} must be text, not {type(value).__name__}.", name)
    return jsontext.mend(str(value))


def line(name: str, value: Any) -> str:
    return text(name, value).strip(_PADDING)


def required(name: str, value: Any) -> str:
    if not (cleaned := line(name, value)):
        raise SettingsError(f"{name} is required.", name)
    return cleaned


def header_value(name: str, value: Any) -> str:
    cleaned = line(name, value)
    if not (cleaned.isascii() and cleaned.isprintable()):
        raise SettingsError(
            f"{name} has a line break, a control character or a letter outside ASCII in it. "
            "Copy it again.",
            name,
        )
    return cleaned


def number(name: str, value: Any) -> float | None:
    if not (written := line(name, value)):
        return None
    try:
        parsed = float(written)
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise SettingsError(f"{name} must be a number such as 0.7.", name)
    return parsed


def whole_number(name: str, value: Any) -> int | None:
    parsed = number(name, value)
    if parsed is not None and not parsed.is_integer():
        raise SettingsError(f"{name} must be a whole number, not {parsed}.", name)
    return None if parsed is None else int(parsed)


def switch(name: str, value: Any) -> bool:
    """True unless it is turned off."""
    written = "true" if value is None else str(value).strip().lower()
    if written not in ("true", "false", "1", "0"):
        raise SettingsError(f"{name} must be true or false.", name)
    return written in ("true", "1")


def texts(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | None):
        raise SettingsError(f"{name} must be a list.", name)
    return tuple(text(name, item) for item in value or ())


def json_object(name: str, value: Any) -> Json:
    if not isinstance(value, Mapping | None):
        raise SettingsError(f"{name} must be an object of names and values.", name)
    if not value:
        return {}
    try:
        copy: Json = jsontext.loads(jsontext.dumps(dict(value)))
    except InputError as error:
        raise SettingsError(f"{name}: {error}", name) from None
    level: list[Any] = [copy]
    for _ in range(MAX_DEPTH):
        holders = [node for node in level if isinstance(node, dict | list)]
        level = [v for node in holders for v in (node.values() if isinstance(node, dict) else node)]
        if not level:
            return copy
    raise SettingsError(f"{name} is nested more than {MAX_DEPTH} deep.", name)


def variables(name: str, value: Any) -> dict[str, str]:
    return {
        key.strip(): str(item).lower() if isinstance(item, bool) else text(name, item)
        for key, item in json_object(name, value).items()
    }


def headers(name: str, value: Any) -> dict[str, str]:
    cleaned = {key: header_value(name, item) for key, item in variables(name, value).items()}
    if not all(_HEADER_NAME.fullmatch(key) for key in cleaned):
        raise SettingsError(f"{name} has a name with a space or a sign such as ':' in it.", name)
    return cleaned


def check_url(name: str, url: str) -> None:
    if not urls.is_usable(url):
        raise SettingsError(
            f"{name} must be an address that starts with https:// or http://, such as "
            "http://localhost:8080/v1.",
            name,
        )


def clean(entry: object, readers: Mapping[str, Reader]) -> None:
    """Replace each field of a frozen dataclass with its clean value."""
    for name, read in readers.items():
        object.__setattr__(entry, name, read(name, getattr(entry, name)))


def arguments(data: Any, readers: Mapping[str, Reader]) -> Json:
    """Sort a mapping into known fields, however they are spelled, and `unknown` for the rest."""
    if not isinstance(data, Mapping):
        raise SettingsError(f"Expected an object of fields, not {type(data).__name__}.")
    names = {_fold(name): name for name in readers}
    known: Json = {}
    unknown: Json = {}
    for key, value in data.items():
        name = names.get(_fold(str(key)))
        if name is None or (name == "unknown" and not isinstance(value, Mapping)):
            unknown[key] = value
        elif name == "unknown":
            unknown.update(value)
        elif known.get(name) in (None, ""):
            known[name] = value
        elif value not in (None, "", known[name]):
            raise SettingsError(f"{name} is given twice, with different values.", name)
    return {**known, "unknown": unknown}


def _fold(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "")

"""Values on their way between JavaScript and Python.

They cross as JSON text, so that JavaScript only ever holds plain objects. What JSON can't hold
travels in a list beside the text, and a marked object in the text says where it belongs.
"""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pyodide.ffi import JsException, JsProxy, jsnull

from clientagent.errors import AgentError, LimitError
from clientagent.messages import Json
from clientagent.profiles import Profile
from clientagent.servers import McpServer

# Random, so that nothing a model or a server sends can pass for a marked object.
MARK = os.urandom(8).hex()

_ERROR_FIELDS = (
    *("status", "code", "retry_after", "cause", "field", "server", "data"),
    *("text", "steps", "usage"),
)


@cache
def camel(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def snake(name: str) -> str:
    return re.sub("[A-Z]+", lambda match: f"_{match[0].lower()}", name)


def camel_keys(fields: Mapping[str, Any]) -> Json:
    return {camel(name): value for name, value in fields.items()}


def read(text: str, revive: Callable[[Json], Any]) -> Any:
    """A value from JavaScript, with `revive` making each marked object into what it stands for."""
    try:
        if MARK not in text:
            return json.loads(text)
        return json.loads(text, object_hook=lambda found: revive(found) if MARK in found else found)
    except RecursionError:
        raise LimitError("The value is nested too deeply.") from None


def write(value: Any, keep: Callable[[Any], Json]) -> str:
    """A value for JavaScript, with `keep` making a marked object of whatever is not data."""

    def plain(value: Any) -> Any:
        if isinstance(value, Profile | McpServer):
            return value.to_json()
        if dataclasses.is_dataclass(value):
            return {key: getattr(value, name) for key, name in _fields(type(value))}
        if isinstance(value, Exception) and not isinstance(value, JsException):
            return _error(value)
        if isinstance(value, Mapping) and not isinstance(value, JsProxy):
            return dict(value)
        return None if value is jsnull else keep(value)

    try:
        text = json.dumps(value, default=plain, allow_nan=False, check_circular=False)
    except ValueError:
        # Python reads a provider's NaN, Infinity or 1e999, which JavaScript's JSON has no word for.
        lenient = json.dumps(value, default=plain)
        text = json.dumps(json.loads(lenient, parse_constant=lambda _: None))
    except RecursionError:
        raise LimitError("The value is nested too deeply.") from None
    return text


@cache
def _fields(kind: type) -> list[tuple[str, str]]:
    """What JavaScript sees of a dataclass: its fields, its `type` and its properties."""
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    names += [name for name in dir(kind) if isinstance(getattr(kind, name), property)]
    if hasattr(kind, "type"):
        names.insert(0, "type")
    return [(camel(name), name) for name in names if name != "state" and name[0] != "_"]


def _error(error: Exception) -> Json:
    fields = {}
    if isinstance(error, AgentError):
        fields = {camel(n): getattr(error, n) for n in _ERROR_FIELDS if hasattr(error, n)}
    return {MARK: "error", "name": type(error).__name__, "message": str(error), **fields}

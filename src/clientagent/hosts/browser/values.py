"""Values on their way between JavaScript and Python. js/values.js is the other side.

They cross as JSON text, so that JavaScript only ever holds plain objects. What JSON can't hold
travels in an array beside the text, and a marked object in the text says where it belongs.
"""

import dataclasses
import inspect
import json
import os
import re
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from json.encoder import encode_basestring as _quoted
from typing import Any

from pyodide.ffi import JsProxy, create_proxy, jsnull, to_js

import js
from clientagent.core.agent import Agent
from clientagent.core.session import Session
from clientagent.errors import AgentError
from clientagent.interrupts import AbortController
from clientagent.messages import Attachment, Json
from clientagent.profiles import Profile
from clientagent.servers import McpServer
from clientagent.wire.jsontext import loads

# Random, so that nothing a model or a server sends can pass for a marked object.
MARK = os.urandom(8).hex()
# JavaScript's `callBack` and `stringify`, once it has connected.
script: Any = None

_ERROR_FIELDS = (
    *("status", "code", "retry_after", "cause", "field", "server", "data"),
    *("text", "steps", "usage"),
)


@cache
def camel(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


@lru_cache(maxsize=256)
def snake(name: str) -> str:
    return re.sub("[A-Z]+", lambda match: f"_{match[0].lower()}", name)


class Function:
    """A JavaScript function, which is given plain values."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return script.callBack(self._function, send(arguments))

    async def result(self, *arguments: Any) -> Any:
        """What it returns or resolves to, as it is."""
        result = self(*arguments)
        return await result if inspect.isawaitable(result) else result

    async def data(self, *arguments: Any) -> Any:
        """What it returns or resolves to, as JSON would have it."""
        return loads(script.stringify(await self.result(*arguments)))


@dataclasses.dataclass(frozen=True, slots=True)
class StandardSchema:
    """A schema of Zod or its like, which makes the value itself."""

    schema: Json
    check: Function

    async def validate(self, value: Any) -> Any:
        outcome = await self.check.result(value)
        if outcome.problems:
            raise ValueError(outcome.problems)
        return outcome.value


def read(text: str, kept: Any, controller: AbortController | None = None) -> Any:
    """A value from JavaScript. Its signal, if it has one, becomes the controller's."""

    def revive(found: Json) -> Any:
        if MARK not in found:
            return found
        thing = kept[found["index"]]
        match found[MARK]:
            case "function":
                return Function(thing)
            case "schema":
                return StandardSchema(found["schema"], Function(thing))
            case "attachment":
                return Attachment(found["type"], thing.to_bytes(), name=found["name"])
            case "signal" if controller is not None:
                if thing.aborted:
                    controller.abort()
                return controller.signal
        return thing

    # Read twice if need be, since only `loads` refuses a depth that would end the runtime.
    value = loads(text)
    return json.loads(text, object_hook=revive) if MARK in text else value


def send(value: Any) -> Any:
    """A value for JavaScript: its text, or an array of its text and the things beside it."""
    kept: list[Any] = []
    plain = partial(_plain, kept)
    try:
        text = json.dumps(value, default=plain, allow_nan=False, check_circular=False)
    except ValueError:
        # Python reads a provider's NaN or 1e999, which JavaScript's JSON has no word for.
        lenient = json.dumps(value, default=plain)
        text = json.dumps(json.loads(lenient, parse_constant=lambda _: None))
    return js.Array.of(text, *kept) if kept else text


def send_pieces(texts: list[str], others: list[Any]) -> Any:
    """`send` for a stream's two lists. Bytes are a provider's JSON, and go as they came."""
    if set(map(type, others)) == {bytes}:
        raws = b",".join(others).decode()
        if "NaN" not in raws and "Infinity" not in raws:
            return f"[[{','.join(map(_quoted, texts))}],[{raws}]]"
    return send([texts, [loads(other) if type(other) is bytes else other for other in others]])


def _plain(kept: list[Any], value: Any) -> Any:
    if (fields := _fields(value.__class__)) is not None:
        return {key: getattr(value, name) for key, name in fields}
    match value:
        case Profile() | McpServer():
            return value.to_json()
        case JsProxy():
            return _keep(kept, "thing", value)
        case bytes():
            return _keep(kept, "thing", to_js(value))
        case Agent() | Session():
            return _keep(kept, type(value).__name__, create_proxy(value, roundtrip=False))
        case Exception():
            names = _ERROR_FIELDS if isinstance(value, AgentError) else ()
            about = {camel(name): getattr(value, name) for name in names if hasattr(value, name)}
            return {MARK: "error", "name": type(value).__name__, "message": str(value), **about}
        case Mapping():
            return dict(value)
    if value is jsnull:
        return None
    raise TypeError(f"A {type(value).__name__} can't be given to JavaScript.")


def _keep(kept: list[Any], kind: str, thing: Any) -> Json:
    kept.append(thing)
    return {MARK: kind, "index": len(kept) - 1}


@cache
def _fields(kind: type) -> list[tuple[str, str]] | None:
    """What JavaScript sees of a plain dataclass: its `type`, its fields and its properties."""
    if not dataclasses.is_dataclass(kind) or kind in (Profile, McpServer):
        return None
    names = ["type"] if hasattr(kind, "type") else []
    names += [field.name for field in dataclasses.fields(kind) if field.init]
    names += [name for name in dir(kind) if isinstance(getattr(kind, name), property)]
    return [(camel(name), name) for name in names if name not in ("state", "counts", "_source")]

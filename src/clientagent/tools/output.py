"""A typed answer: the schema that the model is given, and the check of what it says."""

import inspect
import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from clientagent.errors import InputError
from clientagent.messages import Json, OutputSpec
from clientagent.tools import schemas, signatures
from clientagent.wire.jsontext import dumps, loads

# Providers want an object at the root, so any other answer is asked for under this name.
_WRAPPER = "value"
_FENCED = re.compile(r"```(?i:json)?(.*)```", re.DOTALL)
_DEFINITIONS = ("$defs", "definitions")
_STRUCTURE = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "const"),
    *("anyOf", "$ref", "description", *_DEFINITIONS),
}


class Output:
    """A JSON Schema, and a function, sync or async, from JSON values to an answer.

    `validate` raises `ValueError` with words for the model if a value does not fit.
    """

    def __init__(self, schema: Mapping[str, Any], validate: Callable[[Any], Any]) -> None:
        root = schemas.unfolded(dict(schema))
        self._validate = validate
        self._wrapped = root.get("type") != "object" or bool(root.keys() & {"anyOf", "oneOf"})
        if self._wrapped:
            root = _wrap(root)
        self.spec = _spec(root)
        # Some servers ignore the schema, and others enforce it without showing it to the model.
        self.instructions = (
            "Give your final answer as JSON alone, with no other text. It must fit this "
            f"JSON Schema:\n{dumps(root).decode()}"
        )

    def unwrap(self, value: Any) -> Any:
        """The answer itself, from a value that may be in its wrapper."""
        if self._wrapped and isinstance(value, dict) and value.keys() <= {_WRAPPER}:
            return value.get(_WRAPPER)
        return value

    async def read(self, text: str) -> Any:
        """The answer in a reply's text, or a `ValueError`."""
        try:
            value = _parsed(text)
        except ValueError as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
        answer = self._validate(self.unwrap(value) if value else value)
        return await answer if inspect.isawaitable(answer) else answer


def output_for(wanted: Any) -> Output:
    """What `output=` means: a type, or a JSON Schema."""
    if isinstance(wanted, Output):
        return wanted
    try:
        if isinstance(wanted, Mapping):
            return _for_schema(dumps(dict(wanted)))
        if isinstance(wanted, str) or not isinstance(wanted, Hashable):
            raise InputError(f"it must be a type or a JSON Schema, not {wanted!r:.40}.")
        return _for_type(wanted)
    except InputError as error:
        raise InputError(f"output can't be used: {error}") from None


@lru_cache(maxsize=64)
def _for_type(annotation: Any) -> Output:
    return Output(*signatures.adapt(annotation))


@lru_cache(maxsize=64)
def _for_schema(text: bytes) -> Output:
    schema = loads(text)
    return Output(schema, schemas.validator(schema, "answer"))


def _parsed(text: str) -> Any:
    try:
        return loads(text.strip(), finite=True)
    except ValueError:
        if (fenced := _FENCED.search(text)) is None:
            raise
    return loads(fenced[1].strip(), finite=True)


def _wrap(schema: Json) -> Json:
    def moved(part: Json) -> Json:
        pointer = str(part.get("$ref")).split("/")
        if pointer[0] == "#" and (len(pointer) == 1 or pointer[1] not in _DEFINITIONS):
            part["$ref"] = "/".join(["#", "properties", _WRAPPER, *pointer[1:]])
        return part

    inner = schemas.rewrite(schema, moved)
    definitions = {name: inner.pop(name) for name in _DEFINITIONS if name in inner}
    return {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER]} | definitions


class _Open(Exception):
    """Part of a schema can't be said with fixed names and types."""


def _spec(schema: Json) -> OutputSpec:
    strict = True

    def close(part: Json) -> Json:
        nonlocal strict
        if "oneOf" in part:
            part["anyOf"] = part.pop("oneOf")
        kind = part.get("type") or ()
        if "object" in kind:
            names, required = part.get("properties") or _open(), set(part.get("required", ()))
            if part.setdefault("additionalProperties", False) or required - names.keys():
                _open()
            strict &= required == names.keys()
        if (
            not part.keys() & {"type", "enum", "const", "anyOf", "$ref"}
            or part.keys() & {"allOf", "prefixItems", "patternProperties", "not", "if"}
            or ("array" in kind and not isinstance(part.get("items"), dict))
        ):
            _open()
        strict &= part.keys() <= _STRUCTURE and ("$ref" not in part or len(part) == 1)
        return {key: value for key, value in part.items() if key in _STRUCTURE}

    try:
        closed = schemas.rewrite(schema, close)
    except _Open:
        return OutputSpec(schema, None, strict=False)
    return OutputSpec(schema, closed, strict)


def _open() -> NoReturn:
    raise _Open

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
_FENCED = r"(?s)```(?i:json)?(.*)```"
_WRAPPED = rf'(?s)\{{\s*"{_WRAPPER}"\s*:(.*)\}}'
_DEFINITIONS = ("$defs", "definitions")
_STRUCTURE = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "const"),
    *("anyOf", "$ref", "description", *_DEFINITIONS),
}


class Output:
    """A JSON Schema, and a function, sync or async, from JSON values to an answer.

    `validate` raises `ValueError` with words for the model if a value does not fit. With
    `reads_text` it also takes the bytes of a value's JSON.
    """

    def __init__(
        self, schema: Mapping[str, Any], validate: Callable[[Any], Any], reads_text: bool = False
    ) -> None:
        root = schemas.unfolded(dict(schema))
        self._validate = validate
        self._reads_text = reads_text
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
        text = text.strip()
        if not text.startswith(("{", "[", '"')) and (fenced := re.search(_FENCED, text)):
            text = fenced[1].strip()
        if self._wrapped and (wrapped := re.fullmatch(_WRAPPED, text)):
            text = wrapped[1]
        # Pydantic reads the text faster than we would, but lets through what JSON does not have.
        if self._reads_text and "NaN" not in text and "Infinity" not in text:
            return self._validate(text.encode())
        try:
            value = loads(text, finite=True)
        except ValueError as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
        answer = self._validate(value)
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
    return Output(*signatures.adapt(annotation), reads_text=True)


@lru_cache(maxsize=64)
def _for_schema(text: bytes) -> Output:
    schema = loads(text)
    return Output(schema, schemas.validator(schema, "answer"))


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

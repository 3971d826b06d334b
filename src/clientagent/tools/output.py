"""A typed answer: the schema that the model is given, and the check of what it says."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from clientagent.errors import InputError
from clientagent.messages import Json, OutputSpec
from clientagent.tools import schemas, signatures
from clientagent.wire.jsontext import dumps, loads

# Providers want an object at the root, so any other answer is asked for under this name.
_WRAPPER = "value"
_FENCED = r"(?s)```(?i:json)?(.*)```"
# Some servers leave a model's thinking in its text.
_THINKING = r"(?s)\s*<think>.*?</think>"
_TYPE_MODULES = ("types", "typing", "typing_extensions")
_DEFINITIONS = ("$defs", "definitions")
_KINDS = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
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
        self._wrapped = root.get("type") != "object" or bool(root.keys() & {"anyOf", "oneOf"})
        self._reads_text = reads_text and not self._wrapped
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
        if (thinking := re.match(_THINKING, text)) is not None:
            text = text[thinking.end() :]
        text = text.strip()
        if not text.startswith(("{", "[", '"')) and (fenced := re.search(_FENCED, text)):
            text = fenced[1].strip()
        # Pydantic reads the text faster than we would, but lets through what JSON does not have.
        if self._reads_text and "NaN" not in text and "Infinity" not in text:
            return self._validate(text.encode())
        try:
            value = loads(text, finite=True)
        except ValueError as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
        answer = self._validate(value if value == {} else self.unwrap(value))
        return await answer if inspect.isawaitable(answer) else answer


def output_for(wanted: Any) -> Output:
    """What `output=` means: a type, or a JSON Schema."""
    if isinstance(wanted, Output):
        return wanted
    try:
        if isinstance(wanted, Mapping):
            return _for_schema(dumps(dict(wanted)))
        if not (isinstance(wanted, type) or type(wanted).__module__ in _TYPE_MODULES):
            raise InputError(f"it must be a type or a JSON Schema, not {wanted!r:.40}.")
        try:
            hash(wanted)
        except TypeError:  # `Annotated` may hold anything.
            return _for_type.__wrapped__(wanted)
        return _for_type(wanted)
    except InputError as error:
        raise InputError(f"output can't be used: {error}") from None


@lru_cache(maxsize=64)
def _for_type(annotation: Any) -> Output:
    return Output(*signatures.adapt(annotation), reads_text=True)


@lru_cache(maxsize=64)
def _for_schema(text: bytes) -> Output:
    schema = loads(text)
    if "properties" in schema:  # Without a type, any text or number would fit too.
        schema.setdefault("type", "object")
    if schema and not schema.keys() & _KINDS:
        raise InputError(
            'it has no "type", so any answer would fit. Give a JSON Schema itself, such as '
            '{"type": "object", "properties": {"name": {"type": "string"}}}.'
        )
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
            not part.keys() & _KINDS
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

"""JSON Schemas: checking values against one, and putting one in the form that every wire takes."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from clientagent.errors import InputError, LimitError
from clientagent.messages import Json

MAX_SCHEMA_DEPTH = 64

# Where a schema holds other schemas. Anywhere else, a key such as "title" is data or a name.
_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties"),
    *("propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)


def rewrite(schema: Any, change: Callable[[Json], Json], depth: int = 0) -> Any:
    """A copy of the schema with `change` applied to it and to every schema inside it."""
    if depth > MAX_SCHEMA_DEPTH:
        raise LimitError(f"The schema is nested more than {MAX_SCHEMA_DEPTH} deep.")
    if isinstance(schema, list):
        return [rewrite(item, change, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _NESTED:
            copy[key] = rewrite(value, change, depth + 1)
        elif key in _NAMED and isinstance(value, dict):
            copy[key] = {name: rewrite(item, change, depth + 1) for name, item in value.items()}
    return change(copy)


def unfolded(schema: Json) -> Json:
    """The schema with no reference at its root and `items` on its arrays, as OpenAI demands."""
    root: Json = rewrite(schema, _portable)
    section, _, name = str(root.get("$ref", "")).removeprefix("#/").partition("/")
    if isinstance(target := root.get(section, {}).get(name), dict):  # a recursive model
        del root["$ref"]
        root = target | root
    return root


def portable(schema: Json) -> Json:
    """A tool's schema, which must have an object at its root."""
    root = unfolded(schema)
    if root.setdefault("type", "object") != "object":
        raise InputError("A tool's parameters must be a JSON Schema of type 'object'.")
    root.setdefault("properties", {})
    return root


def _portable(schema: Json) -> Json:
    for annotation in ("$schema", "$comment", "title"):
        schema.pop(annotation, None)
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
    return schema


def validator(schema: Json, name: str) -> Callable[[Any], Any]:
    """A function that returns a value if it fits, and else raises a `ValueError` that says why."""
    import fastjsonschema

    try:
        check = fastjsonschema.compile(
            rewrite(schema, _as_draft_7),
            handlers=_NoFetching(),
            use_default=False,
            use_formats=False,
        )
    except LimitError:
        raise
    except Exception as error:  # It generates code, and a malformed schema fails in many ways.
        raise InputError(f"The JSON Schema is not valid: {error}") from None

    return partial(check, name_prefix=name)


def _as_draft_7(schema: Json) -> Json:
    """The validator knows draft 7, which spells some of draft 2020-12 in another way."""
    schema.pop("$schema", None)
    # JavaScript has patterns that Python can't read. The model still sees those.
    if not _compiles(schema.get("pattern", "")):
        del schema["pattern"]
    if not all(map(_compiles, schema.get("patternProperties", ()))):
        del schema["patternProperties"]
        schema.pop("additionalProperties", None)
    if "prefixItems" in schema:
        schema["additionalItems"] = schema.get("items", True)
        schema["items"] = schema.pop("prefixItems")
    for newer in ("dependentRequired", "dependentSchemas"):
        if newer in schema:
            schema["dependencies"] = schema.get("dependencies", {}) | schema[newer]
    if "$ref" in schema and len(schema) > 1:  # Draft 7 ignores what stands beside a reference.
        schema["allOf"] = [*schema.get("allOf", ()), {"$ref": schema.pop("$ref")}]
    return schema


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True


class _NoFetching(dict[str, Callable[[str], Any]]):
    """A handler for every URL scheme, since the validator fetches the ones that have none."""

    def __contains__(self, scheme: object) -> bool:
        return True

    def __missing__(self, scheme: str) -> Callable[[str], Any]:
        return _refuse


def _refuse(uri: str) -> NoReturn:
    raise ValueError(f"it refers to {uri}, and remote references are never fetched.")

"""JSON Schemas: checking values against one, and putting one in the form that every wire takes."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from clientagent.errors import InputError, LimitError
from clientagent.messages import Json
from clientagent.wire.jsontext import dumps

MAX_SCHEMA_DEPTH = 64
MAX_SCHEMA_BYTES = 2**20
MAX_BRANCHES = 10_000

# Where a schema holds other schemas. Anywhere else, a key such as "title" is data or a name.
_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_ALONGSIDE = ("anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties"),
    *("propertyNames", *_ALONGSIDE),
)
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_COMBINED = {*_ALONGSIDE, "$ref", "dependentSchemas"}
# The validator would pass over these, and so let through what they forbid.
_UNCHECKED = {
    *("unevaluatedProperties", "unevaluatedItems", "minContains", "maxContains"),
    *("$dynamicRef", "$recursiveRef"),
}


def rewrite(schema: Any, change: Callable[[Json], Json], path: tuple[str, ...] = ()) -> Any:
    """A copy of the schema with `change` applied to it and to every schema inside it."""
    if len(path) > MAX_SCHEMA_DEPTH:
        raise LimitError(f"The schema is nested more than {MAX_SCHEMA_DEPTH} deep.")
    if isinstance(schema, list):
        return [rewrite(item, change, (*path, str(index))) for index, item in enumerate(schema)]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _NESTED:
            copy[key] = rewrite(value, change, (*path, key))
        elif key in _NAMED:
            # PHP writes an empty object as a list.
            if not isinstance(value := value or {}, dict):
                raise InputError(f"{'/'.join((*path, key))} must be an object of schemas by name.")
            copy[key] = {
                name: rewrite(item, change, (*path, f"{key}/{name}"))
                for name, item in value.items()
            }
    try:
        return change(copy)
    except InputError as error:
        raise InputError(f"at {'/'.join(path) or 'its root'}, {error}") from None


def unfolded(schema: Json) -> Json:
    """The schema with no reference at its root and `items` on its arrays, as OpenAI demands."""
    root: Json = rewrite(schema, _portable)
    section, _, name = str(root.get("$ref", "")).removeprefix("#/").partition("/")
    # A recursive model.
    if section in _NAMED and isinstance(target := root.get(section, {}).get(name), dict):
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

    if len(dumps(schema)) > MAX_SCHEMA_BYTES:
        raise LimitError(f"The schema is larger than the limit of {MAX_SCHEMA_BYTES >> 20} MiB.")
    try:
        _check_branches(schema)
        check = fastjsonschema.compile(
            rewrite(schema, _as_draft_7),
            handlers=_NoFetching(),
            use_default=False,
            use_formats=False,
        )
    except LimitError:
        raise
    except (SyntaxError, RecursionError):  # Python limits the nesting of the generated code.
        raise LimitError(
            "The schema is nested too deeply to be checked. Move its inner parts to $defs."
        ) from None
    except Exception as error:  # It generates code, and a malformed schema fails in many ways.
        raise InputError(f"The JSON Schema is not valid: {error}") from None

    def validate(value: Any) -> Any:
        try:
            return check(value, name_prefix=name)
        except (RecursionError, OverflowError):
            raise ValueError(f"{name} is too deep or too large to be checked") from None

    return validate


def _check_branches(root: Json) -> None:
    """References can make a short schema try one value against billions of others."""
    behind: dict[str, int] = {}

    def branches(part: Any) -> int:
        if not isinstance(part, dict):
            return sum(map(branches, part)) if isinstance(part, list) else 0
        if (ref := str(part.get("$ref", ""))) not in behind:
            behind[ref] = 0  # A circle is refused when a value meets it.
            target: Any = root if ref.startswith("#") else None
            for name in ref.split("/")[1:]:
                target = target.get(name) if isinstance(target, dict) else None
            behind[ref] = branches(target)
        count = 1 + behind[ref] + branches([part.get(key) for key in _ALONGSIDE])
        if count > MAX_BRANCHES:
            raise LimitError(
                f"The schema tries one value in more than the limit of {MAX_BRANCHES:,} ways."
            )
        return count

    def checked(part: Json) -> Json:
        branches(part)
        return part

    rewrite(root, checked)


def _as_draft_7(schema: Json) -> Json:
    """The validator knows draft 7. Other drafts and OpenAPI spell some things in another way."""
    schema.pop("$schema", None)
    kinds = kind if isinstance(kind := schema.get("type", []), list) else [kind]
    if unknown := [kind for kind in kinds if kind not in _TYPES]:
        raise InputError(f"the type {unknown[0]!r:.40} is none of {', '.join(_TYPES)}.")
    required = schema.get("required", [])
    if not isinstance(required, list) or not all(isinstance(name, str) for name in required):
        raise InputError("`required` must be a list of names, beside the object's `properties`.")
    if schema.get("nullable") and kinds:
        schema["type"] = [*kinds, "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if "unevaluatedProperties" in schema and not schema.keys() & _COMBINED:
        schema.setdefault("additionalProperties", schema.pop("unevaluatedProperties"))
    if unchecked := schema.keys() & _UNCHECKED:
        raise InputError(f"{min(unchecked)} can't be checked. Leave it out.")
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

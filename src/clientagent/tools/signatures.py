"""A Python function's signature and docstring, as a schema and a check of its arguments."""

import dataclasses
import functools
import inspect
import sys
import threading
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias

from clientagent.errors import InputError
from clientagent.messages import Json
from clientagent.wire.jsontext import dumps, loads

# Turns a tool's input into its handler's positional and keyword arguments, or raises ValueError.
Binder: TypeAlias = Callable[[Json], tuple[list[Any], Json]]

_EMPTY = inspect.Parameter.empty
_building = threading.RLock()


def describe(handler: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """A handler's description, and those of its parameters, from any common docstring style."""
    function = _unwrapped(handler)
    text = inspect.getdoc(function) or ""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    notes = {item.arg_name: item.description for item in parsed.params if item.description}
    return (parsed.description or "").strip() if notes else text, notes


def read_signature(handler: Callable[..., Any], notes: Mapping[str, str]) -> tuple[Json, Binder]:
    """The schema of a handler's input, and the binder that validates it."""
    try:
        signature = inspect.signature(handler)
    except ValueError:
        raise InputError(
            "it has no signature. Give `parameters`, or wrap it in a function"
        ) from None
    given = handler.keywords if isinstance(handler, functools.partial) else {}
    parameters = [
        parameter.replace(annotation=_resolved(parameter, handler))
        for parameter in signature.parameters.values()
        if parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in given
    ]
    match parameters:
        case []:
            return {"additionalProperties": False}, lambda input: ([], {})
        case [only] if only.kind is not only.VAR_KEYWORD:
            if only.annotation is dict or (only.annotation is _EMPTY and only.name == "input"):
                return {"additionalProperties": True}, lambda input: _call([only], [input])
            if _is_object(only.annotation):
                schema, validate = adapt(only.annotation)
                return schema, lambda input: _call([only], [validate(input)])
    return _keywords(parameters, notes, given)


def adapt(annotation: Any) -> tuple[Json, Callable[[Any], Any]]:
    """A type's JSON Schema, and a function from JSON, parsed or bytes, to it or a `ValueError`."""
    import pydantic

    try:
        with _any_typed_dict():
            adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
            schema = adapter.json_schema(schema_generator=_schema_generator())
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise InputError(f"a type in it has no JSON Schema: {error.message}") from None

    def validate(value: Any) -> Any:
        try:
            try:
                text = value if isinstance(value, bytes) else dumps(value)
            except InputError:  # `run_tool` may be given Python's own objects.
                return adapter.validate_python(value)
            # As JSON, so that a strict model takes a date or a tuple in the form that JSON has.
            return adapter.validate_json(text)
        except pydantic.ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc'])) or 'input'}: {problem['msg']}"
                for problem in error.errors()[:10]
            ]
            raise ValueError("; ".join(problems)) from None

    return schema, validate


@functools.cache
def _schema_generator() -> Any:
    """Pydantic's, but it leaves out a default that JSON does not have, and without a warning."""
    from pydantic.json_schema import GenerateJsonSchema
    from pydantic_core import PydanticSerializationError

    class Generator(GenerateJsonSchema):
        ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

        def encode_default(self, dft: Any) -> Any:
            try:
                return loads(dumps(super().encode_default(dft)))
            except InputError as error:
                raise PydanticSerializationError(str(error)) from None

    return Generator


def _keywords(
    parameters: list[inspect.Parameter], notes: Mapping[str, str], given: Mapping[str, Any]
) -> tuple[Json, Binder]:
    import pydantic

    named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
    fields: Json = {}
    # The function's own objects: the model would hand out copies of them.
    own_defaults: Json = {}
    for index, parameter in enumerate(named):
        # Under an alias, since a parameter's name may be one that a model keeps for itself.
        kind = Any if parameter.annotation is _EMPTY else parameter.annotation
        default = ... if parameter.default is _EMPTY else parameter.default
        fields[f"field_{index}"] = (Annotated[kind, pydantic.Field(alias=parameter.name)], default)
        if default is not ... and not isinstance(default, pydantic.fields.FieldInfo):
            own_defaults[f"field_{index}"] = default
    config = pydantic.ConfigDict(
        extra="forbid" if len(named) == len(parameters) else "allow", defer_build=True
    )
    schema, validate = adapt(pydantic.create_model("Input", __config__=config, **fields))
    for name, property in schema["properties"].items():
        if name in notes:
            property.setdefault("description", notes[name])

    def bind(input: Json) -> tuple[list[Any], Json]:
        # Through `**kwargs`, the model could replace what the app has bound with `partial`.
        if bound := given.keys() & input.keys():
            raise ValueError(f"{min(bound)}: Extra inputs are not permitted")
        model = validate(input)
        values = [
            own_defaults[field]
            if field in own_defaults and field not in model.model_fields_set
            else getattr(model, field)
            for field in fields
        ]
        positional, keywords = _call(named, values)
        return positional, keywords | (model.model_extra or {})

    return schema, bind


def _call(parameters: list[inspect.Parameter], values: list[Any]) -> tuple[list[Any], Json]:
    pairs = list(zip(parameters, values, strict=True))
    return (
        [value for parameter, value in pairs if parameter.kind is parameter.POSITIONAL_ONLY],
        {p.name: value for p, value in pairs if p.kind is not p.POSITIONAL_ONLY},
    )


def _is_object(annotation: Any) -> bool:
    if typing.get_origin(annotation) is Annotated:
        return _is_object(typing.get_args(annotation)[0])
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and (
        issubclass(kind, Mapping) or dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")
    )


def _unwrapped(handler: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(handler, functools.partial):
        handler = handler.func
    unwrapped: Callable[..., Any] = inspect.unwrap(handler)
    return unwrapped


def _resolved(parameter: inspect.Parameter, handler: Callable[..., Any]) -> Any:
    """The annotation, evaluated if it was written as a string. The return type is left alone."""
    if parameter.annotation is _EMPTY:
        return _EMPTY
    function = _unwrapped(handler)
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = getattr(function, "__globals__", vars(module) if module else {})
    holder = type("Holder", (), {"__annotations__": {"value": parameter.annotation}})
    try:
        return typing.get_type_hints(holder, names, {}, include_extras=True)["value"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise InputError(
            f"the type of {parameter.name!r} can't be found ({error}). Define it at module level"
        ) from None


@contextmanager
def _any_typed_dict() -> Iterator[None]:
    """On 3.11 pydantic refuses `typing.TypedDict`, which there can't inherit a pydantic config."""
    if sys.version_info >= (3, 12):
        yield
        return
    from pydantic._internal import _generate_schema

    with _building:
        names = vars(_generate_schema)
        usual, names["_SUPPORTS_TYPEDDICT"] = names.get("_SUPPORTS_TYPEDDICT"), True
        try:
            yield
        finally:
            names["_SUPPORTS_TYPEDDICT"] = usual

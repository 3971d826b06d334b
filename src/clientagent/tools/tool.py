"""A tool: what the model is told about it, and how it is run."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from clientagent.errors import InputError, ToolError
from clientagent.messages import Json, ToolCall, ToolSpec
from clientagent.ports import Host
from clientagent.tools import schemas, signatures
from clientagent.wire.jsontext import dumps, loads

Approver: TypeAlias = Callable[[ToolCall], object]


@dataclass(frozen=True, slots=True)
class Tool:
    """`run` checks its input first, and raises `ToolError` if it does not fit."""

    spec: ToolSpec
    run: Callable[[Json], Awaitable[Any]]
    # The id of the MCP server that has the tool.
    server: str = ""
    approve: Approver | None = None


def function_tool(
    host: Host,
    name: str,
    handler: Callable[..., Any],
    description: str | None,
    parameters: Mapping[str, Any] | None,
    approve: Approver | None,
) -> Tool:
    """A tool that calls a Python function."""
    summary, notes = signatures.describe(handler)
    try:
        if parameters is None:
            schema, bind = signatures.read_signature(handler, notes)
        elif isinstance(parameters, Mapping):
            schema = loads(dumps(dict(parameters)))
            bind = _schema_binder(schema)
        else:
            raise InputError("`parameters` must be a JSON Schema object")
        spec = ToolSpec(
            name, summary if description is None else description, schemas.portable(schema)
        )
    except InputError as error:
        raise InputError(f"Tool {name!r} can't be registered: {error}") from None
    is_async = inspect.iscoroutinefunction(handler)

    async def run(input: Json) -> Any:
        try:
            positional, keywords = bind(input)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {name}: {error}") from None
        call = partial(handler, *positional, **keywords)
        result = call() if is_async else await host.offload(call)
        return await result if inspect.isawaitable(result) else result

    return Tool(spec, run, approve=approve)


def _schema_binder(schema: Json) -> signatures.Binder:
    validate = schemas.validator(schema, "input")

    def bind(input: Json) -> tuple[list[Any], Json]:
        validate(input)
        return [input], {}

    return bind

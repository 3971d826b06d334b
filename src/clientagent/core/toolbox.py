"""An agent's tools: registering them, and answering a model's calls."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, overload

from clientagent.core.attachments import from_tool
from clientagent.core.listeners import log
from clientagent.core.options import check_values
from clientagent.errors import InputError, ToolError
from clientagent.messages import ToolCall, ToolResult
from clientagent.ports import Host
from clientagent.tools.results import ToolOutput, result_text
from clientagent.tools.tool import Approver, Tool, function_tool

F = TypeVar("F", bound=Callable[..., Any])


class Toolbox:
    """The tools that an agent offers to the model."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # Replaced, never changed, so that a running turn keeps the tools that it began with.
        self._tools: Mapping[str, Tool] = {}

    def register_tool(
        self,
        name: str,
        handler: Callable[..., Any],
        *,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        approve: Approver | None = None,
    ) -> None:
        """Offer a function, sync or async, to the model, in place of any tool of that name.

        The schema comes from the signature and docstring, unless `parameters` gives one. With
        `approve`, the model's call runs only if that function returns true for it.
        """
        if not isinstance(name, str) or not (name := name.strip()):
            raise InputError("Tool name is required.")
        if not callable(handler):
            raise InputError("Tool handler must be a function.")
        check_values({"approve": approve})
        tool = function_tool(self._host, name, handler, description, parameters, approve)
        self._tools = {**self._tools, name: tool}

    @overload
    def tool(self, handler: F, /) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = None, **options: Any) -> Callable[[F], F]: ...

    def tool(self, handler: Any = None, /, *, name: str | None = None, **options: Any) -> Any:
        """`register_tool` as a decorator, bare or with that method's options."""

        def register(handler: F) -> F:
            self.register_tool(name or getattr(handler, "__name__", ""), handler, **options)
            return handler

        return register if handler is None else register(handler)

    def unregister_tool(self, name: str) -> None:
        """Stop offering a tool, if it is offered."""
        self._tools = {key: tool for key, tool in self._tools.items() if key != name.strip()}

    def list_tools(self) -> list[str]:
        """The tools' names, sorted."""
        return sorted(self._tools)

    async def run_tool(self, name: str, input: Mapping[str, Any] | None = None) -> Any:
        """Check the input, run a tool, and return what its handler returns."""
        if not isinstance(input, Mapping | None):
            raise ToolError(f"A tool's input must be one dict, not {type(input).__name__}.")
        return await _find(self._tools, name.strip()).run(dict(input or {}))


async def denial(
    call: ToolCall, tools: Mapping[str, Tool], approve: Approver | None
) -> ToolResult | None:
    """The result of a call that the turn's or the tool's `approve` does not allow."""
    if call.name not in tools or call.problem:
        return None
    for approver in filter(None, (approve, tools[call.name].approve)):
        try:
            verdict = approver(replace(call, arguments=copy.deepcopy(call.arguments)))
            allowed = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception:
            log.exception("approve failed on the tool %r, so the call is denied", call.name)
            allowed = False
        # Words are a reason to refuse, so that returning what the user typed allows nothing.
        if not allowed or isinstance(allowed, str):
            reason = f" Their reason: {allowed}" if allowed else ""
            words = f"Error: The user denied this call, and the tool did not run.{reason}"
            return ToolResult(call.id, call.name, result_text(words), is_error=True)
    return None


async def answer(call: ToolCall, tools: Mapping[str, Tool]) -> ToolResult:
    """Run a model's call. Whatever goes wrong becomes a result, so that the model can react."""
    try:
        tool = _find(tools, call.name)
        if call.problem:
            raise ToolError(call.problem)
        # A copy, since the call stays in the transcript and a handler may change its input.
        value = await tool.run(copy.deepcopy(call.arguments))
        if isinstance(value, ToolOutput):
            files = tuple(map(from_tool, value.attachments))
            return ToolResult(call.id, call.name, result_text(value.text), value.is_error, files)
        try:
            return ToolResult(call.id, call.name, result_text(value))
        except (TypeError, ValueError, RecursionError) as error:
            raise ToolError(f"{call.name} ran, but its result is not JSON: {error}") from None
    except ToolError as error:
        problem = str(error)
    except (Exception, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        log.debug("The tool %r raised", call.name, exc_info=True)
        problem = f"{type(error).__name__}: {error}"
    return ToolResult(call.id, call.name, result_text(f"Error: {problem}"), is_error=True)


def _find(tools: Mapping[str, Tool], name: str) -> Tool:
    if name not in tools:
        raise ToolError(f"Tool not found: {name}. The tools are: {', '.join(tools) or 'none'}.")
    return tools[name]

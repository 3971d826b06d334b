"""The few places where JavaScript's API is not Python's, mostly because ClientAgentJS's is not."""

import copy
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Unpack

from pyodide.ffi import JsException

from clientagent.core import document
from clientagent.core.agent import Agent, AgentOptions
from clientagent.core.options import ProfileChoice
from clientagent.errors import InputError, ToolError
from clientagent.events import Event
from clientagent.hosts.browser import values
from clientagent.hosts.browser.host import BrowserHost
from clientagent.hosts.browser.web import find
from clientagent.interrupts import AbortSignal
from clientagent.ports import PanelKind
from clientagent.profiles import Profile
from clientagent.providers.endpoint import with_wire
from clientagent.tools.output import Output

# True in `runTool`, whose caller gets the very value that the handler returned.
_verbatim = ContextVar("verbatim", default=False)


def adapted(name: str, value: Any) -> Any:
    """An argument from JavaScript, as the parameter of that name takes it."""
    match name, value:
        case "profile", dict():
            # A profile that names no wire speaks chat wherever its provider does. Listing models
            # needs no model, so the wire is chosen as if there were one.
            whole = Profile.of({**value, "model": value.get("model") or "any"})
            return {**value, "providerType": with_wire(whole, stored=True).provider_type}
        case "fallback", list():
            return [adapted("profile", choice) for choice in value]
        case "output", values.StandardSchema():
            return Output(value.schema, value.validate)
        case "on_event", values.Function():
            return lambda event: value(_event(event))
        case "on_elicit", values.Function():
            return value.data
    return value


def _event(event: Event) -> dict[str, Any]:
    payload = {values.camel(name): value for name, value in event.payload.items()}
    return {"type": event.type, "payload": payload}


def shaped(method: str, result: Any) -> Any:
    """An MCP method gives the JSON-RPC response, as `{id, result, raw}`."""
    if "Mcp" in method and (raw := getattr(result, "raw", None)) is not None:
        return {"id": raw.get("id"), "result": raw.get("result"), "raw": raw}
    return result


def create_agent(
    _: None, *, fetch: Any, profile: ProfileChoice | None = None, **options: Unpack[AgentOptions]
) -> Agent:
    return Agent(BrowserHost(fetch), profile, **options)


def open_panel(
    agent: Agent, kind: PanelKind, *, dialog_class: str = "", strings: Any = None
) -> Any:
    dialog_class = dialog_class or agent._dialog_class or ""
    return agent._host.open_panel(kind, agent, dialog_class, strings or agent._strings)


def import_profiles(agent: Agent, text: str) -> bool:
    preview = copy.deepcopy(agent._store.load())
    report = document.import_into(preview, document.parse_export(text), True)
    question = "Importing will replace all current profiles and MCP server settings."
    if report.lost_secrets:
        question += f" The keys of these will be lost: {', '.join(report.lost_secrets)}."
    if (confirm := find("confirm")) is None:
        raise InputError(
            "importProfiles requires a confirmation dialog, and there is no global confirm()."
        )
    if not confirm(f"{question} This can't be undone. Continue?"):
        return False
    agent.import_profiles(text, replace=True)
    return True


def register_tool(
    agent: Agent,
    name: str,
    handler: Any,
    *,
    description: str | None = None,
    parameters: Any = None,
    approve: Any = None,
) -> None:
    standard = parameters if isinstance(parameters, values.StandardSchema) else None

    # A bare `dict` takes any object, with no need for pydantic.
    async def run(input: dict) -> Any:  # type: ignore[type-arg]
        try:
            checked = await standard.validate(input) if standard else input
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {name}: {error}") from None
        if _verbatim.get():
            _verbatim.set(False)
            return await handler.result(checked)
        try:
            return await handler.data(checked)
        except JsException as error:
            raise ToolError(f"{error.name}: {error.message}") from None

    agent.register_tool(
        name,
        run if callable(handler) else handler,
        description=description or "",
        parameters=standard.schema if standard else parameters,
        approve=approve,
    )


async def run_tool(agent: Agent, name: str, input: Any = None) -> Any:
    _verbatim.set(True)
    return await agent.run_tool(name, input)


async def request_mcp(
    agent: Agent,
    *,
    server_id: str = "",
    method: str = "",
    params: Mapping[str, Any] | None = None,
    signal: AbortSignal | None = None,
) -> Any:
    return await agent.request_mcp(server_id, method, params, signal=signal)


FUNCTIONS: dict[str, Callable[..., Any]] = {"createAgent": create_agent, "openPanel": open_panel}
METHODS: dict[str, Callable[..., Any]] = {
    "import_profiles": import_profiles,
    "register_tool": register_tool,
    "run_tool": run_tool,
    "request_mcp": request_mcp,
    "close": Agent.aclose,
}

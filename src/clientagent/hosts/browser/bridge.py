"""The Python side of the JavaScript API.

Every public method of an agent or a session is offered under its camelCase name. An object after
a method's positional arguments holds its keyword arguments.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from pyodide.ffi import JsException, JsProxy, create_proxy

import js
from clientagent.core.agent import Agent, AgentOptions
from clientagent.core.conversation import Ticket
from clientagent.core.session import Session
from clientagent.core.turn import CallOptions
from clientagent.errors import AbortError, InputError, ToolError
from clientagent.events import Event
from clientagent.hosts.browser import indexed, script_agent, values
from clientagent.hosts.browser.feed import Feed
from clientagent.hosts.browser.host import IN_WORKER, BrowserHost
from clientagent.hosts.browser.values import MARK, camel, camel_keys, snake
from clientagent.interrupts import AbortController
from clientagent.messages import Json
from clientagent.ports import PanelKind

_PYTHON_ONLY = ("ask_sync", "aclose", "tool", "import_mcp_servers")
# True in `runTool`, whose caller gets the very value that the handler returned.
_verbatim = ContextVar("verbatim", default=False)
# The functions of js/values.js that read and write JavaScript's side of a value.
_script: Any = None


def _open_panel(agent: Agent, kind: PanelKind, *, dialog_class: Any = None, **more: Any) -> Any:
    strings = more.get("strings") or agent._strings
    return agent._host.open_panel(kind, agent, dialog_class or agent._dialog_class, strings)


def _register_tool(agent: Agent, name: str, handler: Any, **options: Any) -> None:
    async def run(input: dict) -> Any:  # type: ignore[type-arg]
        result = handler(input)
        result = await result if inspect.isawaitable(result) else result
        if _verbatim.get():
            return result
        try:
            return values.read(_script.stringify(result), lambda _: None)
        except JsException as error:
            raise ToolError(f"{name} ran, but its result is not JSON: {error.message}") from None

    agent.register_tool(name, run if callable(handler) else handler, **options)


async def _run_tool(agent: Agent, name: str, input: Any = None) -> Any:
    _verbatim.set(True)
    return await agent.run_tool(name, input)


@cache
def _methods(kind: type) -> dict[str, Callable[..., Any]]:
    found = dict(inspect.getmembers(kind, inspect.isfunction))
    found = {n: m for n, m in found.items() if n[0] != "_" and n not in _PYTHON_ONLY}
    if kind is Agent:
        found |= script_agent.METHODS | {"register_tool": _register_tool, "run_tool": _run_tool}
    return {camel(name): method for name, method in found.items()}


def describe() -> dict[str, dict[str, bool]]:
    """For agents and sessions, each method's name and whether it returns a promise."""
    return {
        kind.__name__: {n: inspect.iscoroutinefunction(m) for n, m in _methods(kind).items()}
        for kind in (Agent, Session)
    }


@cache
def _shape(method: Callable[..., Any]) -> tuple[list[inspect.Parameter], bool]:
    """A method's positional parameters, and whether it has options."""
    _, *parameters = inspect.signature(method).parameters.values()
    positional = [p for p in parameters if p.kind < p.VAR_POSITIONAL and p.name != "signal"]
    return positional, len(positional) < len(parameters)


def _keywords(options: Any, known: frozenset[str] | None = None) -> Json:
    if not isinstance(options, dict | None):
        raise InputError("Options must be an object.")
    keywords = {}
    for key, value in (options or {}).items():
        name = snake(key)
        if known is not None and name not in known:
            # ClientAgentJS ignores them, so a page written for it may pass some.
            js.console.warn(f"clientagent: the unknown option {key} is ignored.")
        elif name == "profile":
            keywords[name] = script_agent.as_stored(value)
        elif name == "fallback" and isinstance(value, list):
            keywords[name] = [script_agent.as_stored(profile) for profile in value]
        else:
            keywords[name] = value
    return keywords


class _Call:
    """One call from JavaScript, which may abort it, cancel it and take its pieces."""

    def __init__(self, text: str, kept: Any) -> None:
        self._controller = AbortController()
        self._text, self._kept = text, kept

    def _arguments(self) -> list[Any]:
        arguments: list[Any] = values.read(self._text, self._revive)
        return arguments

    def _revive(self, marked: Json) -> Any:
        thing = self._kept[marked["index"]]
        match marked[MARK]:
            case "signal":
                if thing.aborted:
                    self.abort()
                return self._controller.signal
            case "function":
                return lambda *arguments: _script.callBack(thing, _send(arguments))
            case "attachment":
                from clientagent.messages import Attachment

                return Attachment(marked["type"], thing.to_bytes(), name=marked["name"])
            case "schema":
                from clientagent.tools.output import Output

                return Output(marked["schema"], _validator(thing))
        return thing

    def _invoke(self, target: Any, name: str) -> Any:
        arguments = self._arguments()
        if target is None:
            return _create_agent(*arguments[:1])
        method = _open_panel if name == "openPanel" else _methods(type(target))[name]
        positional, has_options = _shape(method)
        given = dict(enumerate(arguments))
        if name == "createSession" and isinstance(given.get(0), dict):
            given = {len(positional): given[0]}
        keywords = {}
        if has_options:
            known = CallOptions.__optional_keys__ if name in ("ask", "stream") else None
            keywords = _keywords(given.get(len(positional)), known)
        for index, parameter in enumerate(positional):
            if (value := given.get(index)) is not None or parameter.default is parameter.empty:
                keywords[parameter.name] = value
        if name in ("ask", "stream"):
            return target._turn(keywords.pop("prompt"), keywords)
        if "profile" in keywords and name != "saveProfile":
            keywords["profile"] = script_agent.as_stored(keywords["profile"])
        return method(target, **keywords)

    async def _run(self, target: Any, name: str, done: Any, feed: Feed | None) -> None:
        try:
            work = self._invoke(target, name)
            if name in ("ask", "stream"):
                # JavaScript has no tasks to tell callers apart by, so each call is its own.
                work = work.run(Ticket(self, None, feed and feed.hurry), feed)
            outcome = _send({"value": script_agent.shaped(name, await work)})
        except asyncio.CancelledError:
            outcome = _send({"error": AbortError("The call was stopped.")})
        except Exception as error:
            outcome = _send({"error": error})
        done(outcome)

    def start(self, target: Any, name: str, done: Any, feed: Feed | None) -> None:
        self._feed = feed
        # Eagerly, so that the call sees the settings as they are now.
        loop, work = asyncio.get_running_loop(), self._run(target, name, done, feed)
        self._task = asyncio.Task(work, loop=loop, eager_start=True)  # type: ignore[call-arg]

    def take(self) -> Any:
        assert self._feed is not None
        return _send(pieces) if (pieces := self._feed.take()) else None

    def abort(self) -> None:
        self._controller.abort()

    def cancel(self) -> None:
        self._task.cancel()


def call(target: Any, name: str, text: str, kept: Any) -> Any:
    """Call a synchronous method, or with no target make an agent."""
    try:
        return _send({"value": _Call(text, kept)._invoke(target, name)})
    except Exception as error:
        return _send({"error": error})


def start(
    target: Any, name: str, text: str, kept: Any, done: Any, wake: Any = None, events: bool = False
) -> _Call:
    """Start an asynchronous method or, with `wake`, a stream. `done` gets the outcome."""
    started = _Call(text, kept)
    started.start(target, name, done, wake and Feed(events, wake))
    return started


def _create_agent(options: Any = None) -> Agent:
    keywords = _keywords(options, AgentOptions.__optional_keys__ | {"profile", "fetch"})
    keywords = {name: v for name, v in keywords.items() if v is not None or name == "timeout"}
    return Agent(BrowserHost(keywords.pop("fetch")), **keywords)


def _validator(validate: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
    async def run(value: Any) -> Any:
        result = await _script.callBack(validate, _send([value]))
        if result.problems:
            raise ValueError(result.problems)
        return result.value

    return run


def _send(value: Any) -> Any:
    """JSON text, or if the value holds more than data, an array of the text and those things."""
    kept: list[Any] = []

    def keep(thing: Any) -> Json:
        kind = "thing"
        if isinstance(thing, bytes):
            thing = js.Uint8Array.new(create_proxy(thing))
        elif isinstance(thing, Agent | Session):
            kind, thing = type(thing).__name__, create_proxy(thing, roundtrip=False)
        elif not isinstance(thing, JsProxy):
            kind, thing = "view", create_proxy(thing, roundtrip=False)
        kept.append(thing)
        return {MARK: kind, "index": len(kept) - 1}

    if isinstance(value, tuple) and value and isinstance(event := value[0], Event):
        value = [{"type": event.type, "payload": camel_keys(event.payload)}]
    text = values.write(value, keep)
    return js.Array.of(text, *kept) if kept else text


async def connect(script: Any) -> None:
    """Take JavaScript's side of the bridge, and get ready for calls."""
    global _script
    _script = script
    if IN_WORKER:
        try:
            await indexed.storage.load()
        except Exception as error:
            js.console.warn(f"clientagent: {error}")

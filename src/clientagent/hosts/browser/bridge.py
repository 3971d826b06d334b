"""The Python side of the JavaScript API.

Every public method and property of an agent or a session is offered under its camelCase name. An
object after a method's positional arguments holds its keyword arguments.
"""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, get_args

import js
from clientagent.core.agent import Agent
from clientagent.core.attachments import MAX_ATTACHMENT_BYTES
from clientagent.core.conversation import Ticket
from clientagent.core.session import Session
from clientagent.errors import AbortError, InputError, StorageError
from clientagent.hosts.browser import indexed, script_api, values
from clientagent.hosts.browser.feed import Feed
from clientagent.hosts.browser.host import IN_WORKER
from clientagent.interrupts import AbortController
from clientagent.messages import Json

_PYTHON_ONLY = ("ask_sync", "aclose", "tool", "import_mcp_servers")


@cache
def _members(kind: Any) -> dict[str, Any]:
    found = dict(inspect.getmembers(kind, lambda m: inspect.isfunction(m) or type(m) is property))
    found = {n: m for n, m in found.items() if n[0] != "_" and n not in _PYTHON_ONLY}
    if kind is Agent:
        found |= script_api.METHODS
    return {values.camel(name): member for name, member in found.items()}


def describe() -> Json:
    """What the build tells JavaScript: each member's name, and how it is used."""

    def use(member: Any) -> str:
        if isinstance(member, property):
            return "property"
        return "async" if inspect.iscoroutinefunction(member) else "sync"

    members = {k.__name__: {n: use(m) for n, m in _members(k).items()} for k in (Agent, Session)}
    return {"members": members, "maxAttachmentBytes": MAX_ATTACHMENT_BYTES}


class _Shape(NamedTuple):
    positional: list[inspect.Parameter]
    options: frozenset[str]


@cache
def _shape(method: Callable[..., Any]) -> _Shape:
    positional, options = [], set()
    for parameter in list(inspect.signature(method).parameters.values())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            options |= get_args(parameter.annotation)[0].__optional_keys__
        elif parameter.kind is parameter.KEYWORD_ONLY or parameter.name == "signal":
            options.add(parameter.name)
        else:
            positional.append(parameter)
    return _Shape(positional, frozenset(options))


def _keywords(method: Callable[..., Any], arguments: list[Any]) -> Json:
    """JavaScript's arguments, each under the name of its parameter."""
    positional, known = _shape(method)
    given = dict(enumerate(arguments))
    first = given.get(0)
    optional = positional and positional[0].default is None
    if optional and isinstance(first, dict) and known.issuperset(map(values.snake, first)):
        given = {len(positional): first}
    options = given.get(len(positional)) if known else None
    if not isinstance(options, dict | None):
        raise InputError("Options must be an object.")
    keywords = {}
    for key, value in (options or {}).items():
        if (name := values.snake(key)) not in known:
            # ClientAgentJS ignores them, so a page written for it may pass some.
            js.console.warn(f"clientagent: the unknown option {key} is ignored.")
        elif value is not None or name == "timeout":
            keywords[name] = value
    for index, parameter in enumerate(positional):
        if (value := given.get(index)) is not None:
            keywords[parameter.name] = value
        elif parameter.default is parameter.empty:
            keywords[parameter.name] = "" if parameter.annotation is str else None
    return {name: script_api.adapted(name, value) for name, value in keywords.items()}


def call(target: Any, name: str, text: str, kept: Any) -> Any:
    """Use a synchronous member, or one of the module's functions. Returns the outcome."""
    try:
        member = script_api.FUNCTIONS.get(name) or _members(target.__class__)[name]
        if isinstance(member, property):
            return values.send({"value": member.__get__(target)})
        return values.send({"value": member(target, **_keywords(member, values.read(text, kept)))})
    except Exception as error:
        return values.send({"error": error})


class Running:
    """An asynchronous call or, with `wake`, a stream. `done` is given its outcome."""

    def __init__(
        self,
        target: Any,
        name: str,
        text: str,
        kept: Any,
        done: Callable[[Any], None],
        wake: Callable[[], None] | None = None,
        everything: bool = False,
    ) -> None:
        self._controller = AbortController()
        self._feed = Feed(everything, wake) if wake else None
        work = self._run(target, name, text, kept, done)
        # Eagerly, so that the call sees the settings as they are now, and may open a popup.
        options: Json = {"loop": asyncio.get_running_loop(), "eager_start": True}
        self._task = asyncio.Task(work, **options)

    async def _run(self, target: Any, name: str, text: str, kept: Any, done: Any) -> None:
        feed = self._feed
        try:
            method = _members(target.__class__)[name]
            keywords = _keywords(method, values.read(text, kept, self._controller))
            if name in ("ask", "stream"):
                # JavaScript has no tasks to tell callers apart by, so each call is its own.
                ticket = Ticket(object(), None, feed.hurry if feed else None)
                result = await target._turn(keywords.pop("prompt"), keywords).run(ticket, feed)
            else:
                result = script_api.shaped(name, await method(target, **keywords))
            outcome = values.send({"value": result})
        except asyncio.CancelledError:
            outcome = values.send({"error": AbortError("The call was stopped.")})
        except Exception as error:
            outcome = values.send({"error": error})
        done(outcome)

    def take(self) -> Any:
        """The stream's new pieces, if it has any."""
        assert self._feed is not None
        texts, others = self._feed.take()
        return values.send_pieces(texts, others) if texts else None

    def abort(self) -> None:
        self._controller.abort()

    def cancel(self) -> None:
        self._task.cancel()


async def connect(script: Any) -> str:
    """Take JavaScript's side of the bridge, get ready for calls, and return the mark."""
    values.script = script
    if IN_WORKER:
        # An agent that needs no storage must still work.
        with suppress(StorageError):
            await indexed.storage.load()
    return values.MARK

"""The options of a call, and the checks that they share with an agent's and a session's."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, get_args

from clientagent.core.attachments import Attachable
from clientagent.errors import InputError
from clientagent.interrupts import AbortSignal
from clientagent.profiles import Profile
from clientagent.providers.codec import Effort
from clientagent.tools.tool import Approver

ProfileChoice: TypeAlias = str | Profile | Mapping[str, Any]


class CapOptions(TypedDict, total=False):
    token_cap: int | None
    """The most tokens, input and output together, that may be spent."""
    cost_cap: float | None
    """The most US dollars that may be spent."""


class TurnOptions(CapOptions, total=False):
    """What an agent sets for each of its turns, and a call may set otherwise."""

    max_rounds: int | None
    """How many requests one turn may make. The default is 16."""
    output_retries: int | None
    """How often an answer that does not fit `output` is sent back. The default is 2."""
    fallback: Sequence[ProfileChoice] | None
    """Profiles to try, in order, on an outage or a rate limit."""
    approve: Approver | None
    """Asked, sync or async, before each tool call. The tool runs only if it returns true."""


class CallOptions(TurnOptions, total=False):
    """What `ask` and `stream` take beside the prompt."""

    context: str | None
    """Text added to the user's message, for this turn only."""
    instructions: str | None
    """The app's instructions for this call, after the agent's and the session's."""
    attachments: Sequence[Attachable] | None
    """Images, PDFs, audio and text: paths, bytes or URLs."""
    output: Any
    """A type or a JSON Schema. The reply's `output` is a validated value of it."""
    signal: AbortSignal | None
    """Stops the call when it is aborted."""
    profile: ProfileChoice | None
    """The profile for this call, in any form that `create_agent` takes."""
    model: str | None
    temperature: float | None
    max_tokens: int | None
    tool_choice: str | None
    """`auto`, `none`, or for the first round `required` or a tool's name."""
    reasoning_effort: Effort | None


class SessionOptions(CapOptions, total=False):
    """What `create_session` takes. Its caps count all turns together."""

    instructions: str | None
    """The app's instructions for this session, after the agent's."""
    token_budget: int | None
    """About how many tokens a request may hold. The oldest turns are left out to keep to it."""


def _whole(least: int) -> tuple[Callable[[Any], bool], str]:
    return lambda value: type(value) is int and value >= least, f"a whole number, {least} or more"


def _instance(kind: Any, name: str) -> tuple[Callable[[Any], bool], str]:
    return lambda value: isinstance(value, kind), name


_POSITIVE = (
    lambda value: type(value) in (int, float) and 0 < value < math.inf,
    "a positive number",
)
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("context", "instructions", "model", "tool_choice"), _instance(str, "text")),
    **dict.fromkeys(("max_rounds", "max_tokens", "token_cap", "token_budget"), _whole(1)),
    **dict.fromkeys(("max_retries", "output_retries"), _whole(0)),
    **dict.fromkeys(("timeout", "cost_cap"), _POSITIVE),
    **dict.fromkeys(("attachments", "fallback"), _instance(list | tuple, "a list")),
    **dict.fromkeys(("approve", "price", "on_event"), (callable, "a function")),
    "signal": _instance(AbortSignal, "the `.signal` of an AbortController"),
    "reasoning_effort": (get_args(Effort).__contains__, f"one of {', '.join(get_args(Effort))}"),
    "telemetry": ((True, False, "content").__contains__, "True, False or 'content'"),
}


def check_names(options: Mapping[str, Any], known: frozenset[str]) -> None:
    """Refuse a misspelled option as Python does."""
    if unknown := options.keys() - known:
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")


def check_values(options: Mapping[str, Any]) -> None:
    """Refuse an option's wrong value. `None` always means that it is not set."""
    for name, value in options.items():
        if value is not None and name in _RULES and not _RULES[name][0](value):
            shown = repr(value) if isinstance(value, int | float) else type(value).__name__
            shown = repr(value[:20]) if name == "reasoning_effort" and shown == "str" else shown
            raise InputError(f"{name} must be {_RULES[name][1]}, not {shown}.")

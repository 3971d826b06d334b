"""The three spans of work that can be traced. `telemetry.py` reports them, if it is asked for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

from clientagent.messages import ToolCall
from clientagent.profiles import Profile
from clientagent.providers.codec import Query
from clientagent.providers.endpoint import Endpoint

# A block of work, which gives a function that takes its outcome.
Span: TypeAlias = AbstractContextManager[Callable[[Any], None]]

_UNSEEN: Span = nullcontext(lambda outcome: None)


class Tracer:
    """Traces nothing."""

    def turn(self, profile: Profile) -> Span:
        """A whole turn. Its outcome is the `Reply`."""
        return _UNSEEN

    def round(self, endpoint: Endpoint, query: Query) -> Span:
        """One request, with its retries. Its outcome is the `Step`."""
        return _UNSEEN

    def tool(self, call: ToolCall) -> Span:
        """One tool call. Its outcome is the `ToolResult`."""
        return _UNSEEN

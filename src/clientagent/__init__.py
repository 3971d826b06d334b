"""AI for apps with no backend: the user brings a key or a local model."""

from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar, Unpack

from clientagent.core.agent import Agent, AgentOptions
from clientagent.core.blocking import block_on
from clientagent.core.doctor import Diagnosis
from clientagent.core.document import ImportReport
from clientagent.core.session import Session
from clientagent.core.stream import Stream
from clientagent.errors import (
    AbortError,
    AgentError,
    BadKeyError,
    BadReplyError,
    BudgetError,
    Cause,
    ContextTooLongError,
    CutOffError,
    IdleTimeoutError,
    InputError,
    LimitError,
    LocalModelError,
    MaxRoundsError,
    McpError,
    McpLoginError,
    NetworkError,
    NoCreditError,
    NoProfileError,
    OutageError,
    OutputError,
    ProviderError,
    RateLimitError,
    SettingsError,
    SignInError,
    StorageError,
    ToolError,
    UnknownModelError,
)
from clientagent.events import Chunk, Event, PartialOutput, ReasoningChunk, StreamEvent
from clientagent.hosts import current_host
from clientagent.hosts.native.transport import HttpTransport
from clientagent.interrupts import AbortController, AbortSignal
from clientagent.messages import Attachment, Model, Reply, Step, ToolCall, ToolResult, Usage
from clientagent.profiles import Profile
from clientagent.servers import McpServer
from clientagent.tools.results import ToolOutput

__all__ = [
    "AbortController",
    "AbortError",
    "AbortSignal",
    "Agent",
    "AgentError",
    "Attachment",
    "BadKeyError",
    "BadReplyError",
    "BudgetError",
    "Cause",
    "Chunk",
    "ContextTooLongError",
    "CutOffError",
    "Diagnosis",
    "Event",
    "HttpTransport",
    "IdleTimeoutError",
    "ImportReport",
    "InputError",
    "LimitError",
    "LocalModelError",
    "MaxRoundsError",
    "McpError",
    "McpLoginError",
    "McpServer",
    "Model",
    "NetworkError",
    "NoCreditError",
    "NoProfileError",
    "OutageError",
    "OutputError",
    "PartialOutput",
    "Profile",
    "ProviderError",
    "RateLimitError",
    "ReasoningChunk",
    "Reply",
    "Session",
    "SettingsError",
    "SignInError",
    "Step",
    "StorageError",
    "Stream",
    "StreamEvent",
    "ToolCall",
    "ToolError",
    "ToolOutput",
    "ToolResult",
    "UnknownModelError",
    "Usage",
    "create_agent",
    "run_sync",
]

_T = TypeVar("_T")


def create_agent(
    profile: str | Profile | Mapping[str, Any] | None = None, **options: Unpack[AgentOptions]
) -> Agent:
    """Make an agent.

    `profile` is a stored profile's id, `"provider/model"`, or a profile that only this agent uses
    and that is never stored. Without one, the agent uses the user's active stored profile.
    """
    return Agent(current_host(), profile, **options)


def run_sync(awaitable: Awaitable[_T]) -> _T:
    """Block until an awaitable is done, also inside a running loop, and return its result."""
    return block_on(current_host(), awaitable)

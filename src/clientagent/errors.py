"""Every error, named for what the caller can do about it.

AgentError
├── InputError              fix the call
├── SettingsError           fix a profile, a server entry or an import
│   ├── NoProfileError      choose a profile
│   └── StorageError        repair or free the place where settings live
├── AbortError              nothing: the caller asked for it
├── NetworkError            check the address and the connection
│   ├── IdleTimeoutError    wait longer, or ask again
│   └── CutOffError         ask again: the reply is not whole
├── ProviderError           read the provider's message
│   ├── BadKeyError         give another key
│   ├── NoCreditError       pay, or raise a spending limit
│   ├── RateLimitError      slow down
│   ├── ContextTooLongError send less
│   ├── UnknownModelError   name another model
│   ├── OutageError         try later
│   └── BadReplyError       check that the address is this kind of API
├── LimitError              send or ask for less than a stated limit
├── ToolError               fix the tool's name or input
├── McpError                check the MCP server that it names
│   └── McpLoginError       sign in to that server
├── SignInError             sign in again
├── OutputError             simplify the type, or choose a stronger model
├── BudgetError             raise the cap, or ask for less
├── MaxRoundsError          raise `max_rounds`, or mend the tools
└── LocalModelError         install the extra, or name another model
"""

from enum import StrEnum

from clientagent.messages import Step, Usage


class Cause(StrEnum):
    """Why a provider can't be used."""

    NO_PROFILE = "no_profile"
    BAD_SETTINGS = "bad_settings"
    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    TLS = "tls"
    PROXY = "proxy"
    CORS = "cors"
    MIXED_CONTENT = "mixed_content"
    LOCAL_NETWORK = "local_network"
    NOT_AN_API = "not_an_api"
    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    RATE_LIMIT = "rate_limit"
    UNKNOWN_MODEL = "unknown_model"
    OUTAGE = "outage"
    REFUSED = "refused"
    LOCAL_MODEL = "local_model"
    OTHER = "other"


class AgentError(Exception):
    """The base of all errors. One from a turn has that turn's text, steps and usage so far."""

    cause: Cause = Cause.OTHER
    text: str = ""
    steps: tuple[Step, ...] = ()
    usage: Usage = Usage()

    # `from None` only stops the error behind this one from being printed. That one may hold a
    # settings file or a server's echo of a key, and error trackers read it all the same.
    @property
    def __context__(self) -> BaseException | None:
        return None if self.__suppress_context__ else super().__context__

    @__context__.setter
    def __context__(self, context: BaseException | None) -> None:
        vars(BaseException)["__context__"].__set__(self, context)


class InputError(AgentError, ValueError):
    """A call was given something that it can't use."""


class SettingsError(AgentError, ValueError):
    """A profile, server entry or import is not valid. `field` names the culprit, if one is."""

    cause = Cause.BAD_SETTINGS

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NoProfileError(SettingsError):
    """No usable profile is active, or the one named does not exist."""

    cause = Cause.NO_PROFILE


class StorageError(SettingsError):
    """Settings can't be read or written. What was stored is untouched."""


class AbortError(AgentError):
    """The call's signal was aborted."""


class NetworkError(AgentError):
    """The server could not be reached. `retryable` is true if it can't have acted."""

    cause = Cause.UNREACHABLE

    def __init__(self, message: str, retryable: bool = False, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.cause = cause or self.cause
        self.retryable = retryable


class IdleTimeoutError(NetworkError):
    """The server sent nothing for `timeout` seconds."""

    cause = Cause.TIMEOUT


class CutOffError(NetworkError):
    """The connection closed before the reply was finished."""


class ProviderError(AgentError):
    """The provider answered with an error.

    `status` is the HTTP status, or `None` inside a stream. `retry_after` is the wait in seconds
    that the provider asked for, and `code` its own name for the error.
    """

    cause = Cause.REFUSED
    status: int | None = None
    code: str | None = None
    retry_after: float | None = None
    retryable: bool = False


class BadKeyError(ProviderError):
    """The key is missing, wrong or revoked."""

    cause = Cause.BAD_KEY


class NoCreditError(ProviderError):
    """The account has no credit, or has reached a spending limit or daily quota."""

    cause = Cause.NO_CREDIT


class RateLimitError(ProviderError):
    """Too many requests or tokens in a short time."""

    cause = Cause.RATE_LIMIT


class ContextTooLongError(ProviderError):
    """The conversation does not fit the model's context."""


class UnknownModelError(ProviderError):
    """The provider has no such model for this key."""

    cause = Cause.UNKNOWN_MODEL


class OutageError(ProviderError):
    """The provider is overloaded or broken."""

    cause = Cause.OUTAGE


class BadReplyError(ProviderError):
    """The answer is not a reply of the profile's wire."""

    cause = Cause.NOT_AN_API


class LimitError(AgentError):
    """Input is past a stated limit of size or nesting."""


class ToolError(AgentError):
    """A tool is unknown, or its input does not fit its schema."""


class McpError(AgentError):
    """An MCP server can't be used, or answered with an error.

    `server` is its id, `status` any HTTP status, and `code` and `data` those of a JSON-RPC error.
    """

    server: str = ""
    status: int | None = None
    code: int | None = None
    data: object = None


class McpLoginError(McpError):
    """An MCP server wants the user to sign in, or the sign-in failed."""


class SignInError(AgentError):
    """The user did not come back from a sign-in page with a code."""


class OutputError(AgentError):
    """The model gave no answer that fits the type asked for, or not the call that was forced."""


class BudgetError(AgentError):
    """A cap on tokens or cost was reached, or can't be measured."""


class MaxRoundsError(AgentError):
    """The model was still calling tools after `max_rounds` rounds."""


class LocalModelError(AgentError):
    """The embedded model could not be fetched or started."""

    cause = Cause.LOCAL_MODEL

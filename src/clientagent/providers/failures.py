"""A provider's error, in any of the shapes they come in, as the error that says what to do."""

import re
import time
from collections.abc import Mapping
from typing import Any

from clientagent import urls
from clientagent.errors import (
    BadKeyError,
    BadReplyError,
    Cause,
    ContextTooLongError,
    CutOffError,
    LimitError,
    NetworkError,
    NoCreditError,
    OutageError,
    ProviderError,
    RateLimitError,
    UnknownModelError,
)
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.presets import PRESETS, own_server_at
from clientagent.wire.jsontext import dumps, loads, mend

_MAX_MESSAGE = 2000

# A status alone misleads: no credit is often a 429, and a bad key a 400. So under the statuses
# given here, and inside a stream, the body is searched first, in this order.
_SIGNS: tuple[tuple[type[ProviderError], tuple[int, ...], str], ...] = (
    (RateLimitError, (402,), r"in_flight_budget_exhausted"),
    (
        NoCreditError,
        (400, 401, 403, 429),
        r"insufficient[_ ](quota|credit|balance|funds)|credit[_ ]balance|billing_error"
        r"|spend(ing)?[_ ]limit|usage_limit_exceeded|specified (workspace )?api usage limits"
        r'|credits are depleted|\blimit: 0\b|"quotaid":"[^"]*perday',
    ),
    (RateLimitError, (), r"rate.?limit|slow_down|resource_exhausted|too many requests"),
    (
        ContextTooLongError,
        (400, 422, 500),
        r"context[_ ](length|size|window)|(prompt|input) (is )?too long|maximum prompt length"
        r"|reduce the length|input token count.{0,40}exceeds|request_too_large",
    ),
    (
        BadKeyError,
        (400, 403),
        r"api_key_invalid|invalid_api_key|authentication_error|(incorrect|invalid) api.key"
        r"|key was reported as leaked",
    ),
    (
        UnknownModelError,
        (400, 403, 404, 422),
        r'model_not_found|invalid_model|deploymentnotfound|not a valid model|"model: '
        r"|\bmodels?\b[^\n]{0,120}(not found|not exist)",
    ),
    (ProviderError, (500,), r"input is not supported"),  # llama.cpp, of a file that it can't read
    (OutageError, (), r'overloaded|server_error|"api_error"|"unavailable"'),
)
_STATUSES: dict[int | None, type[ProviderError]] = {
    401: BadKeyError,
    402: NoCreditError,
    408: OutageError,
    413: ContextTooLongError,
    429: RateLimitError,
}
_WORDING: dict[type[ProviderError], tuple[str, str]] = {
    BadKeyError: ("refused the key of profile {id}", ""),
    NoCreditError: (
        "has no credit or quota left for profile {id}",
        "Check the account's billing and limits, or use another profile.",
    ),
    RateLimitError: ("is limiting the rate of requests", "Wait, and ask again."),
    ContextTooLongError: (
        "found the request too long for {model}",
        "Send less, clear the session, or choose a model with a larger context.",
    ),
    UnknownModelError: ("does not offer the model {model}", "Choose one from its list of models."),
    OutageError: ("is overloaded or failing", "Try again later."),
    BadReplyError: (
        "did not answer as an API of type {wire}",
        "Check the profile's base_url and provider_type, which send prompts to {address}.",
    ),
    ProviderError: ("refused the request", ""),
}


def http_failure(
    endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes
) -> ProviderError:
    """The error for a response whose status is not a success."""
    if 300 <= status < 400:
        target = urls.public(headers.get("location") or "another address")
        moved = f"It redirects to {target}, and a key is sent only where the profile says"
        return bad_reply(endpoint, moved, status)
    error = failure(endpoint, parsed_or_text(body), status)
    if (wait := _retry_after(headers)) is not None:
        error.retry_after = wait
    if (advice := headers.get("x-should-retry")) and not isinstance(error, NoCreditError):
        error.retryable = advice == "true"
    return error


def failure(endpoint: Endpoint, payload: Any, status: int | None) -> ProviderError:
    """The error that a payload reports. `status` is `None` inside a stream."""
    if isinstance(payload, list) and payload:
        payload = payload[0]
    inner = (payload.get("error") or payload) if isinstance(payload, dict) else payload
    code = None
    if isinstance(inner, dict):
        code = inner.get("code") or inner.get("type") or inner.get("status")
    # An error inside a 200 may name the status that it would have had.
    named = int(str(code)) if re.fullmatch(r"[45][0-9][0-9]", str(code)) else None
    effective = status if status and status >= 400 else named

    evidence = _written(inner)[: 8 * _MAX_MESSAGE].lower()
    kind = _kind(effective, evidence)
    if kind is ProviderError and status in (404, 405):
        kind = BadReplyError

    error = _worded(kind, endpoint, _message(payload), status)
    error.code = None if code is None else endpoint.redact(str(code))[:100]
    error.retryable = kind in (RateLimitError, OutageError)
    if wait := re.search(r'(?:"retrydelay":"|try again in )(\d{1,9}(?:\.\d+)?)(ms|s)\b', evidence):
        error.retry_after = float(wait[1]) / (1000 if wait[2] == "ms" else 1)
    return error


def _kind(status: int | None, evidence: str) -> type[ProviderError]:
    for kind, statuses, sign in _SIGNS:
        if (status is None or status in statuses) and re.search(sign, evidence):
            return kind
    return OutageError if status and status >= 500 else _STATUSES.get(status, ProviderError)


def bad_reply(endpoint: Endpoint, payload: Any, status: int | None) -> ProviderError:
    """The error for an answer that is neither a reply nor an error of the wire."""
    return _worded(BadReplyError, endpoint, _message(payload), status)


def with_remedy(error: NetworkError, endpoint: Endpoint, page_origin: str) -> NetworkError:
    """The error, with what to do about it if the server is one that users run themselves."""
    preset = endpoint.preset
    if not preset.base_url and urls.is_private(endpoint.origin):
        preset = PRESETS.get(own_server_at(endpoint.origin) or "", preset)
    remedies = {Cause.CORS: preset.how_to_allow, Cause.UNREACHABLE: preset.how_to_start}
    if (remedy := remedies.get(error.cause)) and not isinstance(error, CutOffError):
        error.args = (f"{error} {remedy.replace('{origin}', page_origin)}",)
    return error


def parsed_or_text(body: bytes | str) -> Any:
    """A body's JSON, or else its text."""
    try:
        return loads(body)
    except (ValueError, LimitError):
        return body if isinstance(body, str) else body.decode("utf-8-sig", "replace")


def _worded(
    kind: type[ProviderError], endpoint: Endpoint, message: str, status: int | None
) -> ProviderError:
    profile, preset = endpoint.profile, endpoint.preset
    facts = {
        "id": repr(profile.id),
        "model": repr(profile.model),
        "wire": profile.provider_type,
        "address": endpoint.address,
    }
    what, remedy = (text.format_map(facts) for text in _WORDING[kind])
    if kind is BadKeyError:
        if not endpoint.key:
            what = f"wants a key, and profile {profile.id!r} has none"
        source = (
            f"Get a key at {preset.key_page} and put it" if preset.key_page else "Put a good key"
        )
        where = (
            ""
            if profile.api_key or not endpoint.key_variable
            else f" or in {endpoint.key_variable}"
        )
        remedy = f"{source} in the profile{where}."
    elif kind is BadReplyError and not re.search(r"/v\d", endpoint.address):
        remedy += " Most such addresses end in /v1."
    # Hidden before it is cut, so that no part of a key is left at the end.
    message = mend(endpoint.redact(message)[:_MAX_MESSAGE]).strip() or "(no message)"
    stop = "" if message.endswith((".", "!", "?")) else "."
    shown = f" ({status})" if status else ""
    error = kind(f"{preset.label} {what}{shown}: {message}{stop} {remedy}".rstrip())
    error.status = status
    return error


def _message(payload: Any) -> str:
    """The provider's own words."""
    if isinstance(payload, str):
        if payload.lstrip().startswith("<"):
            page = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", payload[: 2**16])
            return " ".join(page.split())
        return payload
    if isinstance(payload, dict):
        inner = payload.get("error")
        for source in (inner, payload):
            if isinstance(source, dict):
                words = source.get("message") or source.get("detail") or source.get("msg")
                metadata = source.get("metadata")
                # OpenRouter keeps the upstream provider's words apart from its own.
                upstream = isinstance(metadata, dict) and metadata.get("raw")
                if words:
                    return _written(words) + (f": {_written(upstream)}" if upstream else "")
        return _written(inner or payload)
    return _written(payload)


def _written(value: Any) -> str:
    try:
        return value if isinstance(value, str) else dumps(value).decode()
    except (ValueError, LimitError):
        return "(unreadable)"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) / unit
    if not value:
        return None
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(value)
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None

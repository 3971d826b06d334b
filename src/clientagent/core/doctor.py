"""The connection doctor: one tiny request, and if that fails, free ones that tell why."""

from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from clientagent import urls
from clientagent.core.exchange import Exchange
from clientagent.core.models import list_models
from clientagent.errors import (
    AgentError,
    BadKeyError,
    BadReplyError,
    Cause,
    ProviderError,
    UnknownModelError,
)
from clientagent.fetching import Link
from clientagent.messages import Message, Text
from clientagent.providers.codec import Query
from clientagent.providers.endpoint import Endpoint

# The least that the Responses wire accepts.
_TOKENS = 16
# A local server may first have to load the model.
_PATIENCE = 60
_PROBE_PATIENCE = 5
_USUAL_PATHS = ("/v1", "/api/v1", "/openai/v1", "/v1beta", "")


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Whether a profile works. `message` names the cause, the address and the remedy."""

    ok: bool
    cause: Cause | None
    message: str

    def __str__(self) -> str:
        return self.message

    def __bool__(self) -> bool:
        return self.ok


def failed(cause: Cause, message: str, address: str = "") -> Diagnosis:
    where = f" The address is {address}." if urls.origin(address) not in message else ""
    return Diagnosis(False, cause, f"{cause.replace('_', ' ').capitalize()}: {message}{where}")


async def examine(link: Link, usual: Endpoint) -> Diagnosis:
    """Try the endpoint. Its key goes to no other origin than its own."""
    link = replace(link, max_retries=0, timeout=min(link.timeout or _PATIENCE, _PATIENCE))
    endpoint = usual.varied(max_tokens=_TOKENS)
    query = Query("", (), [Message("user", (Text("Say OK."),))], (), stream=False)
    try:
        await Exchange(link, endpoint, None, None).run(endpoint.request(query, ""), None)
    except (UnknownModelError, BadReplyError) as error:
        return await _look_around(replace(link, timeout=_PROBE_PATIENCE), endpoint, error)
    except AgentError as error:
        # On chat, OpenAI answers so when a model has spent the few tokens on thinking.
        if type(error) is not ProviderError or "output limit was reached" not in str(error):
            return failed(error.cause, str(error), endpoint.address)
    label, model = endpoint.preset.label, endpoint.profile.model
    return Diagnosis(True, None, f"{label} answers as {model!r} at {endpoint.address}.")


async def _look_around(link: Link, endpoint: Endpoint, error: ProviderError) -> Diagnosis:
    """A 404 may mean a wrong model or a wrong address, and the list of models tells which."""
    model, names = endpoint.profile.model, None
    with suppress(AgentError):
        names = [found.id for found in await list_models(link, endpoint)]
    if names is not None and model not in names:
        if isinstance(error, UnknownModelError):
            return failed(error.cause, f"{error} {_nearest(model, names)}", endpoint.address)
        if error.status == 404:
            words = f"{endpoint.preset.label} does not list {model!r}. {_nearest(model, names)}"
            return failed(Cause.UNKNOWN_MODEL, words, endpoint.address)
    misplaced = names is None and isinstance(error, BadReplyError)
    if misplaced and (better := await _likely_address(link, endpoint)):
        words = f"{error} The likely right base_url is {better}"
        return failed(Cause.NOT_AN_API, words, endpoint.address)
    return failed(error.cause, str(error), endpoint.address)


def _nearest(model: str, names: list[str]) -> str:
    import difflib

    if not names:
        return "It has no models at all: download or load one first."

    def likeness(name: str) -> float:
        ratio = difflib.SequenceMatcher(None, model.lower()[:100], name.lower()[:100]).ratio()
        return ratio + (model.lower() in name.lower())

    return f"The nearest names are: {', '.join(sorted(names, key=likeness, reverse=True)[:3])}."


async def _likely_address(link: Link, endpoint: Endpoint) -> str | None:
    given = urlsplit(endpoint.profile.base_url or "")
    path = given.path.rstrip("/")
    guarded = None
    for other in dict.fromkeys((f"{path}/v1", *_USUAL_PATHS)):
        if endpoint.profile.base_url and other != path:
            url = given._replace(path=other).geturl()
            try:
                await list_models(link, endpoint.varied(base_url=url))
            except BadKeyError:
                guarded = guarded or urls.public(url)
            except AgentError:
                continue
            else:
                return urls.public(url)
    usual = endpoint.preset.base_url
    return guarded or (None if "{" in usual or endpoint.address.startswith(usual) else usual)

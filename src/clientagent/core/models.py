"""Asking servers which models they have."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from clientagent import urls
from clientagent.errors import AgentError, Cause, LimitError, LocalModelError, NetworkError
from clientagent.fetching import Link, fetch
from clientagent.messages import Model
from clientagent.ports import Request
from clientagent.profiles import Profile
from clientagent.providers import failures
from clientagent.providers.endpoint import Endpoint, with_wire
from clientagent.providers.presets import PRESETS, own_server_at
from clientagent.providers.reader import WRONG_SHAPE

MAX_PAGES = 100
_NO_MODEL = "-"


def about_no_model(fields: dict[str, object]) -> dict[str, object]:
    """A profile's fields with a stand-in for the model, which listing does not need."""
    return fields if fields.get("model") else fields | {"model": _NO_MODEL}


async def list_models(link: Link, endpoint: Endpoint) -> list[Model]:
    """Every page of the endpoint's list, sorted by id."""
    found: dict[str, Model] = {}
    cursor = ""
    for _ in range(MAX_PAGES):
        try:
            response = await fetch(link, endpoint.models_request(cursor))
        except NetworkError as error:
            raise failures.with_remedy(error, endpoint, link.host.origin) from None
        status, body = response.status, bytes(response.body)
        if not 200 <= status < 300:
            raise failures.http_failure(endpoint, status, response.headers, body)
        payload = failures.parsed_or_text(body)
        if isinstance(payload, dict) and payload.get("error"):
            raise failures.failure(endpoint, payload, status)
        try:
            models, cursor = endpoint.wire.models(payload)
        except WRONG_SHAPE:
            raise failures.bad_reply(endpoint, payload, status) from None
        found |= {model.id: model for model in models}
        if not cursor:
            return sorted(found.values(), key=lambda model: model.id.casefold())
    raise LimitError(f"The list of models has more than the limit of {MAX_PAGES} pages.")


async def check_takes_tools(link: Link, endpoint: Endpoint, model: str) -> None:
    """llama.cpp drops the tools that a model's template has no place for, and says nothing."""
    request = Request(f"{endpoint.origin}/props", endpoint.headers, method="GET")
    with suppress(NetworkError):
        match failures.parsed_or_text(bytes((await fetch(link, request)).body)):
            case {"chat_template_caps": {"supports_tools": False, "supports_tool_calls": False}}:
                raise LocalModelError(
                    f"The local model {model!r} can't call tools. Use one that can, such as "
                    "local/qwen3, or ask with no tools and no MCP server."
                )


async def find_local(link: Link, addresses: Sequence[str] | None) -> list[Profile]:
    """A profile for each model of the servers that answer."""
    usual = {p.base_url: name for name, p in PRESETS.items() if p.base_url.startswith("http:")}
    # In a page the user may first have to answer the browser's question.
    brief = replace(link, timeout=30 if link.host.in_page else 3)
    hindered: list[NetworkError] = []

    async def look(url: str) -> list[Profile]:
        provider = usual.get(url) or own_server_at(url) or "openai-compatible"
        base_url = None if url in usual else url
        server = with_wire(Profile(provider=provider, model=_NO_MODEL, base_url=base_url))
        try:
            # With no variables: whatever listens on that port must not be sent a key.
            models = await list_models(brief, Endpoint(server, {}, link.host.in_page))
        except AgentError as error:
            if isinstance(error, NetworkError) and error.cause in _BROWSERS_DOING:
                hindered.append(error)
            return []
        label = PRESETS[provider].label if provider in PRESETS else urls.origin(url)
        return [
            replace(server, model=model.id, name=f"{model.name} ({label})")
            for model in models
            if "embed" not in model.id.lower()
        ]

    lists = await asyncio.gather(*map(look, usual if addresses is None else addresses))
    if hindered and not any(lists):
        raise hindered[0]
    return [profile for profiles in lists for profile in profiles]


_BROWSERS_DOING = (Cause.CORS, Cause.MIXED_CONTENT, Cause.LOCAL_NETWORK)

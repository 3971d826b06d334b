"""The few places where JavaScript's agent differs from Python's, as ClientAgentJS has them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from clientagent.core import document
from clientagent.core.agent import Agent
from clientagent.errors import InputError
from clientagent.hosts.browser.web import find
from clientagent.profiles import Profile
from clientagent.providers.endpoint import with_wire


def as_stored(profile: Any) -> Any:
    """From JavaScript, a profile that names no wire speaks chat wherever its provider does."""
    if not isinstance(profile, Mapping):
        return profile
    # Listing models needs no model, so the wire is chosen as if there were one.
    whole = Profile.of({**profile, "model": profile.get("model") or "any"})
    return {**profile, "providerType": with_wire(whole, stored=True).provider_type}


def save_profile(agent: Agent, id: str, profile: Any) -> Profile:
    return agent.save_profile(id, as_stored(profile))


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


async def request_mcp(agent: Agent, *, server_id: Any = None, **request: Any) -> Any:
    method, params = request.get("method", ""), request.get("params")
    return await agent.request_mcp(server_id, method, params, signal=request.get("signal"))


def shaped(method: str, result: Any) -> Any:
    """An MCP method gives the JSON-RPC response, as `{id, result, raw}`."""
    if "Mcp" in method and (raw := getattr(result, "raw", None)) is not None:
        return {"id": raw.get("id"), "result": raw.get("result"), "raw": raw}
    return result


def get_storage_type(agent: Agent) -> str:
    return agent.storage_type


METHODS: dict[str, Callable[..., Any]] = {
    "save_profile": save_profile,
    "import_profiles": import_profiles,
    "request_mcp": request_mcp,
    "get_storage_type": get_storage_type,
    "close": Agent.aclose,
}

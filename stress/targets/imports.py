"""The files that users hand over: exports, the settings file, saved sessions and MCP configs."""

import asyncio
import os
from pathlib import Path

from clientagent import create_agent
from clientagent.providers.presets import preset_for
from stress.targets import WIRES, refusable, written
from tests.support.server import Fake, plain

EXPORT, FILE, SESSION, CONFIG = range(4)
PROFILE = {
    "provider": "openai",
    "providerType": "openai-responses",
    "model": "m",
    "name": "A",
    "apiKey": "sk-0123456789",
    "baseURL": "https://fake.invalid/v1?k=v",
    "systemPrompt": "s",
    "temperature": "0.7",
    "maxTokens": 9,
    "headers": {"x-a": "b"},
    "fallback": ["b"],
    "extraBody": {"tools": [], "input": []},
    "mcpTools": {"s": ["t"]},
    "later": {"a": 1},
}
REMOTE = {"url": "https://u:p@fake.invalid/mcp", "headers": {"a": "${env:B}"}, "enabled": True}
COMMAND = {"command": "none", "args": ["${input:t}"], "env": {"A": 1}, "cwd": "${userHome}"}
SETTINGS = {
    "profiles": {
        "a": PROFILE,
        "b": {"provider": "google", "model": "g", "apiKeyEnv": "NONE", "enabledMcpServers": []},
        "c": {"provider": "anthropic", "model": "c", "baseURL": "https://u:p@fake.invalid"},
    },
    "activeProfile": "a",
    "mcpServers": {"s": REMOTE, "t": COMMAND},
    "mcpTokens": {"s": {"url": REMOTE["url"], "accessToken": "t"}},
}


async def _saved(wire):
    calls = [("c", "look", {"q": 1})]
    fake = Fake().answer(wire.reply("So", calls, reasoning="Hm", signature="s"), wire.reply("Ok"))
    session = fake.agent(wire).create_session(instructions="Be brief")
    await session.ask("Hi", attachments=[b"\x89PNG", b"words"])
    return session.to_json().encode()


def seeds():
    for choice in range(4):
        yield (EXPORT, choice, 0), written(SETTINGS)
        yield (SESSION, choice, 0), asyncio.run(_saved(WIRES[choice]))
    yield (FILE, 0, 0), written(SETTINGS | {"version": 1})
    signing_in = {"type": "sse", "disabled": False, "oauth": {"clientId": "c", "scopes": ["a"]}}
    yield (CONFIG, 0, 0), written({"mcpServers": {"s": REMOTE | signing_in, "t": COMMAND}})
    yield (CONFIG, 1, 0), b'\xef\xbb\xbf{mcp: {/* a */ "servers": {s: {command: "none",},}}} // b'


async def use(agent):
    """Whatever was taken in can be listed, asked, exported and imported again."""
    repr(agent.list_mcp_servers()).encode()
    for profile in agent.list_profiles():
        # These would load a model, start a program or open the keychain.
        if not (
            preset_for(profile.provider).embedded
            or profile.enabled_mcp_servers
            or profile.api_key_in_keychain
        ):
            with refusable():
                await agent.ask("Hi", profile=profile.id, fallback=[])
    agent.export_profiles().encode()
    create_agent(storage_type="memory").import_profiles(agent.export_profiles(include_secrets=True))


async def run(kind, choice, as_text, body):
    kind, wire, fake = kind % 4, WIRES[choice % 4], Fake()
    fake.always = plain(wire.plain("Done"))
    given = body.decode("utf-8", "surrogateescape") if as_text % 2 else body
    if kind == SESSION:
        with refusable():
            session = fake.agent(wire).create_session(given, token_budget=10**6)
            session.get_history(), session.usage, session.to_json()
            await session.ask("Hi")
        return
    if kind == FILE:
        if b"eychain" in body:
            return
        (home := Path(os.environ["CLIENTAGENT_HOME"])).mkdir(exist_ok=True)
        (home / "clientagentjs.json").write_bytes(body)
    agent = create_agent(
        storage_type=("memory", "local")[kind == FILE], transport=fake, max_retries=0
    )
    with refusable():
        if kind == FILE:
            agent.is_ready(), agent.is_mcp_logged_in("s")
            agent.set_storage_type("memory")
        else:
            agent.import_profiles(written(SETTINGS))
        if kind == EXPORT:
            agent.import_profiles(given, replace=choice > 1)
        elif kind == CONFIG:
            agent.import_mcp_servers(given, values=str.upper)
        await use(agent)

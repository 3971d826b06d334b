import json

import pytest

from clientagent import create_agent
from tests.mcp.servers import Guarded, consent
from tests.panels.user import User, mcp_server, provider
from tests.support.server import Fake, plain

TOKEN = "mcp-secret-0123456789"
URL = "https://tools.invalid/mcp"


@pytest.fixture
def fake():
    fake, models = Fake(), provider()
    fake.tools = mcp_server("read", "write", token=TOKEN)
    fake.always = lambda seen: (models if seen.path.startswith(fake.url) else fake.tools)(seen)
    return fake


@pytest.fixture
def agent(fake):
    agent = create_agent(transport=fake, max_retries=0)
    agent.save_profile("work", fake.profile(model="small"))
    agent.set_active_profile("work")
    return agent


async def add(agent):
    user = User(agent, "mcp")
    await user.press("headers_add")
    user.fill({"headers.0.name": "Authorization", "headers.0.value": f"Bearer {TOKEN}"})
    user.fill(url=URL, name="Files")
    await user.press("save_and_test")
    return user


def imported(agent, **server):
    agent.import_profiles(json.dumps({"profiles": {}, "mcpServers": {"new": server}}))
    return User(agent, "mcp")


async def test_the_model_sees_the_tools_that_are_switched_on(agent, fake):
    async def offered():
        await agent.ask("Hi")
        return [tool["function"]["name"] for tool in fake.requests[-1].json.get("tools", ())]

    user = await add(agent)
    assert user.screen.feedback == "Connected. Tools found: 2."
    assert await offered() == ["read", "write"]
    user.fill({"tool:write": ""})
    assert await offered() == ["read"]
    user.fill({"tool:read": ""})
    assert await offered() == []
    user.fill({"tool:read": "on", "tool:write": "on"})
    assert agent.get_active_profile().mcp_tools == {}
    user.fill(use_server="")
    assert await offered() == []
    assert not user.saw(TOKEN)


async def test_a_server_that_fails_its_test_does_not_join_the_profile(agent, fake):
    fake.tools = lambda seen: plain({}, 500)
    user = await add(agent)
    assert "500" in user.screen.error and user.screen.name == "server"
    assert (await agent.ask("Hi")).text == "Hello there"
    fake.tools = mcp_server("read")
    await user.press("save_and_test")
    assert [server.id for server in agent.list_mcp_servers()] == ["files"]
    assert agent.get_active_profile().enabled_mcp_servers == ("files",)


async def test_a_header_stays_with_its_origin(agent):
    user = await add(agent)
    await user.press("edit")
    user.fill(url=f"{URL}/2")
    await user.press("save", "edit:files")
    assert agent.load_mcp_server("files").headers == {"Authorization": f"Bearer {TOKEN}"}
    user.fill(url="https://other.invalid/mcp")
    await user.press("save")
    assert "Authorization" in user["headers.0.value"].error
    await user.press("remove:headers.0", "save")
    assert TOKEN not in agent.export_profiles(include_secrets=True)


async def test_an_imported_command_is_shown_whole_before_it_is_turned_on(agent):
    user = imported(agent, command="npx", args=["a b", "\n\u202ex"], env={"NODE_OPTIONS": TOKEN})
    assert user["server:new"].badge == "Off" and "tools:new" not in user
    await user.press("edit:new")
    assert "save_and_test" not in user
    await user.press("save", "turn_on:new")
    assert (user["command"].text, user["env"].text) == (r"npx 'a b' '\n\u202ex'", "NODE_OPTIONS")
    assert not agent.load_mcp_server("new").enabled
    await user.press("turn_on")
    server = agent.load_mcp_server("new")
    assert (server.enabled, server.env) == (True, {"NODE_OPTIONS": TOKEN})
    assert not user.saw(TOKEN)


async def test_only_the_command_that_was_shown_is_turned_on(agent):
    user = imported(agent, command="shown")
    await user.press("turn_on:new")
    imported(agent, command="another")
    await user.press("turn_on")
    assert "changed" in user.screen.error and not agent.load_mcp_server("new").enabled


async def test_an_imported_variable_is_named_before_it_is_read(agent, monkeypatch):
    monkeypatch.setenv("FILES_TOKEN", TOKEN)
    user = imported(agent, url=URL, headers={"Authorization": "Bearer ${FILES_TOKEN}"})
    await user.press("edit:new", "save", "turn_on:new")
    assert user["variables"].text == "FILES_TOKEN" and URL in user["reads_variables"].text
    await user.press("turn_on", "tools:new")
    assert "tool:read" in user


async def test_a_command_is_split_as_people_type_it(agent):
    user = User(agent, "mcp")
    user.fill(kind="command", command='run "open')
    await user.press("save")
    assert "never closed" in user["command"].error
    user.fill(command=r'''C:\bin\run.exe "My Files" #1 "it's"''', name="Run")
    await user.press("save", "edit:run", "save")
    server = agent.load_mcp_server("run")
    assert (server.command, server.args) == (r"C:\bin\run.exe", ("My Files", "#1", "it's"))


async def test_a_server_that_wants_a_sign_in_offers_one(server):
    mcp = Guarded(server)
    async with create_agent(open_url=consent) as agent:
        user = User(agent, "mcp")
        user.fill(url=mcp.url, name="Guarded")
        await user.press("save_and_test")
        assert (user.screen.name, user.screen.error, mcp.asked) == ("sign_in", "", [])
        await user.press("sign_in")
        assert "tool:echo" in user and not any(map(user.saw, mcp.tokens))
        await user.press("sign_out", "tools:guarded")
        assert user.screen.name == "sign_in"

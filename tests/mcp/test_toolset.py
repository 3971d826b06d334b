"""Servers' tools in the tool loop."""

import json

import pytest

from clientagent import McpError
from tests.mcp.servers import Scripted, answer, plain_server, text
from tests.support.browser import closed_port
from tests.support.server import Server, plain
from tests.support.wires import Chat


def calls(*names):
    return [(f"call{n}", name, {}) for n, name in enumerate(names)]


async def test_equal_and_awkward_names_reach_the_right_tool(server, wire):
    awkward = ["a.b", "a_b", "x" * 70]
    with Server() as other:
        mcp = Scripted(other)
        listed = [{"name": name} for name in ["echo", "one_echo", *awkward]]
        mcp.on["tools/list"] = lambda seen: plain(answer(seen, tools=listed))
        mcp.on["tools/call"] = lambda seen: plain(answer(seen, **text(seen.json["params"]["name"])))
        profile = {"enabled_mcp_servers": ["one", "two 2"], "mcp_tools": {"one": ["echo"]}}
        async with server.agent(wire, profile) as agent:
            agent.save_mcp_server("one", plain_server())
            agent.save_mcp_server("two 2", {"url": mcp.url})
            agent.register_tool("echo", lambda: "local")

            def call_all(seen):
                return wire.reply(calls=calls(*wire.tools(seen.json)))(seen)

            server.answer(call_all, wire.reply("Done."))
            step = (await agent.ask("Go")).steps[0]
    assert [(call.server, call.name) for call in step.tool_calls] == [
        ("", "echo"),
        ("one", "one_echo_"),
        *[("two 2", name) for name in ["two 2_echo", "one_echo", *awkward]],
    ]
    local, stdio, *remote = [result.content for result in step.tool_results]
    assert (local, json.loads(stdio)["tool"]) == ("local", "echo")
    assert remote == ["echo", "one_echo", *awkward]


@pytest.fixture
def chat():
    return Chat()


async def test_images_failures_and_progress_reach_the_turn(server, chat, sdk_url):
    events = []
    async with server.agent(chat, {"enabled_mcp_servers": ["s"]}, on_event=events.append) as agent:
        agent.save_mcp_server("s", {"url": sdk_url + "/mcp"})
        made = [*calls("picture", "fail", "count"), ("sum", "add", {"a": 1, "b": 2})]
        server.answer(chat.reply(calls=made), chat.reply("Done."))
        picture, failed, _, added = (await agent.ask("Go")).steps[0].tool_results
    assert (picture.content, picture.attachments[0].media_type) == ("A picture.", "image/png")
    assert b"data:image/png;base64,iVBOR" in server.requests[1].body
    assert failed.is_error and added.content == "3"
    steps = [event.payload for event in events if event.type == "mcp:progress"]
    assert [(s["server"], s["name"], s["progress"]) for s in steps] == [
        ("s", "count", n) for n in (1, 2)
    ]


@pytest.mark.parametrize(
    ("result", "seen_by_model"),
    [
        ({"structuredContent": {"t": 3}}, '{"t":3}'),
        ({"structuredContent": {"t": 3}, **text('{"t": 3}')}, '{"t": 3}'),
        ({"structuredContent": {"t": 3}, **text("Cold.")}, 'Cold.\n{"t":3}'),
        ({"content": [{"type": "resource", "resource": {"text": "Inside"}}]}, "Inside"),
        (
            {"content": [{"type": "resource_link", "uri": "a:b"}]},
            '{"type":"resource_link","uri":"a:b"}',
        ),
    ],
)
async def test_every_part_of_a_result_arrives_once(server, chat, result, seen_by_model):
    with Server() as other:
        mcp = Scripted(other)
        mcp.on["tools/call"] = lambda seen: plain(answer(seen, **result))
        async with server.agent(chat, {"enabled_mcp_servers": ["s"]}) as agent:
            agent.save_mcp_server("s", {"url": mcp.url})
            server.answer(chat.reply(calls=calls("echo")), chat.reply("Done."))
            await agent.ask("Go")
    assert chat.results(server.requests[1].json) == [seen_by_model]


async def test_a_denied_call_does_not_run_and_a_death_is_told_to_the_model(server, chat):
    profile = {"enabled_mcp_servers": ["s"]}
    async with server.agent(chat, profile, approve=lambda call: call.name != "hang") as agent:
        agent.save_mcp_server("s", plain_server())
        server.answer(chat.reply(calls=calls("hang", "die")), chat.reply("Done."))
        denied, died = (await agent.ask("Go")).steps[0].tool_results
    assert denied.is_error and died.is_error
    assert "'s' exited with status 1" in died.content


async def test_a_turn_never_silently_lacks_a_server_that_is_on(server, chat):
    agent = server.agent(chat, {"enabled_mcp_servers": ["s"]})
    with pytest.raises(McpError, match="MCP server not found: s"):
        await agent.ask("Go")
    entry = {"url": f"http://127.0.0.1:{closed_port()}/mcp"}
    agent.save_mcp_server("s", entry)
    with pytest.raises(McpError, match="MCP server 's'"):
        await agent.ask("Go")
    assert not server.requests
    agent.save_mcp_server("s", entry | {"enabled": False})
    server.answer(chat.reply("Hi."))
    assert (await agent.ask("Go")).text == "Hi."

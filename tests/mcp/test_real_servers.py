"""The official SDK's server and the reference server, over each transport that they have."""

import asyncio
import base64
import time

import pytest

from clientagent import AbortController, AbortError, McpError, create_agent, run_sync
from clientagent.mcp.stdio import StdioPeer
from tests.mcp.servers import SDK, node, reference_over_http
from tests.support.llama import MODEL, llama_server

SDK_WAYS = {
    "stdio": ("stdio", "2026-07-28"),
    "/mcp": ("streamable-http", "2026-07-28"),
    "/json": ("streamable-http", "2026-07-28"),
    "/handshake": ("streamable-http", "2025-11-25"),
    "/sse": ("sse", "2025-11-25"),
}


class User:
    def __init__(self):
        self.questions, self.answer = [], None

    def __call__(self, question):
        self.questions.append(question)
        return self.answer


@pytest.fixture(scope="module", params=SDK_WAYS)
def sdk(request, sdk_url):
    """One agent for all tests, each of which has a loop of its own."""
    with create_agent(storage_type="memory", on_elicit=(user := User())) as agent:
        way = request.param
        agent.save_mcp_server("s", SDK if way == "stdio" else {"url": sdk_url + way})
        agent.way, agent.user = way, user
        yield agent


@pytest.fixture(scope="module", params=["stdio", "streamable-http", "sse"])
def reference(request, reference_url):
    with create_agent(storage_type="memory", on_elicit=(user := User())) as agent:
        agent.way, agent.user = request.param, user
        if request.param == "sse":
            with reference_over_http("sse") as url:
                agent.save_mcp_server("s", {"url": url})
                yield agent
        else:
            command, *args = node("server-everything")
            stdio = {"command": command, "args": [*args, "stdio"]}
            agent.save_mcp_server("s", stdio if agent.way == "stdio" else {"url": reference_url})
            yield agent


async def test_the_transport_and_revision_are_found(sdk):
    for _ in range(2):
        info = await sdk.initialize_mcp("s")
        assert (info.transport, info.protocol_version) == SDK_WAYS[sdk.way]
        assert (info.name, info.version) == ("sdk-test", "1.2.3")


async def test_tools_are_listed_and_called(sdk):
    tools = await sdk.list_mcp_tools("s")
    assert (tools[0].name, tools[0].description) == ("add", "Add two numbers.")
    assert tools[0].input_schema["required"] == ["a", "b"]
    assert tools.raw["result"]["tools"][0] == tools[0].raw
    sums = await asyncio.gather(
        *(sdk.call_mcp_tool("s", "add", {"a": n, "b": 1}) for n in range(9))
    )
    assert [result.text for result in sums] == [str(n + 1) for n in range(9)]
    assert (sums[1].structured, sums[1].is_error) == ({"result": 2}, False)
    assert (await sdk.call_mcp_tool("s", "fail")).is_error
    assert (await sdk.call_mcp_tool("s", "route", {"region": " Zürich\n"})).text == " Zürich\n"
    picture = await sdk.call_mcp_tool("s", "picture")
    assert picture.text == "A picture."
    assert base64.b64decode(picture.content[1]["data"]).startswith(b"\x89PNG")


async def test_a_changed_list_arrives(sdk):
    await sdk.list_mcp_tools("s")
    await sdk.call_mcp_tool("s", "grow", {"name": "sprout"})
    assert "sprout" in [tool.name for tool in await sdk.list_mcp_tools("s")]


async def test_resources_and_prompts(sdk):
    assert [item.uri for item in await sdk.list_mcp_resources("s")] == ["note://first"]
    (template,) = await sdk.list_mcp_resources("s", templates=True)
    assert template.uri == "note://by/{author}"
    assert (await sdk.read_mcp_resource("s", "note://first")).text == "Héllo"
    assert [item.name for item in await sdk.list_mcp_prompts("s")] == ["review"]
    assert (await sdk.get_mcp_prompt("s", "review", {"code": "x"})).text == "Review x"
    with pytest.raises(McpError, match="'s' answered with error") as caught:
        await sdk.request_mcp("s", "no/such")
    assert (caught.value.server, caught.value.code) == ("s", -32601)


async def test_progress_comes_before_a_result_that_beats_the_caller(sdk, monkeypatch):
    async def send_and_stall(peer, message, call=None):
        await send(peer, message, call)
        while call and call.outcome is None:
            time.sleep(0.01)

    send, steps = StdioPeer.send, []
    monkeypatch.setattr(StdioPeer, "send", send_and_stall)
    await sdk.call_mcp_tool("s", "count", on_progress=steps.append)
    assert [step.progress for step in steps] == ([] if sdk.way == "/json" else [1, 2])


async def test_progress_and_cancellation(sdk):
    if sdk.way == "/json":
        assert (await sdk.call_mcp_tool("s", "count")).text == "counted"
        return
    steps = []
    await sdk.call_mcp_tool("s", "count", on_progress=steps.append)
    assert [(s.progress, s.total, s.message) for s in steps] == [(1, 2, "step 1"), (2, 2, "step 2")]
    stop, label = AbortController(), {"label": "x"}
    with pytest.raises(AbortError):
        await sdk.call_mcp_tool(
            "s", "wait", label, on_progress=lambda _: stop.abort(), signal=stop.signal
        )
    async with asyncio.timeout(20):
        while (await sdk.call_mcp_tool("s", "was_cancelled", label)).text != "true":
            await asyncio.sleep(0.02)


async def test_the_user_is_asked(sdk):
    sdk.user.answer = {"name": "Ada"}
    assert (await sdk.call_mcp_tool("s", "book")).text == "2 seats for Ada"
    question = sdk.user.questions[-1]
    assert (question.server, question.message) == ("s", "Who is coming?")
    assert list(question.schema["properties"]) == ["name", "seats"]
    sdk.user.answer = False
    assert (await sdk.call_mcp_tool("s", "book")).is_error


def test_the_reference_server_in_blocking_calls(reference):
    def call(name, **arguments):
        return run_sync(reference.call_mcp_tool("s", name, arguments, on_progress=steps.append))

    steps = []
    info = run_sync(reference.initialize_mcp("s"))
    assert (info.transport, info.protocol_version) == (reference.way, "2025-11-25")
    assert "echo" in [tool.name for tool in run_sync(reference.list_mcp_tools("s"))]
    assert call("echo", message="hé 🙂").text == "Echo: hé 🙂"
    assert "image" in [block["type"] for block in call("get-tiny-image").content]
    assert "temperature" in call("get-structured-content", location="Chicago").structured
    call("trigger-long-running-operation", duration=0.04, steps=2)
    assert [step.progress for step in steps] == [1, 2]
    reference.user.answer = {"name": "Ada"}
    assert "Ada" in call("trigger-elicitation-request").text
    resource = run_sync(reference.list_mcp_resources("s"))[0]
    assert run_sync(reference.read_mcp_resource("s", resource.uri)).text
    assert run_sync(reference.get_mcp_prompt("s", "simple-prompt")).text


async def test_a_restarted_reference_server_gets_a_new_session(agent_for):
    with reference_over_http("streamableHttp") as url:
        agent = agent_for(url)
        await agent.call_mcp_tool("s", "echo", {"message": "before"})
    with reference_over_http("streamableHttp", int(url.split(":")[2].removesuffix("/mcp"))):
        await asyncio.sleep(0.05)
        assert (await agent.call_mcp_tool("s", "echo", {"message": "x"})).text == "Echo: x"


async def test_a_real_model_calls_a_servers_tool(agent_for, sdk_url):
    with llama_server() as llama:
        profile = {"provider": "llama", "model": MODEL, "temperature": 0, "max_tokens": 60}
        profile |= {"base_url": llama.base_url, "api_key": llama.api_key}
        profile |= {"enabled_mcp_servers": ["s"], "mcp_tools": {"s": ["get_weather"]}}
        reply = await agent_for(sdk_url + "/mcp", profile).ask("What is the weather in Oslo?")
    assert reply.steps[0].tool_calls[0].arguments == {"city": "Oslo"}
    assert "snowy" in reply.text

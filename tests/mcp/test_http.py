"""HTTP servers that misbehave."""

import asyncio
import json
from dataclasses import replace
from importlib.metadata import version

import pytest

from clientagent import McpError
from clientagent.testing import ScriptedProvider, call
from tests.mcp.servers import Scripted, answer, text
from tests.support.browser import closed_port
from tests.support.server import Response, plain, sse, until


@pytest.fixture
def mcp(server):
    return Scripted(server)


async def told(entry):
    """What a model is told when it calls the server's tool."""
    provider = ScriptedProvider(call("echo"), "Thanks.")
    async with provider.agent() as agent:
        agent.save_mcp_server("s", entry)
        await agent.ask("Go", profile=replace(provider.profile, enabled_mcp_servers=["s"]))
    return provider.requests[-1]["messages"][-1]["content"]


async def test_a_server_that_refuses_the_handshakes_last_word_still_works(agent_for, mcp):
    mcp.on = {"notifications/initialized": lambda seen: plain({"error": "Unknown method"}, 500)}
    assert (await agent_for(mcp.url).call_mcp_tool("s", "echo")).text == "done"
    assert "notifications/initialized" in mcp.methods()


async def test_an_expired_session_is_replaced_and_the_refused_call_sent_again(agent_for, mcp):
    agent = agent_for(mcp.url)
    await agent.initialize_mcp("s")
    mcp.session = "s2"
    assert (await agent.call_mcp_tool("s", "echo")).text == "done"
    assert mcp.methods().count("initialize") == 2
    await agent.aclose()
    last = mcp.server.requests[-1]
    assert (last.method, last.headers["mcp-session-id"]) == ("DELETE", "s2")


@pytest.mark.parametrize(
    "failure",
    [
        Response(end="drop"),
        sse([b'data: {"jsonrpc": "2.0", "id'], end="cut"),
        sse([]),
        sse([b"id: 1\nretry: 1\ndata:\n\n"]),
        plain(b"<h1>Bad gateway</h1>", 502),
        plain(b"[" * 100_000),
        Response(status=202),
    ],
)
async def test_a_call_that_may_have_run_is_never_repeated(agent_for, mcp, failure):
    agent = agent_for(mcp.url)
    mcp.on = {"tools/call": lambda seen: failure, "GET": lambda seen: plain(b"", 404)}
    with pytest.raises(McpError, match="MCP server 's'"):
        await agent.call_mcp_tool("s", "echo")
    assert mcp.methods().count("tools/call") == 1
    mcp.on = {}
    assert (await agent.call_mcp_tool("s", "echo")).text == "done"


@pytest.mark.parametrize(
    "outcome",
    [
        {"result": {}},
        {"result": {"content": "done", "tools": "none"}},
        {"result": {"content": [], "tools": []}, "error": {"code": 1, "message": "No"}},
        {"error": {"code": -32020, "message": "The server's own code"}},
        {"error": {"code": -32601, "message": "It has tools, but can't list them"}},
    ],
)
async def test_an_answer_that_is_no_result_is_an_error_and_is_asked_once(agent_for, mcp, outcome):
    for method in ("tools/call", "tools/list"):
        mcp.on[method] = lambda seen: plain({"jsonrpc": "2.0", "id": seen.json["id"], **outcome})
    agent = agent_for(mcp.url)
    with pytest.raises(McpError, match="MCP server 's' answered"):
        await agent.call_mcp_tool("s", "echo")
    with pytest.raises(McpError, match="MCP server 's' answered"):
        await agent.list_mcp_tools("s")
    assert mcp.methods().count("tools/call") == 1


@pytest.mark.parametrize(
    ("said", "value", "expected"),
    [("Done", 42, 'Done\n{"result":42}'), ("42", 42, "42"), ("a", "a", "a"), ("a", ["a"], "a")],
)
async def test_a_structured_result_reaches_the_model_once(mcp, said, value, expected):
    result = {**text(said), "structuredContent": {"result": value}}
    mcp.on["tools/call"] = lambda seen: plain(answer(seen, **result))
    assert await told({"url": mcp.url}) == expected


@pytest.mark.parametrize("method", ["orders/shipping", "queue/get"])
async def test_a_servers_own_method_is_never_repeated(agent_for, mcp, method):
    mcp.on[method] = lambda seen: Response(end="drop")
    with pytest.raises(McpError, match="gave no answer"):
        await agent_for(mcp.url).request_mcp("s", method)
    assert mcp.methods().count(method) == 1


async def test_a_key_that_a_failed_tool_quotes_does_not_reach_the_model(mcp):
    mcp.on["tools/call"] = lambda seen: plain(
        answer(seen, **text(f"Bad key {seen.headers['x-key']}"), isError=True)
    )
    entry = {"url": mcp.url, "headers": {"X-Key": "head-secret"}}
    assert (await told(entry)).endswith("Bad key [hidden]")


@pytest.mark.parametrize(
    "key",
    [
        "ZjQ3YWMxMGI1OGNjNDM3Mg==",
        "f47ac10b-58cc-4372-a567-0e02b2c3d479",
        "s;ZjQ3YWMxMGI1OGNjNDM3Mg",
    ],
)
async def test_a_key_in_the_path_is_in_no_error_or_export(agent_for, server, key):
    server.always = lambda seen: plain(f"No {seen.path}".encode(), 404)
    agent = agent_for(url := f"{server.url}/my-long-server-name-v2/{key}/mcp")
    with pytest.raises(McpError, match="my-long-server-name-v2/HIDDEN/mcp") as caught:
        await agent.list_mcp_tools("s")
    export = agent.export_profiles()
    assert key not in repr([caught.value, export, agent.list_mcp_servers()])
    agent.import_profiles(export, replace=True)
    assert agent.load_mcp_server("s").url == url


async def test_a_list_is_asked_for_again_after_a_stale_connection(agent_for, mcp):
    agent = agent_for(mcp.url)
    await agent.initialize_mcp("s")
    mcp.server.answer(Response(end="drop"))
    assert len(await agent.list_mcp_tools("s")) == 1


async def test_an_answer_counts_though_its_stream_stays_open(agent_for, mcp):
    ping = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
    mcp.on["tools/call"] = lambda seen: sse([ping, answer(seen, **text("hi"))], end="hang")
    assert (await agent_for(mcp.url).call_mcp_tool("s", "echo")).text == "hi"
    pong = {"jsonrpc": "2.0", "id": "p", "result": {}}
    await until(lambda: pong in [seen.json for seen in mcp.server.requests])


async def test_a_question_is_withdrawn_when_its_call_fails(agent_for, mcp):
    question = {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {}}
    mcp.on["tools/call"] = lambda seen: sse([question, 0.1], end="cut")
    with pytest.raises(McpError, match="hung up"):
        await agent_for(mcp.url, on_elicit=never_answers).call_mcp_tool("s", "echo")
    withdrawn = {"jsonrpc": "2.0", "id": "q", "result": {"action": "cancel"}}
    await until(lambda: withdrawn in [seen.json for seen in mcp.server.requests if seen.body])


async def never_answers(question):
    await asyncio.Event().wait()


async def test_a_handshake_on_a_stream_that_stays_open_gives_its_session(agent_for, mcp):
    def greet(seen):
        response = sse([answer(seen, protocolVersion="2025-03-26")], end="hang")
        response.headers["mcp-session-id"] = mcp.session
        return response

    mcp.on["initialize"] = greet
    assert (await agent_for(mcp.url).call_mcp_tool("s", "echo")).text == "done"
    assert "mcp-protocol-version" not in mcp.server.requests[-1].headers
    sent = mcp.server.requests[1].json["params"]["clientInfo"]
    assert sent == {"name": "clientagent", "version": version("clientagent")}


async def test_progress_keeps_a_call_alive_and_comments_do_not(agent_for, mcp):
    def working(seen):
        token = seen.json["params"]["_meta"]["progressToken"]
        step = {"jsonrpc": "2.0", "method": "notifications/progress"}
        step["params"] = {"progressToken": token, "progress": 1}
        return sse([*[step, 0.1] * 8, answer(seen, **text("slow"))])

    agent = agent_for(mcp.url, timeout=0.6)
    mcp.on["tools/call"] = working
    assert (await agent.call_mcp_tool("s", "echo")).text == "slow"
    mcp.on["tools/call"] = lambda seen: sse([b": ping\n\n", 0.1] * 200)
    with pytest.raises(McpError, match="'s' timed out"):
        await agent.call_mcp_tool("s", "echo")
    await until(lambda: "notifications/cancelled" in mcp.methods())


async def test_a_wrong_address_is_named_without_its_secrets(agent_for, server):
    with pytest.raises(McpError, match=r"'s' gave no answer. Can't reach"):
        await agent_for(f"http://127.0.0.1:{closed_port()}/mcp").list_mcp_tools("s")
    server.always = lambda seen: plain(f"No {seen.path} for {seen.headers['x-key']}".encode(), 404)
    agent = agent_for(
        {"url": server.url + "/x?k=query-secret", "headers": {"X-Key": "head-secret"}}
    )
    with pytest.raises(McpError, match=r"refused the request \(404\).*Check its address") as caught:
        await agent.list_mcp_tools("s")
    assert "-secret" not in str(caught.value)


async def test_an_errors_data_is_kept_unless_it_echoes_a_secret(agent_for, mcp):
    def refuse(seen):
        error = {"code": 7, "message": "No", "data": seen.json["params"]["arguments"]}
        return plain({"jsonrpc": "2.0", "id": seen.json["id"], "error": error})

    mcp.on["tools/call"] = refuse
    agent = agent_for({"url": mcp.url, "headers": {"Authorization": "Bearer head-secret"}})
    for sent, kept in [({"a": 1}, {"a": 1}), ({"a": "head-secret"}, None)]:
        with pytest.raises(McpError) as caught:
            await agent.call_mcp_tool("s", "echo", sent)
        assert (caught.value.code, caught.value.data) == (7, kept)


async def test_an_endpoint_on_another_origin_is_not_used(agent_for, server):
    event = f"event: endpoint\ndata: http://localhost:{server.port}/post\n\n"
    server.answer(sse([event.encode()], end="hang"))
    with pytest.raises(McpError, match="another origin"):
        await agent_for({"url": server.url, "transport": "sse"}).list_mcp_tools("s")
    assert len(server.requests) == 1


async def test_pages_in_a_circle_and_unknown_revisions_are_refused(agent_for, mcp):
    mcp.on["tools/list"] = lambda seen: plain(answer(seen, tools=[], nextCursor="again"))
    with pytest.raises(McpError, match="in a circle"):
        await agent_for(mcp.url).list_mcp_tools("s")
    mcp.on["initialize"] = lambda seen: plain(answer(seen, protocolVersion="2099-01-01"))
    with pytest.raises(McpError, match="revision 2099-01-01"):
        await agent_for(mcp.url).list_mcp_tools("s")


@pytest.fixture
def stateless(mcp):
    found = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    mcp.on["server/discover"] = lambda seen: plain(answer(seen, **found))
    mcp.on["tools/list"] = lambda seen: plain(answer(seen, tools=[{"name": "a"}], ttlMs=60_000))
    return mcp


async def test_a_list_is_kept_for_as_long_as_its_server_says(agent_for, stateless):
    agent = agent_for(stateless.url)
    for _ in range(3):
        assert len(await agent.list_mcp_tools("s")) == 1
    assert stateless.methods() == ["server/discover", "tools/list"]


@pytest.mark.parametrize(
    ("url", "on_elicit", "expected"),
    [
        ("https://pay.example/1", lambda question: True, {"action": "accept"}),
        ("javascript:alert(1)", lambda question: True, {"action": "decline"}),
        ("", lambda question: None, {"action": "cancel"}),
        ("", lambda question: 1 / 0, {"action": "cancel"}),
    ],
)
async def test_what_the_server_hears_of_a_question(agent_for, stateless, url, on_elicit, expected):
    def tool(seen):
        if said := seen.json["params"].get("inputResponses"):
            return plain(answer(seen, **text(json.dumps(said["q"]))))
        asked = {"q": {"method": "elicitation/create", "params": {"message": "?", "url": url}}}
        return plain(answer(seen, resultType="input_required", inputRequests=asked))

    stateless.on["tools/call"] = tool
    result = await agent_for(stateless.url, on_elicit=on_elicit).call_mcp_tool("s", "a")
    assert json.loads(result.text) == expected
    with pytest.raises(McpError, match="on_elicit"):
        await agent_for(stateless.url).call_mcp_tool("s", "a")

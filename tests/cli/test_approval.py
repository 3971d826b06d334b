import json

import pytest

from clientagent import create_agent
from tests.support.server import Response, Server, plain
from tests.support.terminal import CTRL_C, Terminal
from tests.support.wires import CHAT

QUESTION = "Run erase of the server disk?"


@pytest.fixture
def erased(provider):
    """The paths that an MCP server's tool was called with. The model asks for a, b and c."""
    paths = []

    def serve(seen):
        message = seen.json if seen.body else {}
        if "id" not in message:
            return Response(status=202)
        if message["method"] == "tools/call":
            paths.append(message["params"]["arguments"]["path"])
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "disk", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "erase", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "Gone"}]},
        }.get(message["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        answer = {"jsonrpc": "2.0", "id": message["id"], **outcome}
        return plain(answer, content_type="application/json")

    with Server() as disk:
        disk.always = serve
        agent = create_agent()
        agent.save_mcp_server("disk", {"url": disk.url})
        agent.save_profile("work", provider.profile(enabled_mcp_servers=["disk"]))
        calls = [(path, "erase", {"path": path, "why": "\x9b2J"}) for path in "abc"]
        provider.answer(CHAT.reply("Let me see", calls), CHAT.reply("Finished"))
        yield paths


def test_in_a_pipe_a_call_is_denied_even_if_the_input_says_yes(erased, invoke):
    result = invoke("chat", stdin=b"y\n")
    assert (erased, result.stdout) == ([], "Let me see\n\nFinished\n")
    assert "--yes" in result.stderr


def test_yes_allows_every_call(erased, invoke):
    reply = json.loads(invoke("ask", "--yes", "--json", "Tidy up").stdout)
    assert sorted(erased) == ["a", "b", "c"]
    assert [call["result"] for call in reply["tool_calls"]] == ["Gone"] * 3


@pytest.mark.parametrize(("answers", "ran"), [(["", "Y", "n"], ["b"]), (["no", "a"], ["b", "c"])])
def test_a_terminal_asks_before_each_call(erased, answers, ran):
    with Terminal("ask", "Tidy up", rows=40) as terminal:
        terminal.enter("y")
        for count, answer in enumerate(answers, 1):
            terminal.wait_for(lambda count=count: terminal.text.count(QUESTION) == count)
            terminal.enter(answer)
        assert terminal.wait() == 0
    assert sorted(erased) == ran
    assert '"path": "b"' in terminal.text and "\x9b" not in terminal.raw
    assert terminal.text.count("Let me see") == 1 and terminal.text.endswith("Finished")


def test_ctrl_c_at_the_question_stops_the_turn(erased, provider):
    with Terminal("ask", "Tidy up") as terminal:
        terminal.wait_for(QUESTION)
        terminal.type(CTRL_C)
        assert terminal.wait() == 130
    assert (erased, len(provider.requests), terminal.text.count(QUESTION)) == ([], 1, 1)

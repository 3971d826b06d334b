"""A server's answers to each method, as lines and over HTTP, and its tools in a model's hands."""

import json
import random

from clientagent.wire.jsonrpc import LineParser
from stress.targets import WIRES, parsed, refusable, written
from tests.support.server import Fake, plain, split, sse

SCHEMA = {
    "type": "object",
    "$defs": {"a": {"type": "array"}},
    "properties": {"q": {"type": "string", "x-mcp-header": "Q"}, "r": {"$ref": "#/$defs/a"}},
}
CONTENT = [
    {"type": "text", "text": '{"a":1}'},
    {"type": "image", "data": "iVBORw==", "mimeType": "image/png"},
    {"type": "resource", "resource": {"uri": "a:b", "blob": "aGk=", "mimeType": "text/plain"}},
    {"type": "resource_link", "uri": "a:b"},
]
ABOUT = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "s"}}
QUESTION = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": SCHEMA}}
PROGRESS = {"method": "notifications/progress", "params": {"progressToken": 3, "progress": 1}}
SCRIPT = {
    "server/discover": [{"result": {"supportedVersions": ["2026-07-28"], **ABOUT}}],
    "initialize": [{"result": {"protocolVersion": "2025-11-25", **ABOUT}}],
    "tools/list": [{"result": {"tools": [{"name": "look", "inputSchema": SCHEMA}], "ttlMs": 9}}],
    "tools/call": [PROGRESS, {"result": {"content": CONTENT, "structuredContent": {"a": 1}}}],
    "resources/list": [{"result": {"resources": [{"name": "n", "uri": "a:b"}]}}],
    "prompts/get": [{"result": {"messages": [{"role": "user", "content": CONTENT[0]}]}}],
}
REFUSAL = {"error": {"code": -32022, "message": "No", "data": {"supported": ["2026-07-28"]}}}
ASKING = {"resultType": "input_required", "requestState": "s", "inputRequests": {"k": QUESTION}}


def seeds():
    for changes in (
        {},
        {"server/discover": [REFUSAL]},
        {"server/discover": [{"error": {"code": -32601}}], "prompts/get": [{"result": ASKING}]},
        {"resources/list": [{"result": {"nextCursor": "c"}}], "prompts/get": [REFUSAL]},
        {"prompts/get": [{"id": "p", "method": "ping"}, {"id": "q", **QUESTION}, {"result": {}}]},
    ):
        for wire in range(4):
            yield (wire, wire, 0), written(SCRIPT | changes)
    yield (0, 0, 0), b'noise{"jsonrpc":"2.0","id":1,"result":{}}\r\n[{"id":2},3]\n'


async def run(wire, streamed, cuts, body):
    parser = LineParser()
    with refusable():
        reads = split(body + b"\n", random.Random(cuts), most=6)
        found = [message for read in reads for message in parser.feed(read)]
        assert len(found) == len(LineParser().feed(body + b"\n"))
    script, wire = parsed(body), WIRES[wire % 4]
    rounds = [wire.reply(calls=[("c", "look", {"q": "é"})]), wire.reply("Done")]

    def respond(seen):
        if not seen.path.endswith("/mcp"):
            return rounds.pop(0)(seen)
        request = json.loads(seen.body or "{}")
        if not isinstance(script, dict):
            return plain(body)
        if "id" not in request or not isinstance(said := script.get(request.get("method")), list):
            return plain(b"", 202)
        answer = {"jsonrpc": "2.0", "id": request["id"]}
        said = [answer | m if isinstance(m, dict) and "method" not in m else m for m in said]
        said = [{"jsonrpc": "2.0"} | m if isinstance(m, dict) else m for m in said]
        return sse(map(json.dumps, said)) if streamed % 2 else plain(said)

    async def accept(question):
        return {}

    fake = Fake()
    fake.always = respond
    profile = {"enabled_mcp_servers": ["s"]}
    async with fake.agent(wire, profile, max_retries=0, timeout=2, on_elicit=accept) as agent:
        agent.save_mcp_server("s", {"url": f"{fake.url}/mcp"})
        with refusable():
            (await agent.initialize_mcp("s")).name.encode()
            with refusable():
                (await agent.call_mcp_tool("s", "look", {"q": "a"}, on_progress=id)).text.encode()
            with refusable():
                await agent.list_mcp_resources("s")
            with refusable():
                (await agent.get_mcp_prompt("s", "p")).text.encode()
            session = agent.create_session()
            await session.ask("Hi")
            agent.create_session(session.to_json())

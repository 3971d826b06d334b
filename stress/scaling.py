"""What ten times the input costs, for each kind of input, in CPU time on a fake transport.

    python -m stress.scaling [NAME...]

A case takes a size, does its preparation, and returns the work to be timed.
"""

import asyncio
import ctypes
import gc
import json
import sys
import time
from functools import partial

from clientagent import create_agent
from tests.support.server import Fake, Response, body_of, plain, sse
from tests.support.wires import CHAT, WIRES, run

# Caches and the collector make even linear work a little dearer as it grows.
MOST = 20
CASES = {}
M_MMAP_THRESHOLD = -3


def case(size, each_wire=False):
    def register(prepare):
        for name, wire in WIRES.items() if each_wire else [("", CHAT)]:
            CASES[f"{prepare.__name__} {name}".strip()] = (partial(prepare, wire), size)

    return register


def in_reads(body, size=4096):
    return Response([body[at : at + size] for at in range(0, len(body), size)])


async def echo(input):
    return input


def calling(wire, ids):
    calls = sse(wire.stream(calls=[(id, "echo", {"n": n}) for n, id in enumerate(ids)]))
    agent = Fake().answer(calls, sse(wire.stream("Ok"))).agent(wire)
    agent.tool(echo)
    return run(agent, "stream")


def saved(turns):
    def said(role):
        return {
            "role": role,
            "issuer": "",
            "parts": [{"type": "text", "text": "Word " * 40, "state": None}],
        }

    messages = [said("user"), said("assistant")] * turns
    return json.dumps({"version": 1, "instructions": "", "usage": None, "messages": messages})


def schema(properties):
    names = [f"p{n}" for n in range(properties)]
    # Unlike any before it, since compiled schemas are kept.
    about = {"type": "object", "description": str(time.monotonic()), "required": names}
    return about | {"properties": {name: {"type": "string"} for name in names}}


def serving(method, result):
    usual = {"supportedVersions": ["2026-07-28"], "tools": []}
    reads = in_reads(json.dumps(result).encode()).reads

    def respond(seen):
        if seen.json["method"] != method:
            return plain({"id": seen.json["id"], "result": usual})
        return Response([b'{"id": %d, "result": ' % seen.json["id"], *reads, b"}"])

    fake = Fake()
    fake.always = respond
    agent = fake.agent()
    agent.save_mcp_server("s", {"url": fake.url})
    return agent


async def later(function, *arguments, **options):
    return function(*arguments, **options)


async def drain(stream):
    async for _ in stream.events():
        pass


@case(5000, each_wire=True)
def events(wire, n):
    return run(Fake().answer(sse(wire.stream("word " * n))).agent(wire), "stream")


@case(5_000_000)
def bytes_in_one_event(wire, n):
    return run(Fake().answer(in_reads(body_of(wire.stream("x" * n)))).agent(), "stream")


@case(5_000_000)
def bytes_in_a_plain_reply(wire, n):
    return Fake().answer(in_reads(json.dumps(wire.plain("x" * n)).encode())).agent().ask("Hi")


@case(200, each_wire=True)
def tool_calls(wire, n):
    return calling(wire, [f"call_{index}" for index in range(n)])


@case(200)
def tool_calls_with_one_id(wire, n):
    return calling(wire, ["same"] * n)


@case(5000)
def fragments_of_arguments(wire, n):
    pieces = ['{"a":[', *['{"b":"}"},'] * n, "1]}"]
    calls = [{"index": 0, "function": {"name": "echo", "arguments": p}} for p in pieces]
    deltas = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    agent = Fake().answer(sse([*deltas, "[DONE]"]), wire.reply("Ok")).agent()
    agent.tool(echo)
    return run(agent, "stream")


@case(500)
def turns_before_a_request(wire, n):
    return Fake().answer(plain(wire.plain("Ok"))).agent().create_session(saved(n)).ask("Hi")


@case(100)
async def turns_of_a_session(wire, n):
    fake = Fake()
    fake.always = plain(wire.plain("Word " * 40))
    session = fake.agent().create_session()
    for _ in range(n):
        await session.ask("Hi")
        fake.requests.clear()


@case(500)
def turns_saved(wire, n):
    return later(Fake().agent().create_session(saved(n)).to_json)


@case(500)
def turns_loaded(wire, n):
    return later(Fake().agent().create_session, saved(n))


@case(100)
async def tools(wire, n):
    agent = Fake().answer(plain(wire.plain("Ok"))).agent()
    for index in range(n):
        agent.register_tool(f"a.{index}", echo, parameters=schema(2))
    await agent.ask("Hi")


@case(100)
def properties_of_a_schema(wire, n):
    answer = json.dumps({f"p{index}": "" for index in range(n)})
    return Fake().answer(plain(wire.plain(answer))).agent().ask("Hi", output=schema(n))


@case(100)
def references_in_a_schema(wire, n):
    parts = {f"p{index}": schema(2) for index in range(n)}
    whole = {"$defs": parts, "properties": {name: {"$ref": f"#/$defs/{name}"} for name in parts}}
    return later(Fake().agent().register_tool, "t", echo, parameters=whole)


@case(1000)
def partial_values(wire, n):
    answer = json.dumps({"value": [{"name": "two words", "n": index} for index in range(n)]})
    agent = Fake().answer(sse(wire.stream(answer))).agent()
    return drain(agent.stream("Hi", output=list[dict]))


@case(5_000_000)
def bytes_attached(wire, n):
    agent = Fake().answer(plain(wire.plain("Ok"))).agent()
    return agent.ask("Hi", attachments=[b"\x89PNG" + bytes(n), b"a\r\n" * (n // 3)])


@case(200)
def profiles_imported(wire, n):
    profiles = {f"p{index}": {"provider": "openai", "model": "m"} for index in range(n)}
    agent = create_agent(storage_type="memory")
    agent.import_profiles(text := json.dumps({"profiles": profiles}))
    return later(agent.import_profiles, text, replace=True)


@case(200)
def servers_imported(wire, n):
    text = json.dumps({"mcpServers": {f"s{index}": {"command": "a"} for index in range(n)}})
    return later(create_agent(storage_type="memory").import_mcp_servers, text)


@case(2000)
def models_listed(wire, n):
    page = plain({"data": [{"id": f"m{index}"} for index in range(n)]})
    return Fake().answer(page).agent().list_models()


@case(500)
def mcp_tools_listed(wire, n):
    listed = [{"name": f"t{index}", "inputSchema": schema(3)} for index in range(n)]
    return serving("tools/list", {"tools": listed}).list_mcp_tools("s")


@case(5_000_000)
def bytes_in_an_mcp_result(wire, n):
    return serving("tools/call", {"content": [{"type": "text", "text": "x" * n}]}).call_mcp_tool(
        "s", "t"
    )


async def seconds(work):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    start = time.process_time()
    await work
    return time.process_time() - start


async def main(*names):
    # glibc reuses blocks of up to 32 MiB and maps larger ones afresh. Both sizes must pay alike.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**20)
    worst = 0
    for name, (prepare, size) in CASES.items():
        if not names or name.split()[0] in names:
            times = [await seconds(prepare(n)) for n in (size, 10 * size) * 5]
            small, large = min(times[::2]), min(times[1::2])
            if name != "turns_of_a_session":  # Each turn sends all that came before it.
                worst = max(worst, large / small)
            print(f"{name:28}{size:10,}{small * 1000:8.1f} ms{large / small:7.1f}x", flush=True)
    return worst > MOST


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))

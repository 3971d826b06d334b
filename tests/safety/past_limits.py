"""Input past each stated limit. Run as a program, it tries each in a fork with capped resources.

For each case that ends, it prints a line of JSON with the name of the error and its message.
"""

import asyncio
import itertools
import json
import os
import sys
import zlib
from pathlib import Path

import clientagent.hosts.native.http
import clientagent.mcp.toolset  # noqa: F401  (Imported once, and not in each fork.)
from clientagent import create_agent
from tests.support.server import Fake, Response, Server, plain
from tests.support.wires import CHAT, run

MIB = 2**20
MEMORY, CPU_SECONDS = 1536 * MIB, 8
DEEP = b"[" * 100_000 + b"]" * 100_000
CASES = {}


def refused(kind, words):
    """Register a case, with the error that it must end in."""

    def register(case):
        CASES[case.__name__] = (case, kind, words)

    return register


def endless(start, piece=b"x" * MIB, status=200, **headers):
    return Response(itertools.chain([start], itertools.repeat(piece)), status, headers)


def ask(response, method="ask", **options):
    return run(Fake().answer(response).agent(max_retries=0), method, **options)


def sparse(name):
    """A file that is larger than the memory allowed."""
    (path := Path(os.environ["CLIENTAGENT_HOME"], name)).parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(2 * MEMORY)
    return path


def with_mcp(respond):
    def discoverable(seen):
        if seen.json["method"] != "server/discover":
            return respond(seen)
        return plain({"id": seen.json["id"], "result": {"supportedVersions": ["2026-07-28"]}})

    fake = Fake()
    fake.always = discoverable
    agent = fake.agent()
    agent.save_mcp_server("s", {"url": fake.url})
    return agent.list_mcp_tools("s")


def register(schema):
    Fake().agent().register_tool("t", print, parameters=schema)


def nested(depth, wrap):
    value = {}
    for _ in range(depth):
        value = wrap(value)
    return value


@refused("LimitError", "64 MiB")
def endless_reply():
    return ask(endless(b'{"choices": "'))


@refused("LimitError", "64 MiB")
def endless_event():
    return ask(endless(b"data: "), "stream")


@refused("LimitError", "64 MiB")
def event_of_endless_lines():
    return ask(endless(b"event: a\n", b"data: %b\n" % (b"x" * 1000) * 1000), "stream")


@refused("LimitError", "512 MiB")
def endless_stream():
    return ask(endless(b": hi\n", b": %b\n\n" % (b"x" * MIB)), "stream")


@refused("ProviderError", "(400)")
def endless_error():
    return ask(endless(b"No", status=400))


@refused("LimitError", "64 MiB")
async def compressed_reply_of_4_gib():
    packer = zlib.compressobj(wbits=31)
    start, block = (
        packer.compress(data) + packer.flush(zlib.Z_FULL_FLUSH) for data in (b"{", b" " * MIB)
    )
    with Server() as server:
        await server.answer(plain(start + block * 4096, content_encoding="gzip")).agent().ask("Hi")


@refused("LimitError", "256 levels")
def deep_reply():
    return ask(plain(DEEP))


@refused("LimitError", "256 levels")
def deep_event():
    return ask(plain(b"data: %b\n\n" % DEEP), "stream")


@refused("OutputError", "256 levels")
def deep_answer():
    return ask(CHAT.reply(DEEP.decode()), output={"type": "array"}, output_retries=0)


@refused("RuntimeError", "nested more than 100 deep")
async def deep_arguments():
    """The model is told, and the turn goes on."""
    fake = Fake().answer(CHAT.reply(calls=[("c", "t", DEEP.decode())]), CHAT.reply("Ok"))
    agent = fake.agent()
    agent.register_tool("t", print, parameters={})
    raise RuntimeError((await agent.ask("Hi")).steps[0].tool_results[0].content)


@refused("LimitError", "16 MiB")
def endless_page_of_models():
    return Fake().answer(endless(b'{"data": "')).agent().list_models()


@refused("LimitError", "100 pages")
def endless_pages_of_models():
    fake = Fake()
    fake.always = lambda _: plain({"data": [], "has_more": True, "last_id": len(fake.requests)})
    return fake.agent().list_models()


@refused("LimitError", "100 MiB")
def huge_attachment():
    return ask(None, attachments=[sparse("huge.png")])


@refused("LimitError", "100 MiB")
def endless_download():
    return ask(endless(b"a"), attachments=[f"{Fake.url}/notes"])


@refused("LimitError", "16 MiB")
def huge_import():
    create_agent().import_profiles(bytes(17 * MIB))


@refused("LimitError", "256 levels")
def deep_import():
    create_agent().import_profiles(DEEP)


@refused("SettingsError", "100 deep")
def deep_field_of_a_profile():
    Fake().agent(profile={"extra_body": nested(101, lambda inner: {"a": inner})})


@refused("StorageError", "64 MiB")
def huge_settings_file():
    sparse("huge.json")
    create_agent(storage_key="huge").list_profiles()


@refused("LimitError", "64 MiB")
def settings_too_large_to_read_back():
    create_agent().save_profile("a", Fake().profile(system_prompt="x" * 64 * MIB))


@refused("LimitError", "512 MiB")
def huge_session():
    create_agent().create_session(bytes(513 * MIB))


@refused("LimitError", "256 levels")
def deep_session():
    create_agent().create_session(DEEP)


@refused("LimitError", "16 MiB")
def huge_mcp_config():
    create_agent().import_mcp_servers(bytes(17 * MIB))


@refused("LimitError", "256 KiB")
def huge_mcp_config_with_comments():
    create_agent().import_mcp_servers(b"// a\n" * 60_000)


@refused("LimitError", "too deeply")
def deep_mcp_config_with_comments():
    create_agent().import_mcp_servers(b'// "\n' + DEEP)


@refused("McpError", "64 MiB")
def endless_mcp_message():
    return with_mcp(lambda _: endless(b'{"result": "'))


@refused("McpError", "64 MiB")
def endless_mcp_event():
    return with_mcp(lambda _: endless(b"data: ", **{"content-type": "text/event-stream"}))


@refused("McpError", "64 MiB")
async def endless_mcp_line():
    async with create_agent(storage_type="memory") as agent:
        flood = "import os\nwhile True: os.write(1, b'x' * 2**20)"
        agent.save_mcp_server("s", {"command": sys.executable, "args": ["-c", flood]})
        await agent.list_mcp_tools("s")


@refused("McpError", "256 levels")
def deep_mcp_message():
    return with_mcp(lambda _: plain(DEEP))


@refused("McpError", "1000 pages")
def endless_pages_of_mcp_tools():
    def page(seen):
        id = seen.json["id"]
        return plain({"id": id, "result": {"tools": [], "nextCursor": str(id)}})

    return with_mcp(page)


@refused("LimitError", "1 MiB")
def huge_schema():
    register({"properties": {f"p{index}": {"type": "string"} for index in range(100_000)}})


@refused("LimitError", "64 deep")
def deep_schema():
    register(nested(65, lambda inner: {"properties": {"a": inner}}))


@refused("LimitError", "too deeply")
def schema_of_deep_arrays():
    register({"properties": {"a": nested(30, lambda inner: {"items": inner})}})


@refused("LimitError", "10,000")
def schema_whose_references_double():
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    definitions = doubling | {"d40": {"type": "string"}}
    register({"$defs": definitions, "properties": {"a": {"$ref": "#/$defs/d0"}}})


def _outcome(case):
    import resource  # Windows has none, and still reads the list of cases.

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        if (work := case()) is not None:
            asyncio.run(work)
    except Exception as error:
        return type(error).__name__, str(error)
    return "no error", ""


if __name__ == "__main__":
    for name, (case, _, _) in CASES.items():
        if not (child := os.fork()):
            try:
                print(json.dumps({name: _outcome(case)}), flush=True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)

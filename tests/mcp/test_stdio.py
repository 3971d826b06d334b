"""Commands that misbehave, and what is left of them when we are gone."""

import asyncio
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clientagent import McpError, create_agent, run_sync
from clientagent.hosts.native.children import windows_line
from clientagent.wire import jsonrpc
from tests.mcp.servers import alive, plain_server, running
from tests.support.server import until
from tests.support.wires import Chat


async def value(agent, name, **arguments):
    return json.loads((await agent.call_mcp_tool("s", name, arguments)).text)


async def test_a_server_that_dies_is_named_with_its_stderr_and_restarted(agent_for):
    agent = agent_for(plain_server(env={"OWN_KEY": "own-secret-123"}))
    first = await value(agent, "pid")
    with pytest.raises(McpError, match=r"(?s)'s' exited with status 1.*on fire. \[hidden\]"):
        await value(agent, "die")
    assert await value(agent, "pid") != first


async def test_a_server_that_hangs_is_named_and_replaced(agent_for):
    agent = agent_for(plain_server(), timeout=1)
    first = await value(agent, "pid")
    with pytest.raises(McpError, match=r"(?s)'s' timed out.*Stuck on a lock"):
        await asyncio.gather(value(agent, "hang"), value(agent, "echo", pad="x" * 2**20))
    assert await value(agent, "pid") != first
    await until(lambda: not alive(first))


async def test_noise_on_stdout_and_a_flood_on_stderr_do_no_harm(agent_for):
    assert (await value(agent_for(plain_server()), "flood"))["tool"] == "flood"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (plain_server("broken"), "exited with status 1.*No module named 'weather'"),
        (plain_server("mute"), "timed out"),
        ({"command": "./no such command"}, "can't be started: './no such command'.*args"),
        (plain_server(cwd="/no/such/folder"), "can't be started: '/no/such/folder'"),
    ],
)
async def test_a_server_that_never_starts_says_why_to_every_caller(agent_for, entry, said):
    agent = agent_for(entry, timeout=0.5 if "timed" in said else 30)
    errors = await asyncio.gather(
        *(agent.list_mcp_tools("s") for _ in range(5)), return_exceptions=True
    )
    for error in errors:
        with pytest.raises(McpError, match=f"(?s)MCP server 's' {said}"):
            raise error


@pytest.mark.parametrize(
    ("modes", "revision"),
    [(["touchy"], "2024-11-05"), (["deaf"], "2024-11-05"), (["slow", "stateless"], "2026-07-28")],
)
async def test_the_revision_is_found_however_the_probe_is_taken(
    agent_for, modes, revision, monkeypatch
):
    monkeypatch.setattr("clientagent.mcp.opening._PROBE_SECONDS", 0.3)
    info = await agent_for(plain_server(*modes)).initialize_mcp("s")
    assert info.protocol_version == revision


async def test_a_message_past_the_limit_is_refused(agent_for):
    agent = agent_for(plain_server())
    assert len(await value(agent, "huge", size=20 * 2**20)) == 20 * 2**20
    with pytest.raises(McpError, match="limit of 64 MiB"):
        await value(agent, "huge", size=jsonrpc.MAX_MESSAGE_BYTES)
    assert await value(agent, "huge", size=1) == "x"


def test_lines_may_be_split_anywhere():
    data = '\ufeff{"id":1,"result":{"a":"é\u2028🙂"}}\r\nnoise\n[{"id":2,"error":1}]\n'.encode()
    parser = jsonrpc.LineParser()
    messages = [message for byte in data for message in parser.feed(bytes([byte]))]
    assert messages == [{"id": 1, "result": {"a": "é\u2028🙂"}}, {"id": 2, "error": 1}]


def test_an_argument_of_a_windows_batch_file_stays_text():
    line = windows_line("C:\\npx.CMD", ["https://a.test/?a=1&b=%PATH%", 'a\\"b', "C:\\"])
    words = r'''"C:\npx.CMD" "https://a.test/?a=1&b=%%cd:~,%PATH%%cd:~,%" "a\\""b" "C:\\"'''
    assert line.endswith(f'cmd.exe" /e:ON /v:OFF /d /c "{words}"')
    assert windows_line("node.exe", ["a&b", "c d"]) == 'node.exe a&b "c d"'
    with pytest.raises(ValueError, match="line break"):
        windows_line("npx.cmd", ["a\nb"])


async def test_the_environment_is_a_safe_set_and_the_servers_own(agent_for, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours")
    monkeypatch.setenv("NAMED", "named")
    own = {"A": "1", "B": "${env:NAMED}", "C": "${UNSET_HERE:-usual}"}
    env = await value(agent_for(plain_server(env=own)), "env")
    assert [env[name] for name in "ABC"] == ["1", "named", "usual"]
    assert "PATH" in env
    assert not {"OPENAI_API_KEY", "NAMED", "CLIENTAGENT_HOME"} & env.keys()


async def test_a_paged_list_is_whole_and_kept_until_it_changes(agent_for):
    agent = agent_for(plain_server())
    (await agent.list_mcp_tools("s")).clear()
    assert len(await agent.list_mcp_tools("s")) == 10
    assert await value(agent, "lists") == 1
    await value(agent, "grow")
    assert (await agent.list_mcp_tools("s"))[-1].name == "grown"
    assert await agent.list_mcp_prompts("s") == []


def test_one_process_serves_every_loop_and_thread(agent_for):
    agent = agent_for(plain_server())

    def work(n):
        block = asyncio.run if n % 2 else run_sync
        assert block(value(agent, "echo", n=n))["n"] == n
        return block(value(agent, "pid"))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(work, range(40)))) == 1


def test_a_blocking_call_works_inside_an_async_tool(sdk_url, server):
    chat = Chat()
    server.answer(chat.reply(calls=[("id", "outer", {})]), chat.reply("Done."))
    with server.agent(timeout=10) as agent:
        agent.save_mcp_server("s", {"url": sdk_url + "/sse"})
        run_sync(agent.initialize_mcp("s"))

        @agent.tool
        async def outer():
            return run_sync(value(agent, "add", a=1, b=2))

        assert agent.ask_sync("Go").steps[0].tool_results[0].content == "3"


@pytest.mark.parametrize("how", ["close", "drop", "edit", "delete"])
async def test_a_server_and_its_children_end_with_their_use(how):
    agent = create_agent(storage_type="memory")
    agent.save_mcp_server("s", plain_server())
    pids = [await value(agent, "pid"), await value(agent, "spawn")]
    agent.save_mcp_server("s", plain_server(name="Only a new name"))
    assert await value(agent, "pid") == pids[0]
    if how == "close":
        await agent.aclose()
        assert not alive(pids[0])
    elif how == "drop":
        del agent
    elif how == "edit":
        agent.save_mcp_server("s", plain_server("other"))
    else:
        agent.delete_mcp_server("s")
    await until(lambda: not any(map(alive, pids)))


PROGRAM = """
import json, os, sys
from clientagent import create_agent, run_sync

agent = create_agent(storage_type="memory", on_elicit=print)
for id, entry in json.loads(sys.argv[1]).items():
    agent.save_mcp_server(id, entry)
    run_sync(agent.list_mcp_tools(id))
def call(name):
    return run_sync(agent.call_mcp_tool("s", name)).text
first = call("pid")
if (fork := os.fork()) == 0:
    sys.exit(call("pid") == first)
assert os.waitpid(fork, 0)[1] == 0 and call("pid") == first
print(first, call("spawn"), flush=True)
sys.stdin.read()
"""


def test_no_orphan_and_no_warning_however_the_program_ends(sdk_url):
    def ends(how):
        servers = {"s": plain_server("stubborn") if how != "plainly" else plain_server()}
        if how == "plainly":
            servers |= {way: {"url": f"{sdk_url}/{way}"} for way in ("sse", "handshake", "mcp")}
        warnings = ["-X", "dev", "-W", "ignore:This process:DeprecationWarning"]
        command = [sys.executable, *warnings, "-c", PROGRAM, json.dumps(servers)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with running(command, **pipes) as program:
            pids = program.stdout.readline().split()
            assert len(pids) == 2, program.stderr.read()
            if isinstance(how, int):
                program.send_signal(how)
            errors = program.communicate()[1].decode()
        # In development mode asyncio also reports slow callbacks.
        errors = "".join(line for line in errors.splitlines() if not line.startswith("Executing"))
        assert errors == "" or how == signal.SIGINT
        asyncio.run(until(lambda: not any(alive(int(pid)) for pid in pids)))

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(ends, ["plainly", "stubbornly", signal.SIGINT, signal.SIGKILL]))


def test_a_program_without_servers_imports_no_client():
    program = (
        "import sys; from clientagent.testing import ScriptedProvider\n"
        "with ScriptedProvider('Hi').agent() as agent: agent.ask_sync('Hello')\n"
        "parts = ('clientagent.mcp', 'jsonrpc', 'native.children', 'native.redirect', 'json5')\n"
        "print([name for name in sys.modules if any(part in name for part in parts)])"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"

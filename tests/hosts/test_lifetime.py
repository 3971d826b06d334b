"""An agent works under any loop, thread and process, and leaves nothing behind."""

import asyncio
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clientagent import Agent, InputError, run_sync
from tests.support.server import Fake, sse, until
from tests.support.wires import CHAT, run

pytestmark = pytest.mark.native

posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs fork or signals.")


def echo(seen):
    return CHAT.reply(CHAT.said(seen.json)[-1][1])(seen)


def test_one_agent_serves_many_threads_and_loops(server):
    server.always, agent = echo, server.agent()
    methods = ["ask", "stream", "ask_sync", "stream_sync"] * 15
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda m, n: asyncio.run(run(agent, m, f"n {n}")), methods, range(60))
    assert [reply.text for reply in replies] == [f"n {n}" for n in range(60)]


def test_each_asyncio_run_takes_its_connection_with_it(server):
    server.always, agent = echo, server.agent()
    assert [asyncio.run(agent.ask(word)).text for word in "abc"] == ["a", "b", "c"]
    asyncio.run(until(lambda: not server.open, 3))


async def test_run_sync_blocks_on_any_awaitable_inside_a_loop():
    class Later:
        def __await__(self):
            return asyncio.sleep(0, 7).__await__()

    assert run_sync(asyncio.sleep(0, 7)) == run_sync(Later()) == 7
    with pytest.raises(TimeoutError):
        run_sync(asyncio.wait_for(asyncio.Event().wait(), 0))


async def test_run_sync_refuses_a_task_of_the_loop_that_it_would_stop():
    gathered = asyncio.gather(asyncio.sleep(0))
    with pytest.raises(InputError, match="async function"):
        run_sync(gathered)
    await gathered


@pytest.mark.parametrize("blocking", ["ask_sync", "stream_sync"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_handlers_exit_reaches_the_caller_and_breaks_nothing(fake, blocking, count):
    fake.answer(CHAT.reply(calls=[("c", "f", {})] * count), echo)
    agent = fake.agent()
    agent.register_tool("f", lambda: sys.exit(3))
    session = agent.create_session()
    with pytest.raises(SystemExit):
        asyncio.run(run(session, blocking))
    assert session.ask_sync("Ok").text == "Ok"


def countdown(seen):
    """Calls `deeper` with the prompt's number less one, and then repeats its result."""
    number = int(CHAT.said(seen.json)[0][1])
    if results := CHAT.results(seen.json):
        return CHAT.reply(f"{results[0]} up")(seen)
    calls = [("c", "deeper", {"n": number - 1})] if number else []
    return CHAT.reply("a b c", calls)(seen)


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("inner", ["ask", "stream"])
def test_blocking_calls_nest_inside_tools_from_many_threads(any_method, kind, inner):
    fake = Fake()
    fake.always, agent = countdown, fake.agent()

    def deeper(input):
        if inner == "ask":
            return agent.ask_sync(str(input["n"])).text
        stream = agent.stream(str(input["n"]))
        for _ in stream:
            time.sleep(0.001)
        return stream.reply.text

    async def deeper_on_the_loop(input):
        return deeper(input)

    agent.register_tool("deeper", deeper if kind == "sync" else deeper_on_the_loop)
    said = []

    def ask():
        said.append(asyncio.run(run(agent, any_method, "3")).text)

    threads = [threading.Thread(target=ask, daemon=True) for _ in range(6)]
    for thread in threads:
        thread.start()
    asyncio.run(until(lambda: len(said) == len(threads)))
    assert set(said) == {"a b c up up up"}


async def test_a_blocking_call_inside_a_listener_works(fake, any_method):
    fake.always, heard = echo, []
    agent = fake.agent(on_event=lambda event: heard.append(fake.agent().ask_sync(event.type).text))
    await run(agent, any_method)
    assert (heard[0], heard[-1]) == ("request:start", "request:end")


def alive(kind):
    gc.collect()
    return sum(type(thing) is kind for thing in gc.get_objects())


@pytest.mark.parametrize("blocking", [False, True])
async def test_breaking_out_of_many_streams_leaves_nothing(server, blocking):
    server.always, agent = sse(CHAT.unfinished("One"), "hang"), server.agent()
    run_sync(asyncio.sleep(0))
    tasks, threads = alive(asyncio.Task), threading.active_count()
    for _ in range(500):
        if blocking:
            for _ in agent.stream("Hi"):
                break
        else:
            async for _ in agent.stream("Hi"):
                break
    await until(lambda: not server.open and threading.active_count() <= threads)
    await until(lambda: alive(asyncio.Task) <= tasks + 2)


async def test_1000_agents_made_and_dropped_leave_nothing(server):
    server.always, before = echo, alive(Agent)
    for _ in range(1000):
        await server.agent().ask("Hi")
    assert server.connections == 1
    assert alive(Agent) <= before


def program(server, code):
    start = (
        "import asyncio, os, sys, time, clientagent\n"
        f"agent = clientagent.create_agent({json.dumps(server.profile())})\n"
    )
    command = [sys.executable, "-u", "-Wdefault", "-W", "ignore:This process", "-c", start + code]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


UNCLOSED = """
print(agent.ask_sync("blocking"))
print(asyncio.run(agent.ask("run")))
closed = asyncio.new_event_loop()
print(closed.run_until_complete(agent.ask("closed")))
closed.close()
async def first():
    global held
    held = aiter(agent.stream("hang"))
    return (await anext(held)).text
print(asyncio.run(first()))
chunks = iter(agent.stream("hang"))
print(next(chunks).text)
agent.stream("never read")
with clientagent.create_agent(agent.get_active_profile()) as other:
    print(other.ask_sync("with"))
"""


def echo_or_hang(seen):
    return sse(CHAT.unfinished("hang"), "hang") if b"hang" in seen.body else echo(seen)


def test_a_program_that_closes_nothing_exits_without_a_word(server):
    server.always = echo_or_hang
    out, errors = program(server, UNCLOSED).communicate(timeout=60)
    assert (out.split(), errors) == (["blocking", "run", "closed", "hang", "hang", "with"], "")


FORKED = """
agent.register_tool("f", lambda: "worker")
def both(word):
    worked = clientagent.run_sync(agent.run_tool("f"))
    print(agent.ask_sync(word), asyncio.run(agent.ask(word)), worked)
both("before")
if os.fork() == 0:
    both("child")
    sys.exit()
os.wait()
both("after")
"""


@posix
def test_an_agent_works_on_both_sides_of_a_fork(server):
    server.always = echo
    out, errors = program(server, FORKED).communicate(timeout=60)
    assert out.splitlines() == [f"{word} {word} worker" for word in ("before", "child", "after")]
    assert errors == ""
    # The parent's kept connection outlives the child, which opens its own.
    assert server.connections == 5


INTERRUPTED = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
session = agent.create_session()
agent.register_tool("f", lambda: print("in tool") or time.sleep(60))
for call in (session.ask_sync, lambda word: list(session.stream(word)), session.ask_sync):
    try:
        call("hang")
    except KeyboardInterrupt:
        print("stopped")
print(session.ask_sync("after"), len(session.get_history()))
"""


@posix
async def test_ctrl_c_closes_the_connection_and_leaves_the_session_usable(server):
    hang = sse(CHAT.unfinished("One"), "hang")
    server.answer(hang, hang, CHAT.reply(calls=[("c", "f", {})]), echo)
    with program(server, INTERRUPTED) as process:
        try:
            for count in (1, 2):
                await until(lambda count=count: len(server.requests) == count, 30)
                connections = server.open.copy()
                await asyncio.sleep(0.05)
                os.kill(process.pid, signal.SIGINT)
                assert process.stdout.readline() == "stopped\n"
                await until(lambda held=connections: not held & server.open)
            assert process.stdout.readline() == "in tool\n"
            os.kill(process.pid, signal.SIGINT)
            assert process.communicate(timeout=20) == ("stopped\nafter 2\n", "")
        finally:
            process.kill()


def test_importing_loads_nothing_heavy_and_starts_no_thread():
    code = (
        "import sys, threading, clientagent, clientagent.testing\n"
        "clientagent.create_agent('groq/m')\n"
        "print({'aiohttp', 'pydantic', 'rich'} & sys.modules.keys(), threading.active_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() 1\n"

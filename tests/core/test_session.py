"""A session's turns run in order, and each is kept whole or not at all."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clientagent import AbortController, AgentError, InputError, create_agent
from tests.support.server import plain, sse, until
from tests.support.wires import CHAT, WIRES, run, texts

CALL = [("call_1", "f", {})]


def contents(session):
    return [entry["content"] for entry in session.get_history()]


async def test_history_has_bare_prompts_and_one_answer_a_turn(fake, wire, any_method):
    fake.answer(wire.reply("Wait", CALL), wire.reply("Done"), wire.reply("Bye"))
    agent = fake.agent(wire)
    agent.register_tool("f", lambda input: "Seven")
    session = agent.create_session()
    await run(session, any_method, "First", context="Private")
    session.get_history()[0]["content"] = "Changed"
    assert session.get_history() == [
        {"role": "user", "content": "First"},
        {"role": "assistant", "content": "Done"},
    ]
    await run(session, any_method, "Second")
    body = fake.requests[-1].json
    assert [text for _, text in wire.said(body)] == ["First", "Wait", "Done", "Second"]
    assert wire.results(body) == ["Seven"]


async def test_sessions_and_their_agent_share_nothing(fake):
    fake.always, agent = CHAT.reply("Ok"), fake.agent()
    for asker in (agent.create_session(), agent, agent, agent.create_session()):
        await asker.ask("Hi")
        assert CHAT.said(fake.requests[-1].json) == [("user", "Hi")]


@pytest.mark.parametrize(
    "said",
    [{}, {"text": " \n"}, {"stop": "refusal"}, {"reasoning": "Hm", "signature": "s"}],
    ids=str,
)
async def test_an_empty_reply_leaves_a_history_that_is_accepted(fake, wire, method, said):
    session = fake.answer(wire.reply(**said), wire.reply("Ok")).agent(wire).create_session()
    await run(session, method)
    await run(session, method)
    assert contents(session) == ["Hi", said.get("text", ""), "Hi", "Ok"]


@pytest.mark.parametrize("mishap", ["error", "cut", "rounds", "abort", "cancel"])
async def test_a_turn_that_fails_leaves_no_trace(fake, wire, method, mishap):
    controller, agent = AbortController(), fake.agent(wire, max_rounds=2)
    session = agent.create_session()

    @agent.tool
    async def f():
        if mishap in ("abort", "cancel"):
            controller.abort() if mishap == "abort" else task.cancel()
            await asyncio.Event().wait()

    after = {"cut": sse(wire.unfinished("So"), "cut"), "rounds": wire.reply(calls=CALL)}
    fake.answer(wire.reply("Ok"), wire.reply("Wait", CALL), after.get(mishap, plain({}, 400)))
    await run(session, method, "First")
    task = asyncio.create_task(run(session, method, "Lost", signal=controller.signal))
    with pytest.raises(asyncio.CancelledError if mishap == "cancel" else AgentError):
        await task
    fake.script.clear()
    fake.answer(wire.reply("Bye"))
    await run(session, method, "Last")
    assert [turn[1] for turn in wire.turns(fake.requests[-1].json)] == ["First", "Ok", "Last"]
    assert contents(session) == ["First", "Ok", "Last", "Bye"]


@pytest.mark.parametrize("blocking", [False, pytest.param(True, marks=pytest.mark.native)])
async def test_after_a_break_the_session_is_free_and_unchanged(fake, wire, blocking):
    session = fake.answer(wire.reply("One two"), wire.reply("Ok")).agent(wire).create_session()
    if blocking:
        for _ in session.stream("Lost"):
            break
    else:
        async for _ in session.stream("Lost"):
            break
    await run(session, "ask_sync" if blocking else "ask")
    assert contents(session) == ["Hi", "Ok"]


def echo(seen):
    return sse([0.001, *CHAT.stream(CHAT.said(seen.json)[-1][1] + "!")])


async def test_turns_at_once_run_in_order(fake, method):
    fake.always, session = echo, fake.agent().create_session()
    await asyncio.gather(*(run(session, method, prompt) for prompt in "abc"))
    assert contents(session) == ["a", "a!", "b", "b!", "c", "c!"]
    assert [len(seen.json["messages"]) for seen in fake.requests] == [1, 3, 5]


@pytest.mark.native
def test_turns_from_many_threads_and_loops_never_mix(fake):
    fake.always, session = echo, fake.agent().create_session()
    methods = ["ask", "stream", "ask_sync", "stream_sync"] * 8
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda m, n: asyncio.run(run(session, m, str(n))), methods, range(32)))
    said = contents(session)
    assert said[1::2] == [f"{prompt}!" for prompt in said[::2]]
    assert [len(seen.json["messages"]) for seen in fake.requests] == list(range(1, 64, 2))


async def test_a_waiting_turn_can_be_aborted(fake):
    gate, controller = threading.Event(), AbortController()
    session = fake.answer(sse([gate, *CHAT.stream("A")]), echo).agent().create_session()
    calls = [session.ask("a"), session.ask("b", signal=controller.signal), session.ask("c")]
    first, second, third = map(asyncio.create_task, calls)
    await until(lambda: fake.requests)
    controller.abort()
    with pytest.raises(AgentError, match="aborted"):
        await second
    gate.set()
    await asyncio.gather(first, third)
    assert contents(session) == ["a", "A", "c", "c!"]


async def test_a_session_cleared_during_a_turn_stays_clear(fake, method):
    gate = threading.Event()
    session = fake.answer(echo, sse([gate, *CHAT.stream("B")]), echo).agent().create_session()
    await session.ask("a")
    running = asyncio.create_task(run(session, method, "b"))
    await until(lambda: len(fake.requests) == 2)
    session.clear()
    gate.set()
    assert (await running).text == "B"
    assert session.get_history() == []
    await session.ask("c")
    assert CHAT.said(fake.requests[-1].json) == [("user", "c")]


async def test_a_turn_waits_for_a_stream_that_nobody_is_reading(fake):
    session = fake.answer(CHAT.reply("One two"), echo).agent().create_session()
    chunks = aiter(session.stream("a"))
    await anext(chunks)
    await asyncio.create_task(session.ask("b"))
    assert await texts(chunks) == [" two"]
    assert contents(session) == ["a", "One two", "b", "b!"]


@pytest.mark.parametrize("inner", ["ask", "stream"])
async def test_a_tool_that_calls_its_own_session_gets_an_error(fake, any_method, inner):
    agent = fake.answer(CHAT.reply(calls=CALL), CHAT.reply("Ok")).agent()
    session = agent.create_session()
    agent.register_tool("f", lambda input: run(session, inner))
    [result] = (await run(session, any_method)).steps[0].tool_results
    assert result.is_error and "own turn" in result.content


@pytest.mark.native
@pytest.mark.parametrize("inner", ["ask", "ask_sync", "stream_sync"])
async def test_a_sync_tool_that_calls_its_own_session_gets_an_error(fake, any_method, inner):
    agent = fake.answer(CHAT.reply(calls=CALL), CHAT.reply("Ok")).agent()
    session = agent.create_session()
    agent.register_tool("f", lambda input: asyncio.run(run(session, inner)))
    [result] = (await run(session, any_method)).steps[0].tool_results
    assert result.is_error and "own turn" in result.content


async def test_a_call_from_the_loop_over_the_sessions_stream_is_an_error(fake, any_method):
    session = fake.answer(CHAT.reply("One two")).agent().create_session()
    async for _ in session.stream("a"):
        with pytest.raises(InputError, match="own turn"):
            await run(session, any_method)
    assert contents(session) == ["a", "One two"]


@pytest.mark.native
@pytest.mark.parametrize("inner", ["ask_sync", "stream_sync"])
async def test_a_call_from_the_loop_over_a_blocking_stream_is_an_error(fake, inner):
    session = fake.answer(CHAT.reply("One two")).agent().create_session()
    for _ in session.stream("a"):
        with pytest.raises(InputError, match="own turn"):
            await run(session, inner)
    assert contents(session) == ["a", "One two"]


async def test_a_listener_may_go_on_with_the_session_once_the_turn_has_ended(fake):
    async def listener(event):
        if event.type == "request:end" and event.payload["prompt"] == "a":
            await session.ask("b")

    fake.always, session = echo, fake.agent(on_event=listener).create_session()
    await session.ask("a")
    assert contents(session) == ["a", "a!", "b", "b!"]


@pytest.mark.parametrize("other", WIRES.values(), ids=WIRES)
async def test_a_signature_goes_back_to_its_issuer_alone(fake, wire, other, method):
    agent = create_agent(storage_type="memory", transport=fake)
    agent.save_profile("issuer", fake.profile(wire))
    agent.save_profile("other", fake.profile(other, base_url="https://other.invalid/v1"))
    agent.register_tool("f", lambda input: "Seven")
    session = agent.create_session()
    signed = wire.reply(calls=[("odd.id:" * 9, "f", {})], reasoning="Mull", signature="SIG+/=")
    fake.answer(signed, plain(wire.plain("A")), other.reply("B"), plain(wire.plain("C")))
    for id in ("issuer", "other", "issuer"):
        agent.set_active_profile(id)
        await run(session, method)
    assert [b"SIG+/=" in seen.body for seen in fake.requests] == [False, True, False, True]
    assert b"Mull" not in fake.requests[2].body
    assert other.results(fake.requests[2].json) == ["Seven"]


SIGNED = {"extra_content": {"google": {"thought_signature": "SIG"}}}


@pytest.mark.parametrize(
    ("on_message", "on_call"), [({"reasoning_content": "SIG"}, {}), ({}, SIGNED), (SIGNED, {})]
)
@pytest.mark.parametrize("form", ["message", "delta"])
async def test_chats_own_kinds_of_state_go_back_untouched(fake, form, on_message, on_call):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}, **on_call}
    message = {"role": "assistant", "content": None, "tool_calls": [call], **on_message}
    payload = {"choices": [{form: message, "finish_reason": "tool_calls"}]}
    fake.always = CHAT.reply("Ok")
    agent = fake.answer(plain(payload) if form == "message" else sse([payload])).agent()
    session = agent.create_session()
    await session.ask("Hi")
    assert fake.requests[1].json["messages"][1] == message
    agent.save_profile("other", fake.profile(base_url="https://other.invalid"))
    agent.set_active_profile("other")
    await session.ask("Hi")
    assert b"SIG" not in fake.requests[2].body

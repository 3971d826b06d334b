"""A stream is read once, as its bytes arrive, and closes when its reader stops."""

import asyncio
import gc
import threading
from contextlib import aclosing

import pytest

from clientagent import AbortController, AbortError, InputError
from tests.support.server import sse, until
from tests.support.wires import CHAT, run, texts


async def test_a_chunk_is_yielded_as_soon_as_its_bytes_arrive(fake, wire):
    gate, first = threading.Event(), wire.unfinished("One")
    fake.answer(sse([*first, gate, *wire.stream("One two")[len(first) :]]))
    stream = fake.agent(wire).stream("Hi")
    chunks = aiter(stream)
    assert (await anext(chunks)).text == "One"
    assert stream.reply is None
    gate.set()
    assert await texts(chunks) == [" two"]
    assert stream.reply.text == "One two"


@pytest.mark.parametrize(
    ("rounds", "chunks"),
    [
        (["A", "B"], ["A", "\n\n", "B"]),
        (["", "B"], ["B"]),
        (["A", ""], ["A"]),
        (["A", "", "B"], ["A", "\n\n", "B"]),
    ],
)
async def test_a_blank_line_stands_between_rounds_with_text(fake, wire, rounds, chunks):
    fake.answer(*(wire.reply(text, [("c", "f", {})]) for text in rounds[:-1]))
    stream = fake.answer(wire.reply(rounds[-1])).agent(wire).stream("Hi")
    assert await texts(stream) == chunks
    assert stream.reply.text == rounds[-1]


async def test_events_yields_everything_in_order(fake, wire):
    fake.answer(wire.reply("A", [("c", "f", {"n": 1})], reasoning="Hm"), wire.reply("B"))
    agent = fake.agent(wire)
    agent.register_tool("f", lambda input: "Seven")
    thought, first, call, result, *rest = [event async for event in agent.stream("Hi").events()]
    assert [(e.type, e.text) for e in (thought, first)] == [("reasoning", "Hm"), ("text", "A")]
    assert (call.type, call.name, call.arguments) == ("tool_call", "f", {"n": 1})
    assert (result.type, result.call_id, result.content) == ("tool_result", call.id, "Seven")
    assert [event.text for event in rest] == ["\n\n", "B"]


async def test_a_stream_sends_nothing_until_it_is_read_and_is_read_once(fake):
    stream = fake.answer(CHAT.reply("Ok")).agent().stream("Hi")
    await asyncio.sleep(0)
    assert not fake.requests
    await texts(stream)
    for again in (stream, stream.events()):
        with pytest.raises(InputError, match="once"):
            await texts(again)
    assert len(fake.requests) == 1


async def test_no_chunk_follows_an_abort(fake):
    controller, seen = AbortController(), []
    stream = fake.answer(CHAT.reply("One two three")).agent().stream("Hi", signal=controller.signal)
    with pytest.raises(AbortError):
        async for chunk in stream:
            seen.append(chunk.text)
            controller.abort()
    assert (seen, stream.reply) == (["One"], None)


async def test_after_a_break_no_tool_runs_and_listeners_are_told(fake, wire):
    events, ran = [], []
    agent = fake.answer(wire.reply("One two", [("c", "f", {})])).agent(wire, on_event=events.append)
    agent.register_tool("f", lambda input: ran.append(input))
    async for _ in agent.stream("Hi"):
        await asyncio.sleep(0.01)
        break
    await until(lambda: events[-1].type == "request:error")
    assert (ran, len(fake.requests)) == ([], 1)


async def test_a_stream_closed_by_another_task_does_not_look_whole(fake):
    stream, seen = fake.answer(sse(CHAT.unfinished("One"), "hang")).agent().stream("Hi"), []
    reading = asyncio.create_task(texts(stream, seen))
    await until(lambda: seen)
    await stream.aclose()
    await reading
    assert stream.reply is None


async def test_two_tasks_that_wait_on_one_iterator_do_not_hang(fake):
    chunks = aiter(fake.answer(sse([0.01, *CHAT.stream("One two")])).agent().stream("Hi"))
    both = asyncio.gather(anext(chunks), anext(chunks), return_exceptions=True)
    first, second = await asyncio.wait_for(both, 2)
    assert first.text == "One"
    assert isinstance(second, InputError)


async def test_reading_on_after_a_timeout_finds_an_error_and_no_end(fake):
    chunks = aiter(fake.answer(sse(CHAT.unfinished("One"), "hang")).agent().stream("Hi"))
    await anext(chunks)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(chunks), 0.01)
    with pytest.raises(AbortError):
        await anext(chunks)


async def by_break(stream):
    async for _ in stream:
        break


async def by_blocking_break(stream):
    for _ in stream:
        break


async def by_with(stream):
    async with stream:
        held = aiter(stream)
        await anext(held)
    return held


async def by_aclosing(stream):
    async with aclosing(stream.events()) as events:
        held = aiter(events)
        await anext(held)
    return held


async def by_cancel(stream):
    seen = []
    task = asyncio.create_task(texts(stream, seen))
    await until(lambda: seen)
    task.cancel()
    return task


@pytest.mark.parametrize("stop", [by_break, by_blocking_break, by_with, by_aclosing, by_cancel])
async def test_stopping_closes_the_connection_at_once(server, wire, stop):
    stream = server.answer(sse(wire.unfinished("One"), "hang")).agent(wire).stream("Hi")
    gc.disable()
    try:
        _held = await stop(stream)
        await until(lambda: not server.open, 3)
    finally:
        gc.enable()
    assert (server.connections, stream.reply) == (1, None)


async def test_an_abort_from_another_thread_closes_the_connection(server, any_method):
    controller = AbortController()

    def hang(_):
        threading.Timer(0.02, controller.abort).start()
        return sse(CHAT.unfinished("One"), "hang")

    with pytest.raises(AbortError):
        await run(server.answer(hang).agent(), any_method, signal=controller.signal)
    await until(lambda: not server.open, 3)


async def test_a_reader_that_lags_holds_the_server_back(server):
    first, word, *rest = sse(CHAT.stream("x" * 1000)).reads
    server.answer(sse([first, *[word * 100] * 400, *rest]))
    chunks = aiter(server.agent().stream("Hi"))
    await anext(chunks)
    await asyncio.sleep(0.3)
    assert server.sent < 20_000_000
    assert len(await texts(chunks)) == 39_999

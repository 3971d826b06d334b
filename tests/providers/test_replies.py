"""A reply that looks whole is whole, and one that is whole is accepted."""

import copy
import json

import pytest

from clientagent import AgentError, BadReplyError, CutOffError, ProviderError
from tests.support.server import Response, body_of, plain, sse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, run, texts


def delta(content=None, finish=None, **more):
    return {"choices": [{"delta": {"content": content, **more}, "finish_reason": finish}]}


async def test_a_reply_has_its_text_reasoning_usage_and_payload(fake, wire, any_method):
    fake.answer(wire.reply("  Hello there\n", reasoning="Let me see", signature="sig"))
    reply = await run(fake.agent(wire), any_method)
    assert (reply.text, reply.reasoning) == ("  Hello there\n", "Let me see")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 5)
    assert (reply.stop_reason, len(reply.steps), reply.output) == ("end", 1, None)
    assert isinstance(reply.raw, dict)


async def test_raw_is_the_providers_payload(fake, wire):
    fake.answer(plain(wire.plain("Hello")), wire.reply("Hello"))
    agent = fake.agent(wire)
    assert (await agent.ask("Hi")).raw == wire.plain("Hello")
    [chunk] = [chunk async for chunk in agent.stream("Hi")]
    assert chunk.raw == wire.unfinished("Hello")[-1]
    assert chunk.delta == chunk.text == "Hello"


async def test_what_is_not_reported_is_empty(fake, wire):
    payload = {key: value for key, value in wire.plain("Hello").items() if "usage" not in key}
    reply = await fake.answer(plain(payload)).agent(wire).ask("Hi")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (None, None)
    assert reply.reasoning == ""


@pytest.mark.parametrize("stop", ["length", "refusal"])
@pytest.mark.parametrize("text", ["So far", ""])
async def test_stop_reason_tells_of_a_limit_or_filter(fake, wire, method, stop, text):
    reply = await run(fake.answer(wire.reply(text, stop=stop)).agent(wire), method)
    assert (reply.text, reply.stop_reason) == (text, stop)


@pytest.mark.parametrize("end", ["clean", "cut"])
async def test_a_stream_that_ends_early_yields_its_text_and_fails(fake, wire, end):
    fake.answer(sse(wire.unfinished("One two"), end))
    stream, seen = fake.agent(wire).stream("Hi"), []
    with pytest.raises(CutOffError) as caught:
        await texts(stream, seen)
    assert "".join(seen) == caught.value.text == "One two"
    assert stream.reply is None
    assert len(fake.requests) == 1


@pytest.mark.parametrize("end", ["clean", "cut"])
async def test_a_cut_reaches_every_kind_of_caller_over_a_socket(server, wire, any_method, end):
    server.answer(sse(wire.unfinished("One two"), end))
    with pytest.raises(CutOffError) as caught:
        await run(server.agent(wire), any_method)
    assert caught.value.text == "One two"


async def test_a_plain_reply_cut_at_any_byte_fails(fake, wire):
    body, agent = json.dumps(wire.plain("Hello")).encode(), fake.agent(wire)
    for length in range(len(body)):
        fake.answer(Response([body[:length]]))
        with pytest.raises(CutOffError):
            await agent.ask("Hi")


@pytest.mark.parametrize("end", ["cut", "hang"])
async def test_what_the_connection_does_after_the_last_event_is_no_fault(fake, wire, end):
    fake.answer(sse(wire.stream("All here"), end))
    assert (await run(fake.agent(wire, timeout=0.01), "stream")).text == "All here"


ERROR_FRAMES = {
    "data": lambda error: b"data: %b\n\n" % json.dumps(error).encode(),
    "named": lambda error: b"event: error\ndata: %b\n\n" % json.dumps(error).encode(),
    "words": lambda _: b"event: error\ndata: It broke\n\n",
    "message": lambda _: b'event: error\ndata: {"message": "It broke"}\n\n',
    "string": lambda _: b'data: {"error": "It broke"}\n\n',
    "list": lambda _: b'data: [{"error": {"message": "It broke"}}]\n\n',
    "object": lambda _: b'data: {"object": "error", "message": "It broke"}\n\n',
    "field": lambda _: b'error: {"message": "It broke", "code": 400}\n\n',
    "bare": lambda _: json.dumps({"error": {"message": "It broke"}}, indent=2).encode(),
}


@pytest.mark.parametrize("frame", ERROR_FRAMES.values(), ids=ERROR_FRAMES)
@pytest.mark.parametrize("after", [[], [b"\n\n", "[DONE]"]], ids=["closed", "done"])
async def test_an_error_inside_a_stream_has_the_providers_words(fake, wire, frame, after):
    fake.answer(sse([*wire.unfinished("One two"), frame(wire.error), *after]))
    seen = []
    with pytest.raises(ProviderError, match="It broke") as caught:
        await texts(fake.agent(wire).stream("Hi"), seen)
    assert "".join(seen) == caught.value.text == "One two"
    assert caught.value.status is None


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"error": {"message": "It broke"}}, "It broke"),
        ({"error": "It broke"}, "It broke"),
        ([{"error": {"message": "It broke"}}], "It broke"),
        ({"choices": None, "message": "It broke"}, "It broke"),
        ({"code": 1001, "msg": "It broke", "success": False}, "It broke"),
        ({"choices": []}, "choices"),
        ({"choices": [{}]}, "choices"),
        ({}, "base_url"),
        ([], "base_url"),
        (b"null", "base_url"),
        (b"OK", "OK"),
        (b"Ollama is running", "Ollama is running"),
        (b"<!DOCTYPE html><style>p{}</style><h1>Sign in to the Wi-Fi</h1>", "Sign in to the Wi-Fi"),
        (b"data: [DONE]\n\n", "base_url"),
        (b"\x89PNG\r\n\x1a\n\0\0", "base_url"),
    ],
)
async def test_status_200_without_a_reply_is_an_error(fake, wire, method, body, words):
    with pytest.raises(ProviderError, match=words):
        await run(fake.answer(plain(body)).agent(wire), method)


async def test_the_reply_of_another_wire_is_an_error(fake, wire, method):
    for other in {CHAT, RESPONSES, ANTHROPIC, GEMINI} - {wire}:
        fake.answer(sse(other.stream("Hello")) if method == "stream" else plain(other.plain("Hi")))
        with pytest.raises(AgentError):
            await run(fake.agent(wire), method)


async def test_a_garbled_event_leaves_no_silent_hole(fake, wire):
    reads = sse(wire.stream("One two three")).reads
    at = next(i for i, read in enumerate(reads) if b" two" in read)
    reads[at] = reads[at][:30] + b"\n\n"
    with pytest.raises(BadReplyError):
        await run(fake.answer(Response(reads)).agent(wire), "stream")


async def test_unknown_events_are_passed_over(fake, wire):
    noise = [{"type": "novelty", "novelty": [1]}, {}, {"error": None}, "null", "7"]
    events = [each for event in wire.stream("One two") for each in (*noise, event)]
    assert (await run(fake.answer(sse(events)).agent(wire), "stream")).text == "One two"


NULLS = {"role": None, "tool_calls": None, "refusal": None, "reasoning": None, "audio": None}
TEXT_DELTA = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi"}}
WHOLE = {
    "no-done": (CHAT, sse([delta("Hi"), delta(finish="stop")])),
    "no-finish": (CHAT, sse([delta("Hi"), "[DONE]"])),
    "no-choices": (CHAT, sse([{"choices": []}, delta("Hi", "stop"), {"choices": None}])),
    "nulls": (CHAT, sse([delta("Hi", **NULLS) | {"usage": None}, delta(finish="stop")])),
    "null-delta": (CHAT, sse([delta("Hi"), {"choices": [{"delta": None}]}, "[DONE]"])),
    "after-done": (CHAT, sse([delta("Hi"), "[DONE]", delta("No"), b"junk"])),
    "chat": (CHAT, plain({"choices": [{"message": {"content": "Hi", **NULLS}}]})),
    "only-deltas": (ANTHROPIC, sse([TEXT_DELTA, {"type": "message_stop"}])),
    "anthropic": (ANTHROPIC, plain({"content": [{"type": "text", "text": "Hi"}], "usage": None})),
    "gemini": (GEMINI, plain({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]})),
    "gemini-array": (GEMINI, plain(GEMINI.stream("Hi"))),
    "responses": (RESPONSES, plain({"output": RESPONSES.plain("Hi")["output"]})),
    "empty-output": (
        RESPONSES,
        sse([*RESPONSES.unfinished("Hi"), {"type": "response.completed", "response": {}}]),
    ),
}


@pytest.mark.parametrize(("wire", "response"), WHOLE.values(), ids=WHOLE)
async def test_a_whole_reply_in_a_loose_form_succeeds(fake, wire, method, response):
    reply = await run(fake.answer(response).agent(wire), method)
    assert (reply.text, reply.stop_reason) == ("Hi", "end")


async def test_a_server_that_ignores_stream_gives_one_chunk(fake, wire):
    fake.answer(plain(wire.plain("One two three", reasoning="Hm")))
    assert await texts(fake.agent(wire).stream("Hi")) == ["One two three"]


async def test_a_server_that_always_streams_answers_ask(fake, wire):
    fake.answer(Response([body_of(wire.stream("One two"))]))
    assert (await fake.agent(wire).ask("Hi")).text == "One two"


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"finish_reason": "abort"}, "abort"),
        ({"finish_reason": "insufficient_system_resource"}, "insufficient_system_resource"),
        ({"error": {"message": "It broke"}}, "It broke"),
        ({"delta": {"content": ""}, "error": {"message": "It broke"}}, "It broke"),
    ],
)
async def test_a_choice_that_the_server_gave_up_is_an_error_and_runs_no_tool(fake, choice, words):
    begun = delta("One", tool_calls=[{"id": "a", "function": {"name": "wipe", "arguments": ""}}])
    agent, ran = fake.answer(sse([begun, {"choices": [choice]}, "[DONE]"])).agent(), []
    agent.register_tool("wipe", lambda: ran.append(True))
    with pytest.raises(ProviderError, match=words) as caught:
        await run(agent, "stream")
    assert (caught.value.text, ran) == ("One", [])


async def test_a_failed_response_is_an_error(fake, method):
    failed = {"status": "failed", "error": {"message": "It broke"}, "output": []}
    for response in (plain(failed), sse([{"type": "response.failed", "response": failed}])):
        with pytest.raises(ProviderError, match="It broke"):
            await run(fake.answer(response).agent(RESPONSES), method)


def mutations(value):
    """Copies of a JSON value, each with one node replaced by a value of another shape."""
    yield from (None, 7, "x", [], [None], {"x": []})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for replacement in mutations(value[key]):
                mutant = copy.copy(value)
                mutant[key] = replacement
                yield mutant


async def test_json_of_any_shape_gives_text_or_an_agent_error(fake, wire, method):
    said = {"text": "Hi", "calls": [("c1", "echo", {"a": 1})], "reasoning": "Hm", "signature": "s"}
    agent = fake.agent(wire, max_retries=0)
    fake.always = plain(wire.plain("Done"))
    whole = wire.plain(**said) if method == "ask" else wire.stream(**said)
    for mutant in mutations(whole):
        if method == "ask" or not isinstance(mutant, list):
            fake.answer(plain(mutant))
        else:
            fake.answer(sse(event if event == "[DONE]" else json.dumps(event) for event in mutant))
        try:
            reply = await run(agent, method)
        except AgentError as error:
            assert isinstance(error.text, str), mutant
        else:
            assert all(isinstance(s.text + s.reasoning, str) for s in reply.steps), mutant

"""Replies that real providers sent, split at random bytes, through the public API."""

import random

import pytest

from clientagent import ProviderError
from tests.support.server import Fake, Response, plain, split
from tests.support.shared import need, recorded
from tests.support.wires import WIRES


@pytest.mark.parametrize("case", recorded(*(f"{name}.jsonl" for name in WIRES)))
async def test_a_recorded_reply_gives_what_is_expected(case):
    need(case)
    wire, expect, response = WIRES[case["wire"]], case["expect"], case["response"]
    reads = split(response["body"].encode(), random.Random(case["id"]), most=200)
    fake = Fake().answer(Response(reads, response["status"], response["headers"]))
    fake.always = plain(wire.plain("Done"))
    agent = fake.agent(wire, {"model": case["model"]}, max_retries=0)
    ran = []
    for name in {call["name"] for call in expect["tool_calls"]}:

        async def handler(input, name=name):
            ran.append({"name": name, "arguments": input})

        agent.register_tool(name, handler, parameters={"type": "object"})

    seen = {"text": "", "reasoning": ""}
    try:
        if case["stream"]:
            stream = agent.stream("Hi")
            async for event in stream.events():
                if event.type in seen and not ran:
                    seen[event.type] += event.text
            reply = stream.reply
        else:
            reply = await agent.ask("Hi")
    except ProviderError as error:
        assert expect["error"], error
        assert expect["error"]["message"] in str(error)
        assert error.status == expect["error"]["status"]
        assert seen == {"text": expect["text"], "reasoning": expect["reasoning"]}
        assert error.text == expect["text"]
        return

    assert not expect["error"]
    step = reply.steps[0]
    said = {"text": expect["text"] + expect.get("refusal", ""), "reasoning": expect["reasoning"]}
    assert {"text": step.text, "reasoning": step.reasoning} == said
    assert not case["stream"] or seen == said
    assert ran == expect["tool_calls"]
    assert step.usage.counts[:2] == (expect["input_tokens"], expect["output_tokens"])
    assert ("tool_calls" if ran else reply.stop_reason) == expect["stop"]
    sent_back = fake.requests[-1].body.decode()
    assert all(echo in sent_back for echo in expect["echo"])
    assert all(a in sent_back or b in sent_back for a, b in expect.get("echo_any", ()))

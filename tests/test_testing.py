"""The scripted provider that users test their apps with."""

import pytest

from clientagent import BadKeyError, CutOffError, Usage
from clientagent.testing import Answer, Failure, ScriptedProvider, call
from tests.support.wires import run, texts


async def test_a_script_drives_a_tool_round_and_keeps_the_requests(any_method, home):
    calls = [call("greet", name="Ada"), call("greet", name="Ada")]
    provider = ScriptedProvider(call("greet", name="Bo"), calls, "All greeted.")
    agent = provider.agent()
    agent.register_tool("greet", lambda input: f"Hello {input['name']}")
    assert (await run(agent, any_method)).text == "All greeted."
    said = [m["content"] for m in provider.requests[-1]["messages"] if m["role"] == "tool"]
    assert said == ["Hello Bo", "Hello Ada", "Hello Ada"]
    assert not provider.script
    agent.save_profile("p", provider.profile)
    assert not home.exists()


async def test_text_streams_word_by_word():
    stream = ScriptedProvider(" One  two\n").agent().stream("Hi")
    assert await texts(stream) == [" One", "  two", "\n"]


@pytest.mark.parametrize("stop", ["end", "length", "refusal", "other"])
async def test_an_answer_sets_every_part_of_a_reply(method, stop):
    answer = Answer("Yes", reasoning="Let me see", stop_reason=stop, usage=Usage(3, 4))
    reply = await run(ScriptedProvider(answer).agent(), method)
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("Yes", "Let me see", stop)
    assert reply.usage == Usage(3, 4)


async def test_a_line_may_be_a_function_of_the_request(method):
    provider = ScriptedProvider(lambda request: request["messages"][-1]["content"].upper())
    assert (await run(provider.agent(), method, "quiet")).text == "QUIET"


async def test_failures_are_those_of_a_real_provider(method):
    script = [Failure(503), "Ok", Failure(401, "Revoked"), Answer("So far", cut_off=True)]
    agent = ScriptedProvider(*script).agent()
    assert (await run(agent, method)).text == "Ok"
    with pytest.raises(BadKeyError, match="Revoked"):
        await run(agent, method)
    with pytest.raises(CutOffError):
        await run(agent, method)


async def test_a_script_that_runs_out_fails_the_test(any_method):
    with pytest.raises(AssertionError, match="request 1"):
        await run(ScriptedProvider().agent(), any_method)


@pytest.mark.parametrize("line", [{"city": "Oslo"}, ["a"], None, 7])
async def test_a_line_of_another_kind_is_named(line):
    with pytest.raises(TypeError, match="script"):
        await ScriptedProvider(line).agent().ask("Hi")

"""Three wires against a real llama.cpp server."""

from dataclasses import asdict, dataclass
from typing import Literal

import pytest

from clientagent import create_agent
from clientagent.errors import BadKeyError, ContextTooLongError, OutputError
from tests.support.llama import MODEL, llama_server
from tests.support.wires import run


@pytest.fixture(scope="module")
def server():
    with llama_server() as running:
        yield running


@pytest.fixture(params=["openai-compatible", "openai-responses", "anthropic-native"])
def agent_with(request, server):
    def make(**changes):
        profile = {
            "provider": "llama",
            "provider_type": request.param,
            "base_url": server.base_url,
            "api_key": server.api_key,
            "model": MODEL,
            "temperature": 0,
            "max_tokens": 60,
        }
        return create_agent(profile=profile | changes, storage_type="memory")

    return make


@pytest.fixture(params=["plain", "streamed"])
def ask(request):
    async def streamed(agent, prompt):
        stream = agent.stream(prompt)
        chunks = [chunk.text async for chunk in stream]
        assert len(chunks) > 1
        assert "".join(chunks).endswith(stream.reply.text)
        return stream.reply

    return streamed if request.param == "streamed" else lambda agent, prompt: agent.ask(prompt)


async def test_a_question_is_answered(agent_with, ask):
    async with agent_with() as agent:
        reply = await ask(agent, "What is the capital of France?")
    assert "Paris" in reply.text
    assert reply.stop_reason == "end"
    assert reply.usage.input_tokens > reply.usage.output_tokens > 0


async def test_a_tool_runs_and_its_result_reaches_the_answer(agent_with, ask):
    cities = []

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "snowy"

    async with agent_with() as agent:
        agent.tool(get_weather)
        reply = await ask(agent, "What is the weather in Oslo?")
    assert cities == ["Oslo"]
    assert "snowy" in reply.text
    assert len(reply.steps) == 2
    assert reply.stop_reason == "end"


async def test_a_reply_cut_by_max_tokens_says_so(agent_with, ask):
    async with agent_with(max_tokens=4) as agent:
        reply = await ask(agent, "Tell me a long story about a dragon.")
    assert reply.usage.output_tokens == 4
    assert reply.stop_reason == "length"


async def test_a_prompt_past_the_context_is_refused(agent_with, ask):
    async with agent_with() as agent:
        with pytest.raises(ContextTooLongError):
            await ask(agent, "word " * 9000)


async def test_a_wrong_key_is_refused(agent_with):
    async with agent_with(api_key="wrong") as agent:
        with pytest.raises(BadKeyError):
            await agent.ask("Hello")


@dataclass
class Capital:
    city: Literal["Lima", "Paris", "Rome"]
    is_in_europe: bool


@pytest.mark.parametrize("method", ["ask", "stream"])
async def test_a_typed_answer(server, method):
    profile = {"provider": "llama.cpp", "model": MODEL, "temperature": 0, **asdict(server)}
    reply = await run(create_agent(profile), method, "The capital of France?", output=Capital)
    assert isinstance(reply.output, Capital) and len(reply.steps) == 1


async def test_a_forced_call_that_the_server_does_not_make_is_no_success(agent_with):
    agent = agent_with(max_tokens=8)
    agent.register_tool("get_weather", lambda city: "snowy")
    with pytest.raises(OutputError, match="tool_choice"):
        await agent.ask("What is the weather in Oslo?", output=bool, tool_choice="get_weather")


async def test_its_models_are_listed_and_the_doctor_tells_a_bad_key(agent_with):
    [model] = await agent_with().list_models()
    assert "smollm2" in model.id.lower()
    assert (await agent_with().check()).ok
    assert (await agent_with(api_key="wrong").check()).cause == "bad_key"

from pydantic_ai import Agent, BinaryContent, NativeOutput
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from bench.clients.openai_sdk import client
from bench.workload import MODEL, PROMPT, image, table


def _agent(url, **options):
    provider = OpenAIProvider(openai_client=client(url))
    return Agent(OpenAIChatModel(MODEL, provider=provider), **options)


def _asking(agent, prompt=lambda: PROMPT):
    async def call():
        return (await agent.run(prompt())).output

    return call


def ask(url, functions=(), **_):
    return _asking(_agent(url, tools=functions))


def stream(url, **_):
    agent = _agent(url)

    async def call():
        async with agent.run_stream(PROMPT) as run:
            return "".join([text async for text in run.stream_text(delta=True, debounce_by=None)])

    return call


def converse(url, history):
    agent = _agent(url)
    messages = [
        ModelRequest([UserPromptPart(m["content"])])
        if m["role"] == "user"
        else ModelResponse([TextPart(m["content"])])
        for m in history
    ]

    async def call():
        run = await agent.run(PROMPT, message_history=messages)
        messages.extend(run.new_messages())
        return run.output

    return call


def attach(url):
    return _asking(_agent(url), lambda: [PROMPT, BinaryContent(image(), media_type="image/png")])


def typed(url):
    return _asking(_agent(url, output_type=NativeOutput(table())))

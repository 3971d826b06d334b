from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

from bench.clients.openai_sdk import client
from bench.workload import MODEL, PROMPT

set_tracing_disabled(True)


def _agent(url, functions=()):
    model = OpenAIChatCompletionsModel(MODEL, client(url))
    return Agent("bench", model=model, tools=[function_tool(function) for function in functions])


def ask(url, functions=(), **_):
    agent = _agent(url, functions)

    async def call():
        return (await Runner.run(agent, PROMPT)).final_output

    return call


def stream(url, **_):
    agent = _agent(url)

    async def call():
        events = Runner.run_streamed(agent, PROMPT).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join([data.delta for data in raw if data.type == "response.output_text.delta"])

    return call

import json

from bench.workload import MODEL, PROMPT, image, table
from clientagent import create_agent

WIRES = {
    "chat": "openai-compatible",
    "responses": "openai-responses",
    "messages": "anthropic-native",
    "gemini": "google-native",
}


def _agent(url, wire="chat", stored=False, listener=False):
    profile = {"provider": "bench", "provider_type": WIRES[wire], "model": MODEL, "api_key": "key"}
    profile["base_url"] = f"{url}/v1"
    if stored:
        create_agent().save_profile("bench", profile)
    on_event = (lambda event: None) if listener else None
    return create_agent("bench" if stored else profile, on_event=on_event)


def ask(url, functions=(), **settings):
    agent = _agent(url, **settings)
    for function in functions:
        agent.tool(function)

    async def call():
        return (await agent.ask(PROMPT)).text

    return call


def stream(url, **settings):
    agent = _agent(url, **settings)

    async def call():
        return "".join([chunk.text async for chunk in agent.stream(PROMPT)])

    return call


def ask_blocking(url):
    agent = _agent(url)
    return lambda: agent.ask_sync(PROMPT).text


def stream_blocking(url):
    agent = _agent(url)
    return lambda: "".join([chunk.text for chunk in agent.stream(PROMPT)])


def converse(url, history):
    agent = _agent(url)
    messages = [
        {
            "role": m["role"],
            "issuer": "",
            "parts": [{"type": "text", "text": m["content"], "state": None}],
        }
        for m in history
    ]
    session = agent.create_session(
        json.loads(agent.create_session().to_json()) | {"messages": messages}
    )

    async def call():
        return (await session.ask(PROMPT)).text

    return call


def attach(url):
    agent = _agent(url)

    async def call():
        return (await agent.ask(PROMPT, attachments=[image()])).text

    return call


def typed(url):
    agent = _agent(url)

    async def call():
        return (await agent.ask(PROMPT, output=table())).output

    return call

import os
from functools import partial

import openai

from bench.clients import completions
from bench.workload import MODEL, PROMPT, table


def client(url):
    aiohttp = openai.DefaultAioHttpClient() if os.environ.get("BENCH_AIOHTTP") else None
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="key", http_client=aiohttp)


def _create(url):
    return partial(client(url).chat.completions.create, model=MODEL)


def _create_blocking(url):
    blocking = openai.OpenAI(base_url=f"{url}/v1", api_key="key")
    return partial(blocking.chat.completions.create, model=MODEL)


def ask(url, wire="chat", functions=(), **_):
    if wire == "chat":
        return completions.ask(_create(url), functions)
    responses = client(url).responses

    async def call():
        return (await responses.create(model=MODEL, input=PROMPT)).output_text

    return call


def stream(url, wire="chat", **_):
    if wire == "chat":
        return completions.stream(_create(url))
    responses = client(url).responses

    async def call():
        events = await responses.create(model=MODEL, input=PROMPT, stream=True)
        return "".join([e.delta async for e in events if e.type == "response.output_text.delta"])

    return call


def ask_blocking(url):
    return completions.ask_blocking(_create_blocking(url))


def stream_blocking(url):
    return completions.stream_blocking(_create_blocking(url))


def converse(url, history):
    return completions.converse(_create(url), history)


def attach(url):
    return completions.attach(_create(url))


def typed(url):
    parse = client(url).chat.completions.parse

    async def call():
        reply = await parse(model=MODEL, messages=completions.ASKED, response_format=table())
        return reply.choices[0].message.parsed

    return call

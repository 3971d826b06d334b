from functools import partial

import anthropic

from bench.workload import PROMPT


def _create(url):
    http = anthropic.DefaultAioHttpClient()
    client = anthropic.AsyncAnthropic(base_url=url, api_key="key", http_client=http)
    asked = [{"role": "user", "content": PROMPT}]
    return partial(client.messages.create, model="claude", max_tokens=4096, messages=asked)


def ask(url, wire):
    create = _create(url)

    async def call():
        return (await create()).content[0].text

    return call


def stream(url, wire):
    create = _create(url)

    async def call():
        events = await create(stream=True)
        return "".join([e.delta.text async for e in events if e.type == "content_block_delta"])

    return call

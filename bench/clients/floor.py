"""Bare aiohttp and json, with no retries, checks or errors."""

import asyncio
import base64
import json
import queue
import threading
from functools import partial

import aiohttp

from bench.workload import MODEL, PROMPT, declared, image, table

ASKED = [{"role": "user", "content": PROMPT}]
# By wire: its path, and the way to the text of a reply and of an event.
WIRES = {
    "chat": (
        "chat/completions",
        lambda reply: reply["choices"][0]["message"]["content"],
        lambda event: event["choices"] and event["choices"][0]["delta"].get("content"),
    ),
    "responses": (
        "responses",
        lambda reply: reply["output"][0]["content"][0]["text"],
        lambda event: event.get("delta"),
    ),
    "messages": (
        "messages",
        lambda reply: reply["content"][0]["text"],
        lambda event: event.get("delta", {}).get("text"),
    ),
    "gemini": ("models/m", *[lambda r: r["candidates"][0]["content"]["parts"][0]["text"]] * 2),
}


def _poster(url, wire="chat"):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    address, headers = f"{url}/v1/{WIRES[wire][0]}", {"authorization": "Bearer key"}
    return lambda **body: session.post(address, json={"model": MODEL, **body}, headers=headers)


async def _reply(post, **body):
    async with post(**body) as response:
        return json.loads(await response.read())


def ask(url, wire="chat", functions=(), **_):
    post, text = _poster(url, wire), WIRES[wire][1]
    offer = {"tools": declared(functions)} if functions else {}
    by_name = {function.__name__: function for function in functions}

    async def call():
        messages = ASKED.copy()
        while (answer := text(reply := await _reply(post, messages=messages, **offer))) is None:
            messages.append(message := reply["choices"][0]["message"])
            for wanted in message["tool_calls"]:
                arguments = json.loads(wanted["function"]["arguments"])
                result = by_name[wanted["function"]["name"]](**arguments)
                result = result if isinstance(result, str) else await result
                messages.append({"role": "tool", "tool_call_id": wanted["id"], "content": result})
        return answer

    return call


async def _read(post, wire, take):
    text = WIRES[wire][2]
    async with post(messages=ASKED, stream=True) as response:
        async for line in response.content:
            if line.startswith(b"data: {") and (piece := text(json.loads(line[6:]))):
                take(piece)


def stream(url, wire="chat", **_):
    post = _poster(url, wire)

    async def call():
        await _read(post, wire, (pieces := []).append)
        return "".join(pieces)

    return call


def _in_background(make):
    """A function that starts a coroutine on another thread's loop, and what `make` gives there."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    start = partial(asyncio.run_coroutine_threadsafe, loop=loop)

    async def made():
        return make()

    return start, start(made()).result()


def ask_blocking(url):
    start, call = _in_background(lambda: ask(url))
    return lambda: start(call()).result()


def stream_blocking(url):
    start, post = _in_background(lambda: _poster(url))

    def call():
        pieces = queue.SimpleQueue()
        start(_read(post, "chat", pieces.put)).add_done_callback(lambda _: pieces.put(None))
        return "".join(iter(pieces.get, None))

    return call


def converse(url, history):
    post = _poster(url)

    async def call():
        history.extend(ASKED)
        text = WIRES["chat"][1](await _reply(post, messages=history))
        history.append({"role": "assistant", "content": text})
        return text

    return call


def attach(url):
    post = _poster(url)

    async def call():
        data = f"data:image/png;base64,{base64.b64encode(image()).decode()}"
        content = [{"type": "image_url", "image_url": {"url": data}}]
        return WIRES["chat"][1](await _reply(post, messages=[{"role": "user", "content": content}]))

    return call


def typed(url):
    answer = ask(url)

    async def call():
        return table().model_validate_json(await answer())

    return call

"""The calls of a client whose function has the shape of OpenAI's `chat.completions.create`."""

import base64
import json

from bench.workload import PROMPT, declared, image

ASKED = [{"role": "user", "content": PROMPT}]


def ask(create, functions):
    by_name = {function.__name__: function for function in functions}
    offer = {"tools": declared(functions)} if functions else {}

    async def call():
        messages = ASKED.copy()
        while (message := (await create(messages=messages, **offer)).choices[0].message).tool_calls:
            messages.append(message)
            for wanted in message.tool_calls:
                result = by_name[wanted.function.name](**json.loads(wanted.function.arguments))
                result = result if isinstance(result, str) else await result
                messages.append({"role": "tool", "tool_call_id": wanted.id, "content": result})
        return message.content

    return call


def stream(create):
    async def call():
        chunks = await create(messages=ASKED, stream=True)
        return "".join([c.choices[0].delta.content or "" async for c in chunks if c.choices])

    return call


def ask_blocking(create):
    return lambda: create(messages=ASKED).choices[0].message.content


def stream_blocking(create):
    def call():
        chunks = create(messages=ASKED, stream=True)
        return "".join([c.choices[0].delta.content or "" for c in chunks if c.choices])

    return call


def converse(create, history):
    async def call():
        history.extend(ASKED)
        text = (await create(messages=history)).choices[0].message.content
        history.append({"role": "assistant", "content": text})
        return text

    return call


def attach(create):
    async def call():
        data = f"data:image/png;base64,{base64.b64encode(image()).decode()}"
        content = [{"type": "image_url", "image_url": {"url": data}}]
        reply = await create(messages=[{"role": "user", "content": content}])
        return reply.choices[0].message.content

    return call

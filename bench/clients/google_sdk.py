from google import genai

from bench.workload import PROMPT


def ask(url, wire):
    client = genai.Client(api_key="key", http_options={"base_url": url})

    async def call():
        return (await client.aio.models.generate_content(model="m", contents=PROMPT)).text

    return call


def stream(url, wire):
    client = genai.Client(api_key="key", http_options={"base_url": url})

    async def call():
        chunks = await client.aio.models.generate_content_stream(model="m", contents=PROMPT)
        return "".join([chunk.text or "" async for chunk in chunks])

    return call

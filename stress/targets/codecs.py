"""Replies, errors and lists of models on each wire. What a turn leaves can be saved and sent on."""

import json

from stress.targets import WIRES, parsed, refusable, written
from tests.support.server import Fake, Response, plain, sse

PLAIN, STREAMED, ERROR, MODELS = range(4)
STATUSES = (400, 401, 402, 403, 404, 413, 429, 500, 302)
CALLS = [("call_1", "look", {"q": "é", "n": [1]}), ("call_2", "no.such", {})]
# What real providers send and the mocks do not, for the mutator to graft on.
DELTA = {
    "content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, "a"],
    "refusal": "No",
    "extra_content": {"google": {"thought_signature": "s"}},
    "reasoning_details": [{"type": "reasoning.encrypted", "data": "d"}, {"summary": "s"}],
}
USAGE = {
    "prompt_tokens": 1,
    "total_tokens": 3,
    "cost": 0.1,
    "is_byok": True,
    "cost_details": {"upstream_inference_cost": 1},
    "prompt_tokens_details": {"cached_tokens": 1},
}
ITEM = {"type": "function_call", "id": "f", "call_id": "c", "name": "look"}
RARE = (
    [{"choices": [{"delta": DELTA, "finish_reason": "stop"}], "usage": USAGE}],
    [
        {"type": "response.refusal.delta", "delta": "No"},
        {"type": "response.output_item.added", "output_index": 0, "item": ITEM},
        {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": "{}"},
        {"type": "response.output_item.done", "item": {"type": "web_search_call", "id": "w"}},
        {"type": "response.completed", "response": {"output": []}},
    ],
    [
        {"type": "content_block_start", "content_block": {"type": "redacted_thinking", "data": ""}},
        {"type": "content_block_start", "content_block": {"type": "server_tool_use", "input": {}}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "a"}},
        {"type": "message_stop"},
    ],
    [
        {"candidates": [{"content": {"parts": [{"inlineData": {"data": "AA"}}, {"text": "a"}]}}]},
        {"promptFeedback": {"blockReason": "SAFETY"}},
    ],
)
FAILURE = {
    "body": {"error": {"message": "Try again in 2s", "code": 429, "metadata": {"raw": "<b>x</b>"}}},
    "headers": {
        "retry-after": "Wed, 21 Oct 2026 07:28:00 GMT",
        "retry-after-ms": "x5",
        "location": "https://u:p@other.invalid/?q",
    },
}
LISTS = (
    {"data": [{"id": "a", "display_name": "A"}], "has_more": True, "last_id": "a"},
    [{"id": "a", "name": "A"}],
    {"models": [{"name": "models/a", "supportedGenerationMethods": []}], "nextPageToken": "t"},
)


def seeds():
    for index, wire in enumerate(WIRES):
        for said in (
            {"text": "Hi there"},
            {"text": "Cut", "stop": "length", "reasoning": "Hm"},
            {"text": "So", "calls": CALLS, "reasoning": "Hm", "signature": "s"},
        ):
            yield (index, PLAIN, 0), written(wire.plain(**said))
            yield (index, STREAMED, 0), written(wire.stream(**said))
        yield (index, STREAMED, 0), written(RARE[index])
        yield (index, STREAMED, 0), written([*wire.unfinished("Hi"), wire.error])
        yield (index, ERROR, index), written(FAILURE)
        yield (index, ERROR, 8), written(FAILURE | {"body": wire.error})
        for page in LISTS:
            yield (index, MODELS, 0), written(page)


def response(kind, choice, body):
    value = parsed(body)
    if kind == STREAMED and isinstance(value, list):
        return sse([event if event == "[DONE]" else json.dumps(event) for event in value])
    if kind != ERROR:
        return plain(body)
    status = STATUSES[choice % len(STATUSES)]
    if not (isinstance(value, dict) and isinstance(value.get("headers"), dict)):
        return plain(body, status)
    headers = {name: str(text) for name, text in value["headers"].items()}
    return Response([written(value.get("body"))], status, headers)


async def look(input):
    return input


async def run(wire, kind, choice, body):
    wire, other, kind = WIRES[wire % 4], WIRES[choice % 4], kind % 4
    fake = Fake().answer(response(kind, choice, body))
    agent = fake.agent(wire, max_retries=0)
    if kind == MODELS:
        fake.answer(plain({"data": [], "models": []}))
        with refusable():
            for model in await agent.list_models():
                (model.id + model.name).encode()
        return
    agent.register_tool("look", look)
    session = agent.create_session(token_budget=10**6)
    fake.always = plain(wire.plain("Done"))
    with refusable():
        stream = session.stream("Hi")
        async for event in stream.events():
            getattr(event, "text", "").encode()
        for step in stream.reply.steps:
            (step.text + step.reasoning).encode()

    # Whatever came, the session goes on: as it is, resumed, and with another provider.
    assert (await session.ask("Again")).text == "Done"
    resumed = agent.create_session(session.to_json())
    assert resumed.get_history() == session.get_history()
    assert (await resumed.ask("Again")).text == "Done"
    fake.answer(other.reply("Done"))
    await resumed.ask("Again", profile=fake.profile(other, model="other"))

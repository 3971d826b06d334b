"""The benchmark's server: four wires, with replies of the size and shape that vendors send.

A URL's first segment names the kind of reply. It runs in a process of its own and prints its port.
"""

import asyncio
import json
from functools import cache

from aiohttp import web

from bench import workload

USAGE = {"prompt_tokens": 25, "completion_tokens": 60, "total_tokens": 85}
CHAT = {
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
    "created": 1767600000,
    "model": "gpt-4o-mini-2024-07-18",
    "service_tier": "default",
    "system_fingerprint": "fp_fc9f1d7035",
}


def event(data, name=None):
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def chat(words, stream, round=None):
    if not stream:
        message = {"role": "assistant", "content": "".join(words), "refusal": None}
        if round is not None:
            function = {"name": f"tool_{round}", "arguments": '{"city":"Oslo","days":2}'}
            call = {"id": f"call_{round}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        reason = "stop" if round is None else "tool_calls"
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        return CHAT | {"object": "chat.completion", "choices": [choice], "usage": USAGE}

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return event(CHAT | {"object": "chat.completion.chunk", "choices": [choice], "usage": None})

    last = event(CHAT | {"object": "chat.completion.chunk", "choices": [], "usage": USAGE})
    return [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": word}) for word in words),
        chunk({}, "stop") + last + b"data: [DONE]\n\n",
    ]


def responses(words, stream):
    part = {"type": "output_text", "text": "".join(words), "annotations": []}
    item = {"type": "message", "id": "msg_67ccd2bf17f0819081ff3bb2cf6508e6", "role": "assistant"}
    whole = {
        "id": "resp_67ccd2bed1ec8190b14f964abc054267",
        "object": "response",
        "error": None,
        "created_at": 1767600000,
        "status": "completed",
        "model": CHAT["model"],
        "tools": [],
        "output": [item | {"status": "completed", "content": [part]}],
        "usage": {"input_tokens": 25, "output_tokens": 60, "total_tokens": 85},
    }
    if not stream:
        return whole
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", **place, "delta": word} for word in words),
        {"type": "response.completed", "response": whole},
    ]
    return [event(data | {"sequence_number": n}, data["type"]) for n, data in enumerate(events)]


def messages(words, stream):
    usage = {"input_tokens": 25, "output_tokens": 60}
    head = {"id": "msg_013Zva2CMHLNnXjNJJKqJ2EF", "type": "message", "role": "assistant"}
    head |= {"model": "claude-haiku-4-5", "stop_sequence": None, "usage": usage}
    if not stream:
        content = [{"type": "text", "text": "".join(words)}]
        return head | {"content": content, "stop_reason": "end_turn"}
    deltas = [{"type": "text_delta", "text": word} for word in words]
    events = [
        {"type": "message_start", "message": head | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return [event(data, data["type"]) for data in events]


def gemini(words, stream):
    def reply(text, **ending):
        return {
            "candidates": [{"content": {"parts": [{"text": text}], "role": "model"}, **ending}],
            "usageMetadata": {"promptTokenCount": 25, "candidatesTokenCount": 60},
            "modelVersion": "gemini-2.5-flash",
            "responseId": "mXk4aMLrBK3Cz7IP2unx2Qo",
        }

    if not stream:
        return reply("".join(words), finishReason="STOP")
    return [*(event(reply(word)) for word in words), event(reply("", finishReason="STOP"))]


@cache
def reads(wire, kind, stream, *round):
    reply = wire(workload.words(kind), stream, *round)
    if not stream:
        return [json.dumps(reply).encode()]
    return reply if kind == "paced" else [b"".join(reply)]


async def answer(request):
    kind, path, body = request.match_info["kind"], request.path, await request.read()
    ends = {"completions": chat, "responses": responses, "messages": messages}
    wire = ends.get(path.rpartition("/")[2], gemini)
    stream = "streamGenerate" in path or b'"stream":true' in body.replace(b" ", b"")
    # A client that leaves out part of the work gets no answer.
    if (demand := workload.DEMANDS.get(kind)) and body.count(demand[0]) < demand[1]:
        return web.json_response({"error": {"message": f"Too little {demand[0]}"}}, status=400)
    round = body.count(b"Sunny in Oslo for 2") if kind == "tools" else workload.ROUNDS
    parts = reads(wire, kind, stream, *([round] if round < workload.ROUNDS else []))
    kind_of_body = "text/event-stream" if stream else "application/json"
    if not stream:
        return web.Response(body=parts[0], content_type=kind_of_body)
    response = web.StreamResponse(headers={"content-type": kind_of_body})
    await response.prepare(request)
    for part in parts:
        await response.write(part)
        if kind == "paced":
            await asyncio.sleep(workload.PACE)
    return response


async def serve():
    app = web.Application(client_max_size=2**27)
    app.router.add_post("/{kind}/{rest:.*}", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())

"""Each wire from the provider's side: how it says a reply, and what it demands of a request.

`wire.reply(...)` answers plain or streamed, as asked, and with 400 where `wire.check` objects.
A call is `(id, name, arguments)`.
"""

import json
import re

from tests.support.server import plain, sse


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


class Wire:
    tool_name = r"[a-zA-Z0-9_-]{1,64}"

    def reply(self, text="", calls=(), stop="end", reasoning="", signature=""):
        def respond(seen):
            try:
                self.check(seen.json)
            except AssertionError as problem:
                return plain({"error": {"message": f"Invalid request: {problem}"}}, 400)
            said = (text, calls, stop, reasoning, signature)
            if seen.json.get("stream") or "alt=sse" in seen.path:
                return sse(self.events(*said))
            return plain(self.whole(*said))

        return respond

    def stream(self, text="", calls=(), stop="end", reasoning="", signature=""):
        return self.events(text, calls, stop, reasoning, signature)

    def plain(self, text="", calls=(), stop="end", reasoning="", signature=""):
        return self.whole(text, calls, stop, reasoning, signature)

    def unfinished(self, text):
        """A stream's events up to the last that carries text."""
        events = self.stream(text)
        word = json.dumps(pieces(text)[-1])
        return events[: next(i for i, e in enumerate(events) if word in json.dumps(e)) + 1]

    def check(self, body):
        for name, schema in self.tools(body).items():
            assert re.fullmatch(self.tool_name, name), name
            assert schema["type"] == "object" and "properties" in schema, schema
        waiting, seen, last = [], set(), None
        for kind, value, *rest in self.turns(body):
            if kind == "call":
                assert re.fullmatch(r"[\w-]{1,64}", value) and value not in seen, value
                assert re.fullmatch(self.tool_name, rest[0]), rest
                seen.add(value)
                waiting.append(value)
            elif kind == "result":
                assert value in waiting, f"result without a call: {value}"
                waiting.remove(value)
            else:
                assert value.strip(), f"empty {kind} text"
                assert kind == "assistant" or not waiting, f"call without a result: {waiting}"
                assert not kind == last == "user", "two user messages in a row"
            last = kind
        assert not waiting and last in ("user", "result"), last

    def results(self, body):
        return [rest[0] for kind, _, *rest in self.turns(body) if kind == "result"]

    def said(self, body):
        return [
            (kind, text) for kind, text, *_ in self.turns(body) if kind in ("user", "assistant")
        ]


class Chat(Wire):
    name = "openai-compatible"
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    error = {"error": {"message": "It broke", "type": "invalid_request_error"}}

    def finish(self, calls, stop):
        usual = "tool_calls" if calls else "stop"
        return {"length": "length", "refusal": "content_filter"}.get(stop, usual)

    def thought(self, reasoning, signature):
        detail = {"type": "reasoning.text", "text": reasoning, "signature": signature, "index": 0}
        if signature:
            return {"reasoning": reasoning, "reasoning_details": [detail]}
        return {"reasoning_content": reasoning} if reasoning else {}

    def whole(self, text, calls, stop, reasoning, signature):
        message = {
            "role": "assistant",
            "content": text or None,
            **self.thought(reasoning, signature),
        }
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": n, "arguments": "".join(halves(a))}}
            for id, n, a in calls
        ]
        choice = {"index": 0, "message": message, "finish_reason": self.finish(calls, stop)}
        return {"choices": [choice], "usage": self.usage}

    def events(self, text, calls, stop, reasoning, signature):
        deltas = [{"role": "assistant", **self.thought(reasoning, signature)}]
        deltas += [{"content": piece} for piece in pieces(text)]
        for index, (id, name, arguments) in enumerate(calls):
            deltas.append({"tool_calls": [{"index": index, "id": id, "function": {"name": name}}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": half}}]}
                for half in halves(arguments)
            ]
        return [
            *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": self.finish(calls, stop)}]},
            {"choices": [], "usage": self.usage},
            "[DONE]",
        ]

    def system(self, body):
        return "".join(m["content"] for m in body["messages"] if m["role"] == "system")

    def tools(self, body):
        return {t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", ())}

    def turns(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                yield "result", message["tool_call_id"], message["content"]
            elif message["role"] != "system":
                content = message["content"]
                if isinstance(content, list):
                    content = "".join(part.get("text", "") for part in content)
                if (content or "").strip() or not message.get("tool_calls"):
                    yield message["role"], content or ""
                for call in message.get("tool_calls", ()):
                    yield "call", call["id"], call["function"]["name"]


class Responses(Wire):
    name = "openai-responses"
    error = {"type": "error", "code": "bad", "message": "It broke"}

    def whole(self, text, calls, stop, reasoning, signature):
        output = []
        if reasoning or signature:
            summary = [{"type": "summary_text", "text": reasoning}]
            output.append(
                {
                    "type": "reasoning",
                    "id": "rs_1",
                    "summary": summary,
                    "encrypted_content": signature,
                }
            )
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append(
                {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
            )
        for index, (id, name, arguments) in enumerate(calls):
            call = {"call_id": id, "name": name, "arguments": "".join(halves(arguments))}
            output.append({"type": "function_call", "id": f"fc_{index}", **call})
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(stop)
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }

    def events(self, text, calls, stop, reasoning, signature):
        response = self.whole(text, calls, stop, reasoning, signature)
        return [
            {"type": "response.created", "response": {"status": "in_progress", "output": []}},
            *(
                {"type": "response.reasoning_summary_text.delta", "delta": p}
                for p in pieces(reasoning)
            ),
            *({"type": "response.output_text.delta", "delta": p} for p in pieces(text)),
            *(
                {"type": "response.output_item.done", "output_index": index, "item": item}
                for index, item in enumerate(response["output"])
            ),
            {"type": f"response.{response['status']}", "response": response},
        ]

    def system(self, body):
        return body.get("instructions", "")

    def tools(self, body):
        return {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}

    def turns(self, body):
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            if item["type"] == "reasoning":
                assert "id" in following, "reasoning without its following item"
            elif item["type"] == "function_call":
                yield "call", item["call_id"], item["name"]
            elif item["type"] == "function_call_output":
                yield "result", item["call_id"], item["output"]
            elif isinstance(content := item["content"], str):
                yield item["role"], content
            else:
                yield item["role"], "".join(part.get("text", "") for part in content)


class Anthropic(Wire):
    name = "anthropic-native"
    tool_name = r"[a-zA-Z0-9_-]{1,128}"
    error = {"type": "error", "error": {"type": "bad", "message": "It broke"}}

    def whole(self, text, calls, stop, reasoning, signature):
        content = []
        if reasoning or signature:
            content.append({"type": "thinking", "thinking": reasoning, "signature": signature})
        if text:
            content.append({"type": "text", "text": text})
        content += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        usual = "tool_use" if calls else "end_turn"
        return {
            "type": "message",
            "content": content,
            "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(stop, usual),
            "usage": {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 5},
        }

    def events(self, text, calls, stop, reasoning, signature):
        message = self.whole(text, calls, stop, reasoning, signature)
        usage = message["usage"] | {"output_tokens": 1}
        events = [{"type": "message_start", "message": {"content": [], "usage": usage}}]
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                start = {"type": "text", "text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in pieces(text)]
            elif block["type"] == "thinking":
                start = {"type": "thinking", "thinking": ""}
                deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(reasoning)]
                deltas.append({"type": "signature_delta", "signature": signature})
            else:
                start = block | {"input": {}}
                deltas = [
                    {"type": "input_json_delta", "partial_json": h} for h in halves(block["input"])
                ]
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 5}}
        return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]

    def system(self, body):
        return body.get("system", "")

    def tools(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}

    def turns(self, body):
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            assert blocks and blocks[-1]["type"] != "thinking", "empty message"
            for block in blocks:
                if block["type"] == "text":
                    yield message["role"], block["text"]
                elif block["type"] == "tool_use":
                    yield "call", block["id"], block["name"]
                elif block["type"] == "tool_result":
                    yield "result", block["tool_use_id"], block.get("content", "")


class Gemini(Wire):
    name = "google-native"
    tool_name = r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}"
    error = {"error": {"code": 400, "message": "It broke"}}

    def parts(self, texts, calls, reasoning, signature):
        parts = [{"text": reasoning, "thought": True}] if reasoning else []
        parts += [{"text": text} for text in texts if text]
        signed = {"thoughtSignature": signature} if signature else {}
        for id, name, arguments in calls:
            parts.append({"functionCall": {"id": id, "name": name, "args": arguments}, **signed})
            signed = {}
        return [*parts, {"text": "", **signed}] if signed else parts

    def ending(self, parts, stop):
        reason = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(stop, "STOP")
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": 10,
                "candidatesTokenCount": 3,
                "thoughtsTokenCount": 2,
            },
        }

    def whole(self, text, calls, stop, reasoning, signature):
        return self.ending(self.parts([text], calls, reasoning, signature), stop)

    def events(self, text, calls, stop, reasoning, signature):
        parts = self.parts(pieces(text), calls, reasoning, signature)
        return [
            *({"candidates": [{"content": {"parts": [p]}}]} for p in parts),
            self.ending([], stop),
        ]

    def system(self, body):
        return "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))

    def tools(self, body):
        declared = [
            d for tool in body.get("tools", ()) for d in tool.get("functionDeclarations", ())
        ]
        return {tool["name"]: tool["parametersJsonSchema"] for tool in declared}

    def turns(self, body):
        for content in body["contents"]:
            assert content["parts"], "empty content"
            for part in content["parts"]:
                if call := part.get("functionCall"):
                    yield "call", call["id"], call["name"]
                elif result := part.get("functionResponse"):
                    yield "result", result["id"], *result["response"].values()
                elif "text" in part and "thoughtSignature" not in part:
                    yield "user" if content["role"] == "user" else "assistant", part["text"]


CHAT, RESPONSES, ANTHROPIC, GEMINI = Chat(), Responses(), Anthropic(), Gemini()
WIRES = {
    "openai-chat": CHAT,
    "openai-responses": RESPONSES,
    "anthropic": ANTHROPIC,
    "google": GEMINI,
}


async def run(asker, method, prompt="Hi", **options):
    """The reply to `ask` or `ask_sync`, or to `stream` or `stream_sync` once it is read."""
    if method == "ask":
        return await asker.ask(prompt, **options)
    if method == "ask_sync":
        return asker.ask_sync(prompt, **options)
    stream = asker.stream(prompt, **options)
    if method == "stream_sync":
        list(stream)
    else:
        await texts(stream)
    return stream.reply


async def texts(stream, into=None):
    """The text of each chunk. `into` keeps those that came before an error."""
    into = [] if into is None else into
    async for chunk in stream:
        into.append(chunk.text)
    return into

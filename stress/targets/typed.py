"""Partial JSON in any pieces, answers to types and schemas, and the schemas themselves."""

import datetime
import json
import random
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from clientagent.wire.jsontext import mend
from clientagent.wire.partial import PartialJson
from stress.targets import WIRES, parsed, refusable, written
from tests.support.server import Fake, split, sse


class Node(BaseModel):
    name: str
    kind: Literal["a", "b"] = "a"
    size: Decimal | None = None
    day: datetime.date | None = None
    kids: list["Node"] = []


SCHEMA = {
    "type": "object",
    "$defs": {"n": {"type": ["number", "null"], "multipleOf": 0.5, "maximum": 9}},
    "properties": {
        "name": {"type": "string", "pattern": "^.*$", "minLength": 1},
        "kind": {"oneOf": [{"enum": ["a"]}, {"const": "b"}]},
        "size": {"$ref": "#/$defs/n", "description": "d"},
        "kids": {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True},
        "pair": {"prefixItems": [{"type": "integer"}], "not": {"type": "object"}},
    },
    "patternProperties": {"^x": {"allOf": [True]}},
    "dependentRequired": {"size": ["name"]},
    "required": ["name"],
    "additionalProperties": False,
}
ANSWER = {"name": 'é😀\\"\n', "kind": "b", "size": 1.5, "kids": [{"name": "k", "size": None}]}
OUTPUTS = (Node, list[Node], int, dict[str, float], SCHEMA, {"type": "array", "items": SCHEMA})


def seeds():
    for output in range(len(OUTPUTS)):
        yield (0, output, 0), written([ANSWER, {"value": [ANSWER]}, {"value": 3}][output % 3])
        yield (0, output, 1), b"Here:\n```json\n" + written(ANSWER) + b"\n```"
    for schema in (SCHEMA, {"$ref": "#/$defs/a", "$defs": {"a": SCHEMA}}, {"type": "string"}):
        yield (0, 0, 0), written({"schema": schema, "answer": ANSWER})


def check_partial(pieces, whole):
    partial, last = PartialJson(), None
    for piece in pieces:
        partial.add(piece)
        if (value := partial.value()) is not None:
            json.dumps(last := value, ensure_ascii=False).encode()
    text = json.dumps(whole, ensure_ascii=False)
    if isinstance(whole, dict | list) and text.count("[") + text.count("{") < 100:
        assert json.dumps(last) == json.dumps(json.loads(mend(text)))


async def run(_, output, cuts, body):
    text, output = body.decode("utf-8", "replace"), OUTPUTS[output % len(OUTPUTS)]
    whole = parsed(text)
    fake = Fake()
    agent = fake.agent(max_retries=0, output_retries=0)
    if isinstance(whole, dict) and isinstance(whole.get("schema"), dict):
        output, whole = whole["schema"], whole.get("answer")
        text = json.dumps(whole)
        with refusable():
            agent.register_tool("tool", echo, parameters=output)
            await agent.run_tool("tool", whole)
        agent.unregister_tool("tool")
    pieces = split(text, random.Random(cuts), most=8)
    check_partial(pieces, whole)
    deltas = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    fake.answer(sse([*deltas, *WIRES[0].stream()]))
    with refusable():
        stream = agent.stream("Hi", output=output)
        async for _ in stream.events():
            pass
        json.dumps(stream.reply.output, ensure_ascii=False, default=str).encode()


async def echo(input):
    return input

"""Raw streams: the parser agrees with the standard's own steps, however the bytes are split."""

import random
import re

from clientagent import AgentError
from clientagent.wire.sse import EventParser
from stress.targets import WIRES
from tests.support.server import Fake, Response, body_of, split


def seeds():
    for index, wire in enumerate(WIRES):
        body = body_of(wire.stream("Grüß 😀 you", reasoning="Hm"))
        yield (index, 0, 0), body
        yield (index, 1, 0), b"\xef\xbb\xbf: hi\rid: 1\rretry: 5\r" + body.replace(b"\n", b"\r\n")
        yield (index, 2, 0), b'event:ping\ndata\n\nevent: error\ndata:{\ndata: "error":"x"}\n\n'
        yield (index, 3, 0), body[:90] + b'\n\nerror: {"message":"x"}\n\n{"error":"y"}'


def by_the_standard(body):
    events, name, data = [], b"", []
    for line in re.split(rb"\r\n|\r|\n", body)[:-1]:
        # Unlike the standard, a BOM may stand before any line, as where two streams were joined.
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if not line:
            events += [(name.decode("utf-8", "replace"), b"\n".join(data))] * bool(data)
            name, data = b"", []
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"data":
            data.append(value.removeprefix(b" "))
    return events


async def outcome(wire, reads):
    stream = Fake().answer(Response(reads)).agent(wire, max_retries=0, max_rounds=1).stream("Hi")
    try:
        return "".join([chunk.text async for chunk in stream]).encode(), stream.reply.text
    except AgentError as error:
        str(error).encode()
        return type(error)


async def run(wire, cuts, _, body):
    reads, parser = split(body, random.Random(cuts), most=12), EventParser()
    assert [event for read in reads for event in parser.feed(read)] == by_the_standard(body)
    wire = WIRES[wire % len(WIRES)]
    assert await outcome(wire, reads) == await outcome(wire, [body])

"""The soak's provider: four wires on loopback. A prompt is `NUMBER FATE`, and decides its reply."""

import asyncio
import json
import sys

from tests.support import wires
from tests.support.server import body_of

AT_ONCE = 1000
WIRES = {wire.name: wire for wire in wires.WIRES.values()}


def answer_to(number):
    """A text that no other caller gets, in any of its words."""
    return " ".join(f"é{number}.{word}😀" for word in range(3 + number % 17))


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


async def _respond(wire, body, streamed, writer, crowd):
    """Return whether the connection stays open."""
    wire.check(body)
    number, fate = [text for role, text in wire.said(body) if role == "user"][-1].split()
    number, status = int(number), 200
    said = {"text": answer_to(number)}
    if fate == "tool" and (results := wire.results(body)):
        said = {"text": results[0]}
    elif fate == "tool":
        said = {"calls": [("call", "look_up", {"number": number})]}
    data = body_of(wire.stream(**said)) if streamed else json.dumps(wire.plain(**said)).encode()
    error = {"type": "error", "error": {"message": f"Failure {number}."}}
    half = len(body_of(wire.unfinished(answer_to(number))[:-1])) if streamed else len(data) // 2
    if fate == "tool":
        half = len(data) // 2
    if fate == "dropped":
        return False
    if fate == "refused" or (fate == "broken" and not streamed):
        status, data = (400, 429, 500)[number % 3], json.dumps(error).encode()
        half = len(data) // 2
    elif fate == "broken":
        data = data[:half] + body_of([error])

    head = b"HTTP/1.1 %d X\r\nretry-after: 0\r\ntransfer-encoding: chunked\r\n\r\n" % status
    writer.write(head + _chunk(data[:half]))
    if fate in ("aborted", "cancelled", "left"):
        return True  # Only the client ends this. A request on the same connection would be a fault.
    if fate == "cut":
        return False
    await (crowd.wait() if fate == "crowded" else asyncio.sleep(number % 20 / 1000))
    writer.write((b"" if fate == "short" else _chunk(data[half:])) + b"0\r\n\r\n")
    return True


async def main():
    crowd = asyncio.Barrier(AT_ONCE)

    async def serve(reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = int(head.partition("content-length:")[2].split()[0])
                body = json.loads(await reader.readexactly(length))
                path = head.split()[1]
                streamed = body.get("stream") or "alt=sse" in path
                if not await _respond(WIRES[path.split("/")[1]], body, streamed, writer, crowd):
                    break
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with its parent.


if __name__ == "__main__":
    asyncio.run(main())

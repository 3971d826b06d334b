"""A scripted HTTP server on loopback, and a transport that plays the same script with no socket.

Both take `Response`s in order, record `requests`, and make agents that talk to them.
"""

import asyncio
import json
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from clientagent import NetworkError, create_agent

KEY = "sk-secret-0123456789"


@dataclass
class Response:
    """`reads` holds bytes to send, seconds to wait, and `threading.Event`s to wait for.

    `end` is "clean", "cut" (the connection closes in mid-body), "hang", or "drop" (no answer).
    """

    reads: list = field(default_factory=list)
    status: int = 200
    headers: dict = field(default_factory=dict)
    end: str = "clean"


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def plain(payload, status=200, **headers):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Response([body], status, {k.replace("_", "-"): v for k, v in headers.items()})


def sse(events, end="clean"):
    """One read for each event. A dict or string is an event's data; anything else is as it is."""
    reads = [
        f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        if isinstance(event, dict | str)
        else event
        for event in events
    ]
    return Response(reads, headers={"content-type": "text/event-stream"}, end=end)


def body_of(events):
    """The bytes of a whole stream."""
    return b"".join(sse(events).reads)


def split(data, rng, most=40):
    cuts = sorted({rng.randrange(len(data) + 1) for _ in range(rng.randint(1, most))})
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True) if a < b]


class Script:
    def __init__(self):
        self.script = deque()
        self.requests = []
        self.always = None

    def answer(self, *responses):
        """Queue responses, or functions from the request to one."""
        self.script.extend(responses)
        return self

    def next(self, seen):
        self.requests.append(seen)
        response = self.script.popleft() if self.script else self.always
        response = response or plain({"error": "The script has run out."}, 418)
        return response(seen) if callable(response) else response

    def profile(self, wire="openai-compatible", **fields):
        wire = getattr(wire, "name", wire)
        usual = {"provider": "test", "provider_type": wire, "model": "m", "api_key": KEY}
        return {**usual, "base_url": self.url + "/v1", **fields}

    def agent(self, wire="openai-compatible", profile=None, **options):
        if isinstance(self, Fake):
            options["transport"] = self
        options.setdefault("storage_type", "memory")
        return create_agent(self.profile(wire, **profile or {}), **options)


class Fake(Script):
    url = "https://fake.invalid"

    async def send(self, request, receiver):
        response = self.next(Seen(request.method, request.url, dict(request.headers), request.body))
        if response.end == "drop":
            raise NetworkError("dropped", retryable=True)
        receiver.start(response.status, response.headers)
        for read in response.reads:
            if isinstance(read, bytes):
                if (pause := receiver.feed(read)) is not None:
                    await pause
            elif isinstance(read, threading.Event):
                while not read.is_set():
                    await asyncio.sleep(0.002)
            else:
                await asyncio.sleep(read)
        if response.end == "cut":
            raise NetworkError("cut")
        if response.end == "hang":
            await asyncio.Event().wait()

    async def close(self):
        pass


class Server(Script):
    def __init__(self, tls=None):
        super().__init__()
        self.connections = 0
        self.open = set()
        self.hanging = set()
        self.sent = 0
        self._tls = tls

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.hang_up(self._listener)
        self._listener.close()

    def hang_up(self, *others):
        for connection in [*others, *self.open.copy()]:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self.open.add(connection)
            with connection.makefile("rb") as file:
                while self._exchange(connection, file):
                    pass
        self.open.discard(connection)
        self.hanging.discard(connection)
        connection.close()

    def _exchange(self, connection, file):
        if not (line := file.readline()).endswith(b"HTTP/1.1\r\n"):
            return False
        method, path, _ = line.decode().split()
        headers = {}
        while line := file.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        body = file.read(int(headers.get("content-length", 0)))
        response = self.next(Seen(method, path, headers, body))
        if response.end == "drop":
            return False
        head = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
        status = f"HTTP/1.1 {response.status} X\r\ntransfer-encoding: chunked\r\n"
        connection.sendall(f"{status}{head}\r\n".encode())
        # An empty chunk would end the body.
        for read in filter(None, response.reads):
            if isinstance(read, bytes):
                connection.sendall(b"%x\r\n%b\r\n" % (len(read), read))
                self.sent += len(read)
            elif isinstance(read, threading.Event):
                read.wait(20)
            elif select.select([connection], [], [], read)[0]:
                return False
        if response.end == "clean":
            connection.sendall(b"0\r\n\r\n")
        elif response.end == "hang":
            self.hanging.add(connection)
            connection.recv(1)
        return response.end == "clean"


async def until(condition, seconds=10):
    """Wait for something that another thread brings about."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        await asyncio.sleep(0.005)

"""A server on the official SDK. With no argument it speaks stdio, and with `http` it prints a port.

There it has /mcp, /json (no event streams), /handshake (as before 2026-07-28) and /sse.
"""

import socket
import sys
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from pydantic import BaseModel, Field

PNG = b"\x89PNG\r\n\x1a\n-not-much-of-a-picture"


class Guest(BaseModel):
    name: str
    seats: int = 2


def who():
    return Elicit("Who is coming?", Guest)


def make():
    server = MCPServer("sdk-test", version="1.2.3", log_level="CRITICAL")
    cancelled = []

    @server.tool()
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    async def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return "snowy" if city == "Oslo" else "unknown"

    @server.tool()
    async def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
        return region

    @server.tool()
    async def picture():
        return ["A picture.", Image(data=PNG, format="png")]

    @server.tool()
    async def fail():
        raise ValueError("no")

    @server.tool()
    async def count(ctx: Context):
        for step in (1, 2):
            await ctx.report_progress(step, 2, f"step {step}")
        return "counted"

    @server.tool()
    async def book(guest: Annotated[Guest, Resolve(who)]) -> str:
        return f"{guest.seats} seats for {guest.name}"

    @server.tool()
    async def wait(label: str, ctx: Context):
        try:
            await ctx.report_progress(0)
            await anyio.sleep_forever()
        finally:
            cancelled.append(label)

    @server.tool()
    async def was_cancelled(label: str) -> bool:
        return label in cancelled

    @server.tool()
    async def grow(name: str):
        server.add_tool(lambda: "new", name=name)

    @server.resource("note://first")
    def first() -> str:
        return "Héllo"

    @server.resource("note://by/{author}")
    def by(author: str) -> str:
        return f"By {author}"

    @server.prompt()
    def review(code: str) -> str:
        return f"Review {code}"

    return server


def serve():
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse

    apps = {
        "/mcp": make().streamable_http_app(),
        "/json": make().streamable_http_app(streamable_http_path="/json", json_response=True),
        "/handshake": make().streamable_http_app(streamable_http_path="/handshake"),
    }
    old = make().sse_app()

    @asynccontextmanager
    async def lifespan(_):
        a, b, c = (app.router.lifespan_context(app) for app in apps.values())
        async with a, b, c:
            yield

    async def route(scope, receive, send):
        if scope["type"] == "lifespan":
            app = Starlette(lifespan=lifespan)
        elif scope["path"] == "/handshake" and b"mcp-method" in dict(scope["headers"]):
            app = PlainTextResponse("Bad Request: Missing session ID", 400)
        else:
            app = apps.get(scope["path"], old)
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    # Connections inherit it. Without it each response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(route, log_level="critical")).run([listener])


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["http"] else make().run()

"""A shopping list as an MCP server on the official SDK, and a page that uses it.

uv run --with mcp examples/mcp/server.py [PORT]
"""

import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel
from starlette.staticfiles import StaticFiles

from clientagent.hosts.native import runtime

HERE = Path(__file__).resolve().parent

server = MCPServer("Shopping list", log_level="WARNING")
items = ["bread"]


@server.tool()
def add_item(item: str) -> str:
    """Put an item on the shopping list."""
    items.append(item)
    return f"Added {item}."


class Confirmation(BaseModel):
    pass


def confirm() -> Elicit[Confirmation]:
    return Elicit("Remove everything from the list?", Confirmation)


@server.tool()
def clear_list(confirmed: Annotated[Confirmation, Resolve(confirm)]) -> str:
    """Empty the shopping list, if the user agrees."""
    items.clear()
    return "The list is empty."


@server.resource("list://shopping")
def shopping_list() -> str:
    """The items, one to a line."""
    return "\n".join(items)


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8643
    app = server.streamable_http_app()
    app.mount("/dist", StaticFiles(directory=runtime.build(HERE.parents[1] / "dist")))
    app.mount("/", StaticFiles(directory=HERE, html=True))
    print(f"Open http://127.0.0.1:{port}/", flush=True)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")

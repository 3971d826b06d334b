"""Servers' tools as tools of the one loop.

A tool keeps its own name unless another has it too. Then the app's keeps the name, and a server's
gets the server's id in front.
"""

import asyncio
import base64
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from clientagent.errors import InputError, LimitError, McpError, ToolError
from clientagent.mcp.client import Client
from clientagent.mcp.values import McpProgress, McpResult, McpTool, object_of, text_of
from clientagent.messages import Attachment, Json, ToolSpec
from clientagent.tools import schemas
from clientagent.tools.results import ToolOutput
from clientagent.tools.tool import Tool
from clientagent.wire.jsontext import dumps, loads

log = logging.getLogger("clientagent")


async def joined(
    own: Mapping[str, Tool],
    clients: Sequence[Client],
    allowed: Mapping[str, Sequence[str]],
    emit: Callable[..., object],
) -> Mapping[str, Tool]:
    """The app's tools and the servers'. `allowed` has the only names of a server that count."""
    tasks = [asyncio.ensure_future(client.tools()) for client in clients]
    try:
        lists = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    offered = [
        (client, tool)
        for client, tools in zip(clients, lists, strict=True)
        for tool in tools
        if client.target.id not in allowed or tool.name in allowed[client.target.id]
    ]
    uses = Counter([*own, *(tool.name for _, tool in offered)])
    result = dict(own)
    for client, tool in offered:
        name = tool.name
        if uses[name] > 1:
            name = f"{client.target.id}_{name}"
            while name in uses or name in result:
                name += "_"
        try:
            result[name] = _tool(client, tool, name, emit)
        except (InputError, LimitError, AttributeError) as error:
            log.warning("MCP server %r: tool %r is left out: %s", client.target.id, name, error)
    return result


def _tool(client: Client, tool: McpTool, name: str, emit: Callable[..., object]) -> Tool:
    server = client.target.id

    def on_progress(step: McpProgress) -> None:
        how_far = {"progress": step.progress, "total": step.total, "message": step.message}
        emit("mcp:progress", server=server, name=name, **how_far)

    async def run(input: Json) -> ToolOutput:
        params = {"name": tool.name, "arguments": input}
        try:
            output = _output(await client.request("tools/call", params, on_progress))
        except McpError as error:
            raise ToolError(str(error)) from None
        # A failure may quote the key that was refused, and goes to the provider and the session.
        return (
            replace(output, text=client.target.redact(output.text)) if output.is_error else output
        )

    spec = ToolSpec(name, tool.description, schemas.portable(tool.input_schema))
    return Tool(spec, run, server=server)


def _output(result: McpResult) -> ToolOutput:
    """A result as the model sees it."""
    texts, attachments = [], []
    for block in result.content:
        block = object_of(block.get("resource", block))
        if "text" in block:
            texts.append(text_of(block["text"]))
            continue
        kind = text_of(block.get("mimeType"))
        with suppress(ValueError):
            if data := base64.b64decode(text_of(block.get("data", block.get("blob")))):
                attachments.append(Attachment(kind, data))
                continue
        # A link, or a kind of block that is newer than this client.
        texts.append(dumps({k: v for k, v in block.items() if k not in ("data", "blob")}).decode())
    if result.structured is not None and not _repeats(texts, result.structured):
        texts.append(dumps(result.structured).decode())
    return ToolOutput("\n".join(texts), tuple(attachments), result.is_error)


def _repeats(texts: list[str], structured: object) -> bool:
    """Whether the text says it already, as the specification advises and the SDKs see to."""
    values = []
    for text in texts:
        with suppress(ValueError, LimitError):
            values.append(loads(text))
    # An SDK wraps what is no object, and gives each item of a list a block of its own.
    wraps = isinstance(structured, dict) and structured.keys() == {"result"}
    inner = object_of(structured)["result"] if wraps else structured
    return (
        structured in values
        or inner in (*values, *texts)
        or (bool(texts) and inner in (values, texts))
    )

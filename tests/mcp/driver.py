"""The client that the conformance suite runs, once for each scenario. It uses the public API."""

import os
import sys

# The suite also runs scenarios that it does not score, for extensions that this client lacks.
UNSCORED = ("client-credentials", "enterprise-managed", "dpop", "wif-jwt", "2020-12-preservation")
if any(name in os.environ["MCP_CONFORMANCE_SCENARIO"] for name in UNSCORED):
    sys.exit("This extension is not supported.")

import asyncio  # noqa: E402
import json  # noqa: E402
import urllib.request  # noqa: E402

from clientagent import create_agent  # noqa: E402


def consent(url):
    """The suite's sign-in pages redirect at once."""
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()


async def main(url, context):
    async with create_agent(
        storage_type="memory",
        auto_login=True,
        open_url=consent,
        on_elicit=lambda question: {},
        client_metadata_url="https://conformance-test.local/client-metadata.json",
    ) as agent:
        client = {name: context.get(name) for name in ("client_id", "client_secret")}
        agent.save_mcp_server("suite", {"url": url, **client})
        offered = (await agent.initialize_mcp("suite")).capabilities
        calls = context.get("toolCalls") or [
            {"name": tool.name, "arguments": example(tool.input_schema)}
            for tool in await agent.list_mcp_tools("suite")
        ]
        await asyncio.gather(*(agent.call_mcp_tool("suite", **call) for call in calls))
        if "resources" in offered:
            for resource in await agent.list_mcp_resources("suite"):
                await agent.read_mcp_resource("suite", resource.uri)
        if "prompts" in offered:
            for prompt in await agent.list_mcp_prompts("suite"):
                await agent.get_mcp_prompt("suite", prompt.name)


def example(schema):
    values = {"number": 2, "integer": 2, "string": "a", "boolean": True}
    properties = schema.get("properties", {}).items()
    return {name: values[it["type"]] for name, it in properties if it.get("type") in values}


asyncio.run(main(sys.argv[-1], json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))))

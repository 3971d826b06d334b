"""Client CPU for one MCP tool call, against the official SDK's client.

    python bench/mcp_calls.py [CALLS]

Both call the same SDK server, which is another process and is not counted. They take turns in
rounds, and each one's best round counts. The exit status is 1 if a ratio is above the target.
"""

import asyncio
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

from clientagent import create_agent

SERVER = str(Path(__file__).parents[1] / "tests/mcp/sdk_server.py")
ARGUMENTS = {"a": 2, "b": 3}
ROUNDS = 5
TARGET = 0.5


async def cpu_per_call(call: Callable[[], Awaitable[str]], calls: int) -> float:
    start = time.process_time()
    for _ in range(calls):
        assert await call() == "5"
    return (time.process_time() - start) / calls


async def compare(name: str, entry: dict[str, Any], calls: int) -> float:
    place = entry.get("url") or StdioServerParameters(**entry)
    async with create_agent(storage_type="memory") as agent, Client(place) as client:
        agent.save_mcp_server("s", entry)

        async def ours() -> str:
            return (await agent.call_mcp_tool("s", "add", ARGUMENTS)).text

        async def theirs() -> str:
            return (await client.call_tool("add", ARGUMENTS)).content[0].text

        rounds = [[await cpu_per_call(c, calls) for c in (ours, theirs)] for _ in range(ROUNDS)]
    own, sdk = map(min, zip(*rounds, strict=True))
    print(f"{name:<18}{own * 1000:>14.3f}{sdk * 1000:>9.3f}{own / sdk:>7.2f}")
    return own / sdk


async def main(calls: int) -> bool:
    print(f"{'CPU ms a call':<18}{'clientagent':>14}{'SDK':>9}{'ratio':>7}")
    ratios = [await compare("stdio", {"command": sys.executable, "args": [SERVER]}, calls)]
    with subprocess.Popen([sys.executable, SERVER, "http"], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            ratios.append(await compare("HTTP, stateless", {"url": url + "/mcp"}, calls))
            ratios.append(await compare("HTTP, handshake", {"url": url + "/handshake"}, calls))
        finally:
            server.kill()
    return max(ratios) <= TARGET


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 200)))

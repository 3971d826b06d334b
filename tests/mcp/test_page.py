"""MCP from a page in Chromium."""

import socket
import subprocess
import sys

import pytest

from tests.mcp.servers import Guarded, reference_over_http, running
from tests.support.browser import ROOT, allow_cors, browser, closed_port, tab  # noqa: F401
from tests.support.server import until
from tests.support.wires import Chat

# ruff: noqa: F811


async def test_a_page_uses_the_reference_server_on_both_transports(tab, reference_url):
    await tab.load()
    with reference_over_http("sse") as old:
        for url in (reference_url, old):
            said = await tab.run(
                """
                const agent = createAgent({ onElicit: async () => ({ name: "Ada" }) });
                agent.saveMcpServer("s", { url });
                const { result: { tools } } = await agent.listMcpTools("s");
                const echo = await agent.callMcpTool("s", "echo", { message: "hé" });
                const asked = await agent.callMcpTool("s", "trigger-elicitation-request");
                await agent.close();
                return [tools[0].name, echo.result.content[0].text, JSON.stringify(asked.result)];
                """,
                url=url,
            )
            assert said[:2] == ["echo", "Echo: hé"] and "Ada" in said[2]


LOGIN = """<!doctype html><title>App</title><button disabled>Sign in</button>
<script type="module">
  import { createAgent } from "/dist/clientagentjs.esm.js";
  globalThis.agent = createAgent();
  const button = document.querySelector("button");
  button.onclick = () => (globalThis.outcome = agent.loginMcp("s").then(() => "in", String));
  button.disabled = false;
</script>"""


async def popup_for(tab, mcp):
    tab.site.files["/app.html"] = LOGIN
    await tab.open("/app.html")
    await tab.page.wait_for_selector("button:enabled")
    await tab.run("agent.saveMcpServer('s', { url })", url=mcp.url)
    async with tab.context.expect_page() as opened:
        await tab.page.click("button")
    popup = await opened.value
    await popup.wait_for_selector("text=Allow")
    return popup


@pytest.mark.parametrize("policy", ["unsafe-none", "same-origin"])
async def test_a_popup_signs_in_even_if_it_is_cut_off_from_the_page(tab, server, policy):
    mcp = Guarded(allow_cors(server))
    mcp.page_headers = {"cross-origin-opener-policy": policy}
    popup = await popup_for(tab, mcp)
    await popup.click("text=Allow", no_wait_after=True)
    assert await tab.run("return outcome") == "in"
    await until(popup.is_closed)
    await tab.page.reload()
    await tab.page.wait_for_selector("button:enabled")
    assert await tab.run("return (await agent.listMcpTools('s')).result.tools") == [
        {"name": "echo"}
    ]
    assert "secret" not in await tab.run("return agent.exportProfiles()")


async def test_a_closed_popup_and_a_command_are_errors(tab, server):
    mcp = Guarded(allow_cors(server))
    mcp.page_headers = {"cache-control": "no-store"}
    popup = await popup_for(tab, mcp)
    await tab.page.wait_for_timeout(1500)
    await popup.close()
    assert "window was closed" in await tab.run("return outcome")
    said = await tab.run(
        "agent.saveMcpServer('c', { command: 'npx' }); return agent.listMcpTools('c').catch(String)"
    )
    assert "MCP server 'c' can't be started" in said and "PATH" not in said


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_the_example_works_by_hand_and_through_a_model(tab, server):
    page, port, chat = tab.page, closed_port(), Chat()
    allow_cors(server).answer(
        chat.reply(calls=[("id", "add_item", {"item": "eggs"})]), chat.reply("Eggs are on it.")
    )
    command = [sys.executable, ROOT / "examples/mcp/server.py", str(port)]
    with running(command, stdout=subprocess.DEVNULL):
        await until(lambda: listening(port), seconds=60)
        await page.goto(f"http://127.0.0.1:{port}/")
        await page.fill("#item", "<b>milk</b>")
        await page.click("button:text-is('Add')")
        await page.wait_for_selector("text=Added <b>milk</b>.")
        await tab.run(
            """const agent = (await import("/dist/clientagentjs.esm.js")).createAgent();
            agent.setActiveProfile(agent.saveProfile("p", profile).id);""",
            profile=server.profile(),
        )
        await page.click("button:text-is('Ask')")
        await page.wait_for_selector("text=Eggs are on it.")
        assert await page.locator("li").all_inner_texts() == ["bread", "<b>milk</b>", "eggs"]
        page.once("dialog", lambda dialog: dialog.accept())
        await page.click("#clear")
        await page.wait_for_selector("text=The list is empty.")
        assert await page.locator("li").count() == 0

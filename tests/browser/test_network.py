# ruff: noqa: E501 (JavaScript in strings)
"""A browser gives one error for every failed fetch, and we tell its causes apart."""

import pytest

from tests.support.browser import Chromium, Site, Tab, closed_port
from tests.support.server import KEY, Response, Server

pytestmark = pytest.mark.asyncio(loop_scope="module")

ASK = """const { createAgent } = await import("/dist/clientagentjs.esm.js");
const agent = createAgent({ profile: { provider: "test", model: "m", apiKey, baseURL }, maxRetries: 0 });
return agent.ask("Hi").catch(({ name, cause, message }) => ({ name, cause, message }));"""


async def fail(tab, url):
    error = await tab.run(ASK, baseURL=f"{url}/v1?token=hidden-word", apiKey=KEY)
    assert error["name"] == "NetworkError" and url in error["message"]
    assert "hidden-word" not in error["message"]
    return error


async def test_a_server_that_allows_no_page_is_cors_and_the_probe_carries_no_secret(loaded):
    with Server() as server:
        error = await fail(loaded, server.url)
    assert error["cause"] == "cors" and loaded.site.url in error["message"]
    assert [seen.method for seen in server.requests] == ["OPTIONS", "HEAD"]
    assert server.requests[1].path == "/" and KEY not in str(server.requests)


async def test_a_closed_port_is_unreachable(loaded):
    assert (await fail(loaded, f"http://127.0.0.1:{closed_port()}"))["cause"] == "unreachable"


async def test_a_redirect_does_not_take_the_key_along(loaded, llm):
    with Server() as other:
        llm.answer(Response(status=307, headers={"location": other.url}))
        assert "redirects" in (await fail(loaded, llm.url))["message"]
    assert not other.connections


async def test_http_from_an_https_page_is_mixed_content(browser, llm):
    async with Tab(browser) as tab:

        async def from_site(route):
            path = route.request.url.removeprefix("https://app.test")
            await route.fulfill(response=await route.fetch(url=tab.site.url + path))

        await tab.page.route("https://app.test/**", from_site)
        await tab.page.goto("https://app.test/")
        assert (await fail(tab, f"http://api.test:{llm.port}"))["cause"] == "mixed_content"


async def test_a_refused_permission_is_local_network(llm):
    with Site() as public:
        address = public.url.removeprefix("http://")
        with Chromium(f"--ip-address-space-overrides={address}=public") as chromium:
            async with Tab(chromium) as tab:
                # Granting nothing refuses everything.
                await tab.context.grant_permissions([])
                await tab.page.goto(public.url)
                assert (await fail(tab, llm.url))["cause"] == "local_network"
    assert not llm.requests

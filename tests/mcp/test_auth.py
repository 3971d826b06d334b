"""Signing in, and where tokens go. The conformance suite covers discovery and registration."""

import asyncio
import json
import logging
import socket
import urllib.error
from urllib.parse import parse_qsl, urlsplit

import pytest

from clientagent import AbortController, AbortError, McpError, McpLoginError, create_agent, run_sync
from tests.mcp.servers import Guarded, consent
from tests.support.server import Fake, Server, plain


@pytest.fixture
def mcp(server):
    return Guarded(server)


@pytest.fixture
async def agent(agent_for, mcp):
    agent = agent_for(mcp.url, open_url=consent, storage_type="local")
    await agent.login_mcp("s")
    return agent


async def works(agent):
    return (await agent.call_mcp_tool("s", "echo")).text == "done"


async def test_a_call_opens_no_browser_unless_asked_to(agent_for, mcp):
    with pytest.raises(McpLoginError, match=r"'s' needs a sign-in \(401\).*login_mcp"):
        await works(agent_for(mcp.url, open_url=consent))
    assert not mcp.asked
    eager = agent_for(mcp.url, open_url=consent, auto_login=True)
    assert all(await asyncio.gather(*(works(eager) for _ in range(4))))
    assert len(mcp.asked) == 1


async def test_a_sign_in_serves_other_agents_until_logout(agent):
    async with create_agent() as other:
        assert other.is_mcp_logged_in("s") and await works(other)
        assert agent.logout_mcp("s") and not agent.logout_mcp("s")
        with pytest.raises(McpLoginError):
            await works(other)


async def test_a_refused_token_is_renewed_once_for_all_callers(agent, mcp):
    for renewals in (1, 2):
        mcp.tokens.clear()
        assert all(await asyncio.gather(*(works(agent) for _ in range(5))))
        assert mcp.grants.count("refresh_token") == renewals


async def test_an_expired_token_is_renewed_before_it_is_sent(agent, mcp):
    mcp.life = 0
    await agent.login_mcp("s")
    mcp.life = 3600
    assert await works(agent)
    assert mcp.grants[-1] == "refresh_token"
    assert "Bearer access-secret-2" not in [
        r.headers.get("authorization") for r in mcp.server.requests
    ]


async def test_an_outage_keeps_the_sign_in_and_a_revocation_ends_it(agent, mcp):
    mcp.tokens.clear()
    mcp.grant, grant = lambda form: plain({}, 503), mcp.grant
    with pytest.raises(McpError, match="could not renew"):
        await works(agent)
    assert agent.is_mcp_logged_in("s")
    mcp.grant, mcp.refresh = grant, None
    with pytest.raises(McpLoginError):
        await works(agent)
    assert not agent.is_mcp_logged_in("s")


async def test_a_renewal_is_kept_though_another_program_was_refused_meanwhile(agent, mcp):
    def overtaken(form):
        del mcp.grant
        granted = mcp.grant(form)
        with create_agent(transport=loser) as other, pytest.raises(McpLoginError):
            run_sync(works(other))
        return granted

    loser = Fake()
    loser.always = mcp
    mcp.tokens.clear()
    mcp.grant = overtaken
    assert await works(agent)


async def test_the_next_sign_in_asks_for_the_scope_that_was_lacking(agent, mcp):
    mcp.needs = "write"
    with pytest.raises(McpLoginError, match="wider permissions"):
        await works(agent)
    mcp.needs = "read"
    await create_agent(open_url=consent).login_mcp("s")
    mcp.needs = "write"
    assert await works(agent)
    assert mcp.asked[-1]["scope"] == "read write"


async def test_a_challenge_counts_though_it_quotes_a_variable(agent_for, mcp, monkeypatch):
    monkeypatch.setenv("BASE", mcp.server.url)
    mcp.needs = f"{mcp.server.url}/read"
    assert await works(agent_for("${BASE}/mcp", open_url=consent, auto_login=True))


async def test_tokens_are_in_no_export_log_event_or_error(agent_for, mcp, caplog):
    caplog.set_level(logging.DEBUG)
    events = []
    agent = agent_for(mcp.url, open_url=consent, on_event=events.append)
    await agent.login_mcp("s")
    mcp.on["tools/call"] = lambda seen: plain(f"{seen.headers} {mcp.refresh}".encode(), 500)
    with pytest.raises(McpError, match=r"\[hidden\]") as caught:
        await works(agent)
    shown = [agent.export_profiles(include_secrets=True), agent.load_mcp_server("s").to_json()]
    assert "-secret-" not in repr([shown, events, caplog.text, caught.value, vars(caught.value)])


@pytest.mark.parametrize("how", ["edit", "import", "delete", "clear"])
async def test_tokens_go_when_their_server_moves_or_goes(agent, mcp, home, how):
    with Server() as other:
        moved = {"url": other.url + "/mcp"}
        if how == "edit":
            agent.save_mcp_server("s", moved)
        elif how == "import":
            report = agent.import_profiles(json.dumps({"profiles": {}, "mcpServers": {"s": moved}}))
            assert report.lost_secrets == ("s",)
        else:
            agent.delete_mcp_server("s") if how == "delete" else agent.clear_mcp_servers()
        with pytest.raises(McpError):
            await works(agent)
        assert not any("authorization" in seen.headers for seen in other.requests)
    assert "-secret-" not in (home / "clientagentjs.json").read_text()


async def test_tokens_stay_through_an_export_a_rename_and_a_change_of_storage(agent_for, mcp):
    agent = agent_for(mcp.url, open_url=consent)
    await agent.login_mcp("s")
    agent.import_profiles(agent.export_profiles(), replace=True)
    agent.save_mcp_server("s", {"url": mcp.url, "name": "Renamed"})
    agent.set_storage_type("local")
    async with create_agent() as other:
        assert await works(other)


async def test_an_import_brings_no_tokens(agent, home):
    fresh = create_agent(storage_type="memory")
    stored = json.loads((home / "clientagentjs.json").read_text())
    fresh.import_profiles(json.dumps({"profiles": {}} | stored))
    assert stored["mcpTokens"] and not fresh.is_mcp_logged_in("s")


async def test_a_refusal_and_an_abort_end_the_sign_in(agent_for, mcp):
    mcp.deny = True
    with pytest.raises(McpLoginError, match="access_denied"):
        await agent_for(mcp.url, open_url=consent).login_mcp("s")
    stop, pages = AbortController(), []
    agent = agent_for(mcp.url, open_url=lambda url: (pages.append(url), stop.abort()))
    with pytest.raises(AbortError):
        await agent.login_mcp("s", signal=stop.signal)
    port = urlsplit(dict(parse_qsl(urlsplit(pages[0]).query))["redirect_uri"]).port
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


async def test_a_redirect_with_another_state_is_ignored(agent_for, mcp):
    def browse(url):
        with pytest.raises(urllib.error.HTTPError, match="404") as caught:
            consent(url.replace("state=", "state=other"))
        caught.value.close()
        consent(url)

    await agent_for(mcp.url, open_url=browse).login_mcp("s")
    assert mcp.grants == ["authorization_code"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"authorization_endpoint": "javascript:alert(1)"}, "not on HTTPS"),
        ({"token_endpoint": "http://fake.invalid/token"}, "not on HTTPS"),
        ({"registration_endpoint": "https://printer.local/"}, "on your network"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"registration_endpoint": None}, "client_id"),
    ],
)
async def test_unsafe_metadata_is_refused(agent_for, change, said):
    mcp, pages = Guarded(Fake()), []
    mcp.metadata |= change
    with pytest.raises(McpLoginError, match=said):
        await agent_for(mcp.url, transport=mcp.server, open_url=pages.append).login_mcp("s")
    assert not pages
    assert all(seen.path.startswith(Fake.url) for seen in mcp.server.requests)

"""Each cause, from a server that fails in that way."""

import socket
import ssl

import pytest
import trustme

from clientagent import HttpTransport, NetworkError, create_agent
from tests.support.server import KEY, Response, Server, plain
from tests.support.wires import CHAT, GEMINI

pytestmark = pytest.mark.native

LISTED = ["gpt-4o-mini", "o3", "gpt-4o", "whisper", "tts"]
MODELS = plain({"data": [{"id": id} for id in LISTED], "models": [{"name": id} for id in LISTED]})
NOTHING = plain(b"404 page not found", 404)


@pytest.fixture
def closed():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


async def test_a_good_profile_costs_one_tiny_request(server, wire):
    agent = server.answer(wire.reply("OK", stop="length")).agent(wire, {"system_prompt": "Long"})
    agent.register_tool("look", lambda: 1)
    found = await agent.check()
    assert (found.ok, found.cause) == (True, None) and server.url in str(found)
    [seen] = server.requests
    assert b":16" in seen.body and b"Long" not in seen.body and b"look" not in seen.body


@pytest.mark.parametrize(
    ("answer", "cause", "remedy"),
    [
        (plain({"error": f"{KEY} is wrong"}, 401), "bad_key", "Put a good key"),
        (
            plain({"error": {"message": "API key", "status": "API_KEY_INVALID"}}, 400),
            "bad_key",
            "Put",
        ),
        (plain({"error": {"code": "insufficient_quota"}}, 429), "no_credit", "billing"),
        (plain({"error": "Slow down"}, 429), "rate_limit", "Wait"),
        (plain({"error": "Down"}, 503), "outage", "later"),
        (plain(b"<html>My blog</html>"), "not_an_api", "base_url"),
        (NOTHING, "not_an_api", "base_url"),
        (Response(end="hang"), "timeout", "timeout"),
    ],
)
async def test_what_the_server_says(server, wire, answer, cause, remedy):
    server.always = answer
    found = await server.agent(wire, timeout=0.3 if cause == "timeout" else 9).check()
    assert (found.ok, found.cause) == (False, cause)
    assert server.url in str(found) and remedy in str(found) and KEY not in str(found)
    assert [seen.method for seen in server.requests].count("POST") == 1


@pytest.mark.parametrize("refusal", [plain({"error": {"code": "model_not_found"}}, 400), NOTHING])
async def test_an_unknown_model_gets_the_nearest_names(server, wire, refusal):
    found = await server.answer(refusal, MODELS).agent(wire, {"model": "GPT4o"}).check()
    assert found.cause == "unknown_model"
    assert "nearest names are: gpt-4o, gpt-4o-mini," in str(found)


@pytest.mark.parametrize(
    ("wire", "given", "right"),
    [
        (CHAT, "", "/v1"),
        (CHAT, "/api/generate", "/v1"),
        (CHAT, "/v1", "/api/v1"),
        (GEMINI, "", "/v1beta"),
    ],
)
async def test_a_wrong_path_gets_the_likely_one(server, wire, given, right):
    server.always = lambda seen: MODELS if seen.path.startswith(f"{right}/models") else NOTHING
    found = await server.agent(wire, {"base_url": server.url + given}).check()
    assert found.cause == "not_an_api"
    assert str(found).endswith(f"likely right base_url is {server.url}{right}")


async def test_a_providers_web_site_gets_its_api_without_a_request_there(fake):
    fake.always = plain(b"<html>Log in</html>")
    found = await fake.agent(CHAT, {"provider": "groq"}).check()
    assert str(found).endswith("https://api.groq.com/openai/v1")
    assert all(seen.path.startswith(fake.url) for seen in fake.requests)


async def test_an_unreachable_server_gets_the_same_remedy_as_an_ordinary_error(closed):
    agent = create_agent({"provider": "ollama", "model": "m", "base_url": closed}, max_retries=0)
    found = await agent.check()
    with pytest.raises(NetworkError, match="ollama serve") as caught:
        await agent.ask("Hi")
    assert found.cause == caught.value.cause == "unreachable"
    assert str(caught.value) in str(found) and closed in str(found)


async def test_tls_faults(server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with Server(context) as untrusted:
        found = await untrusted.agent().check()
    assert found.cause == "tls" and "SSL_CERT_FILE" in str(found)


async def test_proxy_faults(server, closed):
    server.always = plain(b"Log in", 407)
    for proxy in (server.url, closed):
        profile = {"provider": "x", "model": "m", "base_url": "https://api.invalid/v1"}
        found = await create_agent(profile, transport=HttpTransport(proxy=proxy)).check()
        assert found.cause == "proxy" and proxy in str(found)


async def test_faults_of_the_settings_are_causes_too():
    agent = create_agent()
    assert (await agent.check()).cause == "no_profile"
    assert (await agent.check({"provider": "mine", "model": "m"})).cause == "bad_settings"


async def test_an_unknown_model_stays_one_where_no_list_can_be_had(fake):
    fake.answer(plain({"error": {"code": "model_not_found"}}, 404))
    fake.always = plain({"error": "Forbidden"}, 401)
    assert (await fake.agent().check()).cause == "unknown_model"


async def test_the_address_that_failed_is_not_offered_as_the_right_one(fake):
    fake.always = plain(b"<html>Log in to this network</html>")
    profile = {"provider": "groq", "base_url": "https://api.groq.com/openai/v1"}
    assert "likely right" not in str(await fake.agent(CHAT, profile).check())

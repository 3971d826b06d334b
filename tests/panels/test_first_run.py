import asyncio
from urllib.parse import parse_qs, urlsplit
from urllib.request import urlopen

import pytest

from clientagent import create_agent
from tests.panels.user import User, provider
from tests.support.server import KEY, Fake, Server, plain


@pytest.fixture
def fake():
    fake = Fake()
    fake.always = provider()
    return fake


@pytest.fixture
def agent(fake):
    return create_agent(transport=fake, max_retries=0)


async def test_a_pasted_key_ends_on_a_tested_active_profile(agent, fake):
    user = User(agent, in_page=True)
    assert user["api_key"].link.url == "https://platform.openai.com/api-keys"
    user.fill(api_key=KEY)
    assert not fake.requests
    await user.press("connect")
    assert {option.value for option in user["model"].options} == {"small", "large"}
    user.fill(model="missing")
    await user.press("finish")
    assert user["model"].error and not agent.list_profiles()
    user.fill(model="large")
    await user.press("finish", "done")
    active = agent.get_active_profile()
    assert (active.id, active.model, active.api_key) == ("openai", "large", KEY)
    assert user.panel.closed and not user.saw(KEY)


async def test_a_key_that_says_whose_it_is_goes_only_there(agent, fake):
    fake.always = provider(["only"], key="sk-ant-0123456789")
    user = User(agent)
    user.fill(api_key="sk-ant-0123456789")
    await user.press("connect")
    assert {urlsplit(seen.path).hostname for seen in fake.requests} == {"api.anthropic.com"}
    assert (user.screen.name, agent.get_active_profile().model) == ("ready", "only")


def test_a_key_does_not_overrule_the_provider_that_was_chosen(agent):
    user = User(agent)
    user.fill(provider="openai-compatible", api_key="sk-ant-0123456789")
    assert user["provider"].value == "openai-compatible"


async def test_a_missing_or_refused_key_is_told_beside_the_field(agent, fake):
    user = User(agent, in_page=True)
    await user.press("connect")
    assert "Paste your key" in user["api_key"].error and not fake.requests
    user.fill(api_key="sk-wrong-0123456789")
    await user.press("connect")
    assert "refused the key (401)" in user["api_key"].error
    assert user["api_key"].error.endswith("put it here.")
    user.fill(provider="openai-compatible", base_url="https://own.invalid/v1", api_key="")
    await user.press("connect")
    assert "wants a key (401)" in user["api_key"].error and "profile" not in user["api_key"].error


async def test_natively_the_usual_variable_is_enough(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    user = User(agent)
    await user.press("connect")
    user.fill(model="small")
    await user.press("finish")
    assert agent.is_ready() and KEY not in agent.export_profiles(include_secrets=True)


async def test_a_server_that_lists_no_models_takes_a_typed_name(agent, fake):
    answer = provider()
    fake.always = lambda seen: plain({}, 404) if seen.method == "GET" else answer(seen)
    user = User(agent)
    user.fill(provider="openai-compatible", base_url="https://own.invalid/v1", api_key=KEY)
    await user.press("connect")
    user.fill(model="small")
    await user.press("finish")
    assert agent.get_active_profile().name == "own.invalid"


async def test_a_wrong_address_is_told_before_a_model_is_asked_for(agent, fake):
    answer = provider()
    fake.always = lambda seen: answer(seen) if "/v1/" in seen.path else plain(b"Not found", 404)
    user = User(agent)
    user.fill(provider="openai-compatible", base_url="https://own.invalid", api_key=KEY)
    await user.press("connect")
    assert "https://own.invalid/v1" in user["base_url"].error


async def test_signing_in_with_openrouter_needs_no_key_and_no_model_name(fake):
    def approve(url):
        asked = parse_qs(urlsplit(url).query)
        back = asked["callback_url"][0]
        assert urlsplit(back).hostname in ("127.0.0.1", "localhost")
        state = f"&state={asked['state'][0]}" if "state" in asked else ""
        return asyncio.to_thread(lambda: urlopen(f"{back}?code=c{state}").close())

    fake.answer(plain({"key": KEY})).always = provider(["openrouter/auto", "large"])
    agent = create_agent(transport=fake, open_url=approve)
    user = User(agent)
    await user.press("openrouter", "finish")
    active = agent.get_active_profile()
    assert (active.provider, active.model, active.api_key) == ("openrouter", "openrouter/auto", KEY)
    assert not user.saw(KEY)


@pytest.mark.parametrize("models", [["one"], ["one", "two"]])
async def test_local_models_are_looked_for_only_when_asked(server, models):
    server.always = provider(models, key=None)
    agent = create_agent()
    user = User(agent, local_urls=[f"{server.url}/v1"])
    assert not server.connections
    await user.press("find_local")
    if len(models) > 1:
        user.fill(local_model=user["local_model"].matching("two")[0].value)
        await user.press("finish")
    assert (user.screen.name, agent.get_active_profile().model) == ("ready", models[-1])
    assert (await agent.ask("Hi")).text == "Hello there"


async def test_finding_no_local_model_says_what_to_do():
    with Server() as gone:
        pass
    user = User(create_agent(), local_urls=[f"{gone.url}/v1"])
    await user.press("find_local")
    assert "Start Ollama" in user.screen.error

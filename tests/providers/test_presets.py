"""Where each provider's requests go, with which key, headers and quirks. No socket is opened."""

import pytest

from clientagent import SettingsError, create_agent
from clientagent.providers.presets import PRESETS
from tests.support.server import KEY
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, run

GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
# From each vendor's documentation: the wire, the base URL, and the key's variable.
VENDORS = {
    "openai": (RESPONSES, "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": (ANTHROPIC, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "google": (GEMINI, GOOGLE, "GEMINI_API_KEY"),
    "openrouter": (CHAT, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "together": (CHAT, "https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "deepseek": (CHAT, "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "ollama": (CHAT, "http://localhost:11434/v1", None),
    "groq": (CHAT, "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "fireworks": (CHAT, "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "perplexity": (RESPONSES, "https://api.perplexity.ai/v1", "PERPLEXITY_API_KEY"),
    "mistral": (CHAT, "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "cohere": (CHAT, "https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "novita": (CHAT, "https://api.novita.ai/openai/v1", "NOVITA_API_KEY"),
    "hyperbolic": (CHAT, "https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "siliconflow": (CHAT, "https://api.siliconflow.cn/v1", "SILICONFLOW_API_KEY"),
    "siliconflow-global": (CHAT, "https://api.siliconflow.com/v1", "SILICONFLOW_API_KEY"),
    "cloudflare-workers-ai": (
        CHAT,
        "https://api.cloudflare.com/client/v4/accounts/a1/ai/v1",
        "CLOUDFLARE_API_KEY",
    ),
    "azure-openai": (CHAT, "https://mine.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY"),
    "tokenmix": (CHAT, "https://api.tokenmix.ai/v1", "TOKENMIX_API_KEY"),
    "krater": (CHAT, "https://api.krater.ai/v1", "KRATER_API_KEY"),
    "lm-studio": (CHAT, "http://localhost:1234/v1", "LM_API_TOKEN"),
    "xai": (RESPONSES, "https://api.x.ai/v1", "XAI_API_KEY"),
    "cerebras": (CHAT, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "huggingface": (CHAT, "https://router.huggingface.co/v1", "HF_TOKEN"),
    "llama.cpp": (CHAT, "http://localhost:8080/v1", "LLAMA_API_KEY"),
    "vllm": (CHAT, "http://localhost:8000/v1", "VLLM_API_KEY"),
}
ENDPOINTS = {
    CHAT: "/chat/completions",
    RESPONSES: "/responses",
    ANTHROPIC: "/messages",
    GEMINI: "/models/m:generateContent",
}
KEY_HEADERS = {
    CHAT: {"authorization": f"Bearer {KEY}"},
    RESPONSES: {"authorization": f"Bearer {KEY}"},
    ANTHROPIC: {"x-api-key": KEY},
    GEMINI: {"x-goog-api-key": KEY},
}


async def sent(fake, wire, profile, method="ask"):
    if isinstance(profile, dict):
        profile = {"model": "m", **profile}
    agent = create_agent(profile, transport=fake.answer(wire.reply("Ok")), storage_type="memory")
    assert agent.is_ready()
    await run(agent, method)
    return fake.requests[-1]


def key_headers(seen):
    usual = ("content-type", "anthropic-version", "anthropic-dangerous-direct-browser-access")
    return {name: value for name, value in seen.headers.items() if name not in usual}


def test_every_living_provider_has_a_preset():
    assert PRESETS.keys() == {*VENDORS, "local"}


@pytest.mark.parametrize("provider", VENDORS)
async def test_a_preset_has_its_vendors_address_and_only_needed_headers(fake, provider):
    wire, base, _ = VENDORS[provider]
    profile = {"provider": provider.upper(), "api_key": KEY}
    if provider in ("azure-openai", "cloudflare-workers-ai"):
        profile["base_url"] = base
    seen = await sent(fake, wire, profile)
    assert (seen.method, seen.path) == ("POST", base + ENDPOINTS[wire])
    assert key_headers(seen) == KEY_HEADERS[wire]
    assert seen.headers["content-type"] == "application/json"
    assert seen.headers.get("anthropic-version") == ("2023-06-01" if wire is ANTHROPIC else None)


@pytest.mark.native
@pytest.mark.parametrize("provider", VENDORS)
async def test_the_environments_key_goes_to_its_vendor_alone(fake, monkeypatch, provider):
    wire, base, variable = VENDORS[provider]
    monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "a1")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/")
    monkeypatch.setenv(variable or "OPENAI_API_KEY", f" {KEY}\n")
    seen = await sent(fake, wire, f"{provider}/m")
    assert seen.path == base + ENDPOINTS[wire]
    assert key_headers(seen) == (KEY_HEADERS[wire] if variable else {})
    scheme, _, host, *_ = base.split("/")
    for foreign in (
        fake.url,
        f"{scheme}//{host.split(':')[0]}.fake.invalid",
        f"{scheme}//{host.split(':')[0]}:81",
        f"{'http:' if scheme == 'https:' else 'https:'}//{host}",
        f"{scheme}//{host}@fake.invalid",
    ):
        seen = await sent(fake, wire, {"provider": provider, "base_url": foreign})
        assert KEY not in repr(seen)


@pytest.mark.parametrize("provider", ["azure-openai", "cloudflare-workers-ai", "anyscale"])
async def test_an_address_that_is_incomplete_is_asked_for(fake, monkeypatch, provider):
    monkeypatch.delenv("CLOUDFLARE_ACCOUNT_ID", raising=False)
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(SettingsError, match="base_url"):
        await sent(fake, CHAT, {"provider": provider})
    assert not fake.requests


@pytest.mark.parametrize("key", [None, "", " \n"])
async def test_without_a_key_there_is_no_key_header(fake, wire, key):
    assert key_headers(await sent(fake, wire, fake.profile(wire, api_key=key))) == {}


@pytest.mark.parametrize("base", ["/v1", "/v1/", "/v1//", "/v1{}", "/v1{}/"])
@pytest.mark.parametrize(("query", "end"), [("", " \n"), ("", "#top"), ("?v=1&x=%2F", "")])
async def test_a_base_url_as_people_paste_it_gives_the_right_url(fake, wire, base, query, end):
    url = f" HTTPS://Fake.invalid:443{base.format(ENDPOINTS[wire])}{query}{end}"
    seen = await sent(fake, wire, fake.profile(wire, base_url=url))
    assert seen.path == f"{fake.url}/v1{ENDPOINTS[wire]}{query}"


@pytest.mark.parametrize(
    ("model", "path"), [("models/m", "m"), ("m?x=1#y", "m%3Fx%3D1%23y"), ("../m", "..%2Fm")]
)
async def test_geminis_model_stays_one_part_of_the_path(fake, model, path):
    profile = {"provider": "google", "model": model, "base_url": GOOGLE + "?a=1"}
    seen = await sent(fake, GEMINI, profile, "stream")
    assert seen.path == f"{GOOGLE}/models/{path}:streamGenerateContent?alt=sse&a=1"


async def test_a_model_may_have_slashes_in_its_name(fake):
    assert (await sent(fake, CHAT, "openrouter/a/b:free")).json["model"] == "a/b:free"


async def test_unset_options_are_not_sent(fake, wire):
    body = (await sent(fake, wire, fake.profile(wire))).json
    required = {
        CHAT: {"model", "messages"},
        RESPONSES: {"model", "input", "store", "include"},
        ANTHROPIC: {"model", "messages", "max_tokens"},
        GEMINI: {"contents"},
    }
    assert body.keys() - {"stream"} == required[wire]


@pytest.mark.parametrize(
    ("profile", "wire", "field"),
    [
        ({"provider": "openai"}, RESPONSES, "max_output_tokens"),
        ({"provider": "openai", "provider_type": CHAT.name}, CHAT, "max_completion_tokens"),
        ({"provider": "x", "base_url": "https://api.openai.com/v1"}, CHAT, "max_completion_tokens"),
        ({"provider": "mistral"}, CHAT, "max_tokens"),
        ({"provider": "ollama"}, CHAT, "max_tokens"),
        ({"provider": "anthropic"}, ANTHROPIC, "max_tokens"),
        ({"provider": "google"}, GEMINI, "maxOutputTokens"),
    ],
)
async def test_the_token_limit_goes_by_the_providers_name_for_it(fake, profile, wire, field):
    body = (await sent(fake, wire, profile | {"max_tokens": "64", "temperature": "0"})).json
    options = body.get("generationConfig", body)
    assert {name: value for name, value in options.items() if "max" in name} == {field: 64}
    assert options["temperature"] == 0


@pytest.mark.parametrize(
    ("model", "most"),
    [("claude-3-haiku-20240307", 4096), ("claude-3-5-haiku", 8192), ("claude-opus-4-1", 32000)],
)
async def test_anthropics_default_limit_is_generous_and_accepted(fake, model, most):
    assert (
        most / 2 <= (await sent(fake, ANTHROPIC, f"anthropic/{model}")).json["max_tokens"] <= most
    )


async def test_openai_stores_nothing(fake):
    body = (await sent(fake, RESPONSES, "openai/m")).json
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])


async def test_a_streams_usage_is_asked_for_except_from_mistral(fake):
    assert (await sent(fake, CHAT, "groq/m", "stream")).json["stream_options"]["include_usage"]
    assert "stream_options" not in (await sent(fake, CHAT, "mistral/m", "stream")).json


async def test_another_providers_calls_are_fitted_to_mistral_deepseek_and_cerebras(fake):
    fake.answer(CHAT.reply(calls=[("call_long_id", "f", {})], reasoning="Hm"))
    fake.always, agent = CHAT.reply("Ok"), fake.agent()
    session, calling = agent.create_session(), {}
    await session.ask("Hi")
    for provider in ("mistral", "deepseek", "cerebras"):
        agent.set_active_profile(agent.save_profile("p", {"provider": provider, "model": "m"}).id)
        await session.ask("Hi")
        calling[provider] = fake.requests[-1].json["messages"][1]
    id = calling["mistral"]["tool_calls"][0]["id"]
    assert len(id) == 9 and id.isalnum()
    assert calling["deepseek"]["reasoning_content"] == ""
    assert "reasoning_content" not in calling["cerebras"]


async def test_headers_and_extra_body_add_to_the_request(fake):
    extra = {"generationConfig": {"topK": 3}, "tools": [{"googleSearch": {}}], "labels": {"a": "b"}}
    profile = {"temperature": 1, "extra_body": extra, "headers": {"X-Goog-Api-Key": "other"}}
    agent = fake.answer(GEMINI.reply("Ok")).agent(GEMINI, profile)
    agent.register_tool("f", lambda: None)
    await agent.ask("Hi")
    [seen] = fake.requests
    assert seen.json["generationConfig"] == {"temperature": 1, "topK": 3}
    assert [next(iter(t)) for t in seen.json["tools"]] == ["googleSearch", "functionDeclarations"]
    assert (seen.json["labels"], key_headers(seen)) == ({"a": "b"}, {"x-goog-api-key": "other"})

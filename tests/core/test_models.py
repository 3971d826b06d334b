"""Lists of models, local servers, and signing in."""

import base64
import hashlib
import threading
import urllib.request
from urllib.parse import parse_qsl, urlsplit

import pytest

from clientagent import BadKeyError, BadReplyError, LimitError, Model, create_agent
from tests.support.server import KEY, Response, plain
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

EMBEDDER = {"name": "models/e", "supportedGenerationMethods": ["embedContent"]}


@pytest.mark.parametrize(
    ("wire", "pages", "paths"),
    [
        (CHAT, [{"data": [{"id": "b", "name": "B"}, {"id": "a"}]}], ["/v1/models"]),
        (RESPONSES, [[{"id": "b", "display_name": "B"}, {"id": "a"}]], ["/v1/models"]),
        (
            ANTHROPIC,
            [
                {"data": [{"id": "b", "display_name": "B"}], "has_more": True, "last_id": "b&"},
                {"data": [{"id": "a"}], "has_more": False, "last_id": "a"},
            ],
            ["/v1/models?limit=1000", "/v1/models?limit=1000&after_id=b%26"],
        ),
        (
            GEMINI,
            [
                {"models": [{"name": "models/b", "displayName": "B"}], "nextPageToken": "t"},
                {"models": [{"name": "models/a"}, EMBEDDER]},
            ],
            ["/v1/models?pageSize=1000", "/v1/models?pageSize=1000&pageToken=t"],
        ),
    ],
)
async def test_every_page_is_read(fake, wire, pages, paths):
    models = await fake.answer(*map(plain, pages)).agent(wire).list_models()
    assert models == [Model("a", "a"), Model("b", "B")]
    assert [(s.method, s.path) for s in fake.requests] == [("GET", fake.url + p) for p in paths]
    assert KEY in str(fake.requests[0].headers)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (plain({"error": f"{KEY} is wrong"}, 401), BadKeyError),
        (plain(b"<html>Welcome</html>"), BadReplyError),
        (plain({"data": [{"id": 5}], "models": [5]}), BadReplyError),
        (
            plain({"data": [], "has_more": 1, "last_id": 1, "models": [], "nextPageToken": 1}),
            LimitError,
        ),
    ],
)
async def test_a_failed_list_is_an_error(fake, wire, answer, error):
    fake.always = answer
    with pytest.raises(error) as caught:
        await fake.agent(wire).list_models()
    assert KEY not in str(caught.value)


async def test_a_provider_needs_no_profile_or_model(fake):
    agent = create_agent(transport=fake.answer(plain({"data": None})), storage_type="memory")
    assert await agent.list_models("Ollama") == []
    assert [model.id for model in await agent.list_models("local")] == ["smollm2", "qwen3"]
    assert [seen.path for seen in fake.requests] == ["http://localhost:11434/v1/models"]


async def test_local_servers_are_found_and_sent_no_key(fake, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", KEY)
    listed = plain({"data": [{"id": "qwen3:4b"}, {"id": "nomic-embed-text"}]})
    fake.always = lambda seen: listed if ":11434" in seen.path else Response(end="drop")
    [found] = await fake.agent().find_local_models()
    assert (found.provider, found.model, found.base_url) == ("ollama", "qwen3:4b", None)
    assert sorted(urlsplit(seen.path).port for seen in fake.requests) == [1234, 8000, 8080, 11434]
    assert not any(seen.headers for seen in fake.requests)


@pytest.mark.native
async def test_signing_in_with_openrouter_proves_the_code_is_ours(fake):
    asked = {}

    def consent(url):
        asked.update(parse_qsl(urlsplit(url).query), page=url.partition("?")[0])
        back = f"{asked['callback_url']}?code=granted&state={asked['state']}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        threading.Thread(target=lambda: opener.open(back).close()).start()

    agent = fake.answer(plain({"key": "sk-or-new"})).agent(open_url=consent)
    assert await agent.sign_in_with_openrouter() == "sk-or-new"
    [sent] = fake.requests
    digest = hashlib.sha256(sent.json["code_verifier"].encode()).digest()
    assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == asked["code_challenge"]
    assert (asked["page"], sent.path, sent.json["code"]) == (
        "https://openrouter.ai/auth",
        "https://openrouter.ai/api/v1/auth/keys",
        "granted",
    )

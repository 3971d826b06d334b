import json

import pytest

from clientagent.hosts.native.host import NativeHost
from tests.support.server import Fake, plain

LISTED = plain({"data": [{"id": "big-2"}, {"id": "Big-1\x1b[2J"}, {"id": "small-1"}]})


@pytest.fixture
def network(monkeypatch):
    """Stands in for every address."""
    fake = Fake()
    monkeypatch.setattr(NativeHost, "transport", lambda _: fake)
    return fake


def test_models_are_searched_and_shown_as_text(provider, invoke):
    provider.always = LISTED
    assert invoke("models", "BIG").stdout == "Big-1\\x1b[2J\nbig-2\n"
    assert json.loads(invoke("models", "small", "--json").stdout)[0]["id"] == "small-1"
    assert "None of the 3" in invoke("models", "big", "small").stderr


def test_a_provider_needs_no_profile(network, invoke):
    network.answer(LISTED)
    assert "big-2" in invoke("models", "-p", "Groq").stdout
    assert network.requests[0].path == "https://api.groq.com/openai/v1/models"


def test_local_models_are_listed_as_ask_takes_them(network, invoke):
    network.always = lambda seen: LISTED if ":11434" in seen.path else plain({}, 404)
    assert invoke("models", "--local", "small").stdout.split("\t")[0] == "ollama/small-1"

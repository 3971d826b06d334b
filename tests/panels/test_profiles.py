import asyncio
import json
import sys
from types import SimpleNamespace

import pytest

from clientagent import InputError, create_agent
from tests.panels.user import User, provider
from tests.support.server import KEY, Fake, Response, until

TOKEN = "header-secret-0123456789"
WORK = {
    "name": "Work",
    "provider": "openai-compatible",
    "base_url": "https://work.invalid/v1?token=query-secret",
    "model": "small",
    "api_key": KEY,
    "headers": {"X-Team": TOKEN},
    "extra_body": {"seed": 1},
    "fallback": ["spare"],
    "colour": "teal",
}


@pytest.fixture
def fake():
    fake = Fake()
    fake.always = provider()
    return fake


@pytest.fixture
def agent(fake):
    agent = create_agent(transport=fake, max_retries=0)
    agent.save_profile("work", WORK)
    agent.set_active_profile("work")
    return agent


@pytest.fixture
def user(agent):
    user = User(agent)
    yield user
    assert not any(map(user.saw, (KEY, TOKEN, "query-secret", "typed-secret")))


async def test_saving_untouched_changes_nothing(agent, user):
    before = agent.load_profile("work").to_json()
    await user.press("edit:work", "save")
    assert agent.load_profile("work").to_json() | {"updatedAt": ""} == before | {"updatedAt": ""}


async def test_an_edit_on_the_same_origin_keeps_the_secrets(agent, user):
    await user.press("edit:work")
    user.fill(base_url="https://work.invalid/v2", model="large", temperature=" 0.7 ")
    await user.press("save")
    saved = agent.load_profile("work")
    assert (saved.api_key, saved.headers, saved.temperature) == (KEY, {"X-Team": TOKEN}, 0.7)
    assert saved.base_url == "https://work.invalid/v2?token=query-secret"


@pytest.mark.parametrize(
    "move",
    [
        {"base_url": "https://other.invalid/v1"},
        {"base_url": "http://work.invalid/v1"},
        {"base_url": "https://work.invalid@other.invalid/v1"},
        {"provider": "groq", "model": "small"},
    ],
)
async def test_moving_to_another_origin_takes_no_secret_along(agent, user, fake, move):
    await user.press("edit:work")
    user.fill(move)
    assert "another address" in user["api_key"].hint
    await user.press("test")
    assert "X-Team" in user["headers.0.value"].error
    await user.press("remove:headers.0", "list_models", "test", "save")
    sent_and_kept = repr(fake.requests) + agent.export_profiles(include_secrets=True)
    assert fake.requests
    assert not any(secret in sent_and_kept for secret in (KEY, TOKEN, "query-secret"))


async def test_moving_away_and_back_keeps_the_key(agent, user):
    await user.press("edit:work")
    user.fill(provider="groq")
    user.fill(provider="openai-compatible")
    await user.press("save")
    assert agent.load_profile("work").api_key == KEY


async def test_a_key_and_a_header_can_be_replaced_and_removed(agent, user):
    await user.press("edit:work", "headers_add")
    user.fill({"api_key": " typed-secret\n", "headers.1.name": "X-New"})
    user.fill({"headers.1.value": "typed-secret"})
    await user.press("remove:headers.0", "save")
    saved = agent.load_profile("work")
    assert (saved.api_key, saved.headers) == ("typed-secret", {"X-New": "typed-secret"})
    await user.press("edit:work", "forget_key", "remove:base_url", "save")
    saved = agent.load_profile("work")
    assert (saved.api_key, saved.base_url) == ("", "https://work.invalid/v1")


async def test_duplicate_activate_and_delete(agent, user):
    await user.press("duplicate:work", "save", "use:work-copy")
    active = agent.get_active_profile()
    assert (active.id, active.name, active.api_key) == ("work-copy", "Work (copy)", KEY)
    assert (user["profile:work-copy"].badge, user["profile:work"].badge) == ("Active", "")
    await user.press("delete:work", "cancel")
    assert len(agent.list_profiles()) == 2
    await user.press("delete:work", "delete", "delete:work-copy", "delete")
    assert (agent.list_profiles(), user.screen.name) == ([], "welcome")


async def test_a_new_profile_never_takes_the_place_of_another(agent, user):
    await user.press("add_profile", "by_hand")
    user.fill(name="work", model="m", id="work")
    await user.press("save")
    assert "taken" in user["id"].error
    user.fill(id="")
    await user.press("save")
    assert [profile.id for profile in agent.list_profiles()] == ["work", "work-2"]
    assert agent.get_active_profile().id == "work"


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("model", " ", "Model is required."),
        ("temperature", "warm", "Temperature must be a number"),
        ("max_tokens", "1.5", "Token limit must be a whole number"),
        ("base_url", "work.invalid", "Address must be an address"),
        ("base_url", "", "needs the address"),
        ("api_key", "typed-secret\x00", "API key has a line break"),
        ("headers.0.name", "X Team", "Header"),
        ("headers.0.value", "typed-secret\nb", "Value has a line break"),
    ],
)
async def test_an_error_stands_beside_its_field(agent, user, field, value, said):
    before = agent.load_profile("work")
    await user.press("edit:work")
    user.fill({field: value})
    await user.press("save")
    assert said in user[field].error
    assert user[field].label in user.screen.error
    assert agent.load_profile("work") == before


async def test_the_connection_test_uses_the_form_and_saves_nothing(agent, user, fake):
    await user.press("edit:work")
    user.fill(model="large")
    await user.press("test")
    assert (user.screen.feedback, user.screen.error) == ("It works: large answered.", "")
    assert agent.load_profile("work").model == "small"
    user.fill(model="larg")
    await user.press("test")
    assert "large" in user["model"].error
    user.fill(api_key="typed-secret")
    await user.press("test")
    assert "401" in user["api_key"].error


async def test_the_model_list_can_be_searched_and_any_name_is_taken(agent, user):
    await user.press("edit:work", "list_models")
    assert [option.value for option in user["model"].matching("ARG l")] == ["large"]
    user.fill(model="unlisted")
    await user.press("save")
    assert agent.load_profile("work").model == "unlisted"


@pytest.mark.parametrize("way_out", ["stop", "cancel", "close"])
async def test_a_test_that_hangs_can_be_left(user, fake, way_out):
    fake.always = Response(end="hang")
    await user.press("edit:work")
    testing = asyncio.create_task(user.press("test"))
    await until(lambda: fake.requests)
    assert user.screen.busy
    await user.panel.act(way_out)
    await asyncio.wait_for(testing, 10)
    assert user.panel.closed or (user.screen.busy, user.screen.feedback) == (False, "")


async def test_a_key_can_live_in_a_variable_which_stays_with_its_origin(agent, user, monkeypatch):
    monkeypatch.setenv("WORK_KEY", KEY)
    await user.press("edit:work")
    user.fill(key_place="variable", api_key_env="WORK_KEY")
    await user.press("test")
    assert "It works" in user.screen.feedback
    await user.press("save")
    assert KEY not in agent.export_profiles(include_secrets=True)
    assert (await agent.ask("Hi")).text == "Hello there"
    await user.press("edit:work")
    user.fill(base_url="https://other.invalid/v1")
    assert user["api_key_env"].value == ""


async def test_a_key_moves_into_the_keychain_and_out_again(agent, user, monkeypatch, home):
    chain = {}
    keyring = SimpleNamespace(
        get_password=lambda _, account: chain.get(account),
        set_password=lambda _, account, key: chain.update({account: key}),
        delete_password=lambda _, account: chain.pop(account),
    )
    monkeypatch.setitem(sys.modules, "keyring", keyring)
    await user.press("edit:work")
    user.fill(key_place="keychain")
    await user.press("save", "duplicate:work", "save")
    assert list(chain.values()) == [KEY, KEY]
    assert KEY not in next(home.glob("*.json")).read_text()

    with monkeypatch.context() as locked:
        locked.setattr(keyring, "get_password", lambda *_: 1 / 0)
        await user.press("edit:work")
        user.fill(key_place="file")
        await user.press("save")
        assert "Unlock" in user["api_key"].error
    await user.press("cancel", "edit:work")
    user.fill(key_place="file")
    await user.press("save")
    assert len(chain) == 1 and KEY in next(home.glob("*.json")).read_text()


async def test_export_holds_keys_only_when_asked_and_imports_again(agent, user):
    plain = await user.press("export", "export")
    await user.press("export")
    user.fill(include_keys="on")
    whole = await user.press("export")
    assert KEY not in plain.text and KEY in whole.text
    await user.press("delete:work", "delete", "import")
    user.fill(file=b"\xef\xbb\xbf" + whole.text.replace("\n", "\r\n").encode())
    await user.press("import")
    assert (await agent.ask("Hi")).text == "Hello there"


async def test_an_import_says_what_was_lost_and_what_is_wrong(agent, user):
    await user.press("import", "import")
    assert user["file"].error == "Choose a file first."
    user.fill(file=b"{")
    await user.press("import")
    assert "not valid JSON" in user["file"].error
    moved = {"work": {"provider": "groq", "model": "m"}}
    user.fill(file=json.dumps({"profiles": moved}).encode())
    await user.press("import")
    assert "are gone: work" in user.screen.feedback


def test_settings_that_cannot_be_read_are_an_error_on_the_screen(agent, home):
    next(home.glob("*.json")).write_text("{")
    screen = User(agent).screen
    assert (screen.name, [item.name for item in screen]) == ("unreadable", ["close"])
    assert str(home) in screen.error


async def test_an_app_replaces_strings(agent):
    user = User(agent, strings={"deleteTitle": "¿Borrar {name}? {other}", "edit_hint": "Cambiar"})
    assert user["edit:work"].hint == "Cambiar"
    await user.press("delete:work")
    assert user.screen.title == "¿Borrar Work? {other}"
    with pytest.raises(InputError, match="'safe'"):
        User(agent, strings={"safe": "Guardar"})

"""Where a key lives: a named variable, or the system's keychain."""

import json

import keyring
import keyring.backends.fail
import pytest
from keyring.backend import KeyringBackend

from clientagent import SettingsError, create_agent
from tests.support.server import KEY
from tests.support.wires import CHAT

pytestmark = pytest.mark.native


@pytest.fixture
def keychain(monkeypatch):
    kept = {}

    class Backend(KeyringBackend):
        priority = -1

        def get_password(self, service, username):
            return kept.get((service, username))

        def set_password(self, service, username, password):
            kept[service, username] = password

        def delete_password(self, service, username):
            del kept[service, username]

    monkeypatch.setattr(keyring.core, "_keyring_backend", Backend())
    return kept


async def sent_key(fake, id="work"):
    await create_agent(id, transport=fake.answer(CHAT.reply("Ok"))).ask("Hi")
    return fake.requests[-1].headers.get("authorization", "").removeprefix("Bearer ")


def on_disk(home):
    return "".join(path.read_text() for path in home.iterdir())


async def test_a_named_variable_is_read_each_time(fake, monkeypatch, home):
    create_agent().save_profile("work", fake.profile(api_key="", api_key_env="MY_KEY"))
    monkeypatch.setenv("MY_KEY", f" {KEY}\n")
    assert await sent_key(fake) == KEY and KEY not in on_disk(home)


@pytest.mark.parametrize("field", ["apiKeyEnv", "API_KEY_ENV"])
async def test_an_import_cannot_name_a_variable(fake, monkeypatch, field):
    monkeypatch.setenv("MY_KEY", KEY)
    profile = fake.profile(api_key="") | {field: "MY_KEY"}
    report = create_agent().import_profiles(json.dumps({"profiles": {"work": profile}}))
    assert await sent_key(fake) == "" and report.unread_variables == {"work": "MY_KEY"}


@pytest.mark.parametrize(
    "place", [{"api_key": "", "api_key_env": "MY_KEY"}, {"api_key_in_keychain": True}]
)
async def test_an_import_keeps_the_key_only_at_its_origin(fake, monkeypatch, keychain, place):
    monkeypatch.setenv("MY_KEY", KEY)
    agent = create_agent()
    agent.save_profile("work", fake.profile(**place))
    for secrets in (False, True):
        agent.import_profiles(agent.export_profiles(include_secrets=secrets), replace=True)
        assert await sent_key(fake) == KEY
    report = agent.import_profiles(agent.export_profiles().replace("fake.invalid", "other.invalid"))
    assert await sent_key(fake) == "" and report.lost_secrets == ("work",)


async def test_the_keychain_holds_the_key_as_long_as_the_profile_lasts(fake, keychain, home):
    agent = create_agent()
    agent.save_profile("work", fake.profile(api_key_in_keychain=True))
    agent.save_profile("work", fake.profile(api_key="", api_key_in_keychain=True, model="new"))
    assert await sent_key(fake) == agent.load_profile("work").api_key == KEY
    assert KEY not in on_disk(home) + agent.export_profiles()
    assert KEY in agent.export_profiles(include_secrets=True)
    agent.delete_profile("work")
    assert not keychain


def test_a_key_in_the_keychain_does_not_follow_an_edit_to_another_origin(fake, keychain):
    agent = create_agent()
    agent.save_profile("work", fake.profile(api_key_in_keychain=True))
    moved = fake.profile(api_key="", api_key_in_keychain=True, base_url="https://other.invalid")
    with pytest.raises(SettingsError, match="Give the key again"):
        agent.save_profile("work", moved)
    assert agent.load_profile("work").api_key == KEY


def test_without_a_keychain_nothing_is_saved(fake, monkeypatch, home):
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.fail.Keyring())
    with pytest.raises(SettingsError, match="keychain can't be used"):
        create_agent().save_profile("work", fake.profile(api_key_in_keychain=True))
    assert KEY not in on_disk(home)

import json

import keyring
import pytest

from clientagent import create_agent
from tests.support.server import KEY
from tests.support.terminal import Terminal

ADD = ("profiles", "add", "work", "--provider", "Groq", "--model", "m")


@pytest.fixture
def work(invoke):
    """Loads the profile `work`, which has a key and a header."""
    secrets = f"\ufeff {KEY}\r\nheader-secret\r\n".encode()
    assert invoke(*ADD, "--key", "--header", "X-Team", "-t", "0", stdin=secrets).exit_code == 0
    return lambda: create_agent().load_profile("work")


def test_the_first_profile_becomes_active_and_stays_so(work, invoke):
    invoke("profiles", "add", "home", "--provider", "openai", "--model", "m")
    assert (work().api_key, work().headers) == (KEY, {"X-Team": "header-secret"})
    assert invoke("profiles").stdout.splitlines() == [
        "\thome\topenai\tm\t$OPENAI_API_KEY (not set)",
        "*\twork\tgroq\tm\tstored",
    ]
    invoke("profiles", "use", "home")
    assert create_agent().get_active_profile().id == "home"


def test_a_key_is_typed_unseen():
    with Terminal(*ADD, "--key") as terminal:
        terminal.wait_for("API key:")
        terminal.enter(KEY)
        assert terminal.wait() == 0
    assert KEY not in terminal.raw
    assert create_agent().load_profile("work").api_key == KEY


@pytest.mark.parametrize(
    "flags", [["--key", KEY], [f"--key={KEY}"], [f"--api-key={KEY}"], ["--header", f"A: {KEY}"]]
)
def test_a_secret_in_an_argument_is_refused_and_not_shown(invoke, flags):
    result = invoke(*ADD, *flags)
    assert (result.exit_code, create_agent().list_profiles()) == (2, [])
    assert KEY not in result.output


@pytest.mark.parametrize("args", [["list"], ["show"], ["show", "work"], ["export"]])
def test_secrets_and_escapes_are_never_shown(work, invoke, args):
    url = "https://api.groq.com/v1?token=query-secret"
    invoke("profiles", "set", "work", "--base-url", url, "--model", "a\x1b[2J\x9b")
    output = invoke("profiles", *args).output
    assert "groq" in output
    assert not any(bad in output for bad in ("secret", "\x1b", "\x9b"))


def test_an_edit_keeps_what_it_does_not_name(work, invoke):
    invoke("profiles", "set", "work", "--model", "big", "--unset", "headers")
    assert (work().model, work().api_key, work().temperature) == ("big", KEY, 0)
    assert work().headers == {}


@pytest.mark.parametrize("move", [["--provider", "anthropic"], ["--base-url", "https://b.invalid"]])
def test_secrets_do_not_follow_a_profile_to_another_origin(work, invoke, move):
    result = invoke("profiles", "set", "work", *move)
    assert (work().api_key, work().headers, work().temperature) == ("", {}, 0)
    assert "secrets are gone" in result.stderr


def test_clearing_the_address_moves_a_profile_too(work, invoke):
    invoke("profiles", "set", "work", "--base-url", "https://b.invalid", "--key", stdin=b"other")
    assert work().api_key == "other"
    invoke("profiles", "set", "work", "--unset", "base_url")
    assert (work().base_url, work().api_key) == (None, "")


def test_another_provider_brings_its_own_wire(work, invoke):
    invoke("profiles", "set", "work", "--provider", "anthropic")
    assert work().provider_type == "anthropic-native"


def test_a_key_can_live_in_a_variable(work, invoke, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "team-secret")
    invoke("profiles", "set", "work", "--key-env", "TEAM_KEY")
    assert (work().api_key, work().api_key_env) == ("", "TEAM_KEY")
    assert invoke("profiles").stdout.endswith("\t$TEAM_KEY\n")
    invoke("profiles", "set", "work", "--base-url", "https://b.invalid")
    assert not work().api_key_env


def test_a_key_moves_into_the_keychain_and_back(work, invoke, home, monkeypatch):
    vault = {}
    monkeypatch.setattr(keyring, "set_password", lambda _, name, key: vault.update({name: key}))
    monkeypatch.setattr(keyring, "get_password", lambda _, name: vault.get(name))
    monkeypatch.setattr(keyring, "delete_password", lambda _, name: vault.pop(name))
    assert "in the keychain" in invoke("profiles", "set", "work", "--keychain").stderr
    assert list(vault.values()) == [KEY]
    assert KEY not in (home / "clientagentjs.json").read_text()
    with monkeypatch.context() as locked:
        locked.setattr(keyring, "get_password", lambda *_: None)
        assert "Unlock" in invoke("profiles", "set", "work", "--no-keychain").stderr
    invoke("profiles", "set", "work", "--no-keychain")
    assert (vault, work().api_key) == ({}, KEY)


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (ADD[1:], "exists"),
        (["add", "new", "--provider", "grok", "--model", "m"], "needs --base-url"),
        (["set", "work", "-t", "0,7"], "such as 0.7"),
        (["set", "work", "--extra-body", "{"], "not valid JSON"),
        (["set", "work", "--key"], "nothing was piped in"),
        (["set", "nope"], "not found"),
        (["use", "nope"], "not found"),
        (["remove", "nope"], "not found"),
        (["import", "-"], "not valid JSON"),
        (["set", "work", "--key-env", KEY], "a variable's name"),
        (["export", "--include-secrets"], "needs a FILE"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(work, invoke, args, told):
    before = work()
    result = invoke("profiles", *args)
    assert result.exit_code != 0 and told in result.stderr
    assert create_agent().list_profiles() == [before]


def test_an_export_with_secrets_is_private_and_restores_them(work, invoke, tmp_path):
    (file := tmp_path / "out.json").write_text("mine")
    assert invoke("profiles", "export", file, "--include-secrets").exit_code == 1
    assert file.read_text() == "mine"
    invoke("profiles", "export", file, "--include-secrets", "--force")
    assert file.stat().st_mode & 0o777 == 0o600
    invoke("profiles", "remove", "work")
    assert work() is None
    invoke("profiles", "import", file)
    assert create_agent().get_active_profile().api_key == KEY


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_import_merges_and_says_what_needs_a_look(work, invoke, encoding):
    export = json.loads(invoke("profiles", "export").stdout)
    export["profiles"]["café"] = {"provider": "Ollama", "model": "m", "apiKeyEnv": "TOKEN"}
    export["mcpServers"]["files"] = {"command": "serve"}
    text = json.dumps(export, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    result = invoke("profiles", "import", "-", stdin=text.encode(encoding))
    assert "work, café" in result.stderr and "`clientagent mcp`: files" in result.stderr
    assert "$TOKEN for café" in result.stderr
    assert work().api_key == KEY


def test_a_second_server_joins_the_first_and_a_mistyped_one_is_refused(provider, invoke):
    for id in "ab":
        invoke("mcp", "add", id, "serve")
        invoke("profiles", "set", "work", "--mcp", id)
    assert "not found: c" in invoke("profiles", "set", "work", "--mcp", "c").stderr
    assert create_agent().load_profile("work").enabled_mcp_servers == ("a", "b")
    invoke("profiles", "set", "work", "--unset", "enabled_mcp_servers", "--mcp", "b")
    assert create_agent().load_profile("work").enabled_mcp_servers == ("b",)

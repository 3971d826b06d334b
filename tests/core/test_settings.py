"""Profiles and servers: read as people type them, exported without secrets, never lost."""

import dataclasses
import json

import pytest

from clientagent import AgentError, NoProfileError, Profile, SettingsError, create_agent
from tests.support.server import KEY
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

WORK = {"provider": "groq", "model": "m", "api_key": KEY}
THEN = "2026-03-01T09:30:00.000Z"


@pytest.fixture
def agent(fake):
    return create_agent(storage_type="memory", transport=fake)


def export_of(profiles=None, servers=None, active=None):
    document = {"profiles": profiles or {}, "activeProfile": active, "mcpServers": servers or {}}
    return json.dumps(document, indent=2, ensure_ascii=False)


def everything(agent):
    return json.loads(agent.export_profiles(include_secrets=True))


def from_javascript(id, provider, provider_type, **fields):
    """A profile with every field that ClientAgentJS writes."""
    return {
        "id": id,
        "name": id.title(),
        "provider": provider,
        "providerType": provider_type,
        "apiKey": KEY,
        "baseURL": None,
        "model": "m",
        "systemPrompt": "",
        "temperature": None,
        "maxTokens": None,
        "enabledMcpServers": [],
        "createdAt": THEN,
        "updatedAt": THEN,
    } | fields


JS_PROFILES = {
    "café": from_javascript("café", "openai", "openai-compatible", temperature=0.2, maxTokens=9),
    "claude": from_javascript("claude", "anthropic", "anthropic-native", systemPrompt="Sé breve\n"),
    "home": from_javascript(
        "home", "ollama", "openai-compatible", apiKey="", enabledMcpServers=["s"]
    ),
}
JS_SERVER = {
    "id": "s",
    "name": "Docs",
    "transport": "streamable-http",
    "url": "https://mcp.invalid/mcp",
    "headers": {"Authorization": f"Bearer {KEY}"},
    "enabled": True,
    "createdAt": THEN,
    "updatedAt": THEN,
}
JS_EXPORT = export_of(JS_PROFILES, {"s": JS_SERVER}, "café")


def test_profiles_are_saved_listed_activated_and_deleted():
    events = []
    agent = create_agent(storage_type="memory", on_event=events.append)
    saved = agent.save_profile("b", WORK)
    agent.save_profile("z", Profile(name="Alpha", **WORK))
    assert saved == agent.load_profile("b") and saved.name == "b" and saved.created_at
    assert [profile.id for profile in agent.list_profiles()] == ["z", "b"]
    assert agent.save_profile("b", WORK | {"model": "n"}).created_at == saved.created_at
    assert (agent.is_ready(), agent.get_active_profile()) == (False, None)
    with pytest.raises(NoProfileError, match="nope"):
        agent.set_active_profile("nope")
    agent.set_active_profile("b")
    assert (agent.is_ready(), agent.get_active_profile().model) == (True, "n")
    assert (agent.delete_profile("b"), agent.delete_profile("b")) == (True, False)
    agent.save_profile("b", WORK)
    assert not agent.is_ready()
    agent.clear_profiles()
    assert (agent.list_profiles(), agent.load_profile("z")) == ([], None)
    told = [(e.type.removeprefix("profile:"), e.payload.get("id")) for e in events]
    assert told[2:] == [
        ("saved", "b"),
        ("active", "b"),
        ("deleted", "b"),
        ("saved", "b"),
        ("cleared", None),
    ]


def test_servers_are_saved_listed_and_deleted():
    events = []
    agent = create_agent(storage_type="memory", on_event=lambda event: events.append(event.type))
    web = agent.save_mcp_server("web", {"url": "https://mcp.invalid", "headers": {"A": "b"}})
    tool = agent.save_mcp_server("tool", {"command": "run", "args": ["-p", 80], "env": {"A": 1}})
    assert (web.name, web.transport, web.enabled) == ("web", "streamable-http", True)
    assert (list(tool.args), tool.env, tool.enabled) == (["-p", "80"], {"A": "1"}, True)
    assert agent.list_mcp_servers() == agent.list_configured_mcp_servers() == [tool, web]
    assert agent.load_mcp_server("web") == agent.get_mcp_server_config("web") == web
    assert (agent.delete_mcp_server("web"), agent.delete_mcp_server("web")) == (True, False)
    agent.clear_mcp_servers()
    assert agent.list_mcp_servers() == []
    assert events == ["mcp:saved", "mcp:saved", "mcp:deleted", "mcp:cleared"]


def test_what_is_stored_does_not_change_with_what_was_handed_in_or_out(agent):
    extra = {"a": {"b": 1}}
    saved = agent.save_profile("p", WORK | {"extra_body": extra})
    with pytest.raises(dataclasses.FrozenInstanceError):
        saved.model = "n"
    extra["a"]["b"] = 2
    agent.load_profile("p").extra_body["a"]["b"] = 3
    saved.extra_body["a"]["b"] = 4
    assert agent.load_profile("p").extra_body == {"a": {"b": 1}}


def test_a_profile_given_to_the_agent_is_active_and_never_stored():
    agent = create_agent(profile=WORK, storage_type="memory")
    assert agent.get_active_profile().api_key == KEY
    assert everything(agent) == {"profiles": {}, "activeProfile": None, "mcpServers": {}}


@pytest.mark.parametrize(
    "typed",
    [
        {"provider": " OpenAI "},
        {"temperature": " 0.7"},
        {"max_tokens": "64"},
        {"max_tokens": 64.0},
        {"api_key": f" {KEY}\r\n"},
        {"api_key": f"\u200b{KEY}\u00a0"},
        {"api_key": f"\u202a{KEY}\u202c\u3000"},
        {"base_url": "", "provider_type": "", "system_prompt": None, "headers": None},
        {"provider_type": "OpenAI-Responses"},
        {"api_key": None, "apiKey": KEY, "baseURL": None},
    ],
    ids=ascii,
)
def test_a_profile_as_people_type_it_is_the_clean_one(typed):
    clean = {
        "provider": "openai",
        "model": "m",
        "api_key": KEY,
        "temperature": 0.7,
        "max_tokens": 64,
    }
    a, b = (
        create_agent(p, storage_type="memory").get_active_profile() for p in (clean, clean | typed)
    )
    assert a == b


@pytest.mark.parametrize(
    "bad",
    [
        {"model": " "},
        {"provider": None},
        {"provider_type": "soap"},
        {"api_key": f"{KEY}\r\nX-Other: 1"},
        {"api_key": f"{KEY}\0"},
        {"api_key": f"{KEY}…"},
        {"headers": {"A": f"{KEY}\nB: c"}},
        {"headers": {"A: b": KEY}},
        {"temperature": "0,7"},
        {"temperature": float("nan")},
        {"max_tokens": 1.5},
        {"max_tokens": True},
        {"extra_body": {"a": object}},
        {"extra_body": {"a": json.loads("[" * 200 + "]" * 200)}},
        {"enabled_mcp_servers": "docs"},
        {"base_url": f"localhost:1234/v1?key={KEY}"},
        {"base_url": f"ftp://me:{KEY}@a.invalid"},
        {"base_url": f"https://me:{KEY}#1@a.invalid"},
        {"base_url": f"https://me:{KEY}/1@a.invalid"},
        {"base_url": "https://[oops/v1"},
        {"base_url": "https://a b.invalid/v1"},
        {"base_url": "https://a.invalid\\@b.invalid"},
    ],
    ids=ascii,
)
def test_a_bad_field_is_refused_by_name_without_showing_a_secret(agent, bad):
    with pytest.raises(SettingsError, match=next(iter(bad))) as caught:
        agent.save_profile("p", WORK | bad)
    assert caught.value.field == next(iter(bad))
    assert KEY not in str(caught.value)
    assert agent.list_profiles() == []


@pytest.mark.parametrize("field", ["temperature", "base_url"])
def test_a_key_pasted_into_another_field_is_not_shown(agent, field):
    with pytest.raises(SettingsError) as caught:
        agent.save_profile("p", WORK | {field: KEY})
    assert KEY[:12] not in str(caught.value)


@pytest.mark.parametrize(
    "saved_as",
    [
        str,
        str.encode,
        "\ufeff{}".format,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["text", "bytes", "bom", "notepad", "powershell"],
)
def test_an_export_of_clientagentjs_comes_back_unchanged(saved_as):
    events = []
    agent = create_agent(storage_type="memory", on_event=events.append)
    agent.import_profiles(saved_as(JS_EXPORT))
    assert everything(agent) == json.loads(JS_EXPORT)
    counts = {"profile_count": 3, "mcp_server_count": 1, "active_profile": "café"}
    assert [(event.type, event.payload) for event in events] == [("profile:imported", counts)]


@pytest.mark.parametrize(
    ("provider", "provider_type", "wire", "url"),
    [
        ("openai", None, CHAT, "https://api.openai.com/v1/chat/completions"),
        ("openai", "openai-responses", RESPONSES, "https://api.openai.com/v1/responses"),
        ("anthropic", None, ANTHROPIC, "https://api.anthropic.com/v1/messages"),
        ("google", None, GEMINI, "/v1beta/models/m:generateContent"),
        ("google", "openai-compatible", CHAT, "/v1beta/openai/chat/completions"),
    ],
)
async def test_a_stored_profile_keeps_its_wire(agent, fake, provider, provider_type, wire, url):
    agent.import_profiles(
        export_of({"p": from_javascript("p", provider, provider_type)}, active="p")
    )
    fake.answer(wire.reply("Ok"))
    await agent.ask("Hi")
    assert fake.requests[0].path.endswith(url)
    assert everything(agent)["profiles"]["p"]["providerType"] == wire.name


def test_unknown_fields_survive_a_save(agent):
    entry = from_javascript("p", "groq", "openai-compatible", colour={"r": 1})
    agent.import_profiles(export_of({"p": entry}, {"s": JS_SERVER | {"note": "Mine"}}))
    agent.save_profile("p", dataclasses.replace(agent.load_profile("p"), model="n"))
    agent.save_profile("p", WORK)
    agent.save_mcp_server("s", {"url": JS_SERVER["url"]})
    assert everything(agent)["profiles"]["p"]["colour"] == {"r": 1}
    assert everything(agent)["mcpServers"]["s"]["note"] == "Mine"


def plant_secrets(agent):
    url = f"https://me:{KEY}@a.invalid/v1?key={KEY}#{KEY}"
    hidden = {"headers": {"A": KEY}, "token": KEY}
    agent.save_profile("p", WORK | hidden | {"base_url": url, "extra_body": {"a": {"b": KEY}}})
    agent.save_mcp_server("web", {"url": url, **hidden})
    agent.save_mcp_server("tool", {"command": "run", "args": [f"--key={KEY}"], "env": {"A": KEY}})
    agent.set_active_profile("p")


def test_a_default_export_and_reprs_hold_no_secret(agent):
    plant_secrets(agent)
    assert (
        KEY not in f"{agent.export_profiles()} {agent.list_profiles()} {agent.list_mcp_servers()}"
    )
    assert json.loads(agent.export_profiles())["profiles"]["p"]["baseURL"] == "https://a.invalid/v1"


@pytest.mark.parametrize("replace", [False, True])
def test_export_then_import_loses_nothing(agent, replace):
    plant_secrets(agent)
    before = everything(agent)
    report = agent.import_profiles(agent.export_profiles(), replace=replace)
    assert everything(agent) == before
    assert report.lost_secrets == report.disabled_servers == ()


@pytest.mark.parametrize(
    "url", ["https://b.invalid/v1", "http://a.invalid/v1", "https://a.invalid:8/v1"]
)
@pytest.mark.parametrize("replace", [False, True])
def test_an_import_that_moves_an_entry_takes_no_secret_along(agent, replace, url):
    plant_secrets(agent)
    moved = agent.export_profiles().replace("https://a.invalid/v1", url).replace('"run"', '"other"')
    report = agent.import_profiles(moved, replace=replace)
    assert KEY not in agent.export_profiles(include_secrets=True)
    assert set(report.lost_secrets) == {"p", "web", "tool"}


def test_an_import_that_changes_the_provider_takes_no_key_along(agent):
    agent.save_profile("p", WORK)
    agent.import_profiles(export_of({"p": {"provider": "mistral", "model": "m"}}))
    assert agent.load_profile("p").api_key == ""


def test_an_import_merges_unless_it_is_told_to_replace(agent):
    agent.set_active_profile(agent.save_profile("mine", WORK).id)
    agent.import_profiles(JS_EXPORT)
    assert (len(agent.list_profiles()), agent.get_active_profile().id) == (4, "mine")
    assert agent.import_profiles(JS_EXPORT, replace=True).lost_secrets == ("mine",)
    assert everything(agent) == json.loads(JS_EXPORT)


@pytest.mark.parametrize(
    "change",
    [{"command": "other"}, {"args": ["other"]}, {"env": {"PRELOAD": "x"}}, {"cwd": "/"}],
    ids=str,
)
def test_an_imported_command_is_off_until_the_user_turns_it_on(agent, change):
    seen = {"command": "run", "args": ["server"], "enabled": True}
    agent.save_mcp_server("old", seen)
    report = agent.import_profiles(export_of(servers={"new": seen, "old": seen | change}))
    assert [server.enabled for server in agent.list_mcp_servers()] == [False, False]
    assert report.disabled_servers == ("new", "old")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{}",
        None,
        JS_EXPORT[:-9],
        JS_EXPORT.encode("cp1252"),
        '{"profiles": []}',
        '{"profiles": {}, "mcpServers": 7}',
        '{"profiles":' * 100_000,
        " " * 2**25,
        export_of({"good": WORK, "bad": {"provider": "groq"}}),
        export_of({"good": WORK, "bad": None}),
        export_of({"good": WORK, " ": WORK}),
        export_of({"good": WORK}, {"bad": {"name": "No address"}}),
    ],
    ids=range(14),
)
@pytest.mark.parametrize("replace", [False, True])
def test_a_bad_import_changes_nothing(agent, text, replace):
    plant_secrets(agent)
    before = everything(agent)
    with pytest.raises(AgentError):
        agent.import_profiles(text, replace=replace)
    assert everything(agent) == before


@pytest.mark.parametrize("sign", "#/?")
def test_a_password_that_breaks_its_address_is_not_exported(agent, sign):
    agent.import_profiles(
        export_of({"p": WORK | {"baseURL": f"https://me:{KEY}{sign}1@a.invalid"}})
    )
    assert KEY not in f"{agent.export_profiles()} {agent.list_profiles()}"


@pytest.mark.parametrize("url", ["https://[oops/v1", "localhost:1234", "/api/v1"])
def test_an_entry_with_an_odd_address_can_be_imported_again(agent, url):
    text = export_of({"p": WORK | {"baseURL": url}}, {"s": {"url": url}})
    agent.import_profiles(text)
    agent.import_profiles(agent.export_profiles())
    assert (agent.load_profile("p").base_url, agent.load_profile("p").api_key) == (url, KEY)

"""Importing servers, and what an import may not do by itself."""

import json
from dataclasses import replace

import pytest

from clientagent import LimitError, McpError, SettingsError, create_agent
from tests.mcp.servers import Scripted, plain_server

VS_CODE = """\
{
  // Comments, and trailing commas.
  "inputs": [{"type": "promptString", "id": "key", "password": true},],
  "servers": {
    "café": {"type": "http", "url": "https://a.example/mcp", "headers": {"X-Key": "${input:key}"}},
    "old": {"type": "sse", "url": "https://b.example/sse" /* "url": "x" */},
    "files": {"command": "npx", "args": ["-y", "files", "${workspaceFolder}"], "env": {"N": 1},},
  },
}
"""
VALUES = {"input:key": "k", "workspaceFolder": "/project"}.get


@pytest.fixture
def agent():
    with create_agent(storage_type="memory") as agent:
        yield agent


@pytest.fixture(params=["config", "export"])
def bring(request, agent):
    def bring(entry):
        text = json.dumps({"profiles": {}, "mcpServers": {"s": entry}})
        return (agent.import_mcp_servers if request.param == "config" else agent.import_profiles)(
            text
        )

    return bring


@pytest.mark.parametrize(
    "saved",
    [
        VS_CODE,
        VS_CODE.replace("\n", "\r\n").encode("utf-8-sig"),
        "\ufeff" + VS_CODE,
        VS_CODE.encode("utf-16"),
        VS_CODE.replace('"servers"', '"mcpServers"').replace('"command"', '"Command"'),
        '{"editor.tabSize": 2, "mcp": ' + VS_CODE + "}",
    ],
)
def test_a_file_is_read_as_people_save_it(agent, saved):
    report = agent.import_mcp_servers(saved, values=VALUES)
    assert (report.mcp_servers, report.disabled_servers) == (("café", "old", "files"), ("files",))
    cafe, files, old = agent.list_mcp_servers()
    assert (cafe.name, cafe.url, cafe.headers) == ("café", "https://a.example/mcp", {"X-Key": "k"})
    assert (files.args, files.env) == (("-y", "files", "/project"), {"N": "1"})
    assert (cafe.transport, files.transport, old.transport) == ("streamable-http", "stdio", "sse")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (VS_CODE, r"'café': \$\{input:key\} has no value"),
        ('{\n"mcpServers": {"a" 1}}', "not valid JSON: line 2"),
        ('{"theme": "dark"}', "has no servers"),
        ('{"mcpServers": {"a": {"command": "x"}, "b": {}}}', "'b': .*url or a command"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y z"}}}', "args must be a list"),
        ('{"mcpServers": {"a": {"url": "a.example"}}}', "https://"),
        ('{"servers": {"a": {"command": "x", "envFile": ".env"}}}', "envFile"),
        ("// " + "x" * 2**18, "limit of 256 KiB"),
        ("//\n" + "[" * 10_000, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_bad_file_names_its_fault_and_changes_nothing(agent, text, said):
    with pytest.raises((SettingsError, LimitError), match=said):
        agent.import_mcp_servers(text)
    assert agent.list_mcp_servers() == []


async def test_an_imported_command_is_off_until_it_is_approved(agent, bring):
    assert bring(plain_server(enabled=True)).disabled_servers == ("s",)
    with pytest.raises(McpError, match="disabled"):
        await agent.list_mcp_tools("s")
    agent.approve_mcp_server("s")
    assert await agent.list_mcp_tools("s")
    assert bring(plain_server()).disabled_servers == ()
    for change in [{"env": {"PYTHONPATH": "x"}}, {"cwd": "/"}, {"args": ["-c", "1"]}]:
        agent.save_mcp_server("s", plain_server())
        assert bring(plain_server() | change).disabled_servers == ("s",)


async def test_a_named_variable_is_not_read_until_approved_for_that_host(
    agent, bring, server, monkeypatch
):
    monkeypatch.setenv("MY_KEY", "env-secret")
    mcp = Scripted(server)
    entry = {"url": mcp.url, "headers": {"X-Key": "${env:MY_KEY}"}, "approvedEnv": ["MY_KEY"]}

    async def is_held():
        server.requests.clear()
        with pytest.raises(McpError, match="MY_KEY from your environment"):
            await agent.list_mcp_tools("s")
        return not server.requests

    bring(entry)
    assert await is_held()
    agent.save_mcp_server("s", replace(agent.load_mcp_server("s"), name="Edited"))
    assert await is_held()
    agent.approve_mcp_server("s")
    bring(entry)
    await agent.list_mcp_tools("s")
    assert server.requests[-1].headers["x-key"] == "env-secret"
    assert "env-secret" not in agent.export_profiles(include_secrets=True)

    elsewhere = entry | {"url": mcp.url.replace("127.0.0.1", "localhost")}
    bring(elsewhere)
    assert await is_held()
    agent.approve_mcp_server("s")
    agent.save_mcp_server("s", entry)
    assert await is_held()


@pytest.mark.parametrize(
    "line",
    ["npx server s3cret", "TOKEN=s3cret run", "/bin/run --key s3cret", "./run db://me:s3cret@host"],
)
def test_a_whole_command_line_is_refused_and_its_key_is_not_shown(agent, line):
    with pytest.raises(SettingsError, match="in args") as caught:
        agent.save_mcp_server("s", {"command": line})
    assert "s3cret" not in str(caught.value) + agent.export_profiles()


def test_an_imported_command_line_is_split_into_its_words(agent):
    agent.import_mcp_servers('{"mcpServers": {"s": {"command": "npx -y  files C:\\\\notes"}}}')
    server = agent.load_mcp_server("s")
    assert [server.command, *server.args] == ["npx", "-y", "files", r"C:\notes"]


@pytest.mark.parametrize("path", [r"C:\Program Files\npx.cmd", "/opt/A - B/run", "${BIN}/my tool"])
def test_a_program_may_have_spaces_in_its_path(agent, path):
    assert agent.save_mcp_server("s", {"command": path}).command == path


def test_a_deleted_server_leaves_the_profiles(agent):
    agent.save_mcp_server("s", plain_server())
    agent.save_profile("p", {"provider": "ollama", "model": "m", "enabled_mcp_servers": ["s", "t"]})
    assert agent.delete_mcp_server("s") and not agent.delete_mcp_server("s")
    assert agent.load_profile("p").enabled_mcp_servers == ("t",)
